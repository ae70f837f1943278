"""The one compiled loop, and the host that drives it: checkpoints, logs and signals."""
