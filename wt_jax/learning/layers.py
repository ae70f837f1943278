"""The plain network that every learner builds on, and regression with it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from wt_jax.compiling import program
from wt_jax.learning.fitting import FitState
from wt_jax.policy.activations import silu
from wt_jax.types import Array, Key, Params

BATCH = 256


class Mlp(nn.Module):
    width: int
    depth: int
    outputs: int
    start_at_zero: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        batch = x.shape[:-1]
        x = _flatten_batch(x)
        for _ in range(self.depth):
            x = silu(nn.Dense(self.width)(x))
        last = nn.initializers.zeros if self.start_at_zero else nn.initializers.lecun_normal()
        return _unflatten_batch(nn.Dense(self.outputs, kernel_init=last)(x), batch)


def _flatten_batch(x: Array) -> Array:
    """[..., rows, C] to [rows * ..., C], on which gradients are faster.

    The rows go first, so that each device keeps its own.
    """
    return jnp.moveaxis(jnp.atleast_2d(x), -2, 0).reshape(-1, x.shape[-1])


def _unflatten_batch(x: Array, batch: tuple[int, ...]) -> Array:
    if not batch:
        return x[0]
    return jnp.moveaxis(x.reshape(batch[-1], *batch[:-1], x.shape[-1]), 0, -2)


def regress(key: Key, x: Array, y: Array, query: Array, steps: int, width: int) -> Array:
    """Fits a network from `x` to `y`, and returns its answers at `query`."""
    return program(_regress, static=(0, 1))(steps, width, key, x, y, query)


def _regress(steps: int, width: int, key: Key, x: Array, y: Array, query: Array) -> Array:
    x, query = (jnp.clip((part - x.mean(0)) / (x.std(0) + 1e-4), -8, 8) for part in (x, query))
    mean = y.mean(0)
    std = y.std(0) + 1e-6
    network = Mlp(width, 2, y.shape[1], start_at_zero=True)
    optimizer = optax.adamw(optax.cosine_decay_schedule(4e-3, steps), weight_decay=0.02)

    def loss(params: Params, rows: Array) -> Array:
        return optax.huber_loss(network.apply(params, x[rows]), (y[rows] - mean) / std).mean()

    def step(state: FitState, key: Key) -> tuple[FitState, None]:
        gradient = jax.grad(loss)(state.params, jax.random.randint(key, (BATCH,), 0, len(x)))
        change, moments = optimizer.update(gradient, state.optimizer, state.params)
        return FitState(optax.apply_updates(state.params, change), moments), None

    params = network.init(key, x[0])
    start = FitState(params, optimizer.init(params))
    end = jax.lax.scan(step, start, jax.random.split(key, steps))[0]
    return mean + std * network.apply(end.params, query)
