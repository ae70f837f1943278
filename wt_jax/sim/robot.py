"""A robot in its world: the MJCF, given motors, ground and contacts."""

import dataclasses
import functools
from pathlib import Path

import jax
import mujoco
import numpy as np

from wt_jax.config.checking import choices
from wt_jax.config.load import bundled_folder
from wt_jax.config.robot import RobotConfig
from wt_jax.config.schema import Config, SimConfig
from wt_jax.sim import terrain
from wt_jax.sim.kinematics import Points, find_points
from wt_jax.types import Array, Layout, UserError, f32


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Robot:
    """A compiled model and the facts about it. Arrays over joints are in the order of `layout.joints`."""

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
    ground: Array | None  # the height field in metres; None on a flat floor
    control_dt: float
    substeps: int


def load_robot(config: Config) -> Robot:
    return _build(config.robot, config.sim, config.hidden.terrain)


def compose(
    description: RobotConfig, sim: SimConfig, relief: float
) -> tuple[mujoco.MjSpec, Layout, Array | None]:
    """The MJCF with its motors and ground, its channels, and the ground's heights."""
    spec = _read(description)
    free = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    floating = bool(free) and not sim.fixed_base
    if free and sim.fixed_base:
        spec.delete(free[0])
    joints = tuple(joint.name for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_FREE)
    _check_names(spec, description, joints, floating)
    spheres = [name for foot in description.feet for name in foot]
    ground = terrain.heights(relief) if relief and floating else None
    _add_motors(spec, joints)
    _add_ground(spec, spheres if floating else [], ground)
    for body in spec.bodies[1:]:
        body.gravcomp = float(description.gravity_compensation)
    spec.option.timestep = sim.control_dt / sim.substeps
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.jacobian = getattr(mujoco.mjtJacobian, f"mjJAC_{sim.jacobian.upper()}")
    spec.option.tolerance = 1e-6
    return spec, Layout(joints, floating), ground


@functools.cache
def _build(description: RobotConfig, sim: SimConfig, relief: float) -> Robot:
    spec, layout, ground = compose(description, sim, relief)
    model, joints, spheres = (
        spec.compile(),
        layout.joints,
        [name for foot in description.feet for name in foot],
    )
    order = [description.joints.index(name) for name in joints]
    ranges = [
        model.joint(name).range if model.joint(name).limited else (-np.inf, np.inf)
        for name in joints
    ]
    return Robot(
        model=model,
        layout=layout,
        sdk_joints=description.joints,
        kp=f32(description.kp)[order],
        kd=f32(description.kd)[order],
        default_pose=f32(description.default_pose)[order],
        action_scale=f32(description.action_scale)[order],
        limits=np.array(ranges, np.float32),
        load_body=model.body(description.load_body).id,
        points=find_points(model, joints, spheres, description.tip),
        ground=ground,
        control_dt=sim.control_dt,
        substeps=sim.substeps,
    )


def _read(description: RobotConfig) -> mujoco.MjSpec:
    path = Path(description.mjcf)
    path = path if path.is_file() else bundled_folder("envs") / path
    if not path.is_file():
        raise UserError(
            f"robot.mjcf: there is no file {description.mjcf}. Give its path from the robot's description."
        )
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        spec.compile()
    except ValueError as error:
        raise UserError(f"MuJoCo cannot load {path}: {error}") from error
    return spec


def _check_names(
    spec: mujoco.MjSpec, description: RobotConfig, joints: tuple[str, ...], floating: bool
) -> None:
    spheres = [
        geom.name for geom in spec.geoms if geom.name and geom.type == mujoco.mjtGeom.mjGEOM_SPHERE
    ]
    hinges = [joint.name for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_HINGE]
    wanted = (
        ("joints", "hinge", description.joints, hinges),
        ("load_body", "body", [description.load_body], [body.name for body in spec.bodies[1:]]),
        ("feet", "sphere", [name for foot in description.feet for name in foot], spheres),
        (
            "tip",
            "site",
            [description.tip] if description.tip else [],
            [site.name for site in spec.sites],
        ),
    )
    for key, kind, names, present in wanted:
        for name in names:
            if name not in present:
                raise UserError(
                    f"robot.{key}: {description.mjcf} has no {kind} '{name}'. {choices(name, present)}"
                )
    if missing := [name for name in joints if name not in description.joints]:
        raise UserError(
            f"robot.joints lacks {missing} of {description.mjcf}. List each hinge, or weld it."
        )
    if floating and not description.feet:
        raise UserError(
            "A robot with a free base needs robot.feet. List them, or set sim.fixed_base = true."
        )


def _add_motors(spec: mujoco.MjSpec, joints: tuple[str, ...]) -> None:
    """One PD motor a joint, in the joints' order. Each step sets the gains."""
    limits = {actuator.target: _torque_limits(actuator) for actuator in spec.actuators}
    for element in (*spec.actuators, *spec.keys):
        spec.delete(element)
    for name in joints:
        joint = spec.joint(name)
        motor = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
        motor.forcerange = (
            joint.actfrcrange if joint.actfrcrange.any() else limits.get(name, (0, 0))
        )
        motor.forcelimited, motor.ctrllimited = int(motor.forcerange.any()), 0
        motor.gear[0] = 1
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE


def _torque_limits(actuator: mujoco.MjsActuator) -> Array:
    """What one of the MJCF's own actuators can give, or zeros if it sets no limit."""
    is_motor = actuator.biastype == mujoco.mjtBias.mjBIAS_NONE
    force = (
        actuator.forcerange
        if actuator.forcerange.any()
        else is_motor * actuator.gainprm[0] * actuator.ctrlrange
    )
    return np.sort(actuator.gear[0] * force)


def _add_ground(spec: mujoco.MjSpec, spheres: list[str], ground: Array | None) -> None:
    for geom in spec.geoms:
        geom.contype = int(geom.name in spheres)
        geom.conaffinity = 0
    if not spheres:
        return
    floor = spec.worldbody.add_geom(name="wt_ground", contype=0, conaffinity=1)
    if ground is None:
        floor.type, floor.size = mujoco.mjtGeom.mjGEOM_PLANE, (0, 0, 1)
        return
    size = (terrain.HALF_WIDTH, terrain.HALF_WIDTH, ground.max(), 0.1)
    spec.add_hfield(
        name="wt_ground",
        size=size,
        nrow=len(ground),
        ncol=len(ground),
        userdata=ground.ravel().tolist(),
    )
    floor.type, floor.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "wt_ground"
