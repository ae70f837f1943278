"""The networks. `x` is the normalised (o, a), and `y` the normalised change o' - o."""

import flax.linen as nn
import jax.numpy as jnp

from wt_jax.config.schema import TranslatorConfig
from wt_jax.learning.layers import Mlp
from wt_jax.learning.scales import INPUT_CLIP
from wt_jax.policy.activations import silu
from wt_jax.types import Array

INITIAL_LOG_VARIANCE = -4.0
DECODER_DEPTH = 3
RESIDUAL_DEPTH = 4


def join(*parts: Array) -> Array:
    return jnp.concatenate(parts, -1)


class Decoder(nn.Module):
    """D(x, z) -> y. With FiLM, each layer is h <- silu((1 + gamma(z)) W h + beta(z))."""

    width: int
    outputs: int
    film: bool

    @nn.compact
    def __call__(self, x: Array, z: Array) -> Array:
        hidden = x if self.film else join(jnp.broadcast_to(x, (*z.shape[:-1], x.shape[-1])), z)
        for _ in range(DECODER_DEPTH):
            hidden = nn.Dense(self.width)(hidden)
            if self.film:
                gain, shift = jnp.split(
                    nn.Dense(2 * self.width, kernel_init=nn.initializers.normal(0.03))(z), 2, -1
                )
                hidden = (1 + gain) * hidden + shift
            hidden = silu(hidden)
        return nn.Dense(self.outputs)(hidden)


class Networks(nn.Module):
    """Any leading axes are allowed, and `x` is broadcast over those that it lacks."""

    config: TranslatorConfig
    width: int
    channels: int
    gap_unit: Array = 1.0

    def setup(self) -> None:
        small = self.config.gan_width
        latent = self.config.latent if self.config.codes else self.channels
        # Beside a residual part, the codes have far less to learn.
        width = max(self.width // 2, 1) if self.config.has_residual else self.width
        self.encoder = Mlp(width, 2, 2 * latent)
        self.decoder = Decoder(width, self.channels, self.config.film)
        self.blind_decoder = Mlp(small, 2, self.channels)
        self.classifier = Mlp(small, 1, 1)
        self.generators = {
            name: Mlp(small, 2, latent, start_at_zero=True) for name in ("source", "target")
        }
        self.discriminators = {name: Mlp(small, 2, 1) for name in ("source", "target")}
        self.residual = Mlp(self.width * 3 // 2, RESIDUAL_DEPTH, self.channels, start_at_zero=True)

    def encode(self, x: Array, y: Array) -> tuple[Array, Array]:
        """E(x, y) -> the mean and log-variance of z."""
        if not self.config.codes:
            return y, jnp.full_like(y, -20.0)
        mean, log_variance = jnp.split(self.encoder(self._beside(x, y)), 2, -1)
        return mean, jnp.clip(log_variance + INITIAL_LOG_VARIANCE, -12.0, 2.0)

    def decode(self, x: Array, z: Array) -> Array:
        return self.decoder(x, z) if self.config.codes else z

    def guess(self, z: Array) -> Array:
        """B(z) -> o', blind to the observation."""
        return self.blind_decoder(z)

    def classify(self, z: Array) -> Array:
        """C(z) -> the log-odds that z is from the target."""
        return self.classifier(z)[..., 0]

    def translate(self, into: str, x: Array, z: Array) -> Array:
        """G(z) = z + g(z), which starts as the identity."""
        return z + self.generators[into](self._beside(x, z) if self.config.conditional else z)

    def judge(self, domain: str, x: Array, z: Array) -> Array:
        """Near 1 for a real code of `domain`, near 0 for a translated one."""
        seen = self._beside(x, z) if self.config.conditional else z
        return self.discriminators[domain](seen)[..., 0]

    def codes_part(self, x: Array, y: Array, z: Array) -> Array:
        """What translation adds to a source step y: D(x, G(z)), less D(x, z) if anchored, or y."""
        moved = self.translate("target", x, z)
        if not self.config.anchored:
            return self.decode(x, moved) - y
        translated, anchor = self.decode(x, jnp.stack([moved, z]))
        return translated - anchor

    def residual_part(self, x: Array, y: Array) -> Array:
        """R(x, y). The simulator's step tells it when a foot landed, or a motor met its limit."""
        seen = self._beside(x, jnp.clip(y / self.gap_unit, -INPUT_CLIP, INPUT_CLIP))
        return self.gap_unit * self.residual(seen)

    def with_residual(self, x: Array, y: Array) -> Array:
        """A source step as the encoder gets it. The codes learn what the residual part leaves."""
        return y + self.residual_part(x, y) if self.config.has_residual else y

    def corrections(self, x: Array, y: Array) -> Array:
        """[..., parts, C] what is added to a source step y: by the codes, and any residual part."""
        seen = self.with_residual(x, y)
        codes = self.codes_part(x, seen, self.encode(x, seen)[0])
        return jnp.stack([codes, seen - y] if self.config.has_residual else [codes], -2)

    def __call__(self, x: Array, y: Array) -> None:
        """Touches every network, to make their weights."""
        z = self.encode(x, y)[0]
        self.corrections(x, y), self.guess(z), self.classify(z)
        for domain in ("source", "target"):
            self.judge(domain, x, self.translate(domain, x, z))

    def _beside(self, x: Array, other: Array) -> Array:
        return join(jnp.broadcast_to(x, (*other.shape[:-1], x.shape[-1])), other)
