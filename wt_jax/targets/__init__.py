"""The target as recordings: a robot's logs, or a simulated robot."""
