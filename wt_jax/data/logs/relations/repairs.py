"""A logger's mistakes, each as the change of the signals that undoes it."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.feet import foot_joints
from wt_jax.data.logs.relations.excerpt import MARGIN, Excerpt
from wt_jax.data.logs.signals import Quantity, Signal, Signals
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

Misfits = dict[str, float]  # by the joint, foot or sensor; empty if the log cannot tell
Measure = Callable[[Excerpt], Misfits]

LAG_STEP = 0.002  # s
HEADING_STEP = 2.5  # degrees
STRIDE = 4  # such steps in a search's first strides
SOUND_LAG = 0.007  # s by which the filters and stamps of sound sensors may differ
USUAL_FACTORS = np.array([1, 2, 3, 4, 10, 100, 1000, 9.80665, 180 / np.pi, 30 / np.pi, 2 * np.pi])


class Channels(NamedTuple):
    """Quantities that one mistake may affect together."""

    name: str
    keys: tuple[Quantity, ...]


ANGLES = Channels("the angles", ("q",))
SPEEDS = Channels("the speeds", ("dq",))
TORQUES = Channels("the torques", ("torque",))
STATES = Channels("the joints' states", ("q", "dq", "torque"))
COMMANDS = Channels("the targets", ("target", "kp", "kd", "dq_target", "feedforward"))
JOINTS = Channels("the joints' states and targets", STATES.keys + COMMANDS.keys)
ORIENTATION = Channels("the orientation", ("quat", "gravity"))
GYRO = Channels("the gyro", ("gyro", "world_gyro"))
ACCEL = Channels("the accelerometer", ("accel",))
IMU = Channels("the IMU", ORIENTATION.keys + GYRO.keys + ACCEL.keys)
FORCES = Channels("the foot forces", ("foot_force",))
SENSORS = Channels("the states", (*STATES.keys, *IMU.keys, *FORCES.keys))


class Repair(NamedTuple):
    mistake: str
    apply: Callable[[Signals], Signals]
    exact: bool = True  # false if the data show the mistake, but not how to undo it
    discards: bool = False  # a sensor, in place of mending it


def changed(mistake: str, keys: Sequence[Quantity], change: Callable[[Array], Array]) -> Repair:
    def apply(signals: Signals) -> Signals:
        given = [key for key in keys if key in signals]
        new = {key: change(signals[key].values).astype(np.float32, copy=False) for key in given}
        return signals | {key: Signal(signals[key].time, new[key]) for key in given}

    return Repair(mistake, apply)


def together(mistake: str, *repairs: Repair) -> Repair:
    def apply(signals: Signals) -> Signals:
        for repair in repairs:
            signals = repair.apply(signals)
        return signals

    return Repair(mistake, apply)


def discarded(mistake: str, key: Quantity) -> Repair:
    def apply(signals: Signals) -> Signals:
        return {other: signal for other, signal in signals.items() if other != key}

    return Repair(mistake, apply, discards=True)


def late(channels: Channels, lag: float) -> Repair:
    def apply(signals: Signals) -> Signals:
        given = [key for key in channels.keys if key in signals]
        return signals | {key: signals[key]._replace(time=signals[key].time - lag) for key in given}

    return Repair(f"the log has {channels.name} {1000 * lag:.0f} ms late", apply)


def fitted_lag(
    excerpt: Excerpt, measure: Measure, channels: Channels, allowed: float = SOUND_LAG
) -> Iterator[Repair]:
    """If it is more than `allowed`. A logger can make a signal late, and never early."""
    lags = np.arange(0, MARGIN / 2, LAG_STEP)
    lag = _descend(excerpt, measure, lambda lag: late(channels, lag), lags)
    if lag > allowed:
        yield late(channels, lag)


def fitted_heading(excerpt: Excerpt, measure: Measure) -> Iterator[Repair]:
    """A turn of the IMU about its upward axis, unless it is one of the `mountings`."""

    def repair(degrees: float) -> Repair:
        return turned(IMU, Rotation.from_euler("z", degrees, degrees=True))

    for side in (1, -1):
        degrees = _descend(excerpt, measure, repair, side * np.arange(0, 180, HEADING_STEP))
        if abs(degrees) >= STRIDE * HEADING_STEP and 5 < degrees % 45 < 40:
            yield repair(degrees)


def _descend(
    excerpt: Excerpt, measure: Measure, repair: Callable[[float], Repair], amounts: Array
) -> float:
    """The first of `amounts` past which the misfit rises."""

    @functools.cache
    def cost(index: int) -> float:
        misfits = measure(excerpt.after(repair(amounts[index]).apply) if index else excerpt)
        return sum(misfits.values()) if misfits else np.inf

    best = 0
    while best + 2 * STRIDE < len(amounts) and cost(best + STRIDE) < cost(best):
        best += STRIDE
    for step in (STRIDE // 2, STRIDE // 4) if best else ():
        best = min((best, best - step, best + step), key=cost)
    return float(amounts[best])


def usual_factor(factor: Array, tolerance: float = 0.06) -> Array:
    """`factor`, or else the ratio of two units or the small whole number that is close to it."""
    usual = np.concatenate([USUAL_FACTORS, 1 / USUAL_FACTORS])
    distance = np.abs(np.log(np.abs(np.asarray(factor))[..., None] / usual + 1e-30))
    nearest = np.sign(factor) * usual[distance.argmin(-1)]
    return np.where(distance.min(-1) < tolerance, nearest, factor)


def scaled(channels: Channels, factors: Array, names: Sequence[str]) -> Repair:
    """For `channels` that were logged as `factors` [K] times the truth."""
    wrong = factors != 1
    values = ", ".join(dict.fromkeys(f"{factor:.3g}" for factor in factors[wrong]))
    how = "with the wrong sign" if values == "-1" else f"multiplied by {values}"
    which = "" if wrong.all() else f" of {listing(np.array(names)[wrong])}"
    keys = [key for key in channels.keys if key not in ("kp", "kd")]
    return changed(f"the log has {channels.name}{which} {how}", keys, lambda x: x / factors)


def reordered(channels: Channels, order: Array, names: Sequence[str]) -> Repair:
    """For `channels` whose column `order[i]` holds what column i should."""
    moved = [f"{names[i]} under {names[at]}" for i, at in enumerate(order) if i != at]
    mistake = f"the log has {channels.name} in the wrong order: {listing(moved)}"
    return changed(mistake, channels.keys, lambda values: values[:, order])


def turned(channels: Channels, turn: Rotation) -> Repair:
    """For sensors whose own frame is the expected one, turned by `turn`."""
    # The product with a fixed quaternion is linear, so rows of zeros pass through it.
    basis = Rotation.from_quat(np.eye(4), scalar_first=True)
    product = (basis * turn.inv()).as_quat(scalar_first=True)
    vector = turn.as_rotvec(degrees=True)
    angle = np.linalg.norm(vector)
    axis = ", ".join(f"{part + 0.0:g}" for part in np.round(vector / angle, 1))
    vectors = [key for key in channels.keys if key in ("gravity", "gyro", "accel")]
    return together(
        f"the axes of {channels.name} are turned by {angle:.0f}° about ({axis})",
        changed("", vectors, lambda values: values @ turn.as_matrix().T),
        changed("", ["quat"] if "quat" in channels.keys else [], lambda quat: quat @ product),
    )


def mountings(excerpt: Excerpt) -> Iterator[Rotation]:
    """The usual ways to mount an IMU under which the robot is upright: 45° apart in heading."""
    down = np.nanmean(
        excerpt.obs(excerpt.time[:, ::25])[..., excerpt.robot.layout.groups["gravity"]], (0, 1)
    )
    cube = Rotation.create_group("O")
    upright = cube[int(np.argmin(cube.apply(down)[:, 2].round(6) + 1e-3 * cube.magnitude()))]
    for heading in range(0, 360, 45):
        turn = Rotation.from_euler("z", heading, degrees=True) * upright
        if turn.magnitude() > 1e-6:
            yield turn


def joint_mistakes(excerpt: Excerpt, channels: Channels) -> Iterator[Repair]:
    """Swapped limbs, another tool's joint order, and reversed joints."""
    names = excerpt.joints
    for order in joint_orders(excerpt):
        yield reordered(channels, order, names)
    for flipped in _joint_sets(excerpt.robot):
        signs = np.where(np.isin(np.arange(len(names)), flipped), -1.0, 1.0)
        yield scaled(channels, signs, names)


