"""Stepping a simulator from recorded states, under the recorded commands."""

from typing import NamedTuple

import numpy as np

from wt_jax.learning.dataset import as_steps
from wt_jax.rows import map_rows
from wt_jax.sim.channels import observe, place
from wt_jax.sim.footing import find_footing
from wt_jax.sim.robot import Robot
from wt_jax.sim.unmodelled import at_rest
from wt_jax.tasks.world import World
from wt_jax.types import Array, Domain, Key, Model, State, Step, Transitions, take


class Cases(NamedTuple):
    """Transitions to predict. `data.next_obs` is the answer, and no simulator is shown it."""

    data: Transitions
    state: State
    wrench: Array


def logged_cases(robot: Robot, data: Transitions, key: Key) -> Cases:
    """From logs alone: the logged states, and no wrench."""
    state = map_rows(_placed, (robot, key), data.obs)._replace(previous=data.previous)
    return Cases(data, state, np.zeros((len(data.step), 6), np.float32))


def observed(robot: Robot, state: State) -> Array:
    return map_rows(observe, (robot,), State(state.qpos, state.qvel, None, None, None))


def next_observations(world: World, domain: Domain, cases: Cases) -> Array:
    """The plain simulator's o' from each case."""
    stepped = world.physics(domain, cases.state, cases.data.command, cases.wrench)[0]
    return observed(world.robot, stepped)


def simulate(world: World, domain: Domain, cases: Cases) -> Step:
    """The plain simulator's step from each case, as a corrector sees it."""
    obs = observed(world.robot, cases.state)
    next_obs = next_observations(world, domain, cases)
    previous = cases.data.previous[:, -world.robot.substeps :]
    data = cases.data._replace(obs=obs, next_obs=next_obs, previous=previous)
    return map_rows(as_steps, (world.robot,), data)


def simulate_stretches(
    world: World, model: Model, cases: Cases, memory: Array = None
) -> tuple[Array, Array]:
    """Observations along `cases` [steps, stretches] from their first states, and divergence."""
    steps, count = cases.wrench.shape[:2]
    state = take(cases.state, 0)
    state = state._replace(memory=np.zeros((count, 0), np.float32) if memory is None else memory)
    if model.domain.unmodelled:
        state = at_rest(state)
    dynamics = world.dynamics(*model)
    observations = []
    failures = []
    for case in (take(cases, step) for step in range(steps)):
        state, diverged = dynamics(state, case.data.command, case.wrench)
        observations.append(observed(world.robot, state))
        failures.append(diverged)
    return np.stack(observations), np.stack(failures)


def _placed(robot: Robot, key: Key, obs: Array) -> State:
    return place(robot, obs, None, find_footing(robot, key, obs))
