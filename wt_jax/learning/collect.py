"""Source transitions: by replay of the target's data, or from the policy that made them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax.compiling import program
from wt_jax.config.schema import HiddenConfig
from wt_jax.learning.dataset import DRAWS, Buffer, as_steps
from wt_jax.policy.agent import Act
from wt_jax.sim.channels import context, observe, place, spot_of
from wt_jax.sim.domain import draw_spot, draw_wrenches, standard_wrench
from wt_jax.sim.footing import find_footing
from wt_jax.sim.kinematics import DOWN, orientation, rotate
from wt_jax.sim.robot import Robot
from wt_jax.tasks.env import Env
from wt_jax.tasks.rollout import SETTLING_STEPS, play, usable
from wt_jax.tasks.state import EnvState, Timestep
from wt_jax.types import Array, Dynamics, Key, State, Step, Transitions, take, where

RUN = 1024  # consecutive rows whose hidden variables are drawn together
ROLLOUT = 256  # steps of each run of the policy


class Collected(NamedTuple):
    rows: Buffer
    valid: Array


@struct.dataclass
class Replay:
    """Steps the source from the target's states and actions, with hidden variables of its own."""

    robot: Robot
    dynamics: Dynamics
    hidden: HiddenConfig
    spots: Array = None  # [N, 3] where on uneven ground each row stands; by default they are drawn

    def __call__(self, data: Transitions, rows: Array, key: Key) -> Collected:
        starts, spots = take((data, self.spots), rows)
        state, wrench = program(_draw_starts)(self.robot, self.hidden, starts, spots, key)
        applied = program(_turned_with)(self.robot, state, wrench)
        stepped, diverged = self.dynamics(state, starts.command, applied)
        buffer = program(_as_buffer)(self.robot, self.hidden, starts, stepped, wrench)
        return Collected(buffer, ~diverged)


@struct.dataclass
class Rollouts:
    """Runs the policy that made the target's data in the source, and never the one being tuned."""

    env: Env
    act: Act

    def __call__(self, data: Transitions, rows: Array, key: Key) -> Collected:
        count = -(-len(rows) // ROLLOUT)
        played = play(self.env, self.act, key, count, SETTLING_STEPS + ROLLOUT, _collected)
        settled = take(played, slice(SETTLING_STEPS, None))
        return jax.tree.map(
            lambda x: x.reshape(ROLLOUT * count, *x.shape[2:])[: len(rows)], settled
        )


Collector = Replay | Rollouts


def fill(collect: Collector, data: Transitions, size: int, key: Key, draws: int = DRAWS) -> Buffer:
    """A whole buffer, for the first `size` of `data`, made from the host.

    A step that diverged gives way to the first one that did not.
    """
    buffer, valid = jax.device_get(collect(data, np.arange(draws * len(data.step)) % size, key))
    return take(buffer, np.where(valid, np.arange(len(valid)), valid.argmax()))


def renew(
    collect: Collector,
    data: Transitions,
    size: Array,
    buffer: Buffer,
    start: Array,
    count: int,
    key: Key,
) -> Buffer:
    """`buffer` with `count` rows from `start` on drawn anew, unless their steps diverge."""
    rows = (start + jnp.arange(min(count, len(buffer.wrench)))) % (DRAWS * size)
    fresh = collect(data, rows % size, key)
    kept = where(fresh.valid, fresh.rows, take(buffer, rows))
    return jax.tree.map(lambda old, new: old.at[rows].set(new), buffer, kept)


def _draw_starts(
    robot: Robot, hidden: HiddenConfig, starts: Transitions, spots: Array, key: Key
) -> tuple[State, Array]:
    count = len(starts.obs)
    size = min(RUN, count)
    runs = -(-count // size)

    def draw(key_and_obs: tuple[Key, Array]) -> tuple[Array, Array]:
        key, obs = key_and_obs
        wrench_key, spot_key = jax.random.split(key)
        # Even on a floor the heading is a hidden variable, since MuJoCo's friction is a pyramid.
        is_flat = robot.ground is None
        spot = draw_spot(spot_key, size) if is_flat else find_footing(robot, spot_key, obs)
        return draw_wrenches(hidden, wrench_key, size), spot

    obs = jnp.resize(starts.obs, (runs, size, starts.obs.shape[1]))
    drawn = jax.lax.map(draw, (jax.random.split(key, runs), obs))
    wrench, spot = (jax.lax.collapse(x, 0, 2)[:count] for x in drawn)
    return place(robot, starts.obs, starts.previous, spot if spots is None else spots), wrench


def _turned_with(robot: Robot, state: State, wrench: Array) -> Array:
    """With each step's heading, so that the robot feels the wrench linger."""
    turn = orientation(jnp.broadcast_to(DOWN, (len(wrench), 3)), spot_of(robot, state)[:, 2])
    return jnp.concatenate([rotate(turn, part) for part in jnp.split(wrench, 2, -1)], -1)


def _as_buffer(
    robot: Robot, hidden: HiddenConfig, starts: Transitions, stepped: State, wrench: Array
) -> Buffer:
    steps = as_steps(robot, starts._replace(next_obs=observe(robot, stepped)))
    return Buffer(steps, standard_wrench(hidden, wrench))


def _collected(env: Env, state: EnvState, step: Timestep) -> Collected:
    known = context(env.robot, state.sensed, step.command, state.physics.previous)
    steps = Step(state.sensed, known, step.last.sensed)
    return Collected(Buffer(steps, standard_wrench(env.hidden, state.wrench)), usable(state, step))
