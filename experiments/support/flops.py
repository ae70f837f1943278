"""The arithmetic of PPO's matrix products, and the most that this device does in a second."""

import itertools
import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from wt_jax.compiling import jit
from wt_jax.config.schema import Config
from wt_jax.tasks.world import World

CALLS = 10


def of_a_ppo_step(config: Config) -> float:
    """The actor acts once, and in each epoch both networks go forward and backward."""
    world = World(config)
    spec = world.new_spec()
    critic_inputs = world.env(spec, world.source).critic_inputs
    actor = _forward([spec.input_size, *config.networks.actor, len(spec.joints)])
    critic = _forward([critic_inputs, *config.networks.critic, 1])
    # No gradient flows into the inputs.
    backward = sum(2 * sum(layers) - layers[0] for layers in (actor, critic))
    return sum(actor) + config.ppo.epochs * (sum(actor) + sum(critic) + backward)


def peak() -> float:
    """The rate of the fastest of some products of two large float32 matrices."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((size, size))
    product = jit(jnp.matmul)
    seconds = []
    for _ in range(CALLS):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


def _forward(widths: Sequence[int]) -> list[int]:
    return [2 * inputs * outputs for inputs, outputs in itertools.pairwise(widths)]
