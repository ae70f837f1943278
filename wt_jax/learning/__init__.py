"""What any learned corrector needs: its protocol, its data, replay, fitting and layers."""
