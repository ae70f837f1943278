"""Whole jobs, and the work folder that they fill."""
