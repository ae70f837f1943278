"""Many runs of the main job, and their comparison."""
