"""Stepping a simulator from recorded states, under the recorded commands."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from wt_jax import devices
from wt_jax.learning.dataset import as_steps
from wt_jax.rows import map_rows, most_rows
from wt_jax.sim.channels import observe, place
from wt_jax.sim.domain import batch_domain
from wt_jax.sim.footing import find_footing
from wt_jax.sim.physics import step_simulator
from wt_jax.sim.robot import Robot
from wt_jax.sim.unmodelled import at_rest
from wt_jax.tasks.world import World
from wt_jax.types import (
    Array,
    Command,
    Corrector,
    Domain,
    Key,
    Model,
    Physics,
    State,
    Step,
    Transitions,
    Tree,
    take,
)


class Cases(NamedTuple):
    """Transitions to predict. `data.next_obs` is the answer, and no simulator is shown it."""

    data: Transitions
    state: State
    wrench: Array


class Applied(NamedTuple):
    command: Command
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
    state = take(cases.state, 0)
    blank = np.zeros((len(state.qpos), 0), np.float32)
    state = state._replace(memory=blank if memory is None else memory)
    return _rolled_out(world, model, state, Applied(cases.data.command, cases.wrench))


def simulate_in_each(world: World, domains: Sequence[Domain], cases: Cases) -> Array:
    """[domains, steps, stretches, D] as `simulate_stretches`, with the domains in one batch."""
    steps, count = cases.wrench.shape[:2]
    at_once = max(most_rows() // count, 1)
    found = []
    for start in range(0, len(domains), at_once):
        group = domains[start : start + at_once]
        domain = jax.tree.map(lambda *values: np.repeat(values, count, 0), *group)
        rows = np.tile(np.arange(count), len(group))
        inputs = take(Applied(cases.data.command, cases.wrench), np.s_[:, rows])
        obs = _rolled_out(world, Model(domain), take(take(cases.state, 0), rows), inputs)[0]
        found.extend(obs.reshape(steps, len(group), count, -1).swapaxes(0, 1))
    return np.stack(found)


def _rolled_out(world: World, model: Model, state: State, inputs: Applied) -> tuple[Array, Array]:
    """On a CPU, step by step through the physics' shared program. So too is a single step."""
    robot = world.robot
    state = at_rest(state) if model.domain.unmodelled else state
    if not devices.on_cpu() and len(inputs.wrench) > 1:
        domain = batch_domain(model.domain, len(state.qpos))
        shared = (robot, world.physics, model.corrector)
        return _transposed(map_rows(_scanned, shared, domain, state, _transposed(inputs)))
    dynamics = world.dynamics(*model)
    observations = []
    failures = []
    for step in range(len(inputs.wrench)):
        state, diverged = dynamics(state, *take(inputs, step))
        observations.append(observed(robot, state))
        failures.append(diverged)
    return np.stack(observations), np.stack(failures)


def _scanned(
    robot: Robot,
    physics: Physics,
    corrector: Corrector | None,
    domain: Domain,
    state: State,
    inputs: Applied,
) -> tuple[Array, Array]:
    """Its inputs and results are [stretches, steps]."""

    def advance(state: State, now: Applied) -> tuple[State, tuple[Array, Array]]:
        state, diverged = step_simulator(robot, physics, Model(domain, corrector), state, *now)
        return state, (observe(robot, state), diverged)

    return _transposed(jax.lax.scan(advance, state, _transposed(inputs))[1])


def _transposed(tree: Tree) -> Tree:
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)


def _placed(robot: Robot, key: Key, obs: Array) -> State:
    return place(robot, obs, None, find_footing(robot, key, obs))
