"""A recurrent state-space model over history (Hafner and others, 2019), with Gaussian latents.

    h_t = GRU(h_t-1, z_t-1, o_t, a_t)     prior p(z_t | h_t)     posterior q(z_t | h_t, o_t+1)
    o_t+1 - o_t = f(h_t, z_t, o_t, a_t)

A prediction uses the prior. When the next observation arrives, the posterior reads z_t from it,
so whatever history says about the hidden variables is carried forward.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.layers import Mlp
from wt_jax.learning.scales import INPUT_CLIP, Scales
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, take, where

LATENT = 16
STATE = 64
LENGTH = 8  # steps in a training sequence
KL_WEIGHT = 3e-3
PRIOR_SHARE = 0.8  # of the KL's gradient, which moves the prior more than the posterior


def gaussian(output: Array) -> tuple[Array, Array]:
    mean, raw = jnp.split(output, 2, -1)
    return mean, nn.softplus(raw - 1) + 0.02


def kl(posterior: tuple[Array, Array], prior: tuple[Array, Array]) -> Array:
    mean, std = posterior
    prior_mean, prior_std = prior
    return (
        jnp.log(prior_std / std) + (std**2 + (mean - prior_mean) ** 2) / (2 * prior_std**2) - 0.5
    ).sum(-1)


class RssmNetworks(nn.Module):
    width: int
    channels: int

    def setup(self) -> None:
        self.cell = nn.GRUCell(STATE)
        self.prior_net = Mlp(STATE, 1, 2 * LATENT)
        self.posterior_net = Mlp(self.width, 2, 2 * LATENT)
        self.decoder = Mlp(self.width * 3 // 2, 4, self.channels, start_at_zero=True)

    def advance(self, state: Array, z: Array, x: Array) -> Array:
        return self.cell(state, jnp.concatenate([z, x], -1))[0]

    def prior(self, state: Array) -> tuple[Array, Array]:
        return gaussian(self.prior_net(state))

    def posterior(self, state: Array, x: Array, y: Array) -> tuple[Array, Array]:
        return gaussian(self.posterior_net(jnp.concatenate([state, x, y], -1)))

    def decode(self, state: Array, z: Array, x: Array) -> Array:
        return self.decoder(jnp.concatenate([state, z, x], -1))

    def __call__(self, x: Array, y: Array) -> None:
        """Touches every network, to make their weights."""
        state = self.advance(jnp.zeros(STATE), jnp.zeros(LATENT), x)
        self.decode(state, self.prior(state)[0] + self.posterior(state, x, y)[0], x)


@struct.dataclass
class Rssm:
    fit: FitConfig
    source: Need = struct.field(pytree_node=False, default="none")

    def init(self, key: Key, data: Dataset) -> Params:
        step = take(data.target, 0)
        return self._networks(data.scales).init(
            key, data.scales.inputs(step), data.scales.change(step)
        )

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        rows_key, noise_key = jax.random.split(key)
        # Twice the transitions, since those of one sequence are alike.
        count = max(2 * self.fit.batch // LENGTH, 1)
        rows = (data.draw(rows_key, count) + jnp.arange(LENGTH)[:, None]) % data.size
        steps = take(data.target, rows)
        x = data.scales.inputs(steps)
        y = data.scales.change(steps)

        def observe(
            carry: tuple[Array, Array], step: tuple[Array, ...]
        ) -> tuple[tuple[Array, Array], tuple]:
            x, y, follows, noise = step
            networks = self._networks(data.scales).bind(params)
            state, z = where(follows, carry, blank)
            state = networks.advance(state, z, x)
            mean, std = networks.posterior(state, x, y)
            return (state, mean + std * noise), (state, mean + std * noise, (mean, std))

        blank = (jnp.zeros((count, STATE)), jnp.zeros((count, LATENT)))
        noise = jax.random.normal(noise_key, (LENGTH, count, LATENT))
        states, z, posterior = jax.lax.scan(observe, blank, (x, y, data.follows[rows], noise))[1]
        networks = self._networks(data.scales).bind(params)
        held = jax.lax.stop_gradient
        prior = networks.prior(states)
        found = {
            "reconstruction": jnp.square(networks.decode(states, z, x) - y).mean(),
            # The one-step prediction is what is scored, so it is trained too.
            "prediction": jnp.square(networks.decode(states, prior[0], x) - y).mean(),
            "kl": (
                PRIOR_SHARE * kl(held(posterior), prior)
                + (1 - PRIOR_SHARE) * kl(posterior, held(prior))
            ).mean(),
        }
        return found["reconstruction"] + found["prediction"] + KL_WEIGHT * found["kl"], found

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        """Its memory: whether there was a step before, and its state, input and channels."""
        inputs = len(scales.input_mean)

        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            networks = self._networks(scales).bind(params)
            started, state, last_x, last_obs = jnp.split(
                memory, [1, 1 + STATE, 1 + STATE + inputs], -1
            )
            obs = step.obs[:, scales.channels]
            x = scales.inputs(step)
            last_y = jnp.clip(
                (obs - last_obs - scales.change_mean) / scales.change_std,
                -4 * INPUT_CLIP,
                4 * INPUT_CLIP,
            )
            state = networks.advance(
                state, started * networks.posterior(state, last_x, last_y)[0], x
            )
            change = networks.decode(state, networks.prior(state)[0], x)
            return jnp.concatenate([jnp.ones_like(started), state, x, obs], -1), scales.replaced(
                step, change
            )

        return Corrector(apply, 1 + STATE + inputs + len(scales.channels))

    def _networks(self, scales: Scales) -> RssmNetworks:
        return RssmNetworks(self.fit.width, len(scales.channels))
