"""A test course: one height field with a flat half, a quarter of bumps and a quarter of hills.

So environments on every kind of ground share one program, and differ only in where they start.
"""

import copy
import dataclasses
import functools

import numpy as np

from wt_jax.sim import terrain
from wt_jax.sim.robot import Robot
from wt_jax.types import f32

FLAT, BUMPS, SLOPES = range(3)
CENTRES = f32([[-8, 0], [7, 7], [7, -7]])  # m, of each kind's starts
SCATTER = 0.5  # the share of the usual area in which robots start around those
HILL_LENGTH = 12.0  # m


@functools.cache
def on_course(robot: Robot, slope: float, own_relief: float = 0.0) -> Robot:
    """`robot`, whose ground is all bumps, on the course. Hills rise at up to `slope` degrees.

    The flat half has `own_relief`: that of the ground on which the robot is known to walk.
    """
    assert robot.ground is not None
    x = np.linspace(-terrain.HALF_WIDTH, terrain.HALF_WIDTH, len(robot.ground))
    y = x[:, None]
    wave = 2 * np.pi / HILL_LENGTH
    hills = np.tan(np.radians(slope)) / wave * (1 - np.cos(wave * x)) * np.clip(-y / 3, 0, 1)
    ground = f32(np.where(x > 0, np.where(y > 0, robot.ground, hills), terrain.heights(own_relief)))
    model = copy.copy(robot.model)
    model.hfield_data[:] = ground.ravel() / ground.max()
    model.hfield_size[0, 2] = model.geom("wt_ground").size[2] = ground.max()
    return dataclasses.replace(robot, model=model, ground=ground)
