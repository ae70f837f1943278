"""The host's side of the loop: resume, run chunk after chunk, log and save."""

import contextlib
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import tensorboardX

from wt_jax import devices
from wt_jax.compiling import program
from wt_jax.errors import Stopped
from wt_jax.progress import progress
from wt_jax.stopping import noting_signals
from wt_jax.tasks.world import World
from wt_jax.training import checkpoints
from wt_jax.training.loop import (
    Loop,
    LoopState,
    PartState,
    Schedule,
    as_inputs,
    compiled_chunk,
    distribute,
)
from wt_jax.types import Metrics, TrainingError

SAVE_EVERY = 30.0  # s
SHOWN = {"model/loss", "ppo/reward"}


class Stretch(NamedTuple):
    """What a part of the loop has come to."""

    state: PartState
    curves: Metrics  # each [iterations]


def drive(
    world: World, loop: Loop, states: Sequence[PartState], part: int, folder: Path
) -> Stretch:
    """Runs a part of `loop` to its end on all devices, from the newest checkpoint in `folder`.

    `states` are those from which each part starts.
    """
    iterations = loop.parts[part].iterations
    own, curves = devices.from_leader(_resume(states[part], iterations, folder))
    done = int(own.iteration)
    if done == iterations:
        return Stretch(own, curves)
    state = LoopState((*states[:part], own, *states[part + 1 :]), np.True_)
    name = folder.name
    writer = tensorboardX.SummaryWriter(
        str(folder.parents[1] / "tensorboard" / name), purge_step=done
    )
    bar = progress(name, total=iterations, initial=done, delay=0, smoothing=0.1)
    together = devices.together(world.config.ppo.envs, world.physics.shards_cores)
    with contextlib.closing(writer), bar, together, noting_signals(patience=1) as signals:
        arguments = as_inputs((state, (loop, Schedule(part, iterations))))
        state, inputs = program(distribute, busy=False)(*arguments)
        saved_at = -np.inf
        stop = False
        while done < iterations and not stop:
            state, metrics = compiled_chunk()(state, *inputs)
            progressed = (state.parts[part].iteration, state.healthy, metrics[part])
            iteration, healthy, found = devices.to_host(progressed)
            span = range(done, int(iteration))
            done = span.stop
            if not healthy:
                raise TrainingError(
                    f"A loss of {name} was not finite between iterations {span.start} and {done}. "
                    f"The last good checkpoint is kept in {folder}. Try a lower learning rate."
                )
            _record(curves, found, span, iterations, writer)
            due, stop = devices.on_any_host(time.monotonic() - saved_at > SAVE_EVERY, bool(signals))
            if due or stop or done == iterations:
                own = devices.to_host(state.parts[part])
                if done == iterations:
                    own = own._replace(buffer=None)  # it is large, and never read again
                if devices.leads():
                    checkpoints.save(folder, done, own, curves)
                saved_at = time.monotonic()
            bar.set_postfix(
                {key: f"{curves[key][done - 1]:.3f}" for key in SHOWN & curves.keys()}, False
            )
            bar.update(len(span))
    if stop or signals:
        raise Stopped(signals[0] if signals else signal.SIGTERM)
    return Stretch(own, curves)


def _resume(first: PartState, iterations: int, folder: Path) -> Stretch:
    checkpoint = checkpoints.restore(folder)
    if checkpoint is None:
        return Stretch(jax.device_get(first), {})
    finished = int(checkpoint.arrays["iteration"]) == iterations
    return Stretch(
        checkpoint.state(first._replace(buffer=None) if finished else first), checkpoint.curves
    )


def _record(
    curves: Metrics, metrics: Metrics, span: range, length: int, writer: tensorboardX.SummaryWriter
) -> None:
    for name, values in metrics.items():
        curve = curves.setdefault(name, np.full(length, np.nan, np.float32))
        for iteration, value in zip(span, values, strict=False):
            curve[iteration] = value
            writer.add_scalar(name, value, iteration)
    writer.flush()
