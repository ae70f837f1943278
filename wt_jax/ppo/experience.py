"""The first half of a PPO iteration: rolling the policy out."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from wt_jax.config.schema import PpoConfig
from wt_jax.policy.agent import Agent, Weights
from wt_jax.ppo.loss import Sample
from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState, Timestep
from wt_jax.types import Array, Key, Metrics, Tree

REWARD_SCALE = 0.1  # keeps values near the scale of a fresh network's output
TERM = "reward/"  # begins the name of a reward term's curve


def roll_out(
    agent: Agent,
    weights: Weights,
    env: Env,
    envs: EnvState,
    noise: Array,
    key: Key,
    config: PpoConfig,
    twins: int,
) -> tuple[EnvState, Sample, Metrics]:
    """The environments afterward, their samples [environment, time], and what they did.

    `noise` [environment] is the share of the policy's deviation with which each explores.
    Each `twins` in a row start alike and meet the same events, so only actions set them apart.
    """
    env = dataclasses.replace(env, episode_steps=config.episode_steps)

    def advance(envs: EnvState, key: Key) -> tuple[EnvState, tuple[Sample, Metrics]]:
        action_key, step_key = jax.random.split(key)
        inputs = env.inputs(envs)
        asked = env.command_of(envs)
        achieved = env.task.achieved(envs.physics)
        (mean, std), policy_state = agent.step(weights, inputs.state, inputs.actor)
        action = mean + noise[:, None] * std * jax.random.normal(action_key, mean.shape)
        envs = envs._replace(policy_state=policy_state)
        physics, diverged = env.simulate(envs, env.motor_command(action))
        envs, step = _alike(env.conclude, twins, (envs, action, physics, diverged), step_key)
        outcome = step.outcome
        # A time-out is no failure: the value of the state that it cut short stands for the rest.
        rest = step.timed_out * config.discount * agent.value(weights, env.inputs(step.last))
        training_reward = outcome.reward + outcome.shaping
        reward = REWARD_SCALE * training_reward + rest
        ended = outcome.fallen | step.timed_out | step.diverged
        sample = Sample(
            inputs,
            action,
            (mean, std),
            reward,
            ended,
            step.diverged,
            outcome.fallen,
            training_reward,
            noise,
            outcome.terms,
            asked,
            achieved,
            outcome.action_lag,
            outcome.stepping,
        )
        return envs, (sample, _measures(step))

    envs = jax.tree.map(lambda x: jnp.repeat(x[::twins], twins, 0), envs)
    envs, steps = jax.lax.scan(advance, envs, jax.random.split(key, config.unroll))
    samples, series = steps
    usual = jnp.broadcast_to(samples.achieved.mean(0), samples.achieved.shape)
    samples = samples._replace(achieved=usual)
    # In one array, the means cost the devices a single exchange.
    means = jnp.stack(list(series.values())).mean((1, 2))
    metrics = {
        name: jnp.sqrt(mean) if name.endswith("rmse") else mean
        for name, mean in zip(series, means, strict=True)
    }
    metrics["diverged"] *= samples.invalid.size
    return envs, jax.tree.map(lambda x: x.swapaxes(0, 1), samples), metrics


def _alike(function: Callable[..., Tree], twins: int, batches: tuple, key: Key) -> Tree:
    """`function(*batches, key)`, with the same random numbers for each `twins` rows."""
    grouped = jax.tree.map(lambda x: x.reshape(len(x) // twins, twins, *x.shape[1:]), batches)
    results = jax.vmap(lambda own: function(*own, key), in_axes=1, out_axes=1)(grouped)
    return jax.tree.map(lambda x: x.reshape(len(x) * twins, *x.shape[2:]), results)


def _measures(step: Timestep) -> Metrics:
    outcome = step.outcome
    return {
        "reward": outcome.reward,
        "falls_per_1000": 1000.0 * outcome.fallen,
        "diverged": 1.0 * step.diverged,
        **outcome.squared_errors,
        **{TERM + name: value for name, value in outcome.terms.items()},
    }
