"""The records of a batch of environments."""

from typing import NamedTuple

import jax.numpy as jnp

from wt_jax.sim.randomization import Draw
from wt_jax.tasks.task import Outcome
from wt_jax.types import Array, Command, State


class EnvState(NamedTuple):
    physics: State
    wrench: Array  # acts during the coming step
    goal: Array
    age: Array  # steps since the reset
    last_action: Array
    sensed: Array  # [D] the observation with sensor noise
    history: tuple[Array, ...]  # the actor's input, term by term
    policy_state: Array  # whoever steps the environment puts the policy's next one here
    draw: Draw | None = None  # this episode's own domain, under a `Randomizer`


class Timestep(NamedTuple):
    command: Command
    last: EnvState  # where the step ended, before any reset
    outcome: Outcome
    diverged: Array
    timed_out: Array


def actor_input(state: EnvState) -> Array:
    return jnp.concatenate(state.history, -1)
