"""Exporting a policy, and trying it from its files alone."""
