"""Many cores, devices and hosts. Environments and batches are split, and all else is copied.

`spread`, `copied` and `on_each` do nothing outside `together`.
"""

import contextlib
import math
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, PartitionSpec

from wt_jax.types import Tree, take

AXIS = "batch"
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
MOST_CPU_DEVICES = 64
LEAST_SHARE = 32  # simulations, below which another core gains nothing


def platform() -> str:
    """cpu, gpu or tpu. If this starts JAX, each CPU core gets a device of its own.

    XLA does not spread small operations over cores, so the cores share the batch instead.
    """
    if not _user_chose_devices() and jax.config.values["jax_num_cpu_devices"] < 0:
        wanted = min(2 ** int(math.log2(cores())), MOST_CPU_DEVICES)
        with contextlib.suppress(RuntimeError):  # JAX has started already
            jax.config.update("jax_num_cpu_devices", wanted)
    return jax.default_backend()


def on_cpu() -> bool:
    """There a call costs little and compiling costs much. On an accelerator calls are dear too."""
    return jax.default_backend() == "cpu"


def memory() -> float:
    """In bytes: the accelerator's, or the least of the machine's and its container's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    limits = [float("inf")]
    with contextlib.suppress(AttributeError, OSError, ValueError):  # not every system tells
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(int(CONTAINER_LIMIT.read_text()))
    return min(limits)


def cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1


def local_mesh(rows: int, shard_cores: bool) -> Mesh:
    """As many of this host's devices as can have equal shares of `rows`."""
    useful = _useful(jax.local_devices(), rows, shard_cores)
    return _mesh(useful[: math.gcd(len(useful), rows)])


def together(rows: int, shard_cores: bool) -> contextlib.AbstractContextManager:
    """Programs that are called inside it run on the devices of all the hosts."""
    alone = jax.process_count() == 1
    useful = _useful(jax.devices(), rows, shard_cores) if alone else jax.devices()
    return jax.set_mesh(_mesh(useful)) if len(useful) > 1 else contextlib.nullcontext()


def count() -> int:
    """How many devices work together here."""
    return max(jax.sharding.get_abstract_mesh().size, 1)


def spread(tree: Tree) -> Tree:
    """Splits each array by its rows, if the devices can have equal shares."""
    return _constrain(
        tree,
        lambda x: PartitionSpec(AXIS) if x.size and len(x) % count() == 0 else PartitionSpec(),
    )


def copied(tree: Tree) -> Tree:
    return _constrain(tree, lambda x: PartitionSpec())


def on_each(function: Callable[..., Tree], *batches: Any) -> Tree:
    """`function` of arrays with one count of rows, run by each device on its own share.

    Left to itself, the compiler would gather all the rows around a host callback, or make a
    solver's loop wait for the slowest device in every iteration.
    """
    if count() == 1:
        return function(*batches)
    rows = len(jax.tree.leaves(batches)[0])
    if spare := -rows % count():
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


def from_leader(value: Tree) -> Tree:
    """The first host's `value`, whatever its shapes, on every host. Each must call this in turn."""
    if jax.process_count() == 1:
        return value
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    received = multihost_utils.broadcast_one_to_all(np.resize(message, size))
    return pickle.loads(np.asarray(received, np.uint8).tobytes())


def on_any_host(*flags: bool) -> list[bool]:
    found = (
        multihost_utils.process_allgather(np.array(flags)) if jax.process_count() > 1 else [flags]
    )
    return np.any(found, 0).tolist()


@jax.jit
def _gather(tree: Tree) -> Tree:
    return copied(tree)


def _user_chose_devices() -> bool:
    flags = os.environ.get("XLA_FLAGS", "")
    return "JAX_NUM_CPU_DEVICES" in os.environ or "host_platform_device_count" in flags


def _useful(available: list[Any], rows: int, shard_cores: bool) -> list[Any]:
    if jax.default_backend() != "cpu" or _user_chose_devices():
        return available
    shares = max(rows // LEAST_SHARE, 1) if shard_cores else 1
    return available[: 2 ** int(math.log2(shares))]


def _mesh(chosen: list[Any]) -> Mesh:
    return Mesh(np.array(chosen), (AXIS,), axis_types=(AxisType.Auto,))


def _constrain(tree: Tree, spec: Callable[[jax.Array], PartitionSpec]) -> Tree:
    return (
        jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x, spec(x)), tree)
        if count() > 1
        else tree
    )


def in_blocks(function: Callable[..., Tree], size: int, *batches: Any) -> Tree:
    """`function` of arrays with one count of rows, run on at most `size` rows at a time."""
    rows = len(jax.tree.leaves(batches)[0])
    blocks = -(-rows // size)
    if blocks == 1:
        return function(*batches)
    if blocks * size > rows:
        batches = take(batches, np.arange(blocks * size) % rows)
    split = jax.tree.map(lambda x: x.reshape(blocks, size, *x.shape[1:]), batches)
    results = jax.lax.map(lambda block: function(*block), split)
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:rows], results)
