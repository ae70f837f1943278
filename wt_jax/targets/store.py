"""The target's data in a work folder. Recording or estimating them again may give other bits."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from wt_jax.data.record import Unlogged
from wt_jax.files import staged
from wt_jax.types import Array, Command, State, Transitions, UnmodelledState, UserError

FORMAT = 1


class StoredTarget(NamedTuple):
    transitions: Transitions
    held: Array
    unlogged: Unlogged | None  # of a simulated target


RECORDS: dict[str, Any] = {
    "transitions": Transitions,
    "command": Command,
    "unlogged": Unlogged,
    "state": State,
    "inner": UnmodelledState,
}


def save_target(path: Path, target: StoredTarget) -> None:
    leaves = jax.tree.leaves_with_path(target)
    arrays = {jax.tree_util.keystr(key, simple=True, separator="."): x for key, x in leaves}
    with staged(path) as draft:
        np.savez(draft, format=FORMAT, **arrays)


def load_target(path: Path) -> StoredTarget:
    try:
        with np.load(path) as file:
            arrays = dict(file)
        version = int(arrays["format"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged. Delete it, and run the command again.") from error
    if version > FORMAT:
        raise UserError(f"{path} has format {version}; this version reads {FORMAT}. Upgrade.")
    return _record(StoredTarget, arrays, "")


def _record(kind: Any, arrays: dict[str, Array], prefix: str) -> Any:
    if not any(name.startswith(prefix) for name in arrays):
        return None
    return kind(
        *(
            _record(RECORDS[field], arrays, f"{prefix}{field}.")
            if field in RECORDS
            else arrays[prefix + field]
            for field in kind._fields
        )
    )
