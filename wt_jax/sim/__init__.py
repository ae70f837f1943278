"""Robots, the two physics back ends, and the view of their state as channels."""
