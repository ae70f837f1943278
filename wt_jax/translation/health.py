"""Signs that adversarial training failed silently, read from held-out transitions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from wt_jax.learning.scales import Scales
from wt_jax.learning.scores import Stretches
from wt_jax.translation.losses import mse
from wt_jax.translation.networks import Networks
from wt_jax.types import Array, Step, is_on


class Health(NamedTuple):
    active_units: Array  # of the code: those whose means vary more than their own noise
    code_use: Array  # the decoder's error with other steps' codes, over that with the right ones
    discriminator_accuracy: Array  # between real and translated codes; 0.5 is chance
    cycle_error: Array  # mean |F(G(z)) - z| over the codes' deviation


def examine(
    networks: Networks, scales: Scales, source: Step, target: Step, correlation: float = 0.0
) -> Health:
    """The steps are consecutive. `correlation` is that of the translator's `Stretches`."""
    x = scales.inputs(target)
    y = scales.change(target)
    z, log_variance = networks.encode(x, y)
    shuffled = jax.random.permutation(jax.random.key(0), z)
    source_x = scales.inputs(source)
    source_z = networks.encode(source_x, networks.with_residual(source_x, scales.change(source)))[0]
    moved = networks.translate("target", source_x, source_z)
    new = Stretches(len(x) if is_on(correlation) else 1, correlation)
    real, made = (
        networks.judge("target", new.later(a), new.new(b)) for a, b in ((x, z), (source_x, moved))
    )
    right = (real > 0.5).mean() + (made < 0.5).mean()
    return Health(
        active_units=(z.var(0) > 0.1 * jnp.exp(log_variance).mean(0)).sum(),
        code_use=mse(networks.decode(x, shuffled), y) / (mse(networks.decode(x, z), y) + 1e-12),
        discriminator_accuracy=right / 2,
        cycle_error=jnp.abs(networks.translate("source", source_x, moved) - source_z).mean()
        / (source_z.std() + 1e-12),
    )
