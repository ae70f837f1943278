"""The operators that move numbers about. `operators` says how they are called."""

import itertools
import math
from typing import Any

import numpy as np

from wt_jax.types import Array

Ints = tuple[int, ...]


def aligned(*values: Array) -> list[Array]:
    """With ones put in behind the batch axis, so that they broadcast as single examples would."""
    rank = max(x.ndim for x in values)
    return [x.reshape(len(x), *(1,) * (rank - x.ndim), *x.shape[1:]) for x in values]


def batched_axis(x: Array, axis: int, added: int = 0) -> int:
    """Where an example's `axis` lies in `x`, once that has gained `added` axes."""
    rank = x.ndim - 1 + added
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} among {rank}")
    return axis % rank + 1


def reshape(xp: Any, x: Array, *, shape: Ints, allowzero: int = 0) -> Array:
    own = x.shape[1:]
    sizes = [size if size or allowzero else own[axis] for axis, size in enumerate(shape)]
    if -1 in sizes:
        sizes[sizes.index(-1)] = math.prod(own) // -math.prod(sizes)
    if math.prod(sizes) != math.prod(own):
        raise ValueError(f"{list(own)} cannot be reshaped to {list(shape)}")
    return x.reshape(len(x), *sizes)


def flatten(xp: Any, x: Array, *, axis: int = 1) -> Array:
    own = x.shape[1:]
    return x.reshape(len(x), math.prod(own[:axis]), math.prod(own[axis:]))


def squeeze(xp: Any, x: Array, *, axes: Ints | None = None) -> Array:
    if axes is None:
        return x.reshape(len(x), *(size for size in x.shape[1:] if size != 1))
    return xp.squeeze(x, tuple(batched_axis(x, axis) for axis in axes))


def unsqueeze(xp: Any, x: Array, *, axes: Ints) -> Array:
    return xp.expand_dims(x, tuple(batched_axis(x, axis, len(axes)) for axis in axes))


def transpose(xp: Any, x: Array, *, perm: Ints | None = None) -> Array:
    order = reversed(range(x.ndim - 1)) if perm is None else perm
    return x.transpose(0, *(batched_axis(x, axis) for axis in order))


def expand(xp: Any, x: Array, *, shape: Ints) -> Array:
    whole = np.broadcast_shapes(x.shape[1:], shape)
    x = x.reshape(len(x), *(1,) * (len(whole) + 1 - x.ndim), *x.shape[1:])
    return xp.broadcast_to(x, (len(x), *whole))


def concat(xp: Any, *parts: Array, axis: int) -> Array:
    (count,) = np.broadcast_shapes(*(part.shape[:1] for part in parts))
    whole = [xp.broadcast_to(part, (count, *part.shape[1:])) for part in parts]
    return xp.concatenate(whole, batched_axis(parts[0], axis))


def split(
    xp: Any, x: Array, *, num_outputs: int, axis: int = 0, split: Ints | None = None
) -> tuple[Array, ...]:
    axis = batched_axis(x, axis)
    sizes = split or [-(-x.shape[axis] // num_outputs)] * num_outputs
    ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return tuple(x[(slice(None),) * axis + (slice(*pair),)] for pair in ends)


def cut(xp: Any, x: Array, *, starts: Ints, ends: Ints, axes: Ints = (), steps: Ints = ()) -> Array:
    index = [slice(None)] * x.ndim
    cuts = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
    for axis, start, end, step in cuts:
        axis = batched_axis(x, axis)
        taken = range(x.shape[axis])[start:end:step]  # JAX cannot take the usual end of 2**63 - 1
        index[axis] = slice(taken.start, taken.stop if taken.stop >= 0 else None, step)
        if not taken:
            index[axis] = slice(0)
    return x[tuple(index)]


def gather(xp: Any, x: Array, *, indices: Ints, index_shape: Ints, axis: int = 0) -> Array:
    axis = batched_axis(x, axis)
    places = np.arange(x.shape[axis])[np.array(indices, int).reshape(index_shape)]
    return x[(slice(None),) * axis + (places if index_shape else int(places),)]
