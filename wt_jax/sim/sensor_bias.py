"""A robot's constant sensor errors. The physics is fitted without them, and the policy meets them.

Half a degree of IMU tilt is enough to change a walking policy's speed by 0.04 m/s.
"""

from typing import NamedTuple

import jax.numpy as jnp

from wt_jax.types import Array, Command, Layout


class SensorBias(NamedTuple):
    encoder_offset: Array  # [J] rad, the reading less the truth
    imu_tilt: Array  # [3] rad, the small rotation from the reported gravity to the true one

    def misread(self, layout: Layout, obs: Array) -> Array:
        gravity = layout.groups["gravity"]
        obs = jnp.asarray(obs).at[..., layout.groups["q"]].add(self.encoder_offset)
        return obs.at[..., gravity].add(-jnp.cross(self.imu_tilt, obs[..., gravity]))

    def as_obeyed(self, command: Command) -> Command:
        """A motor brings its encoder's reading to the target, and not its true angle."""
        return command._replace(target=command.target - self.encoder_offset)
