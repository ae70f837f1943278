"""A starting config for a model: its description, gains that it stands with, and a task."""

import dataclasses
from typing import Any

import mujoco
import numpy as np

from wt_jax.config.robot import RobotConfig
from wt_jax.config.schema import SimConfig
from wt_jax.sim.models import anatomy, posture
from wt_jax.sim.models.assembly import Assembly, assemble
from wt_jax.sim.models.changes import ModelChanges
from wt_jax.sim.models.motors import actuators_of, torque_limits
from wt_jax.sim.models.reading import ModelFile, read_model
from wt_jax.sim.models.standing import Stance, try_standing
from wt_jax.sim.models.tree import lineage, posed
from wt_jax.types import Array

Table = dict[str, Any]

STIFFENINGS = (1, 2, 4, 8, 16, 32)  # factors on the gains, tried in turn
FULL_TORQUE_ERROR = 1.0  # rad at which a guessed kp asks for the torque limit
FREQUENCY = 20.0  # rad/s of a joint that has no torque limit to guess kp from
LEAST_DAMPING = 0.02  # s, kd over kp; it keeps the step stable however light the link
ACTION_SCALE = 0.25  # rad
GO2_HEIGHT = 0.3  # m; speeds and periods scale from the Go2's as a pendulum's do
# A biped learns from a stepping pattern, with the weights of the bundled G1.
BIPED_TASK = {"gait_weight": 1.0, "guide_weight": 1.0, "precision_weight": 0.0}


@dataclasses.dataclass(frozen=True)
class Guess:
    config: dict[str, Table]  # by section
    origins: dict[str, str]  # how the values of some keys were found
    stance: Stance
    stiffening: float  # factor on the config's gains at which `stance` was found
    changes: ModelChanges


def guess_config(path: str) -> Guess:
    file = read_model(path, ModelChanges())
    guess = _complete(file, *_describe(file, rebalance=False))
    if guess.stance.fault and file.original.nkey and "feet" in guess.config["robot"]:
        second = _complete(file, *_describe(file, rebalance=True))
        return guess if second.stance.fault else second
    return guess


def _complete(file: ModelFile, description: RobotConfig, pose_origin: str) -> Guess:
    assembly = assemble(description, SimConfig(), relief=0.0)
    model = assembly.compile()
    pose = np.array(description.default_pose)
    data = posed(model, description.angles())
    mujoco.mj_forward(model, data)
    kp, kd, gains_origin = _gains(file.original, model, data, assembly.layout.floating)
    stiffening, stance = _least_stiffening(model, pose, kp, kd)
    # A biped is balanced by its policy, and gains that hold it like a statue would not suit one.
    if len(description.feet) != 2 and stiffening > 1:
        kp = stiffening * kp
        kd = stiffening * kd
        gains_origin += f", times {stiffening:g} so that it stands"
        stiffening = 1
    robot = description.model_dump(mode="json", exclude_defaults=True)
    robot |= {"kp": _rounded(kp), "kd": _rounded(kd), "action_scale": ACTION_SCALE}
    is_walker = assembly.layout.floating
    task = _walking(assembly, data, stance.height) if is_walker else _reaching(assembly, data)
    payload = model.body_mass.sum() * (0.15 if is_walker else 0.03)
    target = {"payload": _rounded(payload), "kp": 0.8}
    origins = {"default_pose": pose_origin, "kp": gains_origin}
    config = {"robot": robot, "task": task, "target": target}
    if assembly.delay:
        config["source"] = {"delay": assembly.delay}
        target["delay"] = assembly.delay
    return Guess(config, origins, stance, stiffening, assembly.changes)


def _describe(file: ModelFile, rebalance: bool) -> tuple[RobotConfig, str]:
    """All but the gains, with the joints in the model's order; and where the pose is from."""
    model = file.original
    base = anatomy.find_base(file)
    keyframe = posture.keyframe_pose(model)
    pose = keyframe or posture.drawn_pose(model)
    legs = anatomy.find_legs(file, base, posed(model, pose))
    tip = None
    if legs:
        ends = [model.geom_bodyid[leg.geoms[0]] for leg in legs]
        load_body = anatomy.heaviest_trunk_body(model, base, legs)
    else:
        tip, end = anatomy.find_tip(model, base)
        ends = [end]
        load_body = anatomy.first_to_bear_a_load(model, lineage(model, end))
    joints = [model.joint(joint).name for joint in anatomy.find_driven(file, base, ends)]
    pose = {name: pose[name] for name in joints}
    if rebalance:
        pose = posture.balanced(model, base, legs, pose, crouch=False)
        origin = "from the file's keyframe, with the weight moved over the middle of the feet"
    elif keyframe:
        origin = "from the file's keyframe"
    elif legs:
        pose = posture.balanced(model, base, legs, pose, crouch=True)
        origin = "the pose that the file draws, with the legs bent where they can be"
    else:
        pose = posture.within_limits(model, pose)
        origin = "the pose that the file draws, kept within the joints' limits"
    description = RobotConfig(
        mjcf=file.name,
        joints=tuple(joints),
        kp=(0.0,) * len(joints),
        kd=(0.0,) * len(joints),
        default_pose=tuple(round(pose[name], 3) + 0.0 for name in joints),
        action_scale=(ACTION_SCALE,) * len(joints),
        load_body=model.body(load_body).name,
        feet=tuple(leg.foot for leg in legs),
        tip=tip,
        imu=anatomy.find_imu(model, base) if legs else None,
        simple_contacts=True if legs else None,
        gravity_compensation=bool(not legs and model.body_gravcomp[ends[0]]),
    )
    return description, origin


