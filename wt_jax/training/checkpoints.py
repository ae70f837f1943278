"""The loop's state on disk, through orbax. A checkpoint is plain arrays, so it loads on any device."""

import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from wt_jax.types import Array, TrainingError, Tree, UserError

FORMAT = 1
KEPT = 2


def save(folder: Path, iteration: int, state: Tree) -> None:
    """orbax writes to a scratch name and renames it, so a killed save leaves no half checkpoint."""
    arrays = {name: np.asarray(x) for name, x in _named(state).items() if x.size}
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(
                folder.resolve() / str(iteration),
                {"format": np.array(FORMAT), **arrays},
                force=True,
            )
    except (OSError, ValueError) as error:  # tensorstore reports a failed write as a ValueError
        for path in folder.glob(f"{iteration}.*"):
            shutil.rmtree(path, ignore_errors=True)
        raise TrainingError(
            f"A checkpoint could not be written to {folder}. Is the disk full? Those before it are kept: "
            "make room, and the same command resumes."
        ) from error
    kept = [path for path in _saved(folder) if int(path.name) <= iteration][:KEPT]
    for path in folder.iterdir():
        if path not in kept:
            shutil.rmtree(path, ignore_errors=True)


def exists(folder: Path) -> bool:
    return bool(_saved(folder))


def restore(folder: Path, template: Tree) -> Tree | None:
    """The newest checkpoint that is whole, shaped like `template`, or None."""
    for path in _saved(folder):
        try:
            with _checkpointer() as checkpointer:
                stored = checkpointer.restore(path.resolve())
            if (version := int(stored["format"])) > FORMAT:
                raise UserError(
                    f"{path} has checkpoint format {version}; this version reads {FORMAT}. Upgrade wt-jax."
                )
            arrays = [
                _fitted(name, stored[name] if x.size else (), x)
                for name, x in _named(template).items()
            ]
        except UserError:
            raise
        except Exception as error:  # orbax and its storage raise many kinds for a damaged file
            print(
                f"The checkpoint {path} is damaged ({type(error).__name__}); going back further.",
                file=sys.stderr,
            )
            continue
        return jax.tree.unflatten(jax.tree.structure(template), map(jax.numpy.array, arrays))
    return None


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other host."""
    alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )


def _fitted(name: str, stored: Array, wanted: jax.Array) -> Array:
    array = np.asarray(stored, wanted.dtype)
    # A buffer may be stored without its padding, which is never read.
    return (
        np.resize(array, wanted.shape)
        if name.startswith("buffer-")
        else array.reshape(wanted.shape)
    )


def _saved(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(
        (path for path in folder.glob("*") if path.name.isdigit()), key=lambda path: -int(path.name)
    )


def _named(state: object) -> dict[str, jax.Array]:
    leaves = jax.tree.leaves_with_path(state)
    return {
        jax.tree_util.keystr(path, simple=True, separator="-").replace("/", "-"): x
        for path, x in leaves
    }