def joint_orders(excerpt: Excerpt) -> Iterator[Array]:
    robot = excerpt.robot
    joints = robot.layout.joints
    known = [joints, robot.sdk_joints, *([excerpt.actor.spec.joints] if excerpt.actor else [])]
    complete = [order for order in known if len(order) == len(joints)]
    orders = {
        tuple(joints.index(named[held.index(joint)]) for joint in joints)
        for named, held in itertools.permutations(complete, 2)
    }
    limbs = _limbs(robot)
    for size in {len(limb) for limb in limbs}:
        alike = [limb for limb in limbs if len(limb) == size]
        for places in swaps(len(alike)):
            order = np.arange(len(joints))
            order[np.concatenate(alike)] = np.concatenate([alike[place] for place in places])
            orders.add(tuple(order.tolist()))
    return map(np.array, sorted(orders - {tuple(range(len(joints)))}))


def swaps(count: int) -> Iterator[Array]:
    """The orders of `count` things in which one pair, or two, have changed places."""
    pairs = list(itertools.combinations(range(count), 2))
    doubles = [(a, b) for a, b in itertools.combinations(pairs, 2) if not {*a} & {*b}]
    for chosen in (*zip(pairs), *doubles):
        order = np.arange(count)
        for first, second in chosen:
            order[[first, second]] = second, first
        yield order


def listing(names: Sequence[str] | Array) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(names[:4]) + more


def _joint_sets(robot: Robot) -> list[list[int]]:
    """Each joint alone, and the same joint of every leg."""
    feet = {robot.layout.joints.index(name) for name in foot_joints(robot)}
    legs = [limb for limb in _limbs(robot) if limb[-1] in feet]
    across = list(map(list, zip(*legs, strict=False))) if len(legs) > 1 else []
    return [[joint] for joint in range(len(robot.layout.joints))] + across


def _limbs(robot: Robot) -> list[list[int]]:
    """The joints of each chain that does not branch."""
    model = robot.model
    dofs = [int(model.joint(name).dofadr[0]) for name in robot.layout.joints]
    parents = model.dof_parentid.tolist()
    by_last: dict[int, list[int]] = {}
    for dof in sorted(dofs):
        goes_on = parents.count(parents[dof]) == 1 and parents[dof] in by_last
        by_last[dof] = [*(by_last.pop(parents[dof]) if goes_on else []), dofs.index(dof)]
    return list(by_last.values())
