"""World Translation: networks, losses, the update step and the corrector."""
