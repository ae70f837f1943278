"""PPO on brax's networks: from nothing, and as fine-tuning."""
