"""Commands, rewards and terminations, and the environment that steps them."""
