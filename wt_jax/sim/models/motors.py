"""One PD motor a joint, in place of the file's actuators."""

import mujoco
import numpy as np

from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.sim.models.reading import ModelFile
from wt_jax.types import Array

UNLIMITED = np.array([-np.inf, np.inf])
JOINT_DRIVES = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
# A new actuator starts from the file's defaults, which may hold any of these.
PLAIN_MOTOR = {
    "trntype": mujoco.mjtTrn.mjTRN_JOINT,
    "dyntype": mujoco.mjtDyn.mjDYN_NONE,
    "gaintype": mujoco.mjtGain.mjGAIN_FIXED,
    "biastype": mujoco.mjtBias.mjBIAS_AFFINE,
    "ctrllimited": False,
    "actlimited": False,
    "actrange": (0, 0),
    "actdim": -1,
    "inheritrange": 0,
    "armature": 0,
    "delay": 0,
    "nsample": 0,
}


def actuators_of(model: mujoco.MjModel, joint: int) -> Array:
    on_a_joint = np.isin(model.actuator_trntype, JOINT_DRIVES)
    return np.flatnonzero(on_a_joint & (model.actuator_trnid[:, 0] == joint))


def torque_limits(model: mujoco.MjModel, joint: int) -> Array:
    """[2] what the file lets its actuators give at `joint`; infinite if it sets no limit."""
    each = [_actuator_limits(model, actuator) for actuator in actuators_of(model, joint)]
    limits = np.sum(each, axis=0) if each else UNLIMITED
    cap = model.jnt_actfrcrange[joint]
    return np.clip(limits, *cap) if cap.any() else limits


def own_delay(model: mujoco.MjModel, joints: set[int], changes: ModelChanges) -> float:
    """The mean over the file's actuators on `joints`, in seconds. A domain has one for all."""
    delays = model.actuator_delay[np.concatenate([actuators_of(model, joint) for joint in joints])]
    if not delays.any():
        return 0.0
    changes.note("The actuators' own delay gives way to source.delay.")
    if np.ptp(delays):
        changes.warn(
            f"The actuators' delays run from {delays.min():g} to {delays.max():g} s, "
            "and all joints are simulated with the one source.delay."
        )
    return round(float(delays.mean()), 6)


def remove_actuators(file: ModelFile, changes: ModelChanges) -> None:
    """The keyframes go too, since they hold a value for each actuator and joint."""
    spec = file.spec
    for kind, elements in (("actuators", spec.actuators), ("keyframes", spec.keys)):
        for element in elements:
            spec.delete(element)
        if elements:
            changes.note(f"The file's {kind} are removed.")


def add_motors(file: ModelFile, joints: tuple[str, ...], changes: ModelChanges) -> None:
    """In the order of `joints`. Each step sets the gains."""
    unlimited = []
    for name in joints:
        index = file.original.joint(name).id
        limits = torque_limits(file.original, index)
        make_plain(file.spec.add_actuator(name=name, target=name), limits)
        file.joints[index].actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        _keep_rotor(file, index)
        if not np.isfinite(limits).all():
            unlimited.append(name)
    changes.note(f"Each of the {len(joints)} listed joints gets a PD motor.")
    if unlimited:
        changes.note(f"The file sets no torque limit, so there is none, for: {listing(unlimited)}.")


def make_plain(motor: mujoco.MjsActuator, limits: Array) -> None:
    """A PD motor that acts on its joint directly, and has no gains yet."""
    is_limited = bool(np.isfinite(limits).all())
    for key, value in PLAIN_MOTOR.items():
        setattr(motor, key, value)
    motor.gear[0] = 1
    motor.biasprm[:] = 0
    motor.damping[:] = 0
    motor.forcelimited = is_limited
    motor.forcerange = limits if is_limited else (0, 0)


def _actuator_limits(model: mujoco.MjModel, actuator: int) -> Array:
    force = UNLIMITED
    is_torque_motor = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE
    control = model.actuator_ctrladr[actuator]
    if is_torque_motor and model.actuator_ctrllimited[control]:
        force = np.sort(model.actuator_gainprm[actuator, 0] * model.actuator_ctrlrange[control])
    if model.actuator_forcelimited[actuator]:
        force = np.clip(force, *model.actuator_forcerange[actuator])
    return np.sort(model.actuator_gear[actuator, 0] * force)


def _keep_rotor(file: ModelFile, joint: int) -> None:
    """Moves to the joint the armature and damping that the file gives to its actuators."""
    model = file.original
    for actuator in actuators_of(model, joint):
        reflected = model.actuator_gear[actuator, 0] ** 2
        file.joints[joint].armature += reflected * model.actuator_armature[actuator]
        damping = np.append(model.actuator_damping[actuator], model.actuator_dampingpoly[actuator])
        file.joints[joint].damping += reflected * damping
