"""Forward models of (o, a): the direct predictor, and residual dynamics."""

import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.gate import apply_gate, gate_loss, with_gate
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
        params = self._network(data.scales).init(key, data.scales.inputs(take(data.target, 0)))
        channels = len(data.scales.channels)
        return with_gate(params, channels, [channels]) if self.residual else params

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        if self.residual:
            return self._gated_loss(params, data, key)
        rows = data.draw(key, self.fit.batch)
        real = take(data.target, rows)
        guess = self._output(params, data.scales, real)
        return jnp.square(guess - data.scales.change(real)).mean(), {}

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            output = self._output(params, scales, step)
            if not self.residual:
                return memory, scales.replaced(step, output)
            change = scales.change(step) + apply_gate(params, output[None])
            return memory, scales.corrected(step, change, self.fit.max_correction)

        return Corrector(apply)

    def _gated_loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        def at(weights: Params, rows: Array) -> tuple[Array, Array, Array]:
            real = take(data.target, rows)
            simulated = data.scales.change(data.drawn(rows).steps)
            return self._output(weights, data.scales, real), simulated, data.scales.change(real)

        rows_key, noise_key = jax.random.split(key)
        training, checking = data.draw_apart(rows_key, self.fit.batch, self.stretches.length)
        output, simulated, real = at(params, training)
        undisturbed = data.scales.change(data.undisturbed(training))
        error = score_guess(undisturbed + output, real, simulated, self.stretches)
        output, simulated, real = at(jax.lax.stop_gradient(params), checking)
        gate = gate_loss(params, output[None, None], simulated, real, self.stretches, noise_key)
        return error + gate, {"residual_error": error, "gate": gate}

    def _output(self, params: Params, scales: Scales, step: Step) -> Array:
        return scales.gap_unit * self._network(scales).apply(params, scales.inputs(step))

    def _network(self, scales: Scales) -> Mlp:
        # As wide as gives it about as many weights as the translator.
        width = self.fit.width * (7 if self.residual else 6) // 4
        return Mlp(width, DEPTH, len(scales.channels), start_at_zero=True)
