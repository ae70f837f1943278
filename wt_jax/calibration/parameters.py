"""The unknowns of a calibration, and the domain that their values make."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from wt_jax.config.schema import ADDED_LOSSES, JOINT_LOSSES, MAX_DELAY, SERVO_EFFECTS, DomainConfig
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

Part = Literal["timing", "actuation", "rigid_body"]
KEYS: dict[Part, tuple[str, ...]] = {
    "timing": ("delay",),
    "actuation": (
        *("kp", "kd", *JOINT_LOSSES, *ADDED_LOSSES),
        *("motor_torque", "motor_speed", *SERVO_EFFECTS),
    ),
    "rigid_body": ("payload", "payload_pos", "friction"),
}
SIDE = re.compile(r"^(FL|FR|RL|RR|LF|RF|LH|RH|left|right)_|_joint$", re.IGNORECASE)
MAX_KINDS = 4  # with more kinds of joint than this, the first stage has one value for all joints
MODEL_FIELDS = dict(
    zip(JOINT_LOSSES, ("dof_armature", "dof_damping", "dof_frictionloss"), strict=True)
)
# A usual size of each loss, over the joint's kp. A model with far less gets an added amount.
USUAL = {"armature": 4e-4, "damping": 4e-3, "joint_friction": 8e-3}
# How far one joint may be from the mean of its kind, over how far that mean may be from the start.
JOINT_SPREAD = {"kp": 0.15, "kd": 0.1} | dict.fromkeys(
    JOINT_LOSSES + ADDED_LOSSES + SERVO_EFFECTS, 0.15
)
SERVO_RANGES = {  # the spread, and the least and the greatest value
    "speed_limit": (2.0, 0.1, 100.0),
    "backlash": (0.01, 0.0, 0.2),
    "load_friction": (0.3, 0.0, 0.95),
}
LEAST_GAIN = 1e-3  # a smaller factor on a gain is searched as this one would be


class Unknown(NamedTuple):
    name: str
    key: str  # of `DomainConfig`
    components: tuple[int, ...] | None  # of that key, where it does not set them all
    start: float  # the mean of those components
    spread: float  # how far from `start` is plausible before any data
    low: float
    high: float


def unknowns(robot: Robot, source: DomainConfig, by_joint: bool = False) -> list[Unknown]:
    """With a value for each kind of joint, or each joint. What nothing could show is left out."""
    each = {name: (index,) for index, name in enumerate(robot.layout.joints)}
    every: dict[str, tuple[int, ...] | None] = {"": None}
    kinds = joint_kinds(robot)

    def unknown(
        key: str, spread: float, low: float, high: float, kind: str = "", index: tuple | None = None
    ) -> Unknown:
        start = float(_components(robot, source, key, index).mean())
        return Unknown(
            f"{key} {kind}".strip(), key, index, start, spread, low, max(high, 2 * start)
        )

    found = [unknown("delay", 0.01, 0.0, 0.0)._replace(high=MAX_DELAY)]
    for kind, index in (each if by_joint else every).items():
        gains = [_components(robot, source, key, index).mean() for key in ("kp", "kd")]
        kp, kd = np.clip(gains, LEAST_GAIN, 1).tolist()
        found += [
            unknown("kp", 0.3 * kp, 0.02 * kp, 3.0 * kp**0.5, kind, index),
            unknown("kd", 0.5 * kd, 0.02 * kd, 5.0 * kd**0.5, kind, index),
        ]
    stiffness = robot.kp * _components(robot, source, "kp", None)
    for kind, index in (each if by_joint else kinds if len(kinds) <= MAX_KINDS else every).items():
        joints = list(index) if index else slice(None)
        for key in JOINT_LOSSES:
            usual = USUAL[key] * max(float(stiffness[joints].mean()), 1.0)
            if nominal(robot, key)[joints].mean() > usual / 30:
                found.append(unknown(key, 2.0, 0.02, 30.0, kind, index))
            else:
                found.append(unknown(f"added_{key}", 2 * usual, 0.0, 30 * usual, kind, index))
        effects = [key for key in SERVO_EFFECTS if getattr(source, key) is not None]
        found += [unknown(key, *SERVO_RANGES[key], kind, index) for key in effects]
    if source.motors:
        found += [unknown(key, 0.15, 0.3, 2.0) for key in ("motor_torque", "motor_speed")]
    if robot.model.body_weldid[robot.load_body]:
        mass = float(robot.model.body_mass.sum())
        found.append(unknown("payload", 0.25 * mass, 0.0, 2 * mass))
        found += [unknown("payload_pos", 0.15, -1, 1, axis, (i,)) for i, axis in enumerate("xyz")]
    if robot.layout.floating:
        found.append(unknown("friction", 0.3, 0.1, 2.5))
    return found


def values_of(robot: Robot, domain: DomainConfig, chosen: Iterable[Unknown]) -> Array:
    return np.array([_components(robot, domain, u.key, u.components).mean() for u in chosen])


def with_values(
    robot: Robot, domain: DomainConfig, chosen: list[Unknown], values: Array
) -> DomainConfig:
    """Each unknown's components are scaled to have its value as mean."""
    table = dict(domain)
    for unknown, value in zip(chosen, map(float, values), strict=True):
        if unknown.components is None and np.ndim(table[unknown.key]) == 0:
            table[unknown.key] = value
            continue
        own = np.array(np.broadcast_to(table[unknown.key], _size(robot, unknown.key)), float)
        index = list(unknown.components) if unknown.components else slice(None)
        uneven = np.ptp(own[index]) > 0
        own[index] = own[index] * value / own[index].mean() if uneven else value
        table[unknown.key] = tuple(own.tolist())
    return domain.model_copy(update=table)


