"""Counting steps from the legs' pose alone, so that logs and simulators are counted alike."""

import jax.numpy as jnp
import numpy as np

from wt_jax.sim.channels import split
from wt_jax.sim.kinematics import locate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

LIFTED = 0.012  # m above the lowest foot
DOWN = 0.006


def foot_lifts(robot: Robot, obs: Array) -> Array:
    """[..., feet] the height of each foot's lowest point over that of the lowest foot."""
    part = split(robot.layout, obs)
    centres = locate(robot.points, part["q"])
    heights = -(centres * part["gravity"][..., None, :]).sum(-1) - robot.points.radius
    feet = jnp.split(heights, np.cumsum(robot.foot_sizes)[:-1], -1)
    lowest = jnp.stack([foot.min(-1) for foot in feet], -1)
    return lowest - lowest.min(-1, keepdims=True)


def no_strides(robot: Robot, count: int) -> Array:
    """[count, 2, feet]: whether each foot is in the air, and the seconds since it last landed."""
    return jnp.zeros((count, 2, len(robot.foot_sizes))).at[:, 1].set(1e3)


def advance_strides(robot: Robot, strides: Array, obs: Array) -> tuple[Array, Array]:
    """`strides` a step later, and the length in seconds of each stride that has just ended."""
    was_lifted = strides[:, 0] > 0
    elapsed = strides[:, 1] + robot.control_dt
    lifted = foot_lifts(robot, obs) > jnp.where(was_lifted, DOWN, LIFTED)
    landed = was_lifted & ~lifted
    return jnp.stack([lifted, elapsed * ~landed], 1), elapsed * landed


def landings(lifts: Array) -> Array:
    """[T, ..., feet] whether a foot lands at each step, from `foot_lifts` over time."""
    landed = np.zeros(lifts.shape, bool)
    lifted = np.zeros(lifts.shape[1:], bool)
    for step, lift in enumerate(lifts):
        now = lift > np.where(lifted, DOWN, LIFTED)
        landed[step] = lifted & ~now
        lifted = now
    return landed
