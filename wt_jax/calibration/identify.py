"""Robust least squares on one-step errors, with the Jacobian from finite differences of batched simulations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from wt_jax.calibration.parameters import Unknown
from wt_jax.types import Array

NUDGE = 0.02  # of an unknown's spread: large enough to step over the contacts' roughness
BLOCKS = 48  # of neighbouring transitions, whose errors may be correlated
UNDETERMINED = 0.5  # an interval's half-width over the spread


class Estimate(NamedTuple):
    name: str
    value: float
    low: float  # the 95% interval. It covers noise, not what the model lacks.
    high: float
    determined: bool


def identify(chosen: list[Unknown], errors: Callable[[Array], Array], iterations: int) -> list[Estimate]:
    """`errors` maps the unknowns' values to [transitions, channels] in units that make the channels comparable."""
    start, spread, low, high = np.array([(u.start, u.spread, u.low, u.high) for u in chosen]).T
    bounds = ((low - start) / spread, (high - start) / spread)
    first = errors(start)
    scale = max(float(np.sqrt(np.mean(first**2))) / 2, 1e-3)

    def residuals(x: Array) -> Array:
        """The unknowns are in spreads from their start, so their own values are a unit normal prior's residuals."""
        scaled = errors(start + spread * x).astype(np.float64).ravel() / scale
        return np.concatenate([scaled * np.sqrt(2 / (1 + np.sqrt(1 + scaled**2))), x])  # squares to a soft L1 loss

    def jacobian(x: Array) -> Array:
        here, steps = residuals(x), np.where(x + NUDGE > bounds[1], -NUDGE, NUDGE)
        return np.stack(
            [(residuals(x + step * unit) - here) / step for step, unit in zip(steps, np.eye(len(x)), strict=True)], 1
        )

    inside = np.clip(0.0, bounds[0] + 0.1, bounds[1] - 0.1)
    fit = optimize.least_squares(residuals, inside, jacobian, bounds, max_nfev=iterations, ftol=1e-4, x_scale=1.0)
    half = _half_widths(fit.jac[: first.size], fit.fun[: first.size], len(first))
    values = start + spread * fit.x
    lows, highs = np.maximum(values - spread * half, low), np.minimum(values + spread * half, high)
    rows = zip(chosen, values.tolist(), lows.tolist(), highs.tolist(), (half < UNDETERMINED).tolist(), strict=True)
    return [Estimate(unknown.name, *row) for unknown, *row in rows]


def _half_widths(jacobian: Array, residuals: Array, transitions: int) -> Array:
    """From the sandwich covariance H^-1 (sum of g g' over blocks + I) H^-1, where H = J'J + I and g = J'r."""
    count = jacobian.shape[1]
    gradients = (jacobian * residuals[:, None]).reshape(transitions, -1, count).sum(1)
    blocks = np.stack([block.sum(0) for block in np.array_split(gradients, min(BLOCKS, transitions))])
    inverse = np.linalg.inv(jacobian.T @ jacobian + np.eye(count))
    covariance = inverse @ (blocks.T @ blocks + np.eye(count)) @ inverse
    return stats.t.ppf(0.975, max(len(blocks) - 1, 1)) * np.sqrt(np.diag(covariance))
