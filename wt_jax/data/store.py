"""Transitions on disk: a versioned NPZ of plain arrays."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wt_jax.files import staged
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, Transitions, UserError

FORMAT = 1
_FORMAT_KEY = "wt_jax_transitions"


def save_transitions(path: Path, transitions: Transitions, robot: Robot) -> None:
    """Writes atomically. Replaces an earlier file of transitions, and no other file."""
    if path.exists() and not _is_replaceable(path):
        raise UserError(
            f"{path} exists and is not a file of transitions. Choose another name, or move it away."
        )
    fields = transitions._asdict() | transitions.command._asdict()
    arrays: dict[str, Any] = {
        name: np.asarray(fields[name], kind) for name, (kind, _) in _schema(robot).items()
    }
    arrays |= {_FORMAT_KEY: FORMAT, **_description(robot)}
    with staged(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_transitions(path: Path, robot: Robot) -> Transitions:
    with open_npz(path) as archive:
        if _FORMAT_KEY not in archive:
            raise UserError(
                f"{path} is not a file of transitions. Make one with `wt-jax import-logs`."
            )
        if (version := int(archive[_FORMAT_KEY])) > FORMAT:
            raise UserError(
                f"{path} has transitions format {version}; this version reads {FORMAT}. Upgrade wt-jax."
            )
        for name, wanted in _description(robot).items():
            if (found := archive[name].tolist()) != wanted:
                raise UserError(
                    f"{path} was made with {name} = {found}, and this config has {wanted}. "
                    "Use the config that it was made with, or import the logs again."
                )
        arrays = {
            name: archive[name].astype(kind, copy=False)
            for name, (kind, _) in _schema(robot).items()
        }
        for name, (_, shape) in _schema(robot).items():
            if arrays[name].shape != (len(arrays["step"]), *shape):
                raise UserError(
                    f"{path} is damaged: '{name}' has shape {arrays[name].shape}. Import the logs again."
                )
    command = Command(*(arrays.pop(name) for name in Command._fields))
    return Transitions(command=command, **arrays)


def holds_transitions(path: Path) -> bool:
    """Whether the NPZ at `path` is one that `save_transitions` wrote."""
    with open_npz(path) as archive:
        return _FORMAT_KEY in archive


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[Array]:
    """The archive, with nothing unpickled. A fault met while reading it becomes a `UserError`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from error
    except (
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds pickled objects, which are never loaded. Save plain arrays."
            ) from error
        raise UserError(
            f"{path} is damaged or not an NPZ file ({error}). Save or copy it again."
        ) from error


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
    channels, joints = (robot.layout.size,), (len(robot.layout.joints),)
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
