"""Output folders that appear whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wt_jax.types import UserError


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A place to write in, whose contents become `folder`'s if the block succeeds. `folder` must be new or empty."""
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"{folder} exists and is not an empty folder. Choose a new one for --out.")
        place = folder.resolve()
        nearest = next(path for path in (place, *place.parents) if path.exists())
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearest) as scratch:
            staged = Path(scratch, "contents")
            staged.mkdir()
            yield staged
            if place == nearest:  # kept, since it may be a mount or somebody's working directory
                for entry in sorted(staged.iterdir()):
                    entry.rename(place / entry.name)
            else:
                place.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(place)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}. Choose another --out.") from error
