"""Small vectors and matrices whose components come first and whose simulations come last.

A vector is [3, links, N] and a matrix [3, 3, links, N]. Products are written as sums of elementwise
terms, which fill a processor's vector lanes and need no matrix library at any precision.

Spatial vectors are [6, links, N], with the angular part first. They are in the world's axes, about
the point where the base's origin is at this instant, so links share them without a transform.
"""

import functools
import operator
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.types import Array, Tree

IDENTITY = np.eye(3, dtype=np.float32)[..., None, None]


def keep(values: Tree) -> Tree:
    """Computes `values` once. XLA would otherwise repeat their arithmetic in each of their uses."""
    return jax.lax.optimization_barrier(values)


def total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def dot(a: Array, b: Array) -> Array:
    return total(a[i] * b[i] for i in range(len(a)))


def cross(a: Array, b: Array) -> Array:
    x = a[1] * b[2] - a[2] * b[1]
    y = a[2] * b[0] - a[0] * b[2]
    z = a[0] * b[1] - a[1] * b[0]
    return jnp.stack([x, y, z])


def outer(a: Array, b: Array) -> Array:
    return a[:, None] * b[None]


def matvec(matrix: Array, vector: Array) -> Array:
    return total(matrix[:, k] * vector[k] for k in range(len(vector)))


def matmul(a: Array, b: Array) -> Array:
    return total(outer(a[:, k], b[k]) for k in range(len(b)))


def transpose(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def skew(a: Array) -> Array:
    """The matrix that takes b to a x b."""
    return matvec(_LEVI_CIVITA.reshape(9, 3, 1, 1), a).reshape(3, 3, *a.shape[1:])


_LEVI_CIVITA = -np.cross(np.eye(3)[:, None], np.eye(3)).astype(np.float32)


def spatial(angular: Array, linear: Array) -> Array:
    return jnp.concatenate(jnp.broadcast_arrays(angular, linear))


def select(values: Array, links: Sequence[int]) -> Array:
    """The given links of `values`, as few slices as will do. A lone link is left to broadcast."""
    if values.shape[-2] == 1:
        return values
    runs = np.split(np.asarray(links), np.flatnonzero(np.diff(links) != 1) + 1)
    return jnp.concatenate([values[..., run[0] : run[-1] + 1, :] for run in runs], -2)


def sum_into(values: Array, owners: Sequence[int], count: int) -> Array:
    """The reverse of `select`: for each of `count` links, the sum of the `values` that it owns."""
    if list(owners) == list(range(count)):
        return values
    parts = jnp.split(keep(values), len(owners), -2)
    nothing = jnp.zeros_like(parts[0])
    owned = [[parts[i] for i in np.flatnonzero(np.equal(owners, k))] for k in range(count)]
    return keep(jnp.concatenate([total(own) if own else nothing for own in owned], -2))
