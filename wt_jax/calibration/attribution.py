"""Which part of the simulator the gap comes from."""

import itertools
import math
from collections.abc import Callable
from typing import get_args

import numpy as np

from wt_jax.calibration.parameters import Part
from wt_jax.types import Array


def shares_of_gap(errors: Callable[[frozenset[Part]], Array], continues: Array) -> dict[str, float]:
    """Shares of the raw simulator's mean squared error, which sum to 1.

    `errors` gives scaled one-step errors [N, channels] with the given parts calibrated, and
    `continues` [N] tells which rows follow the one before. A part's share is what calibrating it
    removes, averaged over the orders in which the parts could be calibrated (its Shapley value).
    Sensing is read from what is left.
    """
    parts = get_args(Part)
    subsets = [
        frozenset(chosen)
        for size in range(len(parts) + 1)
        for chosen in itertools.combinations(parts, size)
    ]
    found = {subset: errors(subset) for subset in subsets}
    mse = {subset: float(np.mean(error**2)) for subset, error in found.items()}
    removed = dict.fromkeys(parts, 0.0)
    for order in itertools.permutations(parts):
        for i, part in enumerate(order):
            removed[part] += (
                mse[frozenset(order[:i])] - mse[frozenset(order[: i + 1])]
            ) / math.factorial(len(parts))
    noise = sensor_noise(found[subsets[-1]], continues)
    amounts = removed | {"sensing": noise, "unexplained": mse[subsets[-1]] - noise}
    return {name: amount / max(mse[subsets[0]], 1e-12) for name, amount in amounts.items()}


def sensor_noise(error: Array, continues: Array) -> float:
    """The mean square that white sensor noise adds to one-step errors: twice its variance."""
    return float(2 * noise_variance(error, continues).mean())


def noise_variance(error: Array, continues: Array) -> Array:
    """[channels] that of white sensor noise, from one-step errors.

    Noise n in a reading enters one error as -n and the next as about +n, so neighbouring errors
    have covariance -var(n). Forces that persist correlate the other way and hide some of it, so
    this is a lower bound.
    """
    centred = error - error.mean(0)
    pairs = (centred[1:] * centred[:-1])[continues[1:]]
    covariance = pairs.sum(0) / max(len(pairs), 1)
    return np.clip(-covariance, 0, centred.var(0) / 2)
