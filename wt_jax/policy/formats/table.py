"""The formats in which policies come and go. A new one is a module and an entry in `FORMATS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from wt_jax.policy.formats import bare_onnx, bundle, rsl_rl, torch_files, torchscript
from wt_jax.policy.formats.description import GRAPH
from wt_jax.policy.formats.imported import ImportedPolicy, Writer
from wt_jax.sim.robot import Robot
from wt_jax.types import UserError


class PolicyFormat(NamedTuple):
    title: str
    matches: Callable[[Path], bool]
    read: Callable[[Path, Robot], ImportedPolicy]
    write: Writer


# The first that matches is taken.
FORMATS = {
    "bundle": PolicyFormat("a deploy bundle", bundle.is_bundle, bundle.read, bundle.write),
    "onnx": PolicyFormat("an ONNX file", bare_onnx.is_onnx, bare_onnx.read, bare_onnx.write),
    "torchscript": PolicyFormat(
        "a TorchScript file", torchscript.is_torchscript, torchscript.read, torchscript.write
    ),
    "rsl_rl": PolicyFormat(
        "a checkpoint of rsl_rl", torch_files.is_torch_file, rsl_rl.read, rsl_rl.write
    ),
}
TITLES = ", ".join(entry.title for entry in FORMATS.values())
NETWORK_SUFFIXES = (".onnx", *torch_files.SUFFIXES)


def locate(path: Path) -> Path:
    """`path`, or the network's file if it is a folder that holds one and is no bundle."""
    if not path.is_dir() or (path / GRAPH).exists():
        return path
    entries = [*path.glob("*"), *(path / GRAPH.parent).glob("*")]
    files = sorted(entry for entry in entries if entry.suffix.lower() in NETWORK_SUFFIXES)
    if len(files) > 1:
        raise UserError(f"{path} holds {len(files)} networks. Give one, such as {files[-1]}")
    return files[0] if files else path


def format_of(path: Path) -> PolicyFormat | None:
    return next((entry for entry in FORMATS.values() if entry.matches(path)), None)


def import_policy(path: Path, robot: Robot) -> ImportedPolicy:
    path = locate(path)
    found = format_of(path)
    if found is None:
        raise UserError(f"{path} is none of these: {TITLES}. `wt-jax export` makes a bundle.")
    return found.read(path, robot)
