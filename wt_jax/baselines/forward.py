"""Forward models of (o, a): the direct predictor, and residual dynamics."""

import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.layers import Mlp
from wt_jax.learning.scales import Scales
from wt_jax.learning.scores import Stretches, score_guess
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, take

DEPTH = 4


@struct.dataclass
class ForwardModel:
    """Direct: o' = o + f(o, a). Residual: o' = the simulator's o' + g(o, a).

    The residual model learns just as the translator's residual part does.
    """

    fit: FitConfig
    residual: bool = struct.field(pytree_node=False)
    stretches: Stretches = Stretches()

    @property
    def source(self) -> Need:
        return "replay" if self.residual else "none"

    def init(self, key: Key, data: Dataset) -> Params:
        return self._network(data.scales).init(key, data.scales.inputs(take(data.target, 0)))

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        scales = data.scales
        rows = data.draw_stretches(key, self.fit.batch, self.stretches.length)
        real = take(data.target, rows)
        output = self._output(params, scales, real)
        if not self.residual:
            return jnp.square(output - scales.change(real)).mean(), {}
        guess = scales.change(data.undisturbed(rows)) + output
        draws = scales.change(data.drawn(rows).steps)
        return score_guess(guess, scales.change(real), draws, self.stretches), {}

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            output = self._output(params, scales, step)
            if not self.residual:
                return memory, scales.replaced(step, output)
            change = scales.change(step) + output
            return memory, scales.corrected(step, change, self.fit.max_correction)

        return Corrector(apply)

    def _output(self, params: Params, scales: Scales, step: Step) -> Array:
        return scales.gap_unit * self._network(scales).apply(params, scales.inputs(step))

    def _network(self, scales: Scales) -> Mlp:
        # As wide as gives it about as many weights as the translator.
        width = self.fit.width * (7 if self.residual else 6) // 4
        return Mlp(width, DEPTH, len(scales.channels), start_at_zero=True)
