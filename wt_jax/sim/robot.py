"""A robot in its world: the compiled model, with motors, ground and contacts, and its facts."""

import dataclasses
import functools
import sys
from typing import NamedTuple

import jax
import mujoco
import numpy as np

from wt_jax.config.robot import RobotConfig
from wt_jax.config.schema import Config, SimConfig
from wt_jax.sim.kinematics import Points, find_points
from wt_jax.sim.models.assembly import assemble
from wt_jax.types import Array, Layout, UserError, f32

# By kind of task: whether it needs a free base, and what to do about the other sort.
BASES = {
    "locomotion": (True, "has a fixed base, so it cannot walk. Give its base a <freejoint/>."),
    "reaching": (False, "has a free base, and reaching needs sim.fixed_base = true."),
}


class ImuMount(NamedTuple):
    """The IMU's frame in that of one of the model's bodies."""

    body: str | int  # its name or its id
    pos: Array = (0, 0, 0)  # m
    quat: Array = (1, 0, 0, 0)  # w x y z


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Robot:
    """A compiled model and the facts about it. Arrays over joints follow `layout.joints`."""

    model: mujoco.MjModel
    layout: Layout
    sdk_joints: tuple[str, ...]
    kp: Array
    kd: Array
    default_pose: Array
    action_scale: Array
    limits: Array  # [J, 2] rad
    load_body: int
    points: Points  # the foot spheres, foot by foot, or an arm's tip
    point_names: tuple[str, ...]  # of their geoms, or of the tip's site
    foot_sizes: tuple[int, ...]  # how many of the points each foot has; empty for a tip
    imu: ImuMount | None  # None if its frame is the base's
    file_delay: float  # s, of the file's actuators; only a domain's delay is simulated
    changes: tuple[str, ...]  # what loading changed in the model, a sentence each
    ground: Array | None  # the height field in metres; None on a flat floor
    control_dt: float
    substeps: int


def load_robot(config: Config) -> Robot:
    robot = _build(config.robot, config.sim, config.hidden.terrain)
    if config.task:
        needs_free_base, advice = BASES[config.task.kind]
        if robot.layout.floating != needs_free_base:
            raise UserError(f"{config.robot.mjcf} {advice}")
    if robot.file_delay and not config.source.delay:
        advice = f"Set source.delay = {robot.file_delay:g} to simulate it."
        _warn(config.robot.mjcf, f"The actuators' own delay is left out. {advice}")
    return robot


def compose(
    description: RobotConfig, sim: SimConfig, relief: float
) -> tuple[mujoco.MjSpec, Layout, Array | None]:
    """The model's spec with its motors and ground, its channels, and the ground's heights."""
    assembly = assemble(description, sim, relief)
    return assembly.spec, assembly.layout, assembly.ground


@functools.cache
def _build(description: RobotConfig, sim: SimConfig, relief: float) -> Robot:
    assembly = assemble(description, sim, relief)
    model = assembly.compile()
    for warning in assembly.changes.warnings:
        _warn(description.mjcf, warning)
    joints = assembly.layout.joints
    order = [description.joints.index(name) for name in joints]
    tip = None if assembly.layout.floating else assembly.tip
    feet = () if tip else assembly.feet
    spheres = tuple(name for foot in feet for name in foot)
    return Robot(
        model=model,
        layout=assembly.layout,
        sdk_joints=description.joints,
        kp=f32(description.kp)[order],
        kd=f32(description.kd)[order],
        default_pose=f32(description.default_pose)[order],
        action_scale=f32(description.action_scale)[order],
        limits=np.array([_range(model, name) for name in joints], np.float32),
        load_body=model.body(description.load_body).id,
        points=find_points(model, joints, spheres, tip),
        point_names=(tip,) if tip else spheres,
        foot_sizes=tuple(len(foot) for foot in feet),
        imu=_mount(model, assembly.imu) if assembly.imu else None,
        file_delay=assembly.delay,
        changes=tuple(assembly.changes.sentences),
        ground=assembly.ground,
        control_dt=sim.control_dt,
        substeps=sim.substeps,
    )


@functools.cache
def _warn(file: str, warning: str) -> None:
    """Once, however often the robot is loaded."""
    print(f"warning: {file}: {warning}", file=sys.stderr)


def _range(model: mujoco.MjModel, name: str) -> Array:
    joint = model.joint(name)
    return joint.range if joint.limited else np.array([-np.inf, np.inf])


def _mount(model: mujoco.MjModel, name: str) -> ImuMount:
    site = model.site(name)
    return ImuMount(int(site.bodyid[0]), site.pos, site.quat)
