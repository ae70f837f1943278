"""Many devices and many hosts. Environments and batches are split between devices, and all else is copied to each.

Every function here does nothing where there is one device, and `spread` and `on_each` nothing outside `together`.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, PartitionSpec

from wt_jax.types import Tree, take

AXIS = "batch"


def together() -> contextlib.AbstractContextManager:
    """Programs that are called inside it run on all the devices of all the hosts."""
    if jax.device_count() == 1:
        return contextlib.nullcontext()
    return jax.set_mesh(
        jax.sharding.Mesh(np.array(jax.devices()), (AXIS,), axis_types=(AxisType.Auto,))
    )


def spread(tree: Tree) -> Tree:
    """Splits each array by its rows, if the devices can have equal shares."""
    return _constrain(
        tree,
        lambda x: PartitionSpec(AXIS) if x.size and len(x) % _count() == 0 else PartitionSpec(),
    )


def copied(tree: Tree) -> Tree:
    return _constrain(tree, lambda x: PartitionSpec())


def on_each(function: Callable[..., Tree], *batches: Any) -> Tree:
    """`function` of arrays with one count of rows, run by each device on its own share.

    Left to itself, the compiler would gather all the rows around a host callback, or make a solver's loop wait for
    the slowest device in every iteration.
    """
    if _count() == 1:
        return function(*batches)
    rows = len(jax.tree.leaves(batches)[0])
    if spare := -rows % _count():
        batches = take(batches, np.arange(rows + spare) % rows)
    shared = jax.shard_map(
        function, in_specs=PartitionSpec(AXIS), out_specs=PartitionSpec(AXIS), check_vma=False
    )
    return take(shared(*batches), slice(rows))


def to_host(tree: Tree) -> Tree:
    """Whole NumPy arrays, on every host."""
    if jax.process_count() > 1:
        tree = jax.tree.map(lambda x: x.addressable_data(0), _gather(tree))
    return jax.tree.map(np.array, tree)


def leads() -> bool:
    """Whether this is the host that keeps the work folder."""
    return jax.process_index() == 0


def from_leader(tree: Tree) -> Tree:
    if jax.process_count() == 1:
        return tree
    received = multihost_utils.broadcast_one_to_all(jax.tree.map(np.asarray, tree))
    return jax.tree.map(lambda new, own: np.asarray(new, np.asarray(own).dtype), received, tree)


def on_any_host(*flags: bool) -> list[bool]:
    found = (
        multihost_utils.process_allgather(np.array(flags)) if jax.process_count() > 1 else [flags]
    )
    return np.any(found, 0).tolist()


@jax.jit
def _gather(tree: Tree) -> Tree:
    return copied(tree)


def _count() -> int:
    return max(jax.sharding.get_abstract_mesh().size, 1)


def _constrain(tree: Tree, spec: Callable[[jax.Array], PartitionSpec]) -> Tree:
    return (
        jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x, spec(x)), tree)
        if _count() > 1
        else tree
    )
