"""Where on uneven ground to put a logged state.

The ground under a foot is hidden, but it is not free: a foot at rest stands on it. On a spot drawn
blindly the robot would teeter, and a translator would take that for a gap between the domains.
"""

import jax
import jax.numpy as jnp

from wt_jax.sim import terrain
from wt_jax.sim.channels import feet_motion, split
from wt_jax.sim.domain import draw_spot
from wt_jax.sim.kinematics import locate, orientation, rotate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Key

ROUNDS = 16
CANDIDATES = 64  # a round
REST_SPEED = 0.15  # m/s


def find_footing(robot: Robot, key: Key, obs: Array) -> Array:
    """[N, 3] of many random spots, the one whose ground best meets the feet that are at rest."""
    return find_footings(robot, key, obs)[0]


def find_footings(robot: Robot, key: Key, obs: Array) -> Array:
    """[ROUNDS, N, 3] the best spot of each round of that search, from the best on."""
    if robot.ground is None:
        return jnp.zeros((1, len(obs), 3))
    part = split(robot.layout, obs)
    feet = rotate(
        orientation(part["gravity"], jnp.zeros(len(obs)))[:, None], locate(robot.points, part["q"])
    )
    resting = jnp.exp(-jnp.square(feet_motion(robot, obs)[1] / REST_SPEED).sum(-1))

    def best_of(key: Key) -> tuple[Array, Array]:
        spots = draw_spot(key, len(obs) * CANDIDATES).reshape(len(obs), CANDIDATES, 3)
        cos = jnp.cos(spots[..., 2:])
        sin = jnp.sin(spots[..., 2:])
        x, y, z = (feet[:, None, :, axis] for axis in range(3))
        places = jnp.stack(
            [spots[..., :1] + cos * x - sin * y, spots[..., 1:2] + sin * x + cos * y], -1
        )
        gaps = z - terrain.height_at(robot.ground, places)
        misfit = (resting[:, None] * (gaps - gaps.min(-1, keepdims=True))).sum(-1)
        return misfit.min(1), spots[jnp.arange(len(obs)), misfit.argmin(1)]

    misfits, spots = jax.lax.map(best_of, jax.random.split(key, ROUNDS))
    return spots[misfits.argsort(0), jnp.arange(len(obs))]
