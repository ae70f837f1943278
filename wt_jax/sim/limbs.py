"""Which joints are legs, and where the knees and the limbs' ends are."""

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


def knee_links(robot: Robot) -> tuple[int, ...]:
    """For each foot, how many links up from it the knee is."""
    feet = _feet(robot)
    floor = np.min(locate(feet, robot.default_pose)[:, 2] - feet.radius)
    joints = [_from_link(feet, np.full(len(feet.radius), link)) for link in range(len(feet.joint))]
    heights = np.array([locate(points, robot.default_pose)[:, 2] for points in joints])
    high_enough = (heights - float(floor) > -KNEE_HEIGHT * float(floor)) & feet.axis.any(-1)
    return tuple(high_enough.argmax(0).tolist())


def knees(robot: Robot, links: tuple[int, ...]) -> Points:
    """One for each foot, as spheres around their joints."""
    return _from_link(_feet(robot), np.array(links))


def knee_bodies(robot: Robot) -> list[int]:
    joints = _feet(robot).joint[knee_links(robot), np.arange(len(robot.foot_sizes))]
    return [int(robot.model.joint(robot.layout.joints[joint]).bodyid[0]) for joint in joints]


def ends_of_limbs(robot: Robot) -> list[int]:
    """The bodies that carry no further joint: hands and feet."""
    model = robot.model
    jointed = {int(body) for body in model.jnt_bodyid}
    carrying = {int(model.body_weldid[model.body_parentid[body]]) for body in jointed}
    return sorted(jointed - carrying)


def _feet(robot: Robot) -> Points:
    """The first sphere of each foot."""
    first = np.cumsum([0, *robot.foot_sizes[:-1]])
    local, radius, *links = robot.points
    return Points(local[first], radius[first], *(x[:, first] for x in links))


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
