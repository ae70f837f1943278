"""Whole commands: `Problem`, the methods by name, and the work folder."""
