"""Transitions on disk: a versioned NPZ of plain arrays."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from wt_jax.data.arrays import header_in, open_npz
from wt_jax.files import staged
from wt_jax.sim.robot import Robot
from wt_jax.types import Command, Transitions, UserError

FORMAT = 2  # which only the transitions of a clip need, for their meaning of `goal`
_FORMAT_KEY = "wt_jax_transitions"
_MAX_FACT_BYTES = 10**6


def save_transitions(
    path: Path, transitions: Transitions, robot: Robot, along_clip: bool = False
) -> None:
    """Writes atomically. Replaces an earlier file of transitions, and no other file."""
    if path.exists() and not _is_replaceable(path):
        raise UserError(
            f"{path} exists and is not a file of transitions. Choose another name, or move it away."
        )
    fields = transitions._asdict() | transitions.command._asdict()
    arrays: dict[str, Any] = {
        name: np.asarray(fields[name], kind) for name, (kind, _) in _schema(robot).items()
    }
    arrays |= {_FORMAT_KEY: FORMAT if along_clip else 1, **_description(robot)}
    with staged(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_transitions(path: Path, robot: Robot, along_clip: bool = False) -> Transitions:
    schema = _schema(robot)
    with open_npz(path) as archive:
        _check_description(archive, path, robot, along_clip)
        count = header_in(archive, "step").shape[0]
        for name, (_, shape) in schema.items():
            header = header_in(archive, name)
            header.check_size(f"{path}: '{name}'")
            if header.shape != (count, *shape) and not header.dtype.hasobject:
                raise UserError(
                    f"{path} is damaged: '{name}' has shape {header.shape}. Import the logs again."
                )
        with np.errstate(over="ignore", invalid="ignore"):
            arrays: dict[str, Any] = {
                key: archive[key].astype(schema[key][0], copy=False) for key in schema
            }
    _check_finite(arrays, path)
    command = Command(*(arrays.pop(name) for name in Command._fields))
    return Transitions(command=command, **arrays)


def holds_transitions(path: Path) -> bool:
    """Whether the NPZ at `path` is one that `save_transitions` wrote."""
    with open_npz(path) as archive:
        return _FORMAT_KEY in archive


def _check_description(archive: NpzFile, path: Path, robot: Robot, along_clip: bool) -> None:
    if _FORMAT_KEY not in archive:
        raise UserError(f"{path} is not a file of transitions. Make one with `wt-jax import-logs`.")
    version = int(_fact(archive, _FORMAT_KEY, path))
    if version > FORMAT:
        raise UserError(
            f"{path} has transitions format {version}; this version reads {FORMAT}. Upgrade wt-jax."
        )
    if along_clip != (version == FORMAT):
        raise UserError(
            f"{path} was imported {'without' if along_clip else 'with'} a tracking policy. "
            "Give the same --policy as then, or import the logs again."
        )
    for name, wanted in _description(robot).items():
        found = _fact(archive, name, path)
        if found != wanted:
            raise UserError(
                f"{path} was made with {name} = {found}, and this config has {wanted}. "
                "Use the config that it was made with, or import the logs again."
            )


def _check_finite(arrays: dict[str, Any], path: Path) -> None:
    for name in ("obs", "next_obs", "previous", *Command._fields):
        matters = arrays["measured"] if name.endswith("obs") else True
        if not np.isfinite(arrays[name]).all(where=matters):
            raise UserError(f"{path} is damaged: '{name}' is not finite. Import the logs again.")


def _fact(archive: NpzFile, name: str, path: Path) -> Any:
    """A number, or a short list of names."""
    header = header_in(archive, name)
    if math.prod(header.shape) * max(header.dtype.itemsize, 1) > _MAX_FACT_BYTES:
        raise UserError(f"{path} is damaged: '{name}' is far too large. Import the logs again.")
    return archive[name].tolist()


def _is_replaceable(path: Path) -> bool:
    try:
        return holds_transitions(path)
    except UserError:
        return path.is_file() and path.stat().st_size == 0


def _description(robot: Robot) -> dict[str, Any]:
    layout = robot.layout
    return {
        "joints": list(layout.joints),
        "floating_base": layout.floating,
        "control_dt": robot.control_dt,
        "substeps": robot.substeps,
    }


def _schema(robot: Robot) -> dict[str, tuple[type, tuple[int, ...]]]:
    """Each array's type, and its shape after the first axis."""
    channels = (robot.layout.size,)
    joints = (len(robot.layout.joints),)
    return {
        "obs": (np.float32, channels),
        "next_obs": (np.float32, channels),
        "target": (np.float32, (robot.substeps, *joints)),
        "kp": (np.float32, joints),
        "kd": (np.float32, joints),
        "previous": (np.float32, (robot.substeps, *joints)),
        "goal": (np.float32, (3,)),
        "recording": (np.int32, ()),
        "step": (np.int32, ()),
        "measured": (np.bool_, channels),
    }
