"""The host's side of the loop: resume, run chunk after chunk, log and save."""

import contextlib
import signal
import time
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import tensorboardX

from wt_jax import devices
from wt_jax.compiling import program
from wt_jax.errors import Stopped
from wt_jax.learning.collect import Replay
from wt_jax.progress import progress
from wt_jax.tasks.world import World
from wt_jax.training import checkpoints
from wt_jax.training.loop import Loop, LoopState, compiled_chunk, distribute
from wt_jax.training.stopping import noting_signals
from wt_jax.types import Metrics, TrainingError

SAVE_EVERY = 30.0  # s
SHOWN = ("model/loss", "ppo/reward")


class Run(NamedTuple):
    state: LoopState
    curves: Metrics  # each [iterations], NaN where its part did not run


def checkpoint_folder(workdir: Path, name: str) -> Path:
    return workdir / "checkpoints" / name


def drive(world: World, loop: Loop, workdir: Path, name: str) -> Run:
    """Runs `loop` to its end on all devices, from the newest checkpoint of `name`, if any."""
    folder = checkpoint_folder(workdir, name)
    state, curves = devices.from_leader(_resume(loop, folder))
    done = int(state.iteration)
    if done == loop.iterations:
        return Run(state, curves)
    writer = tensorboardX.SummaryWriter(str(workdir / "tensorboard" / name), purge_step=done)
    bar = progress(name, total=loop.iterations, initial=done, delay=0, smoothing=0.1)
    together = devices.together(world.config.ppo.envs, world.physics.shards_cores)
    with contextlib.closing(writer), bar, together, noting_signals(patience=1) as signals:
        state, inputs = program(distribute, busy=False)(state, loop)
        saved_at = -np.inf
        stop = False
        while done < loop.iterations and not stop:
            state, metrics = compiled_chunk()(state, inputs)
            iteration, healthy, metrics = devices.to_host((state.iteration, state.healthy, metrics))
            span = range(done, int(iteration))
            done = span.stop
            if not healthy:
                raise TrainingError(
                    f"A loss of {name} was not finite between iterations {span.start} and {done}. "
                    f"The last good checkpoint is kept in {folder}. Try a lower learning rate."
                )
            _record(curves, metrics, span, loop.iterations, writer)
            due, stop = devices.on_any_host(time.monotonic() - saved_at > SAVE_EVERY, bool(signals))
            if due or stop or done == loop.iterations:
                whole = devices.to_host(state)
                if done >= loop.fit_span.stop:
                    whole = whole._replace(buffer=None)  # it is large, and never read again
                if devices.leads():
                    checkpoints.save(folder, done, whole, curves)
                saved_at = time.monotonic()
            last = {key: curves[key][done - 1] for key in SHOWN if key in curves}
            bar.set_postfix({key: f"{x:.3f}" for key, x in last.items() if np.isfinite(x)}, False)
            bar.update(len(span))
    if stop or signals:
        raise Stopped(signals[0] if signals else signal.SIGTERM)
    return Run(whole, curves)


def _resume(loop: Loop, folder: Path) -> Run:
    checkpoint = checkpoints.restore(folder)
    if checkpoint is None:
        return Run(jax.device_get(loop.init()), {})
    fitting = int(checkpoint.arrays["iteration"]) < loop.fit_span.stop
    buffer = loop.first_buffer() if fitting else None
    state = checkpoint.state(jax.eval_shape(Loop.first_state, loop, buffer))
    # A folder of format 1 did not store its target data. If recording them again gave other bits,
    # its buffer no longer starts from their states.
    if buffer and state.buffer and loop.fitting and isinstance(loop.fitting.collect, Replay):
        rows = slice(int(loop.fitting.dataset.size))
        if not np.array_equal(state.buffer.steps.obs[rows], buffer.steps.obs[rows]):
            state = state._replace(buffer=buffer)
    if not fitting and int(state.iteration) < loop.iterations:
        state = state._replace(buffer=loop.first_buffer())  # no longer read, but part of the state
    return Run(state, checkpoint.curves)


def _record(
    curves: Metrics, metrics: Metrics, span: range, length: int, writer: tensorboardX.SummaryWriter
) -> None:
    for name, values in metrics.items():
        curve = curves.setdefault(name, np.full(length, np.nan, np.float32))
        for iteration, value in zip(span, values, strict=False):
            curve[iteration] = value
            if np.isfinite(value):
                writer.add_scalar(name, value, iteration)
    writer.flush()