def _gains(
    original: mujoco.MjModel, model: mujoco.MjModel, data: mujoco.MjData, is_walker: bool
) -> tuple[Array, Array, str]:
    """Those of the file's position servos, or else guessed from torque limits or inertias."""
    ids = [original.joint(model.actuator(motor).name).id for motor in range(model.nu)]
    own_kp, own_kd = np.transpose([_servo_gains(original, joint) for joint in ids])
    limit = np.array([np.abs(torque_limits(original, joint)).max() for joint in ids])
    diagonal = model.M_rowadr + model.M_rownnz - 1  # each row of the mass matrix ends there
    inertia = data.M[diagonal][-model.nu :]
    guessed = np.where(np.isfinite(limit), limit / FULL_TORQUE_ERROR, inertia * FREQUENCY**2)
    kp = np.where(own_kp > 0, own_kp, guessed)
    is_damped = (own_kp > 0) & (own_kd + model.dof_damping[-model.nu :] > 0)
    least_kd = LEAST_DAMPING * kp
    guessed_kd = least_kd if is_walker else np.maximum(least_kd, np.sqrt(kp * inertia))
    kd = np.where(is_damped, own_kd, guessed_kd)
    sources = {
        "the file's position servos": own_kp > 0,
        "the torque limits": (own_kp <= 0) & np.isfinite(limit),
        "the inertias": (own_kp <= 0) & np.isinf(limit),
    }
    origin = "from " + " and ".join(source for source, used in sources.items() if used.any())
    return np.array(_rounded(kp)), np.array(_rounded(kd)), origin


def _servo_gains(model: mujoco.MjModel, joint: int) -> Array:
    actuators = actuators_of(model, joint)
    servos = actuators[model.actuator_biastype[actuators] == mujoco.mjtBias.mjBIAS_AFFINE]
    reflected = model.actuator_gear[servos, 0] ** 2
    return np.maximum(-reflected @ model.actuator_biasprm[servos, 1:3], 0)


def _least_stiffening(
    model: mujoco.MjModel, pose: Array, kp: Array, kd: Array
) -> tuple[float, Stance]:
    """The first factor on the gains with which it stands, or else 1."""
    for factor in STIFFENINGS:
        stance = try_standing(model, pose, factor * kp, factor * kd)
        if not stance.fault:
            return factor, stance
    return 1, try_standing(model, pose, kp, kd)


def _walking(assembly: Assembly, data: mujoco.MjData, height: float) -> Table:
    places = [[data.geom(name).xpos for name in foot] for foot in assembly.feet]
    is_biped = len(places) == 2
    height = max(height, 0.01)  # a base's origin may be drawn on the ground
    scale = np.sqrt(height / GO2_HEIGHT)
    speeds = np.array([0.7, 0.3, 0.7] if is_biped else [1.0, 0.5, 1.0])
    task = {
        "kind": "locomotion",
        "command_limits": _rounded(min(scale, 1) * speeds, 2),
        "height": _rounded(height),
        "fall_height": _rounded(height * (0.65 if is_biped else 0.5), 2),
        "gait_period": _rounded(0.4 * scale, 2),
        "gait_offsets": _gait_offsets(np.array([np.mean(foot, axis=0) for foot in places])),
        "foot_lift": _rounded(height / (9 if is_biped else 6), 2),
    }
    return task | BIPED_TASK if is_biped else task


def _gait_offsets(feet: Array) -> list[float]:
    """Each foot half a cycle from the next on its side and from the one across from it."""
    is_right = feet[:, 1] < feet[:, 1].mean()
    is_behind = feet[:, None, 0] < feet[None, :, 0]
    row = (is_behind & (is_right[:, None] == is_right)).sum(-1)
    return ((row + is_right) % 2 / 2).tolist()


def _reaching(assembly: Assembly, data: mujoco.MjData) -> Table:
    tip = data.site(assembly.tip).xpos
    length = np.linalg.norm(np.diff([*data.xanchor, tip], axis=0), axis=-1).sum()
    return {
        "kind": "reaching",
        "centre": (tip.round(3) + 0.0).tolist(),
        "reach": _rounded(np.full(3, 0.08 * length), 2),
    }


def _rounded(values: Array | float, digits: int = 3) -> Any:
    """To significant digits, as a Python number or list."""
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values).tolist()
