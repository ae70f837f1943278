"""System identification: the parameters that best explain the logs, and what each explains."""
