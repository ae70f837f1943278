"""The eight stages of a run, one file each."""
