"""PPO's clipped loss, with generalised advantage estimation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from wt_jax.config.schema import PpoConfig
from wt_jax.policy.agent import Gaussian, Inputs
from wt_jax.types import Array, Metrics

VALUE_WEIGHT = 0.25
USUAL_SIZES = 12.0  # of advantages, beyond which a rollout's count for no more


class Sample(NamedTuple):
    """One step of experience. The loss takes them as [environment, time]."""

    inputs: Inputs
    action: Array
    distribution: Gaussian  # the policy's
    reward: Array
    ended: Array  # nothing follows this step
    invalid: Array  # the step diverged, and nothing may be learned from it
    fallen: Array
    training_reward: Array  # unscaled, and without the value that follows a time-out
    noise: Array  # the share of that deviation with which the action was drawn
    terms: Metrics  # of the reward
    asked: Array = None  # the task's command
    achieved: Array = None  # in the same terms. The rollout's mean, without most of a gait's sway
    action_lag: Array = None  # as in `Outcome`, like the next
    stepping: Array = None
    original_action: Array = None  # the mean action of the policy that fine-tuning began with


def ppo_loss(
    distribution: Gaussian,
    value: Array,
    final_value: Array,
    batch: Sample,
    config: PpoConfig,
    twins: int = 1,
) -> tuple[Array, Metrics]:
    """`final_value` [environment] is that of the state after the batch's last step."""
    returns, advantage = jax.lax.stop_gradient(_advantages(value, final_value, batch, config))
    advantage = _evened(_over_twins(advantage, twins))
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    advantage *= batch.noise  # or the quietest samples, which show least, would pull hardest
    ratio = jnp.exp(_log_prob(distribution, batch) - _log_prob(batch.distribution, batch))
    clipped = jnp.clip(ratio, 1 - config.clip, 1 + config.clip)
    policy_loss = -jnp.minimum(ratio * advantage, clipped * advantage).mean()
    value_loss = VALUE_WEIGHT * jnp.square(returns - value).mean()

    mean, std = distribution
    old_mean, old_std = batch.distribution
    entropy = jnp.log(std * jnp.sqrt(2 * jnp.pi * jnp.e)).sum(-1).mean()
    kl = jnp.log(std / old_std) + (old_std**2 + (old_mean - mean) ** 2) / (2 * std**2) - 0.5
    total = policy_loss + value_loss - config.entropy * entropy
    metrics = {"value_loss": value_loss, "kl": kl.sum(-1).mean(), "action_std": std.mean()}
    return total, metrics | {"loss": total}


def _over_twins(advantage: Array, twins: int) -> Array:
    """What twins share is luck: a push, the sensors' noise, or the critic's error."""
    if twins == 1:
        return advantage
    groups = advantage.reshape(-1, twins, advantage.shape[-1])
    return (groups - groups.mean(1, keepdims=True)).reshape(advantage.shape)


def _evened(advantage: Array) -> Array:
    """A push or a fall makes one rollout's advantages so large that they drown all the others."""
    size = jnp.sqrt(jnp.square(advantage).mean(-1, keepdims=True)) + 1e-8
    return advantage / jnp.hypot(1.0, size / (USUAL_SIZES * jnp.median(size)))


def _log_prob(distribution: Gaussian, batch: Sample) -> Array:
    """Of its actions, up to a constant."""
    mean, std = distribution
    share = jnp.where(batch.noise > 0, batch.noise, 1.0)  # without noise there is no advantage
    deviations = (batch.action - mean) / (share[..., None] * std)
    return -(jnp.square(deviations) / 2 + jnp.log(std)).sum(-1)


def _advantages(
    value: Array, final_value: Array, batch: Sample, config: PpoConfig
) -> tuple[Array, Array]:
    """The λ-returns, and each step's reward plus the return after it, less its value."""

    def back(later: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[tuple, tuple]:
        next_value, next_return = later
        reward, value, ended, invalid = step
        discount = config.discount * ~ended
        rest = next_value + config.gae_lambda * (next_return - next_value)
        own_return = jnp.where(invalid, value, reward + discount * rest)
        advantage = (reward + discount * next_return - value) * ~invalid
        return (value, own_return), (own_return, advantage)

    steps = (batch.reward.T, value.T, batch.ended.T, batch.invalid.T)
    returns, advantage = jax.lax.scan(back, (final_value, final_value), steps, reverse=True)[1]
    return returns.T, advantage.T
