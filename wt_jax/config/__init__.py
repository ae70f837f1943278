"""The frozen settings of a run, and how they are loaded and checked."""
