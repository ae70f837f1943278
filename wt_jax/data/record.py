"""Transitions from a policy in a simulator, as a robot would log them."""

from typing import NamedTuple

import jax
import numpy as np

from wt_jax.compiling import Jit
from wt_jax.config.schema import DataConfig
from wt_jax.sim.channels import observe
from wt_jax.tasks.env import Act, Env, EnvState, Timestep, play
from wt_jax.types import Array, Key, State, Transitions, take

SETTLING_STEPS = 10  # dropped after each reset


class Truth(NamedTuple):
    """What a log does not show. Only an evaluator may look at it."""

    state: State
    wrench: Array
    next_obs: Array  # without noise, in all channels


def usable(states: EnvState, steps: Timestep) -> Array:
    return (states.age >= SETTLING_STEPS) & ~steps.diverged & ~steps.outcome.fallen


def recordings(config: DataConfig, control_dt: float) -> int:
    return max(2, round(config.minutes * 60 / control_dt / config.recording_steps))


def record(env: Env, act: Act, key: Key, config: DataConfig, jit: Jit) -> tuple[Transitions, Truth]:
    """About `config.minutes` of transitions. None spans a reset."""
    count = recordings(config, env.robot.control_dt)
    length, layout = config.recording_steps + SETTLING_STEPS, env.robot.layout
    measured = np.arange(layout.size) < (layout.sensed if config.proprioceptive else layout.size)

    @jit
    def run(key: Key) -> tuple[Transitions, Truth, Array]:
        states, steps = play(env, act, key, count, length)
        recording, step = np.meshgrid(
            np.arange(count, dtype=np.int32), np.arange(length, dtype=np.int32)
        )
        data = Transitions(
            obs=states.sensed + np.where(measured, 0, np.nan),
            next_obs=steps.last.sensed + np.where(measured, 0, np.nan),
            command=steps.command,
            previous=states.physics.previous,
            goal=jax.vmap(env.command_of)(states),
            recording=recording,
            step=step,
            measured=np.broadcast_to(measured, states.sensed.shape),
        )
        return (
            data,
            Truth(states.physics, states.wrench, observe(env.robot, steps.last.physics)),
            usable(states, steps),
        )

    data, truth, keep = jax.tree.map(lambda x: np.asarray(x).swapaxes(0, 1), run(key))
    return take((data, truth), keep)
