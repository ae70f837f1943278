"""The pretrained policies. Data only."""
