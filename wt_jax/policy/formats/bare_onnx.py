"""An ONNX file outside a bundle."""

import dataclasses
from pathlib import Path

from wt_jax.policy.formats.imported import ImportedPolicy, graph_module, pair_file, write_beside
from wt_jax.policy.network import Runtime
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and path.is_file()


def read(path: Path, robot: Robot) -> ImportedPolicy:
    file = graph_module().read_graph(path)
    packaging = dataclasses.replace(file.packaging, format="onnx")
    return pair_file(file._replace(packaging=packaging), path, robot)


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    path = write_beside(folder, robot, actor)
    return graph_module().write_graph(path, actor)
