"""Gradient steps on any `Learner`."""

from typing import NamedTuple

import jax
import optax
from flax import struct

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import Dataset, Learner
from wt_jax.types import Key, Metrics, Params


class FitState(NamedTuple):
    params: Params
    optimizer: optax.OptState


@struct.dataclass
class Fitter:
    learner: Learner
    config: FitConfig

    @property
    def iterations(self) -> int:
        return -(-self.config.steps // self.config.steps_per_iteration)

    def init(self, key: Key, data: Dataset) -> FitState:
        params = self.learner.init(key, data)
        return FitState(params, self._optimizer().init(params))

    def update(self, state: FitState, data: Dataset, key: Key) -> tuple[FitState, Metrics]:
        """One step on all of the learner's networks and losses."""
        differentiate = jax.value_and_grad(self.learner.loss, has_aux=True)
        (loss, metrics), gradient = differentiate(state.params, data, key)
        change, optimizer = self._optimizer().update(gradient, state.optimizer, state.params)
        params = optax.apply_updates(state.params, change)
        return FitState(params, optimizer), metrics | {"loss": loss}

    def iterate(self, state: FitState, data: Dataset, key: Key) -> tuple[FitState, Metrics]:
        keys = jax.random.split(key, self.config.steps_per_iteration)
        state, metrics = jax.lax.scan(lambda state, key: self.update(state, data, key), state, keys)
        return state, {name: values.mean() for name, values in metrics.items()}

    def _optimizer(self) -> optax.GradientTransformation:
        steps = self.iterations * self.config.steps_per_iteration
        shape = optax.warmup_cosine_decay_schedule(0.0, 1.0, steps // 50, steps)
        return optax.adamw(
            lambda step: self.config.learning_rate * shape(step),
            b1=0.8,
            b2=0.99,
            weight_decay=self.config.weight_decay,
        )
