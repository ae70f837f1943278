"""The loop's state on disk, through orbax. A checkpoint is plain arrays, for any devices."""

import contextlib
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from wt_jax.types import Array, Metrics, TrainingError, Tree, UserError

FORMAT = 2  # format 1 had its arrays in the iteration's own folder, and not in `default` there
KEPT = 2
CURVE = "curves-"
# Only the first host keeps checkpoints, and it waits for no other.
ALONE = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})


class Checkpoint(NamedTuple):
    arrays: dict[str, Array]

    @property
    def format(self) -> int:
        return int(self.arrays["format"])

    @property
    def curves(self) -> Metrics:
        names = [name for name in self.arrays if name.startswith(CURVE)]
        return {n.removeprefix(CURVE).replace("-", "/", 1): np.array(self.arrays[n]) for n in names}

    def state(self, template: Tree) -> Tree:
        leaves = [
            np.asarray(self.arrays[name] if like.size else (), like.dtype).reshape(like.shape)
            for name, like in _named(template).items()
        ]
        return jax.tree.unflatten(jax.tree.structure(template), leaves)


def save(folder: Path, iteration: int, state: Any, curves: Metrics) -> None:
    """orbax writes to a scratch name and renames it, so a killed save leaves no half checkpoint."""
    named = _named(state) | {CURVE + name.replace("/", "-"): x for name, x in curves.items()}
    arrays = {name: np.asarray(x) for name, x in named.items() if x.size}
    try:
        with _manager(folder) as manager:
            for later in [step for step in manager.all_steps() if step >= iteration]:
                manager.delete(later)  # it was damaged, or the run would not be here
            manager.save(iteration, args=ocp.args.PyTreeSave(arrays | {"format": np.array(FORMAT)}))
    except (OSError, ValueError) as error:  # tensorstore reports a failed write as a ValueError
        for path in folder.glob(f"{iteration}.*"):
            shutil.rmtree(path, ignore_errors=True)
        raise TrainingError(
            f"A checkpoint could not be written to {folder}. Is the disk full? "
            "Those before it are kept: make room, and the same command resumes."
        ) from error


def iterations(folder: Path) -> list[int]:
    """Those that have a checkpoint, newest first."""
    return sorted((int(p.name) for p in folder.glob("*") if p.name.isdigit()), reverse=True)


def restore(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that is whole."""
    for iteration in iterations(folder):
        path = folder / str(iteration)
        try:
            checkpoint = Checkpoint(_read(path))
            version = checkpoint.format
        except Exception as error:  # orbax and its storage raise many kinds for a damaged file
            kind = type(error).__name__
            print(f"The checkpoint {path} is damaged ({kind}); going back.", file=sys.stderr)
            continue
        if version > FORMAT:
            raise UserError(
                f"{path} has checkpoint format {version}; this version reads {FORMAT}. Upgrade."
            )
        return checkpoint
    return None


def _read(path: Path) -> dict[str, Array]:
    item = path / "default"
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=ALONE)
    with ocp.Checkpointer(handler, multiprocessing_options=ALONE) as checkpointer:
        return checkpointer.restore((item if item.is_dir() else path).resolve())


@contextlib.contextmanager
def _manager(folder: Path) -> Iterator[ocp.CheckpointManager]:
    folder.mkdir(parents=True, exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=KEPT,
        create=False,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,
        multiprocessing_options=ALONE,
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=ALONE)
    with ocp.CheckpointManager(folder.resolve(), options=options, item_handlers=handler) as manager:
        yield manager


def _named(state: object) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="-").replace("/", "-"): x
        for path, x in jax.tree.leaves_with_path(state)
    }
