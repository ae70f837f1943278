"""The predictors that World Translation is compared with."""
