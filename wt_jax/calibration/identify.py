"""Robust Gauss-Newton on one-step errors, with the Jacobian from finite differences of batched simulations.

A foot that lands a substep sooner changes a transition by a jump. Such a transition has an enormous Jacobian that says
nothing about the trend, and it stalls a general solver. So each step reweights the transitions by their Jacobians too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from wt_jax.calibration.parameters import Unknown
from wt_jax.types import Array

NUDGE = 0.05  # of an unknown's spread: large enough to step over the contacts' roughness
BLOCKS = 48  # of neighbouring transitions, whose errors may be correlated
UNDETERMINED = 0.5  # an interval's half-width over the spread
HALVINGS = 3


class Estimate(NamedTuple):
    name: str
    value: float
    low: float  # the 95% interval. It covers noise, not what the model lacks.
    high: float
    determined: bool


def identify(
    chosen: list[Unknown], errors: Callable[[Array], Array], iterations: int
) -> list[Estimate]:
    """`errors` maps the unknowns' values to [transitions, channels] in units that make the channels comparable."""
    start, spread, low, high = np.array([(u.start, u.spread, u.low, u.high) for u in chosen]).T
    least, most, units = (low - start) / spread, (high - start) / spread, np.eye(len(chosen))

    def residuals(x: Array) -> Array:
        """`x` is in spreads from the start, so it is itself the residual of a unit normal prior."""
        return errors(start + spread * x).astype(np.float64)

    x = np.clip(0.0, least, most)
    here = residuals(x)
    for iteration in range(iterations):
        nudges = np.where(
            (x + NUDGE > most) | ((iteration % 2 == 1) & (x - NUDGE > least)), -NUDGE, NUDGE
        )
        slopes = [
            (residuals(x + nudge * unit) - here) / nudge
            for nudge, unit in zip(nudges, units, strict=True)
        ]
        jacobian, weighted = _weigh(np.stack(slopes, -1), here)
        system = (
            np.concatenate([jacobian.reshape(-1, len(x)), units]),
            -np.concatenate([weighted.ravel(), x]),
        )
        step = optimize.lsq_linear(*system, (least - x, most - x), method="bvls").x
        for share in 0.5 ** np.arange(HALVINGS):
            tried = np.clip(x + share * step, least, most)
            if _sizes(there := residuals(tried)).mean() < 1.01 * _sizes(here).mean():
                x, here = tried, there
                break
    half, values = _half_widths(jacobian, weighted), np.clip(start + spread * x, low, high)
    lows, highs = np.maximum(values - spread * half, low), np.minimum(values + spread * half, high)
    rows = zip(
        chosen,
        values.tolist(),
        lows.tolist(),
        highs.tolist(),
        (half < UNDETERMINED).tolist(),
        strict=True,
    )
    return [Estimate(unknown.name, *row) for unknown, *row in rows]


def _sizes(rows: Array) -> Array:
    return np.sqrt(np.square(rows).reshape(len(rows), -1).mean(1))


def _weigh(jacobian: Array, residuals: Array) -> tuple[Array, Array]:
    """Both times weights that give a soft L1 loss on each transition, and that mute those with outsize Jacobians."""
    errors, slopes = _sizes(residuals), _sizes(jacobian) + 1e-12
    scale = max(float(np.median(errors)), 1e-3)
    weights = (
        (1 + (errors / scale) ** 2) ** -0.25
        / scale
        * np.minimum(1, 2 * np.median(slopes) / slopes) ** 2
    )
    return jacobian * weights[:, None, None], residuals * weights[:, None]


def _half_widths(jacobian: Array, residuals: Array) -> Array:
    """From the sandwich covariance H^-1 (sum of g g' over blocks + I) H^-1, where H = J'J / 2 + I and g = J'r.

    J'J is halved because a soft L1 loss curves about half as much as its reweighted squares do.
    """
    units, gradients = np.eye(jacobian.shape[-1]), np.einsum("ncp,nc->np", jacobian, residuals)
    blocks = np.stack(
        [block.sum(0) for block in np.array_split(gradients, min(BLOCKS, len(gradients)))]
    )
    flat = jacobian.reshape(-1, len(units))
    inverse = np.linalg.inv(flat.T @ flat / 2 + units)
    covariance = inverse @ (blocks.T @ blocks + units) @ inverse
    return stats.t.ppf(0.975, max(len(blocks) - 1, 1)) * np.sqrt(np.diag(covariance))
