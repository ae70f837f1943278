"""The one compiled loop: replay the source, fit correctors, roll the policy out, take PPO steps.

A `Loop` is a pytree. Its structure is the loop's static description, and its leaves are the inputs:
the key, the data, the domain, weights and numeric settings. A `Schedule` says which part runs, so
every corrector and every fine-tuning of a job is a stretch of one program.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax import devices
from wt_jax.compiling import jit, program
from wt_jax.learning.collect import Collector, fill, renew
from wt_jax.learning.dataset import Buffer, Dataset, corrector_of
from wt_jax.learning.fitting import FitState, Fitter
from wt_jax.policy.agent import Weights
from wt_jax.ppo.fine_tuning import FineTuning
from wt_jax.ppo.trainer import Ppo, PpoState
from wt_jax.tasks.env import Env
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Transitions, Tree

CHUNK = 10  # iterations between the host's looks at the loop
# Each kind of part has its own stream of keys, so its result does not depend on the other parts.
INIT_STREAM, FIT_STREAM, TUNE_STREAM = range(3)


class PartState(NamedTuple):
    """Of one part of the loop. A checkpoint holds it."""

    iteration: Array
    buffer: Buffer | None = None
    model: FitState | None = None
    ppo: PpoState | None = None


class Fitting(NamedTuple):
    """Collection and corrector updates."""

    fitter: Fitter
    collect: Collector | None  # None for a learner that needs no buffer of source transitions
    transitions: Transitions
    dataset: Dataset  # without that buffer

    @property
    def iterations(self) -> int:
        return self.fitter.iterations

    def init(self, key: Key) -> PartState:
        """The buffer is filled from the host, so that setting up compiles no physics."""
        buffer_key, model_key, _ = jax.random.split(jax.random.fold_in(key, INIT_STREAM), 3)
        size = int(self.dataset.size)
        buffer = fill(self.collect, self.transitions, size, buffer_key) if self.collect else None
        dataset = self.dataset._replace(source=buffer)
        model = program(Fitter.init, optimize=False)(self.fitter, model_key, dataset)
        return PartState(np.int32(0), buffer, model)

    def step(self, state: PartState, key: Key) -> tuple[PartState, Metrics]:
        assert state.model
        collect_key, fit_key = jax.random.split(_key(key, FIT_STREAM, state.iteration))
        buffer = state.buffer
        if self.collect and buffer:
            count = self.fitter.config.collect
            rows = (state.iteration * count, count)
            size = self.dataset.size
            buffer = renew(self.collect, self.transitions, size, buffer, *rows, collect_key)
        model, metrics = self.fitter.iterate(
            state.model, self.dataset._replace(source=buffer), fit_key
        )
        named = {f"model/{name}": value for name, value in metrics.items()}
        return PartState(state.iteration + 1, buffer, model), named

    def corrector(self, params: Params, share: float = 1.0) -> Corrector:
        return corrector_of(self.fitter.learner, params, self.dataset.scales, share)


class Tuning(NamedTuple):
    """Rollouts in the corrected simulator, and PPO."""

    ppo: Ppo | FineTuning
    env: Env
    weights: Weights  # to start from

    @property
    def iterations(self) -> int:
        return self.ppo.iterations

    def init(self, key: Key) -> PartState:
        key = jax.random.split(jax.random.fold_in(key, INIT_STREAM), 3)[2]
        ppo = program(type(self.ppo).init, optimize=False)(self.ppo, self.env, self.weights, key)
        return PartState(np.int32(0), ppo=ppo)

    def step(self, state: PartState, key: Key) -> tuple[PartState, Metrics]:
        assert state.ppo
        ppo, metrics = self.ppo.step(self.env, state.ppo, _key(key, TUNE_STREAM, state.iteration))
        named = {name if "/" in name else f"ppo/{name}": x for name, x in metrics.items()}
        return PartState(state.iteration + 1, ppo=ppo), named


class Loop(NamedTuple):
    key_data: Array
    parts: tuple[Fitting | Tuning, ...]


class Schedule(NamedTuple):
    part: Array  # the index of the one that runs
    iterations: Array  # at which it stops


class LoopState(NamedTuple):
    parts: tuple[PartState, ...]
    healthy: Array  # false once a loss was not finite


def iterate(state: LoopState, loop: Loop, schedule: Schedule) -> tuple[LoopState, list[Metrics]]:
    """One iteration, and each part's metrics: NaN for a part whose time it is not."""
    key = jax.random.wrap_key_data(loop.key_data)
    healthy = state.healthy
    states = []
    metrics = []
    for index, (part, own) in enumerate(zip(loop.parts, state.parts, strict=True)):
        active = (schedule.part == index) & (own.iteration < schedule.iterations) & healthy
        own, found = _when(active, functools.partial(part.step, key=key), own)
        healthy &= ~active | jnp.isfinite(jnp.stack(list(found.values()))).all()
        states.append(own)
        metrics.append(found)
    return LoopState(tuple(states), devices.copied(healthy)), metrics


def run_chunk(state: LoopState, loop: Loop, schedule: Schedule) -> tuple[LoopState, list[Metrics]]:
    """`CHUNK` iterations. Those past the end do nothing, so one program serves the whole run."""
    return jax.lax.scan(lambda state, _: iterate(state, loop, schedule), state, length=CHUNK)


@functools.cache
def compiled_chunk() -> Callable[[LoopState, Loop, Schedule], tuple[LoopState, list[Metrics]]]:
    return jit(run_chunk, donate_argnums=0)


def distribute(state: LoopState, rest: Tree) -> tuple[LoopState, Tree]:
    """Each device holds its own environments, and a copy of all else."""
    parts = tuple(map(_sharded, state.parts))
    return LoopState(parts, devices.copied(state.healthy)), devices.copied(rest)


def as_inputs(tree: Tree) -> Tree:
    """A Python number would be typed weakly, and so differently from the same number restored."""

    def as_input(leaf: Any) -> Array:
        array = np.asarray(leaf)
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

    return jax.tree.map(as_input, tree)


def _sharded(state: PartState) -> PartState:
    if state.ppo is None:
        return devices.copied(state)
    copied = devices.copied(state._replace(ppo=state.ppo._replace(envs=None)))  # type: ignore[arg-type]
    assert copied.ppo
    return copied._replace(ppo=copied.ppo._replace(envs=devices.spread(state.ppo.envs)))


def _when(
    active: Array, step: Callable[[PartState], tuple[PartState, Metrics]], state: PartState
) -> tuple[PartState, Metrics]:
    @jax.jit
    def traced_once(state: PartState) -> tuple[PartState, Metrics]:
        state, metrics = step(state)
        return _sharded(state), devices.copied(metrics)

    blank = dict.fromkeys(traced_once.eval_shape(state)[1], jnp.float32(jnp.nan))
    # A loop of one turn or none. Unlike a `cond`, it does not copy what it leaves unchanged.
    state, metrics = jax.lax.fori_loop(
        0, active.astype(int), lambda _, carry: traced_once(carry[0]), (state, blank)
    )
    return _sharded(state), metrics


def _key(key: Key, stream: int, iteration: Array) -> Key:
    return jax.random.fold_in(jax.random.fold_in(key, stream), iteration)
