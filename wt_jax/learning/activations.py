"""Activations in the forms that XLA vectorises on a CPU.

Fused with a layer's bias in a pass that takes no gradient, an exponential runs one number at a
time, and costs more than the layer. A barrier keeps the two apart there.
"""

import jax
import jax.numpy as jnp

from wt_jax.types import Array


@jax.custom_jvp
def elu(x: Array) -> Array:
    return _elu(jax.lax.optimization_barrier(x))


@jax.custom_jvp
def silu(x: Array) -> Array:
    return jax.nn.silu(jax.lax.optimization_barrier(x))


def _elu(x: Array) -> Array:
    return jnp.maximum(x, 0) + (jnp.exp(jnp.minimum(x, 0)) - 1)


@elu.defjvp
def _elu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y = _elu(*primals)
    return y, tangents[0] * jnp.minimum(y + 1, 1)


@silu.defjvp
def _silu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return jax.jvp(jax.nn.silu, primals, tangents)
