"""How well a simulator predicts recorded transitions, over one step and over many."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import Jit, jit
from wt_jax.data.record import Truth
from wt_jax.learning.dataset import Scales, follows, windows
from wt_jax.sim.channels import context, observe, place
from wt_jax.sim.footing import find_footing
from wt_jax.sim.physics import make_dynamics
from wt_jax.sim.robot import Robot
from wt_jax.sim.unmodelled import at_rest
from wt_jax.types import (
    Array,
    Command,
    Corrector,
    Domain,
    Key,
    Physics,
    State,
    Step,
    Transitions,
    take,
)

HISTORY = 4  # steps on which a corrector's memory warms up before it is scored
DIVERGED = 10.0  # mean squared error, with each channel over the deviation of its values
STRETCHES = 256


class Simulator(NamedTuple):
    domain: Domain
    corrector: Corrector | None = None


class Cases(NamedTuple):
    """Transitions to predict. `data.next_obs` is the answer, and no simulator is shown it."""

    data: Transitions
    state: State
    wrench: Array


def known_cases(robot: Robot, data: Transitions, truth: Truth) -> Cases:
    """From a simulated domain: the true states, and the hidden variables that acted."""
    return Cases(
        data._replace(obs=observe(robot, truth.state), next_obs=truth.next_obs),
        truth.state,
        truth.wrench,
    )


def logged_cases(robot: Robot, data: Transitions, key: Key) -> Cases:
    """From logs alone: the logged states, and no wrench."""
    state = jit(lambda obs, previous: place(robot, obs, previous, find_footing(robot, key, obs)))
    return Cases(data, state(data.obs, data.previous), np.zeros((len(data.step), 6), np.float32))


class Horizons(NamedTuple):
    """Each [steps] or [steps, channels]. Diverged rollouts count in `mse` as `DIVERGED`, and not in `rmse`."""

    mse: Array
    diverged: Array  # the share of rollouts, at or before this step
    rmse: Array  # in physical units
    mean_state_mse: Array  # of always guessing the mean state


@dataclasses.dataclass(frozen=True, eq=False)
class Examiner:
    """Scores on the measured channels that a robot's own sensors give."""

    robot: Robot
    physics: Physics
    scales: Scales
    jit: Jit = jit  # for programs that step the physics

    @functools.cached_property
    def channels(self) -> Array:
        return np.asarray(self.scales.channels)[
            np.asarray(self.scales.channels) < self.robot.layout.sensed
        ]

    def mse(self, error: Array) -> float:
        """Of errors [N, channels], each over the deviation of its channel's one-step change."""
        return float(
            np.mean(np.square(error / np.asarray(self.scales.change_std)[: len(self.channels)]))
        )

    def rmse_by_group(self, error: Array) -> dict[str, Array]:
        """In physical units, over the last axis and the first."""
        groups = {
            name: np.isin(self.channels, np.r_[group])
            for name, group in self.robot.layout.groups.items()
        }
        return {
            name: np.sqrt(np.square(error[..., mask]).mean((0, -1)))
            for name, mask in groups.items()
            if mask.any()
        }

    def simulate(self, domain: Domain, cases: Cases) -> Step:
        """The plain simulator's step from each case."""
        return self._simulate(domain, cases.state, cases.data.command, cases.wrench)

    def one_step_error(self, simulator: Simulator, cases: Cases) -> Array:
        """[N, channels], teacher-forced. A recording's first steps, which have no history, are left out for all."""
        steps, continues = self.simulate(simulator.domain, cases), follows(cases.data)
        predicted = (
            _teacher_forced(simulator.corrector)(steps, continues)
            if simulator.corrector
            else steps.next_obs
        )
        rows = np.arange(len(continues))
        warm = rows - np.maximum.accumulate(np.where(continues, 0, rows)) >= HISTORY
        return (np.asarray(predicted) - cases.data.next_obs)[warm if warm.any() else rows][
            :, self.channels
        ]

    def horizons(self, simulator: Simulator, cases: Cases, steps: int) -> Horizons | None:
        """Rollouts under the recorded actions and hidden variables. None if no stretch is that long."""
        rows = windows(cases.data, HISTORY + steps, STRETCHES)
        if not rows.size:
            return None
        history, future = take(cases, rows[:HISTORY]), take(cases, rows[HISTORY:])
        predicted, failed = self._rollout(simulator.corrector)(simulator.domain, history, future)
        real = future.data.next_obs[..., self.channels]
        error = np.asarray(predicted)[..., self.channels] - real
        mean, std = (
            np.asarray(moment)[self.channels]
            for moment in (self.scales.input_mean, self.scales.input_std)
        )
        mse = np.square(error / std).mean(-1)
        lost = np.logical_or.accumulate(np.asarray(failed) | ~(mse <= DIVERGED))
        kept = np.maximum((~lost).sum(1, keepdims=True), 1)
        rmse = np.sqrt(np.where(lost[..., None], 0, error**2).sum(1) / kept)
        return Horizons(
            np.where(lost, DIVERGED, mse).mean(1),
            lost.mean(1),
            rmse,
            np.square((real - mean) / std).mean((1, 2)),
        )

    def simulate_stretches(self, domain: Domain, cases: Cases) -> Array:
        """The plain simulator's observations along `cases` [steps, stretches], from each stretch's first state."""
        return self._rollout(None)(domain, None, cases)[0]

    def _step(self, domain: Domain, state: State, command: Command, wrench: Array) -> Step:
        obs, after = observe(self.robot, state), self.physics(domain, state, command, wrench)[0]
        return Step(
            obs, context(self.robot, obs, command, state.previous), observe(self.robot, after)
        )

    @functools.cached_property
    def _simulate(self) -> Callable:
        return self.jit(self._step)

    @functools.cache  # noqa: B019 (an examiner lives as long as its run)
    def _rollout(self, corrector: Corrector | None) -> Callable:
        def rollout(domain: Domain, history: Cases, future: Cases) -> tuple[Array, Array]:
            dynamics = make_dynamics(self.robot, self.physics, domain, corrector)

            def warm_up(memory: Array, case: Cases) -> tuple[Array, None]:
                assert corrector
                return corrector.apply(
                    memory, self._step(domain, case.state, case.data.command, case.wrench)
                )[0], None

            def advance(state: State, case: Cases) -> tuple[State, tuple[Array, Array]]:
                state, diverged = dynamics(state, case.data.command, case.wrench)
                return state, (observe(self.robot, state), diverged)

            memory = jnp.zeros((future.wrench.shape[1], corrector.memory_size if corrector else 0))
            if memory.size:
                memory = jax.lax.scan(warm_up, memory, history)[0]
            start = take(future.state, 0)._replace(memory=memory)
            return jax.lax.scan(advance, at_rest(start) if domain.unmodelled else start, future)[1]

        return self.jit(rollout)


@functools.cache
def _teacher_forced(corrector: Corrector) -> Callable:
    def predict(steps: Step, continues: Array) -> Array:
        if not corrector.memory_size:
            return corrector.apply(jnp.zeros((len(continues), 0)), steps)[1]

        def advance(memory: Array, row: tuple[Step, Array]) -> tuple[Array, Array]:
            return corrector.apply(memory * row[1], take(row[0], None))

        return jax.lax.scan(advance, jnp.zeros((1, corrector.memory_size)), (steps, continues))[1][
            :, 0
        ]

    return jit(predict)
