"""How well a policy does in a simulator."""

import jax.numpy as jnp

from wt_jax.config.schema import ScoreConfig
from wt_jax.tasks.env import Act, Env, EnvState, Timestep, play
from wt_jax.types import Key, Metrics

SETTLING_STEPS = 25  # after a reset; RMSEs leave them out


def score(env: Env, act: Act, key: Key, config: ScoreConfig) -> Metrics:
    return summarise(env, *play(env, act, key, config.envs, config.steps))


def summarise(env: Env, states: EnvState, steps: Timestep) -> Metrics:
    """The mean reward a step, the tracking errors and, for a robot that can fall, its falls."""
    counted = (states.age >= SETTLING_STEPS) & ~steps.diverged
    errors = {
        name: jnp.sqrt(jnp.mean(x, where=counted))
        for name, x in steps.outcome.squared_errors.items()
    }
    falls = (
        {"falls_per_1000": 1000 * steps.outcome.fallen.mean()} if env.robot.layout.floating else {}
    )
    return {
        "reward": steps.outcome.reward.mean(),
        **falls,
        **errors,
        "diverged": steps.diverged.sum(),
    }
