"""Iterative learning control: where a joint lags its clip, the actions just before were too small.

One reward for all joints hardly tells PPO which of them to mend. Each joint's own lag does.
"""

import jax
import jax.numpy as jnp

from wt_jax.ppo.loss import Sample
from wt_jax.types import Array

DECAY = 0.7  # a step, of an action's effect on its joint
MOST = 0.5  # of an action's correction


def squared_lag(batch: Sample, mean: Array) -> Array:
    """The squared distance of `mean` [environment, time, actions] from the corrected actions."""
    if batch.action_lag is None:
        return 0.0

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        lag, ended = step
        coming = (1 - DECAY) * lag + DECAY * later * ~ended[:, None]
        return coming, coming

    lags = batch.action_lag.swapaxes(0, 1)
    coming = jax.lax.scan(back, 0 * lags[0], (lags, batch.ended.T), reverse=True)[1].swapaxes(0, 1)
    corrected = batch.distribution[0] + jnp.clip(coming, -MOST, MOST)
    return jnp.square(mean - corrected)
