"""PPO on brax's networks and loss."""
