"""Activations in the forms that XLA vectorises on a CPU.

Fused with a layer's bias, an exponential can run one number at a time, and cost more than the
layer. A barrier keeps the two apart.
"""

import jax
import jax.numpy as jnp

from wt_jax.types import Array


@jax.custom_jvp
def elu(x: Array) -> Array:
    x = jax.lax.optimization_barrier(x)
    return jnp.maximum(x, 0) + (jnp.exp(jnp.minimum(x, 0)) - 1)


@jax.custom_jvp
def silu(x: Array) -> Array:
    return jax.nn.silu(jax.lax.optimization_barrier(x))


@elu.defjvp
def _elu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y = elu(*primals)
    return y, tangents[0] * jnp.minimum(y + 1, 1)


@silu.defjvp
def _silu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return jax.jvp(jax.nn.silu, primals, tangents)
