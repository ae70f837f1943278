"""How much of the range of each velocity command the logs cover."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wt_jax.types import Array

STICK_RANGES = ((-1.0, 1.0),) * 3
BINS = 10
LEAST_SECONDS = 0.2  # in a bin, for it to count
_COMMANDS = (("forward", "m/s"), ("sideways", "m/s"), ("yaw rate", "rad/s"))


class CommandCoverage(NamedTuple):
    name: str
    unit: str
    low: float
    high: float
    seconds: tuple[float, ...]  # spent in each of the equal bins from `low` to `high`

    @property
    def share(self) -> float:
        return float(np.mean(np.array(self.seconds) >= LEAST_SECONDS - 1e-9))


def command_coverage(
    goal: Array, ranges: Sequence[Sequence[float]], dt: float
) -> tuple[CommandCoverage, ...]:
    """Nothing if no command [N, 3] is known. A command whose range is one value is left out."""
    known = goal[np.isfinite(goal).all(-1)].astype(float)
    found = []
    for (name, unit), (low, high), values in zip(_COMMANDS, ranges, known.T, strict=True):
        if high > low and len(values):
            # A command that was clamped to the range may differ from its end by rounding.
            within = values[(values > low - 1e-6) & (values < high + 1e-6)].clip(low, high)
            counts, _ = np.histogram(within, BINS, (low, high))
            seconds = tuple((counts * dt).tolist())
            found.append(CommandCoverage(name, unit, float(low), float(high), seconds))
    return tuple(found)
