"""The one compiled loop: replay the source, fit the corrector, roll the policy out, take PPO steps.

A `Loop` is a pytree. Its structure is the loop's static description, and its leaves are the inputs:
the key, the data, the domain, weights and numeric settings. Runs that differ only in those share
one program.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax import devices
from wt_jax.compiling import jit, program
from wt_jax.estimation.odometry import following_the_feet
from wt_jax.learning.collect import Collector, fill, renew
from wt_jax.learning.dataset import Buffer, Dataset, corrector_of
from wt_jax.learning.fitting import FitState, Fitter
from wt_jax.policy.agent import Weights
from wt_jax.ppo.robust import RobustPpo
from wt_jax.ppo.trainer import Ppo, PpoState
from wt_jax.sim.robot import Robot
from wt_jax.tasks.env import Env
from wt_jax.types import Array, Corrector, Key, Metrics, Transitions, Tree

CHUNK = 10  # iterations between the host's looks at the loop
# Each part has its own stream of keys, so the corrector is the same with and without a policy.
INIT_STREAM, FIT_STREAM, TUNE_STREAM = range(3)


class Fitting(NamedTuple):
    fitter: Fitter
    collect: Collector | None  # None for a learner that needs no buffer of source transitions
    transitions: Transitions
    dataset: Dataset  # without that buffer
    base_follows_feet_of: Robot | None = None


class Tuning(NamedTuple):
    ppo: Ppo | RobustPpo
    env: Env  # the corrector that is being fitted takes the place of its own
    weights: Weights  # to start from


class LoopState(NamedTuple):
    iteration: Array
    buffer: Buffer | None
    model: FitState | None
    ppo: PpoState | None
    healthy: Array  # false once a loss was not finite


@struct.dataclass
class Loop:
    """Without `fitting` it is plain PPO, and without `tuning` it only fits the corrector."""

    key_data: Array
    fitting: Fitting | None
    tuning: Tuning | None

    @property
    def fit_span(self) -> range:
        return range(self.fitting.fitter.iterations if self.fitting else 0)

    @property
    def tune_span(self) -> range:
        warmup = self.fitting.fitter.config.warmup if self.fitting else 0
        start = round(warmup * len(self.fit_span))
        return range(start, start + (self.tuning.ppo.iterations if self.tuning else 0))

    @property
    def iterations(self) -> int:
        return max(self.fit_span.stop, self.tune_span.stop)

    def init(self) -> LoopState:
        return program(Loop.first_state, busy=False)(self, self.first_buffer())

    def first_buffer(self) -> Buffer | None:
        """It is filled from the host, so that setting up compiles no physics."""
        if not (self.fitting and self.fitting.collect):
            return None
        _, _, transitions, dataset, _ = self.fitting
        return fill(self.fitting.collect, transitions, int(dataset.size), self._init_keys()[0])

    def first_state(self, buffer: Buffer | None) -> LoopState:
        _, model_key, ppo_key = self._init_keys()
        model = ppo = None
        if self.fitting:
            dataset = self.fitting.dataset._replace(source=buffer)
            model = self.fitting.fitter.init(model_key, dataset)
        if self.tuning:
            ppo = self.tuning.ppo.init(self.env(model), self.tuning.weights, ppo_key)
        return LoopState(jnp.int32(0), buffer, model, ppo, jnp.bool_(True))

    def corrector(self, model: FitState) -> Corrector:
        assert self.fitting
        learner = self.fitting.fitter.learner
        corrector = corrector_of(learner, model.params, self.fitting.dataset.scales)
        robot = self.fitting.base_follows_feet_of
        return following_the_feet(robot, corrector) if robot else corrector

    def env(self, model: FitState | None) -> Env:
        assert self.tuning
        env = self.tuning.env
        return env.in_model(env.model._replace(corrector=self.corrector(model))) if model else env

    def iterate(self, state: LoopState) -> tuple[LoopState, Metrics]:
        """One iteration, and the metrics of its parts: NaN for a part whose time it is not."""
        now = state.iteration
        metrics: Metrics = {}
        if self.fitting:
            fit = functools.partial(self._fit, now)
            fitted = (state.buffer, state.model)
            fitted, found, healthy = _during(self.fit_span, state, fit, fitted)
            state = state._replace(buffer=fitted[0], model=fitted[1], healthy=healthy)
            metrics |= {f"model/{name}": value for name, value in found.items()}
        if self.tuning:
            tune = functools.partial(self._tune, now, state.model)
            ppo, found, healthy = _during(self.tune_span, state, tune, state.ppo)
            state = state._replace(ppo=ppo, healthy=healthy)
            metrics |= {name if "/" in name else f"ppo/{name}": x for name, x in found.items()}
        return state._replace(iteration=jnp.minimum(now + 1, self.iterations)), metrics

    def _fit(self, now: Array, fitted: tuple[Any, Any]) -> tuple[tuple[Any, Any], Metrics]:
        assert self.fitting
        fitter, collect, transitions, dataset, _ = self.fitting
        buffer, model = fitted
        collect_key, fit_key = jax.random.split(self._key(FIT_STREAM, now))
        if collect:
            count = fitter.config.collect
            start = now * count
            buffer = renew(collect, transitions, dataset.size, buffer, start, count, collect_key)
        model, metrics = fitter.iterate(model, dataset._replace(source=buffer), fit_key)
        return devices.copied((buffer, model)), metrics

    def _tune(self, now: Array, model: FitState | None, state: Any) -> tuple[Any, Metrics]:
        assert self.tuning
        key = self._key(TUNE_STREAM, now - self.tune_span.start)
        state, metrics = self.tuning.ppo.step(self.env(model), state, key)
        return _shard_ppo(state), metrics

    def _key(self, *path: Array) -> Key:
        return functools.reduce(jax.random.fold_in, path, jax.random.wrap_key_data(self.key_data))

    def _init_keys(self) -> Key:
        return jax.random.split(self._key(INIT_STREAM), 3)


def make_loop(key: Key, fitting: Fitting | None, tuning: Tuning | None) -> Loop:
    return jax.tree.map(_as_input, Loop(jax.random.key_data(key), fitting, tuning))


def run_chunk(state: LoopState, loop: Loop) -> tuple[LoopState, Metrics]:
    """`CHUNK` iterations. Those past the end do nothing, so one program serves the whole run."""
    return jax.lax.scan(lambda state, _: _sharded(*loop.iterate(state)), state, length=CHUNK)


@functools.cache
def compiled_chunk() -> Callable[[LoopState, Loop], tuple[LoopState, Metrics]]:
    return jit(run_chunk, donate_argnums=0)


def distribute(state: LoopState, loop: Loop) -> tuple[LoopState, Loop]:
    """Each device holds its own environments, and a copy of all else."""
    return _sharded(state, loop)


def _sharded(state: LoopState, rest: Tree) -> tuple[LoopState, Tree]:
    copied, rest = devices.copied((state._replace(ppo=None), rest))
    return copied._replace(ppo=state.ppo and _shard_ppo(state.ppo)), rest


def _shard_ppo(state: PpoState) -> PpoState:
    copied = devices.copied(state._replace(envs=None))  # type: ignore[arg-type]
    return copied._replace(envs=devices.spread(state.envs))


def _during(
    span: range, state: LoopState, part: Callable[[Tree], tuple[Tree, Metrics]], own: Tree
) -> tuple[Tree, Metrics, Array]:
    """`part(own)` if it is its time and all is well, and whether all is well afterward."""
    active = (span.start <= state.iteration) & (state.iteration < span.stop) & state.healthy
    traced_once = jax.jit(part)
    blank = dict.fromkeys(traced_once.eval_shape(own)[1], jnp.float32(jnp.nan))
    # A loop of one turn or none. Unlike a `cond`, it does not copy what it leaves unchanged.
    own, metrics = jax.lax.fori_loop(
        0, active.astype(int), lambda _, carry: traced_once(carry[0]), (own, blank)
    )
    finite = jnp.isfinite(jnp.stack(list(metrics.values()))).all()
    return own, metrics, state.healthy & (finite | ~active)


def _as_input(leaf: Any) -> Array:
    """A Python number would be typed weakly, and so differently from the same number restored."""
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
