"""What every reader gives: each quantity as a series on its own clock, in SI units and the model's joint order."""

import collections
from typing import Literal, NamedTuple

import numpy as np

from wt_jax.types import Array, UserError

MAX_ROWS = 4_000_000  # in one table or topic
CHUNK = 20_000  # rows decoded at once

Quantity = Literal[
    "q",
    "dq",
    "target",
    "action",
    "kp",
    "kd",
    "dq_target",
    "feedforward",
    "quat",  # w x y z
    "rpy",
    "gravity",
    "gyro",
    "lin_vel",
    "height",
    "goal",
]
# These seldom change and hold until they do, so only the ends of each run of equal rows are kept.
_SETTINGS = ("kp", "kd", "dq_target", "feedforward", "goal")


class Signal(NamedTuple):
    time: Array  # [T] s, float64
    values: Array  # [T, K] float32, finite

    @property
    def period(self) -> float:
        return usual_interval(self.time)

    def held(self, time: Array) -> Array:
        """The last value given at or before each `time`; the first value before that."""
        return self.values[np.maximum(np.searchsorted(self.time, time, "right") - 1, 0)]

    def rows(self, index: Array) -> "Signal":
        return Signal(self.time[index], self.values[index])


Signals = dict[Quantity, Signal]


class Reading(NamedTuple):
    """What one file holds."""

    signals: Signals
    incomplete: int = 0  # rows that lack their time, or part of a quantity


class Collector:
    """Gathers signals chunk by chunk, without the rows that lack a value."""

    def __init__(self) -> None:
        self._chunks: dict[Quantity, list[Signal]] = collections.defaultdict(list)

    def add(self, quantity: Quantity, time: Array, values: Array) -> None:
        with np.errstate(over="ignore"):
            values = np.asarray(values, np.float32)
        keep = np.isfinite(values).all(-1) & np.isfinite(time)
        if quantity in _SETTINGS:
            new = changes(values)
            keep &= new | np.append(new[1:], True)
        if keep.any():
            self._chunks[quantity].append(Signal(time[keep], values[keep]))

    def finish(self) -> Signals:
        # Popped one by one, so that only one quantity at a time is in memory twice.
        return {
            quantity: Signal(*map(np.concatenate, zip(*self._chunks.pop(quantity), strict=True)))
            for quantity in list(self._chunks)
        }


def changes(values: Array) -> Array:
    """[T] whether each row differs from the one before. The first does."""
    new = np.ones(len(values), bool)
    new[1:] = (values[1:] != values[:-1]).any(-1)
    return new


def usual_interval(time: Array) -> float:
    """The mean time between rows, with pauses left out."""
    intervals = np.diff(time)
    return (
        float(intervals[intervals <= 3 * np.percentile(intervals, 75)].mean())
        if len(intervals)
        else 0.0
    )


def check_size(name: object, rows: float) -> None:
    if rows > MAX_ROWS:
        raise UserError(
            f"{name} has more than the limit of {MAX_ROWS:,} rows. Split it into shorter recordings."
        )
