"""Transitions from a policy in a simulator, as a robot would log them."""

from typing import NamedTuple

import jax
import numpy as np

from wt_jax.config.schema import DataConfig
from wt_jax.policy.agent import Act
from wt_jax.sim.channels import observe
from wt_jax.tasks.env import Env
from wt_jax.tasks.rollout import SETTLING_STEPS, play, usable
from wt_jax.tasks.state import EnvState, Timestep
from wt_jax.types import Array, Key, State, Transitions, take


class Unlogged(NamedTuple):
    """What a log does not show of each transition."""

    state: State
    wrench: Array
    next_obs: Array  # without noise, in all channels


def recordings(config: DataConfig, control_dt: float) -> int:
    return max(2, round(config.minutes * 60 / control_dt / config.recording_steps))


def record(env: Env, act: Act, key: Key, config: DataConfig) -> tuple[Transitions, Unlogged]:
    """About `config.minutes` of transitions. None spans a reset."""
    layout = env.robot.layout
    count = recordings(config, env.robot.control_dt)
    length = config.recording_steps + SETTLING_STEPS
    played = play(env, act, key, count, length, _logged, "recording", optimize=False)
    data, unlogged, keep = jax.tree.map(lambda x: x.swapaxes(0, 1), played)
    measured = np.arange(layout.size) < (layout.sensed if config.proprioceptive else layout.size)
    recording, step = np.indices((count, length), np.int32)
    data = data._replace(
        obs=np.where(measured, data.obs, np.nan),
        next_obs=np.where(measured, data.next_obs, np.nan),
        recording=recording,
        step=step,
        measured=np.broadcast_to(measured, data.obs.shape),
    )
    return take((data, unlogged), keep)


def _logged(env: Env, state: EnvState, step: Timestep) -> tuple[Transitions, Unlogged, Array]:
    data = Transitions(
        obs=state.sensed,
        next_obs=step.last.sensed,
        command=step.command,
        previous=state.physics.previous[:, -env.robot.substeps :],
        goal=env.logged_goal(state),
        recording=None,
        step=None,
        measured=None,
    )
    unlogged = Unlogged(state.physics, state.wrench, observe(env.robot, step.last.physics))
    return data, unlogged, usable(state, step)
