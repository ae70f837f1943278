"""The host's side of the loop: resume, run chunk after chunk, log and save."""

import contextlib
import dataclasses
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np
import tqdm

from wt_jax import devices
from wt_jax.compiling import program
from wt_jax.errors import Stopped
from wt_jax.progress import progress
from wt_jax.stopping import noting_signals
from wt_jax.tasks.world import World
from wt_jax.training import checkpoints
from wt_jax.training.loop import (
    CHUNK,
    Loop,
    LoopState,
    PartState,
    Schedule,
    as_inputs,
    compiled_chunk,
    distribute,
)
from wt_jax.types import Metrics, TrainingError

if TYPE_CHECKING:
    import tensorboardX

SAVE_EVERY = 30.0  # s
SHOWN = {"model/loss", "ppo/reward"}
ROUNDS = 12
# The state to go on from after a round, or None to end there. A resumed run reviews it again.
Review = Callable[[PartState], PartState | None]


class Stretch(NamedTuple):
    """What a part of the loop has come to."""

    state: PartState
    curves: Metrics  # each [iterations]


def drive(
    world: World,
    loop: Loop,
    states: Sequence[PartState],
    part: int,
    folder: Path,
    review: Review | None = None,
) -> Stretch:
    """Runs a part of `loop` to its end on all devices, from the newest checkpoint in `folder`.

    `states` are those from which each part starts. With `review`, it runs in `ROUNDS`.
    """
    import tensorboardX  # deferred: it imports PyTorch, where that is installed

    iterations = loop.parts[part].iterations
    own, curves = devices.from_leader(_resume(states[part], iterations, folder))
    done = int(own.iteration)
    if done == iterations:
        return Stretch(own, curves)
    round_length = -(-iterations // (ROUNDS * CHUNK)) * CHUNK if review else iterations
    tensorboard = folder.parents[1] / "tensorboard" / folder.name
    writer = tensorboardX.SummaryWriter(str(tensorboard), purge_step=done)
    bar = progress(folder.name, total=iterations, initial=done, delay=0, smoothing=0.1)
    with contextlib.closing(writer), bar, noting_signals(patience=1) as signals:
        books = _Books(folder, iterations, curves, writer, bar, signals)
        while done < iterations:
            if review and done and done % round_length == 0:
                reviewed = devices.from_leader(review(own))
                if reviewed is None:
                    break
                own = reviewed
            schedule = Schedule(part, min((done // round_length + 1) * round_length, iterations))
            state = LoopState((*states[:part], own, *states[part + 1 :]), np.True_)
            with devices.together(world.config.ppo.envs, world.physics.shards_cores):
                own = _run(state, loop, schedule, books)
            done = int(own.iteration)
    if signals:
        raise Stopped(signals[0])
    return Stretch(own, curves)


def _run(state: LoopState, loop: Loop, schedule: Schedule, books: "_Books") -> PartState:
    """To the end of `schedule`, where it is saved."""
    part, end = schedule
    done = int(state.parts[part].iteration)
    state, inputs = program(distribute, optimize=False)(*as_inputs((state, (loop, schedule))))
    while done < end:
        state, metrics = compiled_chunk()(state, *inputs)
        progressed = (state.parts[part].iteration, state.healthy, metrics[part])
        iteration, healthy, found = devices.to_host(progressed)
        books.record(range(done, int(iteration)), found, healthy)
        done = int(iteration)
        due, stop = devices.on_any_host(books.is_save_due, bool(books.signals))
        if due or stop or done == end:
            own = books.save(devices.to_host(state.parts[part]))
        if stop:
            raise Stopped(books.signals[0] if books.signals else signal.SIGTERM)
    return own


@dataclasses.dataclass
class _Books:
    """A stretch's curves, progress and checkpoints."""

    folder: Path
    iterations: int
    curves: Metrics
    writer: "tensorboardX.SummaryWriter"
    bar: tqdm.tqdm
    signals: list[int]
    saved_at: float = -np.inf

    @property
    def is_save_due(self) -> bool:
        return time.monotonic() - self.saved_at > SAVE_EVERY

    def record(self, span: range, metrics: Metrics, healthy: bool) -> None:
        if not healthy:
            raise TrainingError(
                f"A loss of {self.folder.name} was not finite between iterations {span.start} and "
                f"{span.stop}. The last good checkpoint is kept in {self.folder}. "
                "Try a lower learning rate."
            )
        for name, values in metrics.items():
            curve = self.curves.setdefault(name, np.full(self.iterations, np.nan, np.float32))
            for iteration, value in zip(span, values, strict=False):
                curve[iteration] = value
                self.writer.add_scalar(name, value, iteration)
        self.writer.flush()
        shown = {key: f"{self.curves[key][span[-1]]:.3f}" for key in SHOWN & self.curves.keys()}
        self.bar.set_postfix(shown, False)
        self.bar.update(len(span))

    def save(self, state: PartState) -> PartState:
        if state.iteration == self.iterations:
            state = state._replace(buffer=None)  # it is large, and never read again
        if devices.leads():
            checkpoints.save(self.folder, int(state.iteration), state, self.curves)
        self.saved_at = time.monotonic()
        return state


def _resume(first: PartState, iterations: int, folder: Path) -> Stretch:
    checkpoint = checkpoints.restore(folder)
    if checkpoint is None:
        return Stretch(jax.device_get(first), {})
    finished = int(checkpoint.arrays["iteration"]) == iterations
    return Stretch(
        checkpoint.state(first._replace(buffer=None) if finished else first), checkpoint.curves
    )
