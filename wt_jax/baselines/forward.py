"""Forward models of (o, a): the direct predictor, and residual dynamics."""

import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.layers import Mlp
from wt_jax.learning.scales import Scales
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, take

DEPTH = 4


@struct.dataclass
class ForwardModel:
    """Direct: o' = o + f(o, a). Residual: o' = the simulator's o' + g(o, a), with no wrench."""

    fit: FitConfig
    residual: bool = struct.field(pytree_node=False)

    @property
    def source(self) -> Need:
        return "calm" if self.residual else "none"

    def init(self, key: Key, data: Dataset) -> Params:
        return self._network(data.scales).init(key, data.scales.inputs(take(data.target, 0)))

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        rows = data.draw(key, self.fit.batch)
        real = take(data.target, rows)
        seen = real._replace(next_obs=data.undisturbed_next_obs[rows]) if self.residual else real
        guess = self._change(params, data.scales, seen)
        return jnp.square(guess - data.scales.change(real)).mean(), {}

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            change = self._change(params, scales, step)
            if self.residual:
                return memory, scales.corrected(step, change, self.fit.max_correction)
            return memory, scales.replaced(step, change)

        return Corrector(apply)

    def _change(self, params: Params, scales: Scales, step: Step) -> Array:
        output = self._network(scales).apply(params, scales.inputs(step))
        return scales.change(step) + output if self.residual else output

    def _network(self, scales: Scales) -> Mlp:
        # Half as wide again as the translator's networks, it has about as many weights as they.
        return Mlp(self.fit.width * 3 // 2, DEPTH, len(scales.channels), start_at_zero=True)
