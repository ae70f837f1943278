"""A calibration's values as people read them: with intervals and units."""

from typing import NamedTuple

import numpy as np

from wt_jax.calibration.parameters import Unknown, nominal, values_of
from wt_jax.config.schema import JOINT_LOSSES, DomainConfig
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

UNDETERMINED = 0.5  # an interval's half-width over the unknown's spread
UNITS = {
    "delay": "s",
    "armature": "kg m²",
    "damping": "N m s/rad",
    "joint_friction": "N m",
    "speed_limit": "rad/s",
    "backlash": "rad",
    "payload": "kg",
    "payload_pos": "m",
}
RATIO = "mass over motor strength"


class Estimate(NamedTuple):
    """`value` is as the config's key has it. Times `scale` it is in `unit`, or else a factor."""

    name: str
    value: float
    low: float  # the 95% interval, from the spread between parts of the data
    high: float
    determined: bool
    unit: str = ""
    scale: float = 1.0
    leeway: float | None = None  # the interval's half-width while all others keep their values

    @property
    def to_randomize(self) -> tuple[float, float]:
        """What is not determined is often tied to another value, as kd is to damping. Drawn alone
        from its whole interval, it would make a robot that the data rule out."""
        if not np.isfinite(self.high):
            return self.low, self.value
        if self.determined or self.leeway is None:
            return self.low, self.high
        return max(self.low, self.value - self.leeway), min(self.high, self.value + self.leeway)


def describe(
    robot: Robot, fitted: DomainConfig, chosen: list[Unknown], covariance: Array
) -> list[Estimate]:
    """The means of `fitted` over each of `chosen`, whose `covariance` gives the intervals."""
    values = values_of(robot, fitted, chosen)
    halves = np.sqrt(np.diag(covariance))
    leeways = halves / np.sqrt(np.diag(np.linalg.inv(covariance / np.outer(halves, halves))))
    figures = np.stack([values, halves, leeways], -1).tolist()
    estimates = []
    for unknown, (value, half, leeway) in zip(chosen, figures, strict=True):
        joints = list(unknown.components) if unknown.components else slice(None)
        is_factor = unknown.key in JOINT_LOSSES
        estimates.append(
            Estimate(
                name=unknown.name,
                value=value,
                low=max(value - half, unknown.low),
                high=min(value + half, unknown.high),
                determined=half < UNDETERMINED * unknown.spread,
                unit=UNITS.get(unknown.key.removeprefix("added_"), ""),
                scale=float(nominal(robot, unknown.key)[joints].mean()) if is_factor else 1.0,
                leeway=leeway,
            )
        )
    if robot.layout.floating:
        estimates.append(_mass_over_strength(robot, fitted, chosen, covariance))
    return estimates


def _mass_over_strength(
    robot: Robot, fitted: DomainConfig, chosen: list[Unknown], covariance: Array
) -> Estimate:
    """A heavier robot with stronger motors walks alike, so walking shows only this ratio well."""
    mass = fitted.mass * float(robot.model.body_mass.sum()) + fitted.payload
    strength = float(np.mean(fitted.kp))
    slopes = {"payload": 1 / strength, "kp": -mass / strength**2}
    gradient = np.array([slopes.get(unknown.key, 0.0) for unknown in chosen])
    half = float(np.sqrt(gradient @ covariance @ gradient))
    ratio = mass / strength
    return Estimate(RATIO, ratio, ratio - half, ratio + half, half < 0.1 * ratio, "kg")
