"""Which foot a log's foot force belongs to."""

import numpy as np

from wt_jax.sim.robot import Robot
from wt_jax.types import Array


def foot_joints(robot: Robot) -> list[str]:
    """The joint nearest each foot, in the order of the description's feet. An arm has none."""
    points = robot.points
    turns: Array = np.asarray(points.axis).any(-1)
    spheres = np.flatnonzero(np.asarray(points.radius) > 0)
    nearest = [int(points.joint[turns[:, sphere].argmax(), sphere]) for sphere in spheres]
    return [robot.layout.joints[joint] for joint in dict.fromkeys(nearest)]


def foot_places(robot: Robot, order: tuple[str, ...]) -> list[int]:
    """Each foot's index in a list of feet whose legs come as in the joint order `order`."""
    joints = foot_joints(robot)
    listed = sorted(joints, key=order.index)
    return [listed.index(joint) for joint in joints]


def leg_names(robot: Robot) -> list[str]:
    """The first word of the joint at each foot, such as `FR` or `left`."""
    return [joint.split("_")[0] for joint in foot_joints(robot)]
