"""The translator's losses, each a named term.

All networks take one gradient step together. `live` networks learn from a term. `frozen` are the
same networks with their weights held, which gives the sides of each game opposite goals in one sum.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from wt_jax.config.schema import TranslatorConfig
from wt_jax.learning.scores import Stretches, score_draws, score_guess
from wt_jax.translation.networks import Networks
from wt_jax.types import Array, Key, Metrics, is_on

DOMAINS = ("source", "target")


class Batch(NamedTuple):
    """[3, B, ...]: two draws from the source, then the target. Under replay they share x."""

    x: Array
    y: Array
    outcome: Array  # o', normalised
    wrench: Array  # [2, B, W] the source's own; the target's is never known
    undisturbed: Array  # [B, C] the source's y from the target's x, with no wrench


def mse(a: Array, b: Array | float) -> Array:
    return jnp.square(a - b).mean()


def kl_to_unit_normal(mean: Array, log_variance: Array) -> Array:
    """1/2 sum(mean^2 + variance - 1 - log variance), averaged over the batch."""
    return 0.5 * (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum(-1).mean()


def autoencoder_terms(
    live: Networks, frozen: Networks, batch: Batch, mean: Array, log_variance: Array, key: Key
) -> Metrics:
    """Over [2, B]: the source, then the target."""
    z = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    is_target = jnp.broadcast_to(jnp.arange(2.0)[:, None], z.shape[:2])
    logits = live.classify(z)
    return {
        "reconstruction": mse(live.decode(batch.x, z), batch.y),
        "kl": kl_to_unit_normal(mean, log_variance),
        "blind_decoder": mse(live.guess(stop_gradient(z)), batch.outcome),
        # The encoder gains nothing by making the guess worse than the mean, whose error is 1.
        "blind": -jnp.minimum(mse(frozen.guess(z), batch.outcome), 1.0),
        "classifier": optax.sigmoid_binary_cross_entropy(logits, is_target).mean(),
    }


def cycle_gan_terms(
    live: Networks, frozen: Networks, x: Array, z: Array, stretches: Stretches
) -> Metrics:
    """Least-squares CycleGAN on codes [2, B], averaged over the two directions."""

    def one_way(own: int) -> Metrics:
        other = 1 - own
        home = DOMAINS[own]
        away = DOMAINS[other]
        moved = live.translate(away, x[own], z[own])

        def judge(networks: Networks, x: Array, z: Array) -> Array:
            return networks.judge(away, stretches.later(x), stretches.new(z))

        return {
            "discriminator": mse(judge(live, x[other], z[other]), 1.0) / 2
            + mse(judge(live, x[own], stop_gradient(moved)), 0.0) / 2,
            "adversarial": mse(judge(frozen, x[own], moved), 1.0),
            "cycle": jnp.abs(live.translate(home, x[own], moved) - z[own]).mean(),
        } | (
            {"identity": jnp.abs(live.translate(home, x[own], z[own]) - z[own]).mean()}
            if is_on(live.config.identity)
            else {}
        )

    return jax.tree.map(lambda a, b: (a + b) / 2, one_way(0), one_way(1))


def terms(
    live: Networks, frozen: Networks, batch: Batch, stretches: Stretches, key: Key
) -> Metrics:
    """Any residual part learns alone, and the codes from the source as that part corrects it."""
    if not live.config.has_residual:
        return code_terms(live, frozen, batch, stretches, key)
    steps = jnp.stack([batch.undisturbed, batch.y[0]])
    residual, under_wrench = live.residual_part(batch.x[0], steps)
    corrected = batch._replace(y=batch.y.at[:2].add(stop_gradient(residual)))
    return code_terms(live, frozen, corrected, stretches, key) | {
        "residual_error": score_guess(batch.undisturbed + residual, batch.y[2], batch.y, stretches),
        "steadiness": mse(residual, under_wrench),
    }


def code_terms(
    live: Networks, frozen: Networks, batch: Batch, stretches: Stretches, key: Key
) -> Metrics:
    mean, log_variance = live.encode(batch.x, batch.y)
    pair = batch._replace(x=batch.x[1:], y=batch.y[1:], outcome=batch.outcome[1:])
    # The GAN does not move the encoder.
    found = cycle_gan_terms(live, frozen, pair.x, stop_gradient(mean[1:]), stretches)
    if live.config.codes:
        found |= autoencoder_terms(live, frozen, pair, mean[1:], log_variance[1:], key)
    if (
        live.config.codes
        and is_on(live.config.wrench)
        and (count := min(batch.wrench.shape[-1], mean.shape[-1]))
    ):
        # The code's first units read the wrench.
        found["wrench"] = mse(mean[:2, :, :count], batch.wrench[..., :count])
    if is_on(live.config.energy):
        codes = live.codes_part(batch.x[0], batch.y[:2], stop_gradient(mean[:2]))
        found["energy"] = score_draws(batch.y[:2] + codes, batch.y[2], stretches)
    return found


def total(config: TranslatorConfig, found: Metrics) -> Array:
    """Each term times the config's weight of the same name, or 1 where there is none."""
    return jnp.stack([getattr(config, name, 1.0) * value for name, value in found.items()]).sum()
