"""Running a program from the host on any count of rows, while it is compiled for few."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax import devices
from wt_jax.compiling import jit, program
from wt_jax.types import Array, Tree, take

ROWS = 1024
GROWTH = 8  # from one size of batch to the next, on an accelerator
ROW_BYTES = 2**18  # room for one simulation of a humanoid on MJX
CPU_ROWS = 4 * ROWS  # more would only leave the cache


def most_rows() -> int:
    """How many to work on at once. On an accelerator, as many as its memory holds."""
    if devices.on_cpu():
        return CPU_ROWS
    return max(2 ** int(math.log2(devices.memory() / ROW_BYTES)), ROWS)


def map_rows(
    function: Callable[..., Tree], shared: tuple[Any, ...], *rows: Any, optimize: bool = True
) -> Tree:
    """`function(*shared, *rows)` as NumPy arrays, for a function that treats each row alone."""
    rows = jax.tree.map(np.asarray, rows)
    count = len(jax.tree.leaves(rows)[0])
    results = [
        program(function, optimize)(*shared, *take(rows, part)) for part in _parts(count, ROWS)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


class RowProgram:
    """As `map_rows`, with each batch split between this host's devices.

    The rows travel as one array each way, since a call's cost grows with its count of arrays.
    """

    def __init__(self, function: Callable[..., Any], batch: int, shard_cores: bool) -> None:
        self._function = function
        self._batch = batch
        self._shard_cores = shard_cores
        self._compiled = functools.cache(self._compile)

    def __call__(self, *rows: Any) -> Any:
        leaves, structure = jax.tree.flatten(rows)
        compiled, results = self._compiled(structure, tuple(x.shape[1:] for x in leaves))
        packed = _pack(np, leaves)
        parts = [compiled(packed[part]) for part in _parts(len(packed), self._batch)]
        return _unpack(np.concatenate(parts)[: len(packed)], results[0])

    def _compile(self, structure: Any, shapes: tuple[tuple[int, ...], ...]) -> tuple[Any, list]:
        """The program, and a list in which its first call leaves the shapes of its results."""
        arguments = structure.unflatten(jax.ShapeDtypeStruct((1, *s), np.float32) for s in shapes)
        results = []

        def on_packed_rows(packed: Array) -> Array:
            result = self._function(*_unpack(packed, arguments))
            results.append(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), result))
            return _pack(jnp, jax.tree.leaves(result))

        mesh = devices.local_mesh(self._batch, self._shard_cores)
        by_rows = jax.NamedSharding(mesh, jax.P(devices.AXIS))
        sharded = jax.shard_map(
            on_packed_rows,
            mesh=mesh,
            in_specs=by_rows.spec,
            out_specs=by_rows.spec,
            check_vma=False,
        )
        return jit(sharded, in_shardings=by_rows), results


def _parts(count: int, size: int) -> list[Any]:
    """Indices of `size` rows each, or on an accelerator of a multiple that takes fewer calls.

    The last part is filled up from the start.
    """
    while not devices.on_cpu() and size < count and 2 * size <= most_rows():
        size *= min(GROWTH, most_rows() // size)
    whole = [slice(start, start + size) for start in range(0, count - size + 1, size)]
    rest = np.arange(len(whole) * size, (len(whole) + 1) * size) % count
    return [*whole, rest] if count % size else whole


def _pack(numpy: Any, leaves: list[Array]) -> Array:
    return numpy.concatenate([x.reshape(len(x), -1) for x in leaves], 1, dtype=np.float32)


def _unpack(packed: Array, like: Tree) -> Tree:
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([np.prod(x.shape[1:], dtype=int) for x in leaves]).tolist()
    parts = [
        packed[:, start:end].reshape(len(packed), *x.shape[1:]).astype(x.dtype)
        for x, start, end in zip(leaves, [0, *ends], ends, strict=False)
    ]
    return jax.tree.unflatten(structure, parts)
