"""From an MJCF or URDF file as its maker wrote it to the model that the engines simulate."""
