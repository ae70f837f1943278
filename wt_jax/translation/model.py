"""World Translation as a learner: its loss on a dataset, and the corrector that it becomes."""

import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig, HiddenConfig, TranslatorConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.scales import Scales
from wt_jax.learning.scores import Stretches, stretches_under
from wt_jax.translation import losses
from wt_jax.translation.networks import Networks
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, take

STRETCH = 4  # steps of a log that are trained on together, where a wrench lingers
PAPER_FORM = {
    "translator.conditional": False,
    "translator.anchored": False,
    "translator.residual": False,
    "translator.energy": 0.0,
    "translator.wrench": 0.0,
    "translator.latent": 16,
    # With less, the code also carries the decoder's own error, which no generator can translate.
    "translator.kl": 0.01,
    "translator.classifier": 0.3,
    "translator.adversarial": 1.0,
    "translator.cycle": 3.0,
    "translator.identity": 0.1,
    "fit.learning_rate": 2e-3,
    "fit.weight_decay": 0.01,
}


@struct.dataclass
class Translator:
    config: TranslatorConfig
    fit: FitConfig
    hidden: HiddenConfig | None = None  # the source's

    @property
    def stretches(self) -> Stretches:
        length = min(STRETCH, self.fit.batch) if self.config.replay else 1
        return stretches_under(self.hidden, length)

    @property
    def source(self) -> Need:
        return "replay" if self.config.replay else "policy"

    def bind(self, params: Params, scales: Scales) -> Networks:
        return self._networks(scales).bind(params)

    def init(self, key: Key, data: Dataset) -> Params:
        step = take(data.target, 0)
        scales = data.scales
        return self._networks(scales).init(key, scales.inputs(step), scales.change(step))

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        rows_key, noise_key = jax.random.split(key)
        live = self.bind(params, data.scales)
        frozen = self.bind(jax.lax.stop_gradient(params), data.scales)
        rows = data.draw_stretches(rows_key, self.fit.batch, self.stretches.length)
        found = losses.terms(live, frozen, _batch(data, rows), self.stretches, noise_key)
        return losses.total(self.config, found), found

    def corrector(self, params: Params, scales: Scales, shares: Array = 1.0) -> Corrector:
        """Encode the simulator's step, translate the code, decode it.

        `shares` [parts, channels] are of `Networks.corrections`.
        """

        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            networks = self.bind(params, scales)
            x = scales.inputs(step)
            y = scales.change(step)
            change = y + (shares * networks.corrections(x, y)).sum(-2)
            return memory, scales.corrected(step, change, self.fit.max_correction)

        return Corrector(apply)

    def _networks(self, scales: Scales) -> Networks:
        return Networks(self.config, self.fit.width, len(scales.channels), scales.gap_unit)


def _batch(data: Dataset, rows: Array) -> losses.Batch:
    source = data.drawn(rows)
    steps = jax.tree.map(
        lambda two, one: jnp.concatenate([two, one[None]]), source.steps, take(data.target, rows)
    )
    scales = data.scales
    return losses.Batch(
        x=scales.inputs(steps),
        y=scales.change(steps),
        outcome=scales.outcome(steps),
        wrench=source.wrench,
        undisturbed=scales.change(data.undisturbed(rows)),
    )
