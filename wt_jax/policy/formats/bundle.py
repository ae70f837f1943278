"""Unitree's deploy bundle: a folder with an ONNX graph and a YAML description."""

import functools
from pathlib import Path

from wt_jax.policy.formats.description import ARM, DEPLOY, GRAPH
from wt_jax.policy.formats.imported import (
    ImportedPolicy,
    graph_module,
    pair_described,
    write_checked,
    write_description,
)
from wt_jax.policy.network import Runtime
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, UserError


def is_bundle(path: Path) -> bool:
    """Whether `path` is meant as a bundle. One file is enough, so that the other can be named."""
    return any((path / part).is_file() for part in (GRAPH, DEPLOY, ARM))


def read(folder: Path, robot: Robot) -> ImportedPolicy:
    is_arm = (folder / ARM).is_file() and not (folder / DEPLOY).is_file()
    path = folder / (ARM if is_arm else DEPLOY)
    if not path.is_file():
        raise UserError(
            f"{folder} has no {DEPLOY}. Add it, or give the network alone: {folder / GRAPH}"
        )
    return pair_described(graph_module().read_graph(folder / GRAPH), path, robot)


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    write_description(folder, robot, actor)
    return graph_module().write_graph(folder / GRAPH, actor)


def read_bundle(folder: Path, robot: Robot) -> Actor:
    return read(folder, robot).actor


write_bundle = functools.partial(write_checked, write)
