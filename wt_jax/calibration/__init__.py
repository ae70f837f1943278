"""System identification: the domain parameters that best explain the logs, and what each part explains."""
