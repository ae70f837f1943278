"""The mapping file: what a log does not say about itself."""

import math
import re
import typing
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from wt_jax.config.checking import Section, choices, validate
from wt_jax.config.load import read_toml
from wt_jax.data.logs import limits
from wt_jax.data.logs.signals import Quantity
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, PolicySpec, UserError

FORMAT = 1
_ANGLE = {
    "rad": 1.0,
    "radians": 1.0,
    "deg": math.pi / 180,
    "degrees": math.pi / 180,
    "°": math.pi / 180,
    "mrad": 1e-3,
}
_SPIN = {f"{unit}/s": factor for unit, factor in _ANGLE.items()} | {"rpm": math.pi / 30}
_LENGTH = {"m": 1.0, "cm": 0.01, "mm": 1e-3}
_SPEED = {f"{unit}/s": factor for unit, factor in _LENGTH.items()}
_RANGE = re.compile(r"\s*([0-9]{1,5})\s*:\s*([0-9]{1,5})\s*")
_UNCHANGED = {"angle_scale": 1.0, "angle_offset": 0.0}  # for a joint that such a table lacks
UNITS: dict[str, dict[str, float]] = {
    "time": {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9},
    **dict.fromkeys(("q", "target", "rpy"), _ANGLE),
    **dict.fromkeys(("dq", "dq_target", "gyro", "world_gyro"), _SPIN),
    **dict.fromkeys(("lin_vel", "world_lin_vel"), _SPEED),
    "accel": {"m/s2": 1.0, "m/s^2": 1.0, "m/s²": 1.0, "g": 9.80665},
    "height": _LENGTH,
}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e9


def _numbers(value: Any) -> Any:
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    if not all(map(_is_number, items)):
        raise ValueError(
            "give a number, a list of numbers, or a table such as { hip = 20, calf = 40 }"
        )
    return value


def _names(value: Any) -> Any:
    if not all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        raise ValueError("give a name or a list of names, in quotes")
    return value


def _columns(value: Any) -> Any:
    """Places and ranges of places become lists of names such as "8"."""
    if isinstance(value, str) and not _RANGE.fullmatch(value):
        return value
    names = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str) and (ends := _RANGE.fullmatch(item)):
            names += [str(place) for place in range(int(ends[1]), int(ends[2]))]
        else:
            names.append(str(item) if type(item) is int and item >= 0 else item)
        if len(names) > limits.MAX_COLUMNS:
            raise ValueError(f"this is more than the limit of {limits.MAX_COLUMNS:,} columns")
    if not all(isinstance(name, str) for name in names):
        raise ValueError('give a name in quotes, a place, a range such as "1:13", or a list')
    return names


PerJoint = Annotated[float | tuple[float, ...] | dict[str, float], BeforeValidator(_numbers)]
JointOrder = Annotated[str | tuple[str, ...], BeforeValidator(_names)]
Columns = Annotated[str | tuple[str, ...], BeforeValidator(_columns)]
Frame = Literal["body", "world"]


class TopicNames(Section):
    """A bag's topics, where the usual ones are not meant."""

    state: str | None = None
    command: str | None = None
    imu: str | None = None
    goal: str | None = None


class LogMapping(Section):
    format: Literal[1] = 1
    # The order of numbered columns and of lists: "sdk", "model", "policy" or names.
    joints: JointOrder | None = None
    command_joints: JointOrder | None = None  # the same for the commands' columns, where it differs
    first_index: NonNegativeInt = 0
    rate: PositiveFloat | None = None  # Hz, in place of a time column
    kp: PerJoint | None = None
    kd: PerJoint | None = None
    action_scale: PerJoint | None = None
    action_offset: PerJoint | None = None
    # For a joint that is logged in a unit of its own: angle = offset + scale × the logged value.
    angle_scale: PerJoint | None = None
    angle_offset: PerJoint | None = None
    quaternion: Literal["wxyz", "xyzw"] = "wxyz"
    gyro_frame: Frame = "body"
    lin_vel_frame: Frame = "body"
    parts: tuple[str, ...] = ()  # further words that tell apart the files of one recording
    columns: dict[str, Columns] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    topics: TopicNames = TopicNames()

    @property
    def by_position(self) -> bool:
        """Whether some columns are given by their places."""
        listed = [(names,) if isinstance(names, str) else names for names in self.columns.values()]
        return any(name.isdecimal() for names in listed for name in names)

    @model_validator(mode="after")
    def _keys_are_known(self) -> Self:
        for table, known in (
            ("columns", ("time", *typing.get_args(Quantity))),
            ("units", tuple(UNITS)),
        ):
            for key in getattr(self, table):
                if key not in known:
                    raise ValueError(f"there is no key '{table}.{key}'. {choices(key, known)[:-1]}")
        for key, unit in self.units.items():
            if unit.strip().lower() not in UNITS[key]:
                raise ValueError(
                    f"units.{key} cannot be '{unit}'. {choices(unit, UNITS[key])[:-1]}"
                )
        return self


