"""How a corrected step is compared with a real one that had other hidden variables."""

import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import HiddenConfig
from wt_jax.types import Array, is_on


@struct.dataclass
class Stretches:
    """A batch's rows as runs of consecutive steps.

    A wrench that lingers has shaped the target's o, so the target's next step is correlated with
    o, and a replay's is not. Step by step, that looks like a gap. What is new in a step,
    v[t] - correlation * v[t - 1], is free of it.
    """

    length: int = struct.field(pytree_node=False, default=1)
    correlation: Array = 0.0

    def new(self, values: Array) -> Array:
        """[..., B, C] to [..., fewer, C]: the first step of each stretch has none before it."""
        if self.length == 1:
            return values
        return self.later(values) - self.correlation * self._steps(values, slice(-1))

    def later(self, values: Array) -> Array:
        return values if self.length == 1 else self._steps(values, slice(1, None))

    def _steps(self, values: Array, steps: slice) -> Array:
        *lead, _, size = values.shape
        return values.reshape(*lead, -1, self.length, size)[..., steps, :].reshape(*lead, -1, size)


def stretches_under(hidden: HiddenConfig | None, length: int) -> Stretches:
    """Single steps, unless a wrench lingers."""
    if hidden and length > 1 and is_on(hidden.wrench_correlation):
        return Stretches(length, hidden.wrench_correlation)
    return Stretches()


def energy_score(first: Array, second: Array, real: Array) -> Array:
    """|a - t| + |b - t| - |a - b|, for independent samples a, b of a model and a real outcome t.

    Its mean is least when the model's distribution is the real one. A squared error would reward
    a model for erasing the hidden variables' effect, since a, b and t each had their own.
    """

    def distance(a: Array, b: Array) -> Array:
        return jnp.sqrt(jnp.square(a - b).mean(-1) + 1e-6).mean()

    return distance(first, real) + distance(second, real) - distance(first, second)


def score_draws(draws: Array, real: Array, stretches: Stretches) -> Array:
    """The energy score of what is new in each step, for [1 or 2, B, C] draws of a model."""
    new = stretches.new(draws)
    return energy_score(new[0], new[-1], stretches.new(real))


def score_guess(guess: Array, real: Array, draws: Array, stretches: Stretches) -> Array:
    """The distance of a guess that has no wrench. It is linear, since a missed contact says little.

    But what is new in a lingering wrench has a skewed median. So in stretches it is a square within
    the `draws`' scatter, and its least is at the mean.
    """
    scatter = jnp.square(draws[0] - draws[1]).mean() / 2 * (stretches.length > 1)
    return 2 * jnp.sqrt(jnp.square(stretches.new(guess - real)).mean(-1) + scatter + 1e-6).mean()
