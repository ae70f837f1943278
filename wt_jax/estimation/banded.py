"""Least squares over a time series, in time and memory that grow linearly with its length."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded


class Equations(NamedTuple):
    """For each row t: the sum of factor × x[t + step, state] is `target[t]`.

    Equations that reach to the next row are one fewer than the rows.
    """

    factors: dict[tuple[int, int], float]  # by step, which is 0 or 1, and state
    target: np.ndarray  # [rows, K], for K problems that differ in their targets alone
    weight: np.ndarray | float  # [rows] the inverse of the variance


def solve(system: list[Equations]) -> np.ndarray:
    """[T, states, K]"""
    rows = max(len(equations.target) for equations in system)
    states = 1 + max(state for equations in system for _, state in equations.factors)
    problems = system[0].target.shape[1]
    band = np.zeros((2 * states, rows, states))  # the normal matrix's diagonal, and those below it
    right = np.zeros((rows, states, problems))
    for factors, target, weight in system:
        weighted = np.reshape(weight, (-1, 1)) * target
        for (step, state), factor in factors.items():
            span = slice(step, step + len(target))
            right[span, state] += factor * weighted
            for (other_step, other_state), other_factor in factors.items():
                below = (other_step - step) * states + other_state - state
                if below >= 0:
                    band[below, span, state] += weight * factor * other_factor
    solution = solveh_banded(band.reshape(2 * states, -1), right.reshape(-1, problems), lower=True)
    return solution.reshape(right.shape)


def residual_products(system: list[Equations]) -> np.ndarray:
    """[K, K] a matrix G, such that c G c is the least cost for the targets' combination c."""
    states = solve(system)
    products = np.zeros((states.shape[-1],) * 2)
    for factors, target, weight in system:
        residual = target
        for (step, state), factor in factors.items():
            residual = residual - factor * states[step : step + len(target), state]
        products += residual.T @ (np.reshape(weight, (-1, 1)) * residual)
    return products
