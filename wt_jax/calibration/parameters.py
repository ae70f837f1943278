"""The unknowns of a calibration, and the domain that their values make."""

import re
from typing import Literal, NamedTuple

import numpy as np

from wt_jax.config.schema import DomainConfig
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

Part = Literal["timing", "actuation", "rigid_body"]
KEYS: dict[Part, tuple[str, ...]] = {
    "timing": ("delay",),
    "actuation": ("kp", "kd", "armature", "damping", "joint_friction"),
    "rigid_body": ("payload", "payload_pos", "friction"),
}
SIDE = re.compile(r"^(FL|FR|RL|RR|left|right)_|_joint$")
MAX_KINDS = 4  # with more kinds of joint than this, one value serves all joints


class Unknown(NamedTuple):
    name: str
    key: str  # of `DomainConfig`
    components: tuple[int, ...] | None  # of that key, where it does not set them all
    part: Part
    start: float
    spread: float  # how far from `start` is plausible before any data
    low: float
    high: float


def unknowns(robot: Robot, source: DomainConfig) -> list[Unknown]:
    """A payload and the ground's friction are left out where nothing could show them."""

    def factor(
        key: str, spread: float, high: float, kind: str = "", index: tuple[int, ...] | None = None
    ) -> Unknown:
        start = float(
            np.broadcast_to(getattr(source, key), robot.kp.shape)[
                list(index) if index else slice(None)
            ].mean()
        )
        return Unknown(
            f"{key} {kind}".strip(),
            key,
            index,
            "actuation",
            start,
            spread,
            0.02,
            max(high, 2 * start),
        )

    found = [Unknown("delay", "delay", None, "timing", source.delay, 0.01, 0.0, robot.control_dt)]
    found += [factor("kp", 0.3, 3.0), factor("kd", 0.5, 5.0)]
    for kind, index in _joint_kinds(robot).items():
        found += [
            factor(key, 2.0, 30.0, kind, index) for key in ("armature", "damping", "joint_friction")
        ]
    if robot.model.body_weldid[robot.load_body]:
        mass = float(robot.model.body_mass.sum())
        found.append(
            Unknown(
                "payload", "payload", None, "rigid_body", source.payload, 0.25 * mass, 0.0, 2 * mass
            )
        )
        for axis, start in enumerate(source.payload_pos):
            found.append(
                Unknown(
                    f"payload_pos {'xyz'[axis]}",
                    "payload_pos",
                    (axis,),
                    "rigid_body",
                    start,
                    0.15,
                    -1,
                    1,
                )
            )
    if robot.layout.floating:
        found.append(
            Unknown("friction", "friction", None, "rigid_body", source.friction, 0.3, 0.1, 2.5)
        )
    return found


def with_values(
    robot: Robot, source: DomainConfig, chosen: list[Unknown], values: Array
) -> DomainConfig:
    table = source.model_dump()
    for unknown, value in zip(chosen, map(float, values), strict=True):
        if unknown.components is None:
            table[unknown.key] = value
            continue
        old = np.broadcast_to(
            table[unknown.key], 3 if unknown.key == "payload_pos" else len(robot.kp)
        )
        table[unknown.key] = tuple(
            value if i in unknown.components else float(x) for i, x in enumerate(old)
        )
    return DomainConfig(**table)


def with_parts(source: DomainConfig, fitted: DomainConfig, parts: frozenset[Part]) -> DomainConfig:
    """`source`, with the fitted values of the keys that belong to `parts`."""
    return source.model_copy(update={key: getattr(fitted, key) for p in parts for key in KEYS[p]})


def _joint_kinds(robot: Robot) -> dict[str, tuple[int, ...] | None]:
    kinds = [SIDE.sub("", name) for name in robot.layout.joints]
    if len(set(kinds)) > MAX_KINDS:
        return {"": None}
    return {kind: tuple(i for i, other in enumerate(kinds) if other == kind) for kind in kinds}
