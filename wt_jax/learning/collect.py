"""Source transitions: by replay of the target's data, or from the policy that made them."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from wt_jax.config.schema import HiddenConfig
from wt_jax.data.record import SETTLING_STEPS, usable
from wt_jax.learning.dataset import DRAWS, Buffer, as_steps
from wt_jax.sim.channels import context, observe, place
from wt_jax.sim.domain import draw_wrenches, standard_wrench
from wt_jax.sim.footing import find_footing
from wt_jax.sim.robot import Robot
from wt_jax.tasks.env import Act, Env, play
from wt_jax.types import Array, Dynamics, Key, Step, Transitions, take, where

BATCH = 1024  # simulations at a time
ROLLOUT = 256  # steps of each run of the policy


def replay(
    robot: Robot, dynamics: Dynamics, data: Transitions, wrench: Array, spot: Array
) -> tuple[Array, Array]:
    """The simulator's o' from each transition's (o, a), and whether it diverged."""
    state, diverged = dynamics(place(robot, data.obs, data.previous, spot), data.command, wrench)
    return observe(robot, state), diverged


class Fresh(NamedTuple):
    rows: Buffer
    valid: Array


@dataclasses.dataclass(frozen=True)
class Replay:
    """Steps the source from the target's states and actions, with hidden variables that last as the source's do."""

    robot: Robot
    dynamics: Dynamics
    hidden: HiddenConfig

    def __call__(self, data: Transitions, rows: Array, key: Key) -> Fresh:
        def batch(key_and_rows: tuple[Key, Array]) -> Fresh:
            wrench_key, spot_key = jax.random.split(key_and_rows[0])
            starts = take(data, key_and_rows[1])
            wrench, spot = (
                draw_wrenches(self.hidden, wrench_key, size),
                find_footing(self.robot, spot_key, starts.obs),
            )
            next_obs, diverged = replay(self.robot, self.dynamics, starts, wrench, spot)
            steps = as_steps(self.robot, starts._replace(next_obs=next_obs))
            return Fresh(Buffer(steps, standard_wrench(self.hidden, wrench)), ~diverged)

        size = min(BATCH, len(rows))
        batches = jnp.resize(rows, (-(-len(rows) // size), size))
        fresh = jax.lax.map(batch, (jax.random.split(key, len(batches)), batches))
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[: len(rows)], fresh)


@dataclasses.dataclass(frozen=True)
class Rollouts:
    """Runs the policy that made the target's data in the source. It must never be the policy that is being tuned."""

    env: Env
    act: Act

    def __call__(self, data: Transitions, rows: Array, key: Key) -> Fresh:
        robot = self.env.robot
        states, steps = play(
            self.env, self.act, key, -(-len(rows) // ROLLOUT), ROLLOUT + SETTLING_STEPS
        )
        known = context(robot, states.sensed, steps.command, states.physics.previous)
        seen = Buffer(
            Step(states.sensed, known, steps.last.sensed),
            standard_wrench(self.env.hidden, states.wrench),
        )
        fresh = Fresh(seen, usable(states, steps))
        return jax.tree.map(
            lambda x: jax.lax.collapse(x[SETTLING_STEPS:], 0, 2)[: len(rows)], fresh
        )


Collector = Replay | Rollouts


def fill(
    collect: Collector, data: Transitions, key: Key, draws: int = DRAWS, size: Array = None
) -> Buffer:
    """A whole buffer, for the first `size` of `data`. A step that diverged gives way to the first one that did not."""
    fresh = collect(
        data, jnp.arange(draws * len(data.step)) % (len(data.step) if size is None else size), key
    )
    return where(fresh.valid, fresh.rows, take(fresh.rows, jnp.argmax(fresh.valid)))


def renew(
    collect: Collector,
    data: Transitions,
    buffer: Buffer,
    start: Array,
    count: int,
    key: Key,
    size: Array = None,
) -> Buffer:
    """`buffer` with `count` rows from `start` on drawn anew. A step that diverged leaves its row as it was."""
    size = len(data.step) if size is None else size
    rows = (start + jnp.arange(min(count, len(buffer.wrench)))) % (DRAWS * size)
    fresh = collect(data, rows % size, key)
    kept = where(fresh.valid, fresh.rows, take(buffer, rows))
    return jax.tree.map(lambda old, new: old.at[rows].set(new), buffer, kept)
