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


def landings(lifts: Array) -> Array:
    """[T, ..., feet] whether a foot lands at each step, from `foot_lifts` over time."""
    steps = np.indices(lifts.shape)[0]
    last_up = np.maximum.accumulate(np.where(lifts > LIFTED, steps, -1))
    last_down = np.maximum.accumulate(np.where(lifts > DOWN, -1, steps))
    return np.diff(1 * (last_up > last_down), axis=0, prepend=0) < 0