def with_parts(source: DomainConfig, fitted: DomainConfig, parts: frozenset[Part]) -> DomainConfig:
    """`source`, with the fitted values of the keys that belong to `parts`."""
    return source.model_copy(update={key: getattr(fitted, key) for p in parts for key in KEYS[p]})


def prior_covariance(robot: Robot, chosen: list[Unknown]) -> Array:
    """Of unknowns by joint, in spreads. Joints of a kind share most of theirs, and gains all."""
    kind_of = {joint: kind for kind, joints in joint_kinds(robot).items() for joint in joints}
    covariance = np.eye(len(chosen))
    for i, a in enumerate(chosen):
        for j, b in enumerate(chosen):
            if a.key != b.key or a.key not in JOINT_SPREAD or not (a.components and b.components):
                continue
            alike = kind_of[a.components[0]] == kind_of[b.components[0]]
            own = JOINT_SPREAD[a.key] ** 2
            shared = 1 + own * alike if a.key in ("kp", "kd") else 0.5 + 0.5 * alike
            covariance[i, j] = shared + own * (i == j)
    return covariance


def averaging(kinds: list[Unknown], each: list[Unknown]) -> Array:
    """[kinds, each] the matrix that takes values by joint to their means by kind."""

    def is_part(one: Unknown, kind: Unknown) -> bool:
        within = kind.components is None or set(one.components or ()) <= set(kind.components)
        return one.key.removeprefix("added_") == kind.key.removeprefix("added_") and within

    parts = np.array([[is_part(one, kind) for one in each] for kind in kinds], float)
    # Where one is a factor and the other an added amount, their spreads give the rate of exchange.
    exchange = [[1.0 if a.key == b.key else a.spread / b.spread for b in each] for a in kinds]
    return parts * exchange / parts.sum(1, keepdims=True)


def joint_kinds(robot: Robot) -> dict[str, tuple[int, ...]]:
    kinds = [SIDE.sub("", name) for name in robot.layout.joints]
    return {kind: tuple(i for i, other in enumerate(kinds) if other == kind) for kind in kinds}


def nominal(robot: Robot, loss: str) -> Array:
    """[J] the model's own armature, damping or friction."""
    return getattr(robot.model, MODEL_FIELDS[loss])[-len(robot.kp) :]


def _size(robot: Robot, key: str) -> int:
    return 3 if key == "payload_pos" else len(robot.kp)


def _components(robot: Robot, domain: DomainConfig, key: str, index: tuple | None) -> Array:
    values = np.broadcast_to(getattr(domain, key), _size(robot, key))
    return values[list(index)] if index else values
