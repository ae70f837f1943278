"""A recurrent state-space model over history (Hafner and others, 2019), with Gaussian latents.

    h_t = GRU(h_t-1, z_t-1, o_t, a_t)     prior p(z_t | h_t)     posterior q(z_t | h_t, o_t+1)
    o_t+1 - o_t = f(h_t, z_t, o_t, a_t)

A prediction uses the prior. When the next observation arrives, the posterior reads z_t from it,
so whatever history says about the hidden variables is carried forward. As a residual model it
predicts the simulator's error in the place of the change.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import Dataset, Need
from wt_jax.learning.layers import Mlp
from wt_jax.learning.scales import INPUT_CLIP, Scales
from wt_jax.learning.scores import Stretches, score_guess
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


class Filtered(NamedTuple):
    """Sequences [LENGTH, count] as the networks read them."""

    x: Array
    y: Array
    states: Array
    z: Array
    posterior: tuple[Array, Array]


@struct.dataclass
class Rssm:
    fit: FitConfig
    residual: bool = struct.field(pytree_node=False, default=False)
    correlation: Array = 0.0  # of the wrench, for a residual model: see `Stretches`

    @property
    def source(self) -> Need:
        return "replay" if self.residual else "none"

    def init(self, key: Key, data: Dataset) -> Params:
        step = take(data.target, 0)
        scales = data.scales
        return self._networks(scales).init(key, scales.inputs(step), scales.change(step))

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]:
        rows_key, noise_key = jax.random.split(key)
        networks = self._networks(data.scales).bind(params)
        held = jax.lax.stop_gradient
        # Twice the transitions, since those of one sequence are alike.
        count = max(2 * self.fit.batch // LENGTH, 1)
        rows = data.draw_stretches(rows_key, count * LENGTH, LENGTH)
        x, y, states, z, posterior = self._filter(
            params, data, rows.reshape(-1, LENGTH).T, noise_key
        )
        prior = networks.prior(states)
        guess = networks.decode(states, prior[0], x)
        found = {
            "reconstruction": jnp.square(networks.decode(states, z, x) - y).mean(),
            # The one-step prediction is what is scored, so it is trained too.
            "prediction": self._miss(data, rows, guess, y),
            "kl": (
                PRIOR_SHARE * kl(held(posterior), prior)
                + (1 - PRIOR_SHARE) * kl(posterior, held(prior))
            ).mean(),
        }
        weighted = found | {"kl": KL_WEIGHT * found["kl"]}
        return sum(weighted.values()), found

    def corrector(self, params: Params, scales: Scales) -> Corrector:
        """Its memory: whether there was a step before, its state and input, and its o' at y = 0."""
        inputs = len(scales.input_mean)

        def apply(memory: Array, step: Step) -> tuple[Array, Array]:
            networks = self._networks(scales).bind(params)
            started, state, last_x, expected = jnp.split(
                memory, [1, 1 + STATE, 1 + STATE + inputs], -1
            )
            obs = step.obs[:, scales.channels]
            x = scales.inputs(step)
            last_y = (obs - expected) / scales.change_std / scales.gap_unit
            last_y = jnp.clip(last_y, -4 * INPUT_CLIP, 4 * INPUT_CLIP)
            last_z = started * networks.posterior(state, last_x, last_y)[0]
            state = networks.advance(state, last_z, x)
            output = scales.gap_unit * networks.decode(state, networks.prior(state)[0], x)
            if self.residual:
                expected = step.next_obs[:, scales.channels]
                change = scales.change(step) + output
                next_obs = scales.corrected(step, change, self.fit.max_correction)
            else:
                expected = obs + scales.change_mean
                next_obs = scales.replaced(step, output)
            return jnp.concatenate([jnp.ones_like(started), state, x, expected], -1), next_obs

        return Corrector(apply, 1 + STATE + inputs + len(scales.channels))

    def _miss(self, data: Dataset, rows: Array, guess: Array, y: Array) -> Array:
        """A residual model's prediction is scored as the translator's is."""
        if not self.residual:
            return jnp.square(guess - y).mean()
        scales = data.scales
        correction = scales.gap_unit * jnp.concatenate(guess.swapaxes(0, 1))
        guessed = scales.change(data.undisturbed(rows)) + correction
        real = scales.change(take(data.target, rows))
        draws = scales.change(data.drawn(rows).steps)
        return score_guess(guessed, real, draws, Stretches(LENGTH, self.correlation))

    def _filter(self, params: Params, data: Dataset, rows: Array, key: Key) -> Filtered:
        scales = data.scales
        steps = take(data.target, rows)
        x = scales.inputs(steps)
        y = scales.change(steps)
        if self.residual:
            y = (y - scales.change(data.undisturbed(rows))) / scales.gap_unit

        def observe(
            carry: tuple[Array, Array], step: tuple[Array, ...]
        ) -> tuple[tuple[Array, Array], tuple]:
            x, y, follows, noise = step
            networks = self._networks(scales).bind(params)
            state, z = where(follows, carry, blank)
            state = networks.advance(state, z, x)
            mean, std = networks.posterior(state, x, y)
            return (state, mean + std * noise), (state, mean + std * noise, (mean, std))

        count = rows.shape[1]
        blank = (jnp.zeros((count, STATE)), jnp.zeros((count, LATENT)))
        noise = jax.random.normal(key, (LENGTH, count, LATENT))
        return Filtered(x, y, *jax.lax.scan(observe, blank, (x, y, data.follows[rows], noise))[1])

    def _networks(self, scales: Scales) -> RssmNetworks:
        return RssmNetworks(self.fit.width, len(scales.channels))
