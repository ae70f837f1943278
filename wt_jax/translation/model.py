"""World Translation as a learner: its loss on a dataset, and the corrector that it becomes."""

import dataclasses

import jax
import jax.numpy as jnp

from wt_jax.config.schema import FitConfig, TranslatorConfig
from wt_jax.data.dataset import Dataset, Scales, Source
from wt_jax.translation import losses
from wt_jax.translation.networks import Networks
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, take

PAPER_FORM = {
    "replay": False,
    "conditional": False,
    "anchored": False,
    "displacement": 0.0,
    "energy": 0.0,
    "wrench": 0.0,
    "adversarial": 1.0,
    "cycle": 10.0,
    "identity": 0.5,
}


@dataclasses.dataclass(frozen=True)
class Translator:
    config: TranslatorConfig
    fit: FitConfig

    @property
    def source(self) -> Source:
        return "replay" if self.config.replay else "policy"

    def bind(self, params: Params, scales: Scales) -> Networks:
        return self._networks(scales).bind(params)

    def init(self, key: Key, data: Dataset) -> Params:
        step = take(data.target, 0)
        return self._networks(data.scales).init(key, data.scales.inputs(step), data.scales.change(step))

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        rows_key, noise_key = jax.random.split(key)
        rows, scales = data.draw(rows_key, self.fit.batch), data.scales
        assert data.source
        source = take(data.source, jnp.stack([rows, rows + len(data.follows)]))
        steps = jax.tree.map(lambda two, one: jnp.concatenate([two, one[None]]), source.steps, take(data.target, rows))
        batch = losses.Batch(scales.inputs(steps), scales.change(steps), scales.outcome(steps), source.wrench)
        live, frozen = self.bind(params, scales), self.bind(jax.lax.stop_gradient(params), scales)
        found = losses.terms(live, frozen, batch, noise_key)
        return losses.total(self.config, found), found

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        """Encode the simulator's step, translate the code, decode it."""

        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            networks = self.bind(params, scales)
            x, y = scales.inputs(step), scales.change(step)
            change = networks.predict(x, y, networks.encode(x, y)[0])
            return memory, scales.corrected(step, change, self.fit.max_correction)

        return Corrector(apply)

    def _networks(self, scales: Scales) -> Networks:
        return Networks(self.config, self.fit.width, len(scales.channels))
