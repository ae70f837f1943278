"""Uneven ground: a fixed random height field, and its height at a point."""

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.types import Array, f32

HALF_WIDTH = 14.0  # m
CELL = 0.2  # m
# A robot starts within this of the centre, so that a ten-second walk stays on the field.
START_AREA = 4.0  # m


def heights(relief: float) -> Array:
    """[y, x] heights of the grid's corners, independent and uniform from 0 to `relief`."""
    count = round(2 * HALF_WIDTH / CELL) + 1
    field = np.random.default_rng(0).random((count, count))
    return f32(relief * (field - field.min()) / np.ptp(field))


def height_at(ground: Array | None, xy: Array) -> Array:
    """The surface under points [..., 2], on the triangles that MuJoCo makes of each cell."""
    if ground is None:
        return jnp.zeros(xy.shape[:-1])
    grid = jnp.clip((xy + HALF_WIDTH) / CELL, 0, len(ground) - 1.001)
    cell = jnp.floor(grid).astype(jnp.int32)
    i = cell[..., 0]
    j = cell[..., 1]
    u = grid[..., 0] - i
    v = grid[..., 1] - j
    field = jnp.asarray(ground)
    near = field[j, i]
    far = field[j + 1, i + 1]
    side = jnp.where(u > v, field[j, i + 1], field[j + 1, i])
    return near + jnp.maximum(u, v) * (side - near) + jnp.minimum(u, v) * (far - side)


def plane_at(ground: Array, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """The ground's height at a point, and its slopes along x and y."""
    height, slope = jax.linearize(lambda *xy: height_at(ground, jnp.stack(xy, -1)), x, y)
    one = np.ones(x.shape, np.float32)
    return height, slope(one, 0 * one), slope(0 * one, one)
