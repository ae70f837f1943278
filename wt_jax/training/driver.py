"""The host's side of the loop: resume, run chunk after chunk, log and save."""

import contextlib
import signal
import time
from pathlib import Path

import jax
import numpy as np
import tensorboardX
import tqdm

from wt_jax import devices
from wt_jax.compiling import jit
from wt_jax.training import checkpoints
from wt_jax.training.loop import Given, Loop, LoopState, shard
from wt_jax.training.stopping import Stopped, noting_signals
from wt_jax.types import TrainingError

SAVE_EVERY = 30.0  # s


def drive(loop: Loop, given: Given, workdir: Path, name: str) -> LoopState:
    """Runs `loop` to its end on all devices, from the newest checkpoint of `name` if there is one."""
    folder = workdir / "checkpoints" / name
    restored = (
        checkpoints.restore(folder, jax.eval_shape(loop.init, given))
        if checkpoints.exists(folder)
        else None
    )
    state = devices.from_leader(restored or loop.init(given))
    done = int(state.iteration)
    if done == loop.iterations:
        return jax.device_put(state)
    writer = tensorboardX.SummaryWriter(str(workdir / "tensorboard" / name), purge_step=done)
    bar = tqdm.tqdm(desc=name, total=loop.iterations, initial=done, mininterval=2, smoothing=0.1)
    with contextlib.closing(writer), bar, devices.together(), noting_signals(patience=1) as signals:
        state, given = distribute(state, given)
        saved_at = -np.inf
        while done < loop.iterations:
            state, before = loop.run_chunk(state, given), done
            iteration, healthy, curves = devices.to_host(
                (state.iteration, state.healthy, state.curves)
            )
            done = int(iteration)
            if not healthy:
                raise TrainingError(
                    f"A loss of {name} was not finite between iterations {before} and {done}. "
                    f"The last good checkpoint is kept in {folder}. Try a lower learning rate."
                )
            due, stop = devices.on_any_host(time.monotonic() - saved_at > SAVE_EVERY, bool(signals))
            if due or stop or done == loop.iterations:
                whole, saved_at = devices.to_host(state), time.monotonic()
                if devices.leads():
                    checkpoints.save(folder, done, whole)
            _log(writer, curves, range(before, done))
            shown = {
                key: curves[key][done - 1] for key in ("model/loss", "ppo/reward") if key in curves
            }
            bar.set_postfix(
                {key: f"{x:.3f}" for key, x in shown.items() if np.isfinite(x)}, refresh=False
            )
            bar.update(done - before)
            if stop:
                break
    if stop or signals:
        raise Stopped(signals[0] if signals else signal.SIGTERM)
    return jax.device_put(whole)


def distribute(state: LoopState, given: Given) -> tuple[LoopState, Given]:
    """Inside `devices.together`: each array where the loop leaves it, so that the loop is compiled once."""
    if jax.device_count() == 1:
        return state, given
    return jit(lambda state, given: (shard(state), devices.copied(given)))(state, given)


def _log(
    writer: tensorboardX.SummaryWriter, curves: dict[str, np.ndarray], iterations: range
) -> None:
    for name, curve in curves.items():
        for iteration in iterations:
            if np.isfinite(curve[iteration]):
                writer.add_scalar(name, curve[iteration], iteration)
    writer.flush()
