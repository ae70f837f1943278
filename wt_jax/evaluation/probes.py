"""What the code knows: small networks that read hidden variables and the domain from it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.learning.layers import regress
from wt_jax.sim import terrain
from wt_jax.sim.channels import foot_positions, spot_of
from wt_jax.sim.kinematics import DOWN, orientation, unrotate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Key, State, f32

WIDTH = 64


class Probe(NamedTuple):
    key: Key
    steps: int

    def r2(self, x: Array, y: Array, held: Array) -> Array:
        """[columns of y] the share of each one's variance that is explained on held-out rows."""
        guess = np.asarray(regress(self.key, x[~held], y[~held], x[held], self.steps, WIDTH))
        return 1 - np.square(guess - y[held]).mean(0) / y[held].var(0)

    def accuracy(self, x: Array, label: Array, held: Array) -> float:
        guess = regress(self.key, x[~held], f32(label[~held, None]), x[held], self.steps, WIDTH)
        return float(np.mean((np.asarray(guess)[:, 0] > 0.5) == label[held]))


def hidden_variables(robot: Robot, state: State, wrench: Array) -> Array:
    """[N, H] those that vary: the wrench, and the ground's relative height under each foot.

    No transition shows a walker's heading, so its wrench is turned with it.
    """
    turn = orientation(jnp.tile(DOWN, (len(wrench), 1)), spot_of(robot, state)[:, 2])
    parts = [unrotate(turn, part) for part in np.split(wrench, 2, -1)]
    if robot.ground is not None:
        ground = terrain.height_at(robot.ground, foot_positions(robot, state)[..., :2])
        parts.append(ground - ground.mean(-1, keepdims=True))
    values = np.asarray(jnp.concatenate(parts, -1))
    return values[:, values.std(0) > 0]
