"""brax's PPO loss on the networks' outputs, so that other terms can share one pass of the actor."""

from typing import NamedTuple

import jax.numpy as jnp
from brax.training import distribution, networks, types
from brax.training.agents.ppo import losses
from brax.training.agents.ppo.networks import PPONetworks

from wt_jax.config.schema import PpoConfig
from wt_jax.tasks.state import Inputs
from wt_jax.types import Array, Key, Metrics

NAMES = {
    "loss": "total_loss",
    "value_loss": "v_loss",
    "kl": "kl_mean",
    "action_std": "policy_dist_mean_std",
}


class Sample(NamedTuple):
    """One step of experience. The loss takes them as [environment, time]."""

    inputs: Inputs
    action: Array
    log_prob: Array
    distribution: tuple[Array, Array]
    reward: Array
    ended: Array  # nothing follows this step
    void: Array  # the step diverged, and nothing may be learned from it
    fallen: Array
    training_reward: Array  # unscaled, and without the value that follows a time-out
    bins: Array = None  # of the environment's `sim.mixture.Draw`
    original_action: Array = None  # the mean action of the policy that training began with


class Outputs(NamedTuple):
    distribution: tuple[Array, Array] | None
    value: Array


def ppo_loss(
    outputs: Outputs, final_value: Array, batch: Sample, key: Key, config: PpoConfig
) -> tuple[Array, Metrics]:
    """`final_value` [environment] is that of the state after the batch's last step."""
    read_outputs = PPONetworks(
        policy_network=networks.FeedForwardNetwork(None, lambda _, __, own: own.distribution),
        value_network=networks.FeedForwardNetwork(None, lambda _, __, own: own.value),
        parametric_action_distribution=distribution.NormalDistribution(batch.action.shape[-1]),
    )
    behaviour = {
        "raw_action": batch.action,
        "log_prob": batch.log_prob,
        "distribution_params": batch.distribution,
    }
    transition = types.Transition(
        observation=outputs,
        action=batch.action,
        reward=batch.reward,
        discount=1.0 - batch.ended,
        next_observation=Outputs(None, final_value[:, None]),
        extras={
            "state_extras": {"truncation": batch.void.astype(jnp.float32)},
            "policy_extras": behaviour,
        },
    )
    total, metrics = losses.compute_ppo_loss(
        losses.PPONetworkParams(None, None),
        None,
        transition,
        key,
        read_outputs,
        entropy_cost=config.entropy,
        discounting=config.discount,
        gae_lambda=config.gae_lambda,
        clipping_epsilon=config.clip,
    )
    return total, {name: metrics[theirs] for name, theirs in NAMES.items()}
