"""A walker's legs against its IMU, its weight and its foot sensors."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.feet import foot_joints, leg_names
from wt_jax.data.logs.relations import policy, repairs
from wt_jax.data.logs.relations.excerpt import TICK, Excerpt, rms
from wt_jax.data.logs.relations.imu import AXES, GRAVITY
from wt_jax.data.logs.relations.repairs import ACCEL, FORCES, IMU, JOINTS, STATES, Misfits, Repair
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, f32

SLOWEST = 0.011  # s between readings of the accelerometer; slower ones miss the footfalls
BLUR = 0.018  # s, the deviation of the filter on accelerations
GENTLE = 0.2  # m/s²; an error is measured against this where the base is shaken less
WEIGHTS = (0.4, 0.4, 1)  # of the world's axes: a foot may slide, but it cannot sink
RESTLESS = 2.5  # a foot's acceleration over the base's, if no foot stands
STANCE = 0.1  # the least share of the time for which a walker's foot stands
LEAST_LOAD = 0.25  # of the robot's weight
IN_A_ROW = 3  # windows without support; a stumble is shorter
LEAST_LIFT = 0.008  # m, the deviation of a foot's height if it steps


class _Slips(NamedTuple):
    shares: Array  # [W, M, feet] each foot's acceleration in the world, over the base's
    shaking: Array  # [W] m/s², the base's RMS acceleration


def stance_misfit(excerpt: Excerpt) -> Misfits:
    """A foot that stands is at rest: its motion from the IMU cancels the IMU's acceleration."""
    found = _slips(excerpt)
    # A robot that stands still shows only its encoders' noise, whatever its legs' geometry.
    if found is None or not (found.shaking > 2 * GENTLE).any():
        return {}
    slips = found.shares[found.shaking > 2 * GENTLE]
    # A geometric mean, since a logger's mistake shows in all windows and a slip in some.
    misfits = np.exp(np.log(np.quantile(slips, STANCE, 1) + 1e-3).mean(0))
    return dict(zip(_feet(excerpt.robot), misfits.tolist(), strict=True))


def stance_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    yield from repairs.fitted_lag(excerpt, stance_misfit, ACCEL)
    mountings = list(repairs.mountings(excerpt))
    for turn in mountings:
        yield repairs.turned(ACCEL, turn)
    for signs in ((-1, 1, 1), (1, -1, 1)):
        yield repairs.scaled(ACCEL, np.array(signs), AXES)
    if policy.holds(excerpt):
        return
    for channels in (IMU, STATES, JOINTS):
        yield from repairs.fitted_lag(excerpt, stance_misfit, channels)
    for repair in repairs.fitted_heading(excerpt, stance_misfit):
        yield repair._replace(mistake=f"{repair.mistake}, roughly", exact=False)
    for turn in mountings:
        yield repairs.turned(IMU, turn)
    yield from repairs.joint_mistakes(excerpt, JOINTS)


def support_misfit(excerpt: Excerpt) -> Misfits:
    """Above 1 where, for some windows in a row, no foot rests or the legs bear too little."""
    lacks = []
    if slips := _slips(excerpt):
        lacks.append(np.median(slips.shares.min(-1), 1) / RESTLESS)
    if (load := _load(excerpt)) is not None:
        lacks.append(((1 - load) / (1 - LEAST_LOAD)).clip(0))
    if not lacks:
        return {}
    lack = np.max(lacks, 0)
    lasting = np.lib.stride_tricks.sliding_window_view(lack, min(IN_A_ROW, len(lack))).min(-1)
    first = np.argmax(lasting >= min(lasting.max(), 1))
    return {f"from {excerpt.time[first, 0] - excerpt.start:.0f} s": float(lasting.max())}


def carries_weight(excerpt: Excerpt) -> bool:
    load = _load(excerpt)
    return load is not None and bool(LEAST_LOAD < np.median(load) < 2)


def force_misfit(excerpt: Excerpt) -> Misfits:
    """One less the correlation of each stepping foot's force with how low the foot is."""
    if not excerpt.has("foot_force") or excerpt.is_brief:
        return {}
    places = _places(excerpt)
    if excerpt.has("quat"):
        places = places @ excerpt.turn.as_matrix().mT
    heights = _by_foot(excerpt.robot, places[..., 2])
    lift = heights - heights.min(-1, keepdims=True)
    lift -= lift.mean(1, keepdims=True)
    force = excerpt["foot_force"] - excerpt["foot_force"].mean(1, keepdims=True)
    correlation = -(lift * force).mean((0, 1)) / (rms(lift) * rms(force) + 1e-12)
    parts = zip(_feet(excerpt.robot), 1 - correlation, rms(lift), strict=True)
    return {foot: float(misfit) for foot, misfit, size in parts if size > LEAST_LIFT}


def force_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    legs = leg_names(excerpt.robot)
    yield repairs.scaled(FORCES, -np.ones(len(legs)), legs)
    for order in repairs.swaps(len(legs)):
        yield repairs.reordered(FORCES, order, legs)
    for order in repairs.joint_orders(excerpt):
        yield repairs.reordered(JOINTS, order, excerpt.joints)


