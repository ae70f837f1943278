"""World Translation as a learner: its loss on a dataset, and the corrector that it becomes."""

import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig, HiddenConfig, TranslatorConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.scales import Scales
from wt_jax.translation import losses
from wt_jax.translation.networks import Networks
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, is_on, take

PAPER_FORM = {
    "replay": False,
    "conditional": False,
    "anchored": False,
    "displacement": 0.0,
    "energy": 0.0,
    "wrench": 0.0,
    "adversarial": 1.0,
    "cycle": 3.0,
    "identity": 0.1,
    "kl": 0.01,
    "classifier": 0.005,
}


@struct.dataclass
class Translator:
    config: TranslatorConfig
    fit: FitConfig
    hidden: HiddenConfig | None = None  # the source's

    @property
    def stretches(self) -> losses.Stretches:
        length = min(self.config.stretch, self.fit.batch)
        if (
            self.hidden
            and self.config.replay
            and length > 1
            and is_on(self.hidden.wrench_correlation)
        ):
            return losses.Stretches(length, self.hidden.wrench_correlation)
        return losses.Stretches()

    @property
    def source(self) -> Need:
        return "replay" if self.config.replay else "policy"

    def bind(self, params: Params, scales: Scales) -> Networks:
        return self._networks(scales).bind(params)

    def init(self, key: Key, data: Dataset) -> Params:
        step = take(data.target, 0)
        return self._networks(data.scales).init(
            key, data.scales.inputs(step), data.scales.change(step)
        )

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        rows_key, noise_key = jax.random.split(key)
        length = self.stretches.length
        scales = data.scales
        starts = data.draw(rows_key, self.fit.batch // length)
        rows = (starts[:, None] + jnp.arange(length)).ravel() % data.size
        assert data.source
        source = take(data.source, jnp.stack([rows, rows + data.size]))
        steps = jax.tree.map(
            lambda two, one: jnp.concatenate([two, one[None]]),
            source.steps,
            take(data.target, rows),
        )
        batch = losses.Batch(
            scales.inputs(steps), scales.change(steps), scales.outcome(steps), source.wrench
        )
        live = self.bind(params, scales)
        frozen = self.bind(jax.lax.stop_gradient(params), scales)
        found = losses.terms(live, frozen, batch, self.stretches, noise_key)
        return losses.total(self.config, found), found

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        """Encode the simulator's step, translate the code, decode it."""

        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            networks = self.bind(params, scales)
            x = scales.inputs(step)
            y = scales.change(step)
            change = networks.predict(x, y, networks.encode(x, y)[0])
            return memory, scales.corrected(step, change, self.fit.max_correction)

        return Corrector(apply)

    def _networks(self, scales: Scales) -> Networks:
        return Networks(self.config, self.fit.width, len(scales.channels))
