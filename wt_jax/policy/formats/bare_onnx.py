"""An ONNX file outside a bundle."""

import dataclasses
from pathlib import Path

from wt_jax.policy.formats.imported import ImportedPolicy, graph_module, pair_file, write_beside
from wt_jax.policy.network import Network, Runtime
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and path.is_file()


def read(path: Path, robot: Robot) -> ImportedPolicy:
    network, runtime, packaging = graph_module().read_graph(path)
    return pair_file(network, runtime, dataclasses.replace(packaging, format="onnx"), path, robot)


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    path = write_beside(folder, robot, actor)
    return graph_module().write_graph(path, Network.of(actor), actor.spec.packaging)