def force_last_resort(_: Excerpt) -> Repair:
    return repairs.discarded("the foot forces do not fit the legs, and were not used", "foot_force")


def _feet(robot: Robot) -> list[str]:
    legs = leg_names(robot)
    return [
        f"the {name} foot" for name in (legs if len(set(legs)) == len(legs) else foot_joints(robot))
    ]


def _by_foot(robot: Robot, values: Array) -> Array:
    """The least of `values` [..., P] over each foot's spheres."""
    return np.minimum.reduceat(values, np.cumsum([0, *robot.foot_sizes[:-1]]), -1)


def _spheres(robot: Robot, q: Array) -> Array:
    """[..., P, 3] in the base's frame."""
    in_legs = np.isin(np.arange(q.shape[-1]), robot.points.joint)
    return _located(robot, f32(np.where(in_legs, q, 0)).tobytes()).reshape(*q.shape[:-1], -1, 3)


@functools.lru_cache(4)
def _located(robot: Robot, angles: bytes) -> Array:
    """Cached, since most repairs leave the legs' angles as they are."""
    model = robot.model
    data = mujoco.MjData(model)
    data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
    addresses = np.array([model.joint(name).qposadr[0] for name in robot.layout.joints])
    spheres = np.array([model.geom(name).id for name in robot.point_names])
    places = []
    for q in np.frombuffer(angles, np.float32).reshape(-1, len(addresses)):
        data.qpos[addresses] = q
        mujoco.mj_kinematics(model, data)
        places.append(data.geom_xpos[spheres])
    return np.array(places)


def _places(excerpt: Excerpt) -> Array:
    """[W, N, P, 3] the foot spheres in the frame of the IMU, if that is on the base."""
    places = _spheres(excerpt.robot, excerpt["q"])
    if (mount := excerpt.robot.imu) is None or not _is_on_base(excerpt.robot):
        return places
    turn = Rotation.from_quat(np.array(mount.quat, float), scalar_first=True)
    return (places - mount.pos) @ turn.as_matrix()


def _is_on_base(robot: Robot) -> bool:
    model = robot.model
    return robot.imu is None or model.body(robot.imu.body).weldid[0] == model.jnt_bodyid[0]


@functools.lru_cache(2)
def _slips(excerpt: Excerpt) -> _Slips | None:
    if not excerpt.has("accel", "quat") or excerpt.is_brief:
        return None
    if excerpt.samplers["accel"].period > SLOWEST or not _is_on_base(excerpt.robot):
        return None
    turn = excerpt.turn.as_matrix()
    blur, curvature = _filters(excerpt.time.shape[1])
    accel = sum(excerpt.at("accel", excerpt.time + shift) for shift in (-TICK / 4, TICK / 4)) / 2
    imu = blur @ np.einsum("wnij,wnj->wni", turn, accel)
    imu -= imu.mean((0, 1))  # gravity, and the accelerometer's bias
    places = _places(excerpt) @ turn.mT
    relative = (curvature @ places.reshape(*places.shape[:2], -1)).reshape(*imu.shape[:2], -1, 3)
    slips = np.linalg.norm((relative + imu[:, :, None]) * WEIGHTS, axis=-1)
    shaking = rms(np.linalg.norm(imu, axis=-1), 1)
    shares = _by_foot(excerpt.robot, slips) / np.hypot(shaking, GENTLE)[:, None, None]
    return _Slips(shares, shaking)


@functools.cache
def _filters(samples: int) -> tuple[Array, Array]:
    """[M, N] a Gaussian around every fourth sample, and its second derivative."""
    reach = round(4 * BLUR / TICK)
    centres = np.arange(min(reach, samples // 2), max(samples - reach, samples // 2 + 1), 4)
    offset = (np.arange(samples) - centres[:, None]) * TICK / BLUR
    blur = np.exp(-(offset**2) / 2)
    blur /= blur.sum(-1, keepdims=True)
    spread = (blur * offset**2).sum(-1, keepdims=True)
    return blur, blur * (offset**2 - spread) / BLUR**2


def _load(excerpt: Excerpt) -> Array | None:
    """[W] the share of the robot's weight that its legs' torques press on the ground."""
    robot = excerpt.robot
    if not robot.layout.floating or not excerpt.has("torque") or excerpt.is_brief:
        return None
    q = excerpt["q"].mean(1)
    probe = 0.01 * np.eye(q.shape[-1])
    places = _spheres(robot, q[:, None, None] + np.stack([probe, -probe]))
    jacobian = (places[:, 0] - places[:, 1]).reshape(*q.shape, -1) / 0.02
    # By virtual work: the joints' motion that lowers every foot by a metre, times their torque.
    down = np.tile([0, 0, -1.0], jacobian.shape[-1] // 3)
    lowering = down @ np.linalg.pinv(jacobian, rcond=0.01)
    force = (lowering * excerpt["torque"].mean(1)).sum(-1)
    return force / (GRAVITY * robot.model.body_subtreemass[robot.model.jnt_bodyid[0]])
