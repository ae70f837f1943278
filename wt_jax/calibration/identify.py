"""Robust Gauss-Newton on prediction errors, with the Jacobian from finite differences.

A foot that lands a substep sooner changes a transition by a jump. Such a transition has an enormous
Jacobian that says nothing about the trend, and it stalls a general solver. So each step reweights
the transitions by their Jacobians too.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from wt_jax.calibration.parameters import Unknown
from wt_jax.progress import progress
from wt_jax.types import Array, f32

NUDGE = 0.05  # of an unknown's spread: large enough to step over the contacts' roughness
BLOCKS = 48  # of neighbouring transitions, whose errors may be correlated
HALVINGS = 3
SETTLED = 0.01  # the share by which an iteration must lower the error for another to follow


class Identified(NamedTuple):
    values: Array
    covariance: Array  # scaled so that a deviation is the half-width of a 95% interval


def identify(
    chosen: list[Unknown],
    errors: Callable[[Array], Array],
    iterations: int,
    initial: Array = None,
    prior: Array = None,
    softness: float = 0.0,
) -> Identified:
    """`errors` maps values [tries, unknowns] to [tries, transitions, channels] of like units.

    The search begins at `initial`. `prior` is the covariance of the unknowns, in spreads.
    Errors under `softness` count by their squares, and larger ones by their sizes.
    """
    start, spread, low, high = np.array([(u.start, u.spread, u.low, u.high) for u in chosen]).T
    least = (low - start) / spread
    most = (high - start) / spread
    whitening = np.eye(len(chosen)) if prior is None else np.linalg.inv(np.linalg.cholesky(prior))

    def residuals(x: Array) -> Array:
        """`x` is in spreads from the start."""
        return errors(start + spread * x[None])[0]

    def cost(errors: Array) -> float:
        return float(np.hypot(_sizes(errors), softness).mean() - softness)

    x = np.clip(0.0 if initial is None else (initial - start) / spread, least, most)
    here = residuals(x)
    jacobians: list[Array] = []  # the last two
    title = f"fitting {len(chosen)} parameters"
    for iteration in progress(title, range(iterations), leave=False):
        backward = (x + NUDGE > most) | ((iteration % 2 == 1) & (x - NUDGE > least))
        nudges = np.where(backward, -NUDGE, NUDGE)
        nudged = errors(start + spread * (x + np.diag(nudges)))
        jacobians = [*jacobians[-1:], np.moveaxis(nudged - here, 0, -1) / f32(nudges)]
        weigh = functools.partial(_weighted, residuals=here, softness=softness)
        jacobian, gradients = weigh(jacobians[-1])
        curvature = jacobian.T @ jacobian
        root = np.linalg.cholesky(curvature + whitening.T @ whitening)
        gradient = gradients.sum(0) + whitening.T @ whitening @ x
        wanted = -np.linalg.solve(root, gradient)
        step = optimize.lsq_linear(root.T, wanted, (least - x, most - x), method="bvls").x
        before = cost(here)
        for share in 0.5 ** np.arange(HALVINGS):
            tried = np.clip(x + share * step, least, most)
            there = residuals(tried)
            if cost(there) < 1.01 * before:
                x = tried
                here = there
                break
        if iteration and cost(here) > (1 - SETTLED) * before:
            break
    # A soft L1 loss curves about half as much as its reweighted squares do.
    curvature = _shared_curvature(weigh(jacobians[0])[0], jacobian) / (1 if softness else 2)
    covariance = _covariance(curvature, gradients, whitening.T @ whitening)
    return Identified(np.clip(start + spread * x, low, high), covariance * np.outer(spread, spread))


def typical_error(residuals: Array) -> float:
    return float(_sizes(residuals).mean())


def _sizes(rows: Array) -> Array:
    flat = rows.reshape(len(rows), -1)
    return np.sqrt(np.einsum("ni,ni->n", flat, flat) / flat.shape[1])


def _weighted(jacobian: Array, residuals: Array, softness: float) -> tuple[Array, Array]:
    """J as rows, and J'r for each transition, under weights that give a soft L1 loss on each
    and that mute those with outsize Jacobians."""
    errors = _sizes(residuals)
    slopes = _sizes(jacobian) + 1e-12
    if softness:  # there are no contacts, and a large Jacobian is a large motion
        noise = max(float(np.sqrt(np.mean(errors**2))), 1e-3)
        weights = (1 + (errors / softness) ** 2).astype(np.float64) ** -0.25 / noise
    else:
        scale = max(float(np.median(errors)), 1e-3)
        softened = (1 + (errors / scale) ** 2) ** -0.25 / scale
        weights = (softened * np.minimum(1, 2 * np.median(slopes) / slopes) ** 2).astype(np.float64)
    weighted = jacobian * weights[:, None, None]
    flat = weighted.reshape(-1, jacobian.shape[-1])
    return flat, np.einsum("ncp,nc->np", weighted, residuals * weights[:, None])


def _shared_curvature(first: Array, second: Array) -> Array:
    """J'J from two Jacobians. In one alone, the noise of its differences passes for knowledge."""
    product = first.T @ second
    values, vectors = np.linalg.eigh((product + product.T) / 2)
    return vectors * np.maximum(values, 0) @ vectors.T


def _covariance(curvature: Array, gradients: Array, precision: Array) -> Array:
    """The sandwich H^-1 (sum of g g' over blocks + P) H^-1, where H = J'J + P and g = J'r."""
    blocks = np.stack([g.sum(0) for g in np.array_split(gradients, min(BLOCKS, len(gradients)))])
    inverse = np.linalg.inv(curvature + precision)
    quantile = special.stdtrit(max(len(blocks) - 1, 1), 0.975)
    sandwich = inverse @ (blocks.T @ blocks + precision) @ inverse
    # Along what the data do not show, it must not exceed the prior.
    root = np.linalg.cholesky(np.linalg.inv(precision))
    values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, sandwich).T))
    vectors = root @ vectors
    return quantile**2 * (vectors * values.clip(1e-12, 1)) @ vectors.T
