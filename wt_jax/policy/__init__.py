"""A policy: its network and state, its inputs and actions, and the files that it comes in."""
