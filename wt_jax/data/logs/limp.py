"""Motors that are off although the log says that they were commanded."""

import numpy as np
from scipy import ndimage

from wt_jax.types import Array

_FAR = 0.35  # rad, on average over the joints, like the next two
_STILL = 0.1  # rad/s
_DEMAND = 0.02  # rad of curvature in the targets that working motors would show
_RESPONSE = 0.02  # the share of it under which they do not work
_LAG = 0.06  # s over which curvature is measured
_LEAST = 0.2  # s
_BRIDGE = 0.3  # s; motors are not on for less than this


def limp_steps(q: Array, target: Array, judged: Array, dt: float) -> Array:
    """[K] where the joints ignore their targets [K, J], among the steps marked `judged`."""
    least = np.ones(max(1, round(_LEAST / dt)))
    far = np.abs(target - q[:-1]).mean(-1) > _FAR
    still = np.abs(np.diff(q, axis=0)).mean(-1) < _STILL * dt
    lying = ndimage.binary_opening(far & still & judged, least)
    deaf = ndimage.binary_opening(_unresponsive(q[:-1], target, dt) & judged, least)
    limp = lying | deaf | _sinking(q, lying, dt)
    margin = round(_BRIDGE / dt) + 1
    padded = np.pad(limp, margin, "edge")
    return ndimage.binary_closing(padded, np.ones(margin))[margin:-margin]


def _unresponsive(q: Array, target: Array, dt: float) -> Array:
    """Where the targets swing and the joints do not, whether these lie still or sink."""
    lag = max(1, round(_LAG / dt))
    if len(q) <= 2 * lag:
        return np.zeros(len(q), bool)

    def curvature(values: Array) -> Array:
        bend = np.abs(values[2 * lag :] - 2 * values[lag:-lag] + values[: -2 * lag]).mean(-1)
        return np.pad(ndimage.median_filter(bend, 4 * lag + 1, mode="mirror"), lag, "edge")

    demand = curvature(target)
    return (demand > _DEMAND) & (curvature(q) < _RESPONSE * demand)


def _sinking(q: Array, lying: Array, dt: float) -> Array:
    """The unbroken approach to each pose in which the robot then lies."""
    sinking = np.zeros(len(lying), bool)
    starts = np.flatnonzero(lying[1:] & ~lying[:-1]) + 1
    for before, start in zip(np.append(0, starts), starts, strict=False):
        distance = np.abs(q[before : start + 1] - q[start]).mean(-1)
        pauses = np.flatnonzero(np.diff(distance) > -0.5 * _STILL * dt)
        sinking[before + (pauses[-1] + 1 if len(pauses) else 0) : start] = True
    return sinking
