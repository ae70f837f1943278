"""The user's own model, with the identified values put in."""

import math
from pathlib import Path

import mujoco
import numpy as np

from wt_jax.config.schema import Config
from wt_jax.identified.record import IdentifiedRobot, Joint
from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.sim.models.feet import foot_geoms
from wt_jax.sim.models.motors import actuators_of, make_plain, torque_limits
from wt_jax.sim.models.options import harden_friction
from wt_jax.sim.models.reading import ModelFile, read_model
from wt_jax.sim.models.tree import posed

HOLDS = ("stiction", "payload's inertia", "mass factor", "gravity compensation")
LINEAR = 1  # MuJoCo's interpolation of a delayed control


def as_mjcf(robot: IdentifiedRobot, config: Config) -> tuple[str, list[str]]:
    """The file's text, and what its user should know."""
    changes = ModelChanges()
    file = read_model(config.robot.mjcf, changes)
    spec = file.spec
    spec.option.timestep = robot.physics_dt
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    changes.note(f"The time step is {robot.physics_dt:g} s, with the implicitfast integrator.")
    converted = [
        name for name, joint in robot.joints.items() if _set_joint(file, name, joint, robot)
    ]
    if converted:
        changes.note(
            f"These joints now take a target angle as their control: {listing(converted)}."
        )
    if robot.stiction:
        harden_friction(spec, changes)
    _set_masses(file, robot, config.robot.gravity_compensation)
    if robot.ground_friction:
        _set_friction(file, config, robot.ground_friction.value)
    _fit_keyframes(file, converted)
    for folder in ("meshdir", "texturedir"):
        if spec.meshes or spec.textures:
            setattr(spec, folder, str(Path(spec.modelfiledir, getattr(spec, folder))))
    spec.compile()
    notes = [*changes.sentences, "It has no ranges, and MJX 4.2 ignores its actuators' delay."]
    return spec.to_xml(), notes


def _set_joint(file: ModelFile, name: str, joint: Joint, robot: IdentifiedRobot) -> bool:
    """One position actuator drives it. Returns whether it had another kind, or none."""
    model = file.original
    index = model.joint(name).id
    hinge = file.joints[index]
    hinge.armature = joint.armature.value
    hinge.damping[0] = joint.damping.value
    hinge.frictionloss = joint.friction.value

    own = [one for one in file.spec.actuators if one.id in actuators_of(model, index)]
    for other in own[1:]:
        other.gear[0] = 0  # and not removed, so that every control keeps its place
    motor = own[0] if own else file.spec.add_actuator(name=name, target=name)
    was_servo = bool(own) and motor.biasprm[1] < 0 and motor.gear[0] == 1
    limited = (motor.ctrllimited, np.array(motor.ctrlrange))
    make_plain(motor, torque_limits(model, index))
    motor.ctrllimited, motor.ctrlrange = limited if was_servo else (False, (0, 0))
    motor.gainprm[0] = joint.kp.value
    motor.biasprm[1:3] = (-joint.kp.value, -joint.kd.value)
    if robot.delay.value:
        motor.delay = robot.delay.value
        motor.nsample = math.ceil(robot.delay.value / robot.physics_dt) + 2
        motor.interp = LINEAR
    return not was_servo


def _set_masses(file: ModelFile, robot: IdentifiedRobot, is_compensated: bool) -> None:
    """As `sim.domain.model_fields` has them."""
    model = file.original
    root = model.body_rootid[model.joint(next(iter(robot.joints))).bodyid[0]]
    for index in np.flatnonzero((model.body_rootid == root) & (model.body_mass > 0)):
        body = file.bodies[index]
        load = robot.load if robot.load and robot.load.body == body.name else None
        own = robot.mass_factor * model.body_mass[index]
        added = load.mass.value if load else 0.0
        body.gravcomp = is_compensated * model.body_mass[index] / (own + added)
        if not added and robot.mass_factor == 1:
            continue
        place = np.array([axis.value for axis in load.position] if load else [0, 0, 0])
        body.explicitinertial = True
        body.fullinertia[0] = np.nan
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.mass = own + added
        body.ipos = (own * model.body_ipos[index] + added * place) / (own + added)
        body.iquat = model.body_iquat[index]
        body.inertia = robot.mass_factor * model.body_inertia[index] * (1 + added / own / 2)


def _set_friction(file: ModelFile, config: Config, friction: float) -> None:
    """The feet collide, and take priority, or a rougher floor would decide."""
    standing = posed(file.original, config.robot.angles())
    for foot in foot_geoms(file, config.robot.feet, standing):
        for geom in (file.geoms[index] for index in foot):
            geom.friction[0] = friction
            geom.priority = max(geom.priority, 1)
            geom.contype = geom.contype or int(not geom.conaffinity)


def _fit_keyframes(file: ModelFile, converted: list[str]) -> None:
    """A converted actuator's control becomes the keyframe's own angle."""
    model = file.original
    for key in file.spec.keys if converted else ():
        controls = list(model.key_ctrl[key.id])
        for name in converted:
            joint = model.joint(name)
            angle = model.key_qpos[key.id, joint.qposadr[0]]
            if len(own := actuators_of(model, joint.id)):
                controls[model.actuator_ctrladr[own[0]]] = angle
            else:
                controls.append(angle)
        key.ctrl = controls
