"""Sets of transitions: recorded, replayed, or read from logs."""
