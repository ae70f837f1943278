"""The one compiled loop: collect from the source, fit the corrector, roll the policy out in it, take PPO steps."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from wt_jax import devices
from wt_jax.compiling import Jit, jit
from wt_jax.learning.collect import Collector, fill, renew
from wt_jax.learning.dataset import Buffer, Dataset, Scales
from wt_jax.learning.fitting import FitState, Fitter
from wt_jax.ppo.agent import Weights
from wt_jax.ppo.trainer import Ppo, PpoState
from wt_jax.tasks.env import Env
from wt_jax.types import Array, Corrector, Key, Metrics, Transitions

CHUNK = 10  # iterations between the host's looks at the loop


@dataclasses.dataclass(frozen=True)
class ModelPart:
    fitter: Fitter
    collect: Collector | None  # None for a learner that needs no source transitions
    finish: Callable[[Corrector], Corrector] = lambda corrector: corrector


@dataclasses.dataclass(frozen=True)
class PolicyPart:
    ppo: Ppo
    make_env: Callable[[Corrector | None], Env]


class Given(NamedTuple):
    """The arrays that the loop reads and never changes. They are arguments, so they are not compiled in."""

    key: Key
    transitions: Transitions | None = None
    dataset: Dataset | None = None  # without its source buffer
    weights: Weights | None = None  # the policy to start from
    settings: Any = None  # for `Loop.bind`


class LoopState(NamedTuple):
    iteration: Array
    buffer: Buffer | None
    model: FitState | None
    ppo: PpoState | None
    curves: Metrics  # each [iterations], NaN where its part did not run
    healthy: Array  # false once a loss was not finite


def shard(state: LoopState) -> LoopState:
    """Each device holds its own environments, and a copy of all else."""
    whole = devices.copied(state._replace(ppo=state.ppo and state.ppo._replace(envs=None)))  # type: ignore[arg-type]
    return whole._replace(
        ppo=state.ppo and whole.ppo and whole.ppo._replace(envs=devices.spread(state.ppo.envs))
    )


@dataclasses.dataclass(frozen=True)
class Loop:
    """Without a model it is plain PPO, and without a policy it only fits the corrector."""

    model: ModelPart | None
    policy: PolicyPart | None
    jit: Jit = jit  # for setting up, which steps the physics
    busy: bool = True  # for `compiling.jit`
    bind: Callable[[Any], "Loop"] | None = (
        None  # from `Given.settings` to the same loop with those settings
    )

    @property
    def fitting(self) -> range:
        return range(self.model.fitter.iterations if self.model else 0)

    @property
    def tuning(self) -> range:
        start = round(self.model.fitter.config.warmup * len(self.fitting)) if self.model else 0
        return range(start, start + (self.policy.ppo.iterations if self.policy else 0))

    @property
    def iterations(self) -> int:
        return max(self.fitting.stop, self.tuning.stop)

    @functools.cached_property
    def init(self) -> Callable[[Given], LoopState]:
        return self.jit(lambda given: self._bound(given)._init(given))

    @functools.cached_property
    def run_chunk(self) -> Callable[[LoopState, Given], LoopState]:
        """`CHUNK` iterations. Those past the end do nothing, so one program serves the whole run."""

        def run_chunk(state: LoopState, given: Given) -> LoopState:
            loop = self._bound(given)
            return jax.lax.scan(
                lambda state, _: (shard(loop.iterate(state, given)), None), state, length=CHUNK
            )[0]

        return jit(run_chunk, self.busy, donate_argnums=0)

    def corrector(self, state: LoopState, scales: Scales) -> Corrector:
        assert self.model and state.model
        return self.model.finish(self.model.fitter.learner.corrector(state.model.params, scales))

    def _bound(self, given: Given) -> "Loop":
        return self.bind(given.settings) if self.bind else self

    def _init(self, given: Given) -> LoopState:
        buffer_key, model_key, ppo_key = jax.random.split(jax.random.fold_in(given.key, 0), 3)
        state = LoopState(jnp.int32(0), None, None, None, {}, jnp.bool_(True))
        if self.model:
            assert given.transitions and given.dataset
            collect = self.model.collect
            buffer = (
                fill(collect, given.transitions, buffer_key, size=given.dataset.size)
                if collect
                else None
            )
            model = self.model.fitter.init(model_key, given.dataset._replace(source=buffer))
            state = state._replace(buffer=buffer, model=model)
        if self.policy:
            assert given.weights
            state = state._replace(
                ppo=self.policy.ppo.init(self._env(state, given), given.weights, ppo_key)
            )
        names = [
            name
            for _, part in self._parts()
            for name in jax.eval_shape(part, state, given, given.key)[1]
        ]
        return state._replace(
            curves={name: jnp.full(self.iterations, jnp.nan, jnp.float32) for name in names}
        )

    def _parts(
        self,
    ) -> list[tuple[range, Callable[[LoopState, Given, Key], tuple[LoopState, Metrics]]]]:
        return [
            (span, part)
            for span, part in ((self.fitting, self._fit), (self.tuning, self._tune))
            if span
        ]

    def iterate(self, state: LoopState, given: Given) -> LoopState:
        now = state.iteration
        for span, part in self._parts():
            # Each part has its own stream of keys, so the corrector is the same with and without a policy.
            key = jax.random.fold_in(
                jax.random.fold_in(given.key, 1 if part == self._fit else 2), now - span.start
            )

            def run(state: LoopState, part: Callable = part, key: Key = key) -> LoopState:
                state, metrics = part(state, given, key)
                curves = state.curves | {
                    name: state.curves[name].at[now].set(x) for name, x in metrics.items()
                }
                finite = jnp.isfinite(jnp.stack(list(metrics.values()))).all()
                return state._replace(curves=curves, healthy=state.healthy & finite)

            state = jax.lax.cond(
                (span.start <= now) & (now < span.stop) & state.healthy, run, lambda s: s, state
            )
        return state._replace(iteration=jnp.minimum(now + 1, self.iterations))

    def _fit(self, state: LoopState, given: Given, key: Key) -> tuple[LoopState, Metrics]:
        assert self.model and state.model and given.transitions and given.dataset
        collect_key, fit_key = jax.random.split(key)
        buffer, count = state.buffer, self.model.fitter.config.collect
        if self.model.collect and buffer:
            start, size = state.iteration * count, given.dataset.size
            buffer = renew(
                self.model.collect, given.transitions, buffer, start, count, collect_key, size
            )
        model, metrics = self.model.fitter.iterate(
            state.model, given.dataset._replace(source=buffer), fit_key
        )
        return state._replace(buffer=buffer, model=model), {
            f"model/{name}": x for name, x in metrics.items()
        }

    def _tune(self, state: LoopState, given: Given, key: Key) -> tuple[LoopState, Metrics]:
        assert self.policy and state.ppo
        ppo, metrics = self.policy.ppo.step(self._env(state, given), state.ppo, key)
        return state._replace(ppo=ppo), {f"ppo/{name}": x for name, x in metrics.items()}

    def _env(self, state: LoopState, given: Given) -> Env:
        assert self.policy
        return self.policy.make_env(
            self.corrector(state, given.dataset.scales) if given.dataset else None
        )
