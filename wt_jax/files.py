"""Files and folders that appear whole or not at all."""

import contextlib
import errno
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wt_jax.errors import UserError

SCRATCH = ".partial-"  # how the name of an unfinished write begins
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder. It takes the place of `path` if the block succeeds."""
    try:
        place = path.resolve()
        # An empty folder is filled and not replaced: it may be a mount, or a working directory.
        fill = place.is_dir() and not any(place.iterdir())
        nearest = place if fill else next(parent for parent in place.parents if parent.exists())
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=nearest) as scratch:
            draft = Path(scratch, place.name)
            yield draft
            if fill and draft.is_dir():
                for entry in sorted(draft.iterdir()):
                    entry.rename(place / entry.name)
                return
            place.parent.mkdir(parents=True, exist_ok=True)
            if place.is_dir() and draft.is_dir():
                shutil.rmtree(place)
            draft.replace(place)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        cause = error.strerror or error
        raise UserError(f"Cannot write {path}: {cause}. Choose another place.") from error


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """As `staged`, for a folder that must be new or empty."""
    with staged(folder) as draft:
        if folder.exists() and not is_empty_folder(folder):
            raise UserError(f"{folder} exists and is not an empty folder. Choose a new one.")
        draft.mkdir()
        yield draft


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """A table that a run wrote, or an empty one if there is no such file yet."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{path} is damaged. Delete it, and run the command again to make it anew."
        ) from error


def digest(tree: object) -> str:
    """Of the arrays, numbers and texts in a pytree. It tells whether an input has changed."""
    import jax  # deferred, so that the command line can answer at once
    import numpy as np

    total = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        total.update(leaf.encode() if isinstance(leaf, str) else np.ascontiguousarray(leaf).data)
    return total.hexdigest()


def is_empty_folder(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name.startswith(SCRATCH) for entry in folder.iterdir())
