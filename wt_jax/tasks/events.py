"""What happens to environments between steps. Each event maps their state to a new one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from wt_jax.sim.channels import observe
from wt_jax.sim.domain import next_wrench
from wt_jax.tasks.state import EnvState
from wt_jax.types import Key, is_on

if TYPE_CHECKING:
    from wt_jax.tasks.env import Env


class Event(NamedTuple):
    apply: Callable[["Env", EnvState, Key], EnvState]
    stream: int  # of random numbers: its own, so that adding an event changes no other


def redraw_wrench(env: "Env", state: EnvState, key: Key) -> EnvState:
    return state._replace(wrench=next_wrench(env.hidden, key, state.wrench))


def redraw_command(env: "Env", state: EnvState, key: Key) -> EnvState:
    if env.script is None:
        return state._replace(goal=env.task.next_goal(key, state.goal))
    count, length, _ = env.script.shape
    return state._replace(goal=env.script[jnp.arange(count), jnp.minimum(state.age, length - 1)])


def push(env: "Env", state: EnvState, key: Key) -> EnvState:
    """A kick that changes the base's horizontal velocity at once."""
    if not (is_on(env.events.push_speed) and env.robot.layout.floating):
        return state
    when, what = jax.random.split(key)
    qvel = state.physics.qvel
    pushed = jax.random.bernoulli(when, env.events.push_chance, (len(qvel), 1))
    kick = env.events.push_speed * jax.random.uniform(what, (len(qvel), 2), minval=-1.0)
    change = jnp.pad(pushed * kick, ((0, 0), (0, qvel.shape[1] - 2)))
    return state._replace(physics=state.physics._replace(qvel=qvel + change))


def sense(env: "Env", state: EnvState, key: Key) -> EnvState:
    obs = observe(env.robot, state.physics)
    return state._replace(sensed=env.sense(obs, key))


RESET_STREAM = 3
EVENTS = {  # in the order in which they act
    "wrench": Event(redraw_wrench, 0),
    "command": Event(redraw_command, 1),
    "push": Event(push, 4),
    "noise": Event(sense, 2),
}
