"""The host's side of the loop: resume, run chunk after chunk, log and save."""

import contextlib
import time
from pathlib import Path

import jax
import numpy as np
import tensorboardX
import tqdm

from wt_jax.loop import Given, Loop, LoopState
from wt_jax.runs import checkpoints
from wt_jax.types import TrainingError

SAVE_EVERY = 30.0  # s


def drive(loop: Loop, given: Given, workdir: Path, name: str) -> LoopState:
    """Runs `loop` to its end, from the newest checkpoint of `name` if there is one."""
    folder = workdir / "checkpoints" / name
    restored = checkpoints.restore(folder, jax.eval_shape(loop.init, given)) if checkpoints.exists(folder) else None
    state = restored or loop.init(given)
    done, saved_at = int(state.iteration), -np.inf
    if done == loop.iterations:
        return state
    writer = tensorboardX.SummaryWriter(str(workdir / "tensorboard" / name), purge_step=done)
    bar = tqdm.tqdm(desc=name, total=loop.iterations, initial=done, mininterval=2, smoothing=0.1)
    with contextlib.closing(writer), bar:
        while done < loop.iterations:
            state, before = loop.run_chunk(state, given), done
            done, curves = int(state.iteration), jax.tree.map(np.array, state.curves)
            if not state.healthy:
                raise TrainingError(
                    f"A loss of {name} was not finite between iterations {before} and {done}. "
                    f"The last good checkpoint is kept in {folder}. Try a lower learning rate."
                )
            _log(writer, curves, range(before, done))
            shown = {key: curves[key][done - 1] for key in ("model/loss", "ppo/reward") if key in curves}
            bar.set_postfix({key: f"{x:.3f}" for key, x in shown.items() if np.isfinite(x)}, refresh=False)
            bar.update(done - before)
            if done == loop.iterations or time.monotonic() - saved_at > SAVE_EVERY:
                checkpoints.save(folder, done, state)
                saved_at = time.monotonic()
    return state


def _log(writer: tensorboardX.SummaryWriter, curves: dict[str, np.ndarray], iterations: range) -> None:
    for name, curve in curves.items():
        for iteration in iterations:
            if np.isfinite(curve[iteration]):
                writer.add_scalar(name, curve[iteration], iteration)
    writer.flush()
