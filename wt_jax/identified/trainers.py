"""Actuators and randomisation events for Isaac Lab and mjlab, as Python modules.

The actuators keep the gains that the controller sends, since trainers export those to the robot.
A motor's strength is an event that scales them.
"""

import itertools
import math
import re
from pathlib import Path

import jinja2
import numpy as np

from wt_jax.identified.record import FittedValue, IdentifiedRobot, Joint, Load

Range = tuple[float, float]


def as_module(robot: IdentifiedRobot, trainer: str, lacking: list[str]) -> str:
    """Every name goes through `ascii`, so it stays text."""
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"pattern": _pattern, "number": _number, "span": _span}
    source = Path(__file__).with_name(f"{trainer}.py.jinja").read_text(encoding="utf-8")
    return environment.from_string(source, {"factors": _factors, "shares": _shares}).render(
        robot=robot,
        lags=_lags(robot.delay, robot.physics_dt),
        shifts=robot.load and _centre_shifts(robot.load),
        lacking=lacking,
    )


def _pattern(name: str) -> str:
    """Both trainers match names as regular expressions."""
    return ascii(re.escape(name))


def _number(value: float | None) -> str:
    return repr(value and float(f"{value:.5g}"))


def _span(ends: Range) -> str:
    return f"({_number(ends[0])}, {_number(ends[1])})"


def _factors(joint: Joint, gain: str) -> Range:
    commanded = getattr(joint, f"commanded_{gain}")
    low, high = getattr(joint, gain).range
    return (low / commanded, high / commanded) if commanded else (1.0, 1.0)


def _shares(value: FittedValue) -> Range:
    return value.range[0] / value.value, value.range[1] / value.value


def _lags(delay: FittedValue, physics_dt: float) -> tuple[int, int]:
    """In physics steps. Rounding each end keeps the mean near the fitted delay."""
    low, high = (math.floor(end / physics_dt + 0.5) for end in delay.range)
    return low, high


def _centre_shifts(load: Load) -> list[Range]:
    """Along each axis: how far the load may move its body's centre of mass."""
    shifts = [
        [
            mass * (place - centre) / (mass + load.body_mass)
            for mass, place in itertools.product(load.mass.range, position.range)
        ]
        for position, centre in zip(load.position, load.body_centre, strict=True)
    ]
    return [(float(np.min(axis)), float(np.max(axis))) for axis in shifts]