def load_mapping(path: Path | None, robot: Robot, spec: PolicySpec | None) -> LogMapping:
    """The checked file, with joint orders spelled out and numbers in the model's joint order."""
    if path is None:
        return LogMapping()
    _check_size(path)
    table = read_toml(path)
    if isinstance(table.get("format"), int) and table["format"] > FORMAT:
        raise UserError(
            f"{path} has mapping format {table['format']}; this version reads {FORMAT}. "
            "Upgrade wt-jax."
        )
    mapping = validate(LogMapping, table, f"mapping {path}")
    resolved: dict[str, Any] = {}
    for key in ("joints", "command_joints"):
        if (names := getattr(mapping, key)) is not None:
            resolved[key] = _order(names, robot, spec, f"In mapping {path}: {key}")
    for key in ("kp", "kd", "action_scale", "action_offset", *_UNCHANGED):
        if (value := getattr(mapping, key)) is not None:
            if key in _UNCHANGED and isinstance(value, dict):
                _check_joints(value, robot, f"In mapping {path}: {key}")
                value = {"": _UNCHANGED[key]} | value
            resolved[key] = _per_joint(
                value, resolved.get("joints"), robot, f"In mapping {path}: {key}"
            )
            if key in ("kp", "kd") and min(resolved[key]) < 0:
                raise UserError(
                    f"In mapping {path}: {key} is negative. Give the gain that the motors got."
                )
    return mapping.model_copy(update=resolved)


def plain(name: str) -> str:
    """`name` without regard to letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def short(joint: str) -> str:
    return joint.removesuffix("_joint")


def in_model_order(values: Any, order: tuple[str, ...], robot: Robot) -> Array:
    return np.asarray(values)[[order.index(name) for name in robot.layout.joints]]


def _check_size(path: Path) -> None:
    """Before parsing, which deep nesting would overwhelm."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_MAPPING_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    advice = "Check that it is a mapping file (docs/logs.md)."
    limits.check_limit(path, len(data), limits.MAX_MAPPING_BYTES, "bytes", advice)
    depth = 0
    for bracket in re.findall(rb"[\[\]{}]", data):
        depth = depth + 1 if bracket in b"[{" else max(depth - 1, 0)
        limits.check_limit(path, depth, limits.MAX_NESTING, "levels of nesting", advice)
    dots = max((line.count(b".") for line in data.splitlines()), default=0)
    limits.check_limit(path, dots, limits.MAX_DOTS, "dots in one line", advice)


def _order(
    names: str | tuple[str, ...], robot: Robot, spec: PolicySpec | None, origin: str
) -> tuple[str, ...]:
    if isinstance(names, str):
        known = {"sdk": robot.sdk_joints, "model": robot.layout.joints}
        if spec and len(spec.joints) == len(robot.layout.joints):
            known["policy"] = spec.joints
        if plain(names) not in known:
            raise UserError(
                f"{origin} cannot be '{names}'. {choices(names, known)} Or list the joints."
            )
        return known[plain(names)]
    joints = {plain(form): joint for joint in robot.layout.joints for form in (joint, short(joint))}
    for name in names:
        if plain(name) not in joints:
            raise UserError(
                f"{origin}: the robot has no joint '{name}'. {choices(name, robot.layout.joints)}"
            )
    order = tuple(joints[plain(name)] for name in names)
    if wrong := [joint for joint in robot.layout.joints if order.count(joint) != 1]:
        raise UserError(
            f"{origin} has {wrong[0]} {order.count(wrong[0])} times. List every joint once."
        )
    return order


def _per_joint(
    value: Any, order: tuple[str, ...] | None, robot: Robot, origin: str
) -> tuple[float, ...]:
    joints = robot.layout.joints
    if isinstance(value, dict):
        return tuple(_by_name(value, joint, origin) for joint in joints)
    if not isinstance(value, tuple):
        return (value,) * len(joints)
    if len(value) != len(joints):
        raise UserError(
            f"{origin} has {len(value)} values. "
            f"Give one, or one for each of the {len(joints)} joints."
        )
    if order is None:
        raise UserError(
            f'{origin} is a list in an unknown order. Add joints = "sdk", or list the joints.'
        )
    return tuple(in_model_order(value, order, robot).tolist())


def _check_joints(table: dict[str, float], robot: Robot, origin: str) -> None:
    joints = robot.layout.joints
    for key in table:
        if not any(plain(key) in plain(joint) for joint in joints):
            raise UserError(f"{origin}: the robot has no joint '{key}'. {choices(key, joints)}")


def _by_name(table: dict[str, float], joint: str, origin: str) -> float:
    """The value of the longest key that is part of the joint's name."""
    keys = [key for key in table if plain(key) in plain(joint)]
    if not keys:
        raise UserError(f"{origin} has no value for {joint}. Add a key that is part of its name.")
    return table[max(keys, key=len)]
