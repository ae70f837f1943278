"""Which joints are legs, and where the knees are."""

import functools

import jax
import numpy as np

from wt_jax.sim.kinematics import Points, locate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, f32

KNEE_HEIGHT = 0.3  # a knee is the lowest joint that is this share of the base's height up
KNEE_RADIUS = 0.02  # m


def leg_joints(robot: Robot) -> Array:
    """[J] whether a joint lies between the base and a foot."""
    points = robot.points
    return np.isin(np.arange(len(robot.kp)), points.joint[points.axis.any(-1)])


@functools.cache
def knees(robot: Robot) -> Points:
    """One for each foot, as spheres around their joints."""
    first_spheres = np.cumsum([0, *robot.foot_sizes[:-1]])
    local, radius, *links = robot.points
    feet = Points(
        local[first_spheres], radius[first_spheres], *(x[:, first_spheres] for x in links)
    )
    depth = len(feet.joint)
    with jax.ensure_compile_time_eval():
        floor = np.min(locate(feet, robot.default_pose)[:, 2] - feet.radius)
        joints = [_from_link(feet, np.full(len(first_spheres), link)) for link in range(depth)]
        heights = np.array([locate(points, robot.default_pose)[:, 2] for points in joints])
    high_enough = (heights - floor > -KNEE_HEIGHT * floor) & feet.axis.any(-1)
    return _from_link(feet, high_enough.argmax(0))


def _from_link(feet: Points, link: Array) -> Points:
    """The joint of each chain's `link`: the links below it no longer move or turn the point."""
    below = (np.arange(len(feet.joint))[:, None] < link)[..., None]
    return feet._replace(
        local=feet.anchor[link, np.arange(len(link))],
        radius=np.full(len(link), KNEE_RADIUS, np.float32),
        axis=feet.axis * ~below,
        pos=feet.pos * ~below,
        quat=np.where(below, f32([1, 0, 0, 0]), feet.quat),
    )
