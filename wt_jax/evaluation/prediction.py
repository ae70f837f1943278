"""How well a simulator predicts recorded transitions, over one step and over many."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import program
from wt_jax.data.splits import follows, windows
from wt_jax.learning.replay import Cases, simulate, simulate_stretches
from wt_jax.learning.scales import Scales
from wt_jax.rows import map_rows
from wt_jax.tasks.world import World
from wt_jax.types import Array, Corrector, Model, Results, Step, take

HISTORY = 4  # steps on which a corrector's memory warms up before it is scored
DIVERGED = 10.0  # mean squared error, with each channel over the deviation of its values
STRETCHES = 256


class Horizons(NamedTuple):
    """By step. Diverged rollouts count in `mse` as `DIVERGED`, and not in `rmse`."""

    mse: Array
    diverged: Array  # the share of rollouts, at or before this step
    rmse: Array  # [steps, channels] in physical units
    mean_state_mse: Array  # of always guessing the mean state


@dataclasses.dataclass(frozen=True, eq=False)
class PredictionErrors:
    """On the measured channels that a robot's own sensors give."""

    world: World
    scales: Scales

    @functools.cached_property
    def channels(self) -> Array:
        return self.scales.channels[self.scales.channels < self.world.robot.layout.sensed]

    def mse(self, error: Array) -> float:
        """Of errors [N, channels], each over the deviation of its channel's one-step change."""
        return float(np.mean(np.square(error / self.scales.change_std[: len(self.channels)])))

    def mse_between(self, first: Array, second: Array) -> float:
        """Of two sets of whole observations."""
        return self.mse((first - second)[:, self.channels])

    def rmse_by_group(self, error: Array) -> dict[str, Array]:
        """In physical units, over the last axis and the first."""
        groups = self.world.robot.layout.groups
        masks = {name: np.isin(self.channels, np.r_[group]) for name, group in groups.items()}
        return {
            name: np.sqrt(np.square(error[..., mask]).mean((0, -1)))
            for name, mask in masks.items()
            if mask.any()
        }

    def one_step(self, model: Model, cases: Cases) -> Array:
        """[N, channels], teacher-forced, without a recording's first steps, which lack history."""
        steps = simulate(self.world, model.domain, cases)
        continues = follows(cases.data)
        predicted = steps.next_obs
        if model.corrector:
            predicted = teacher_forced(model.corrector, steps, continues)
        rows = np.arange(len(continues))
        warm = rows - np.maximum.accumulate(np.where(continues, 0, rows)) >= HISTORY
        error = (predicted - cases.data.next_obs)[:, self.channels]
        return error[warm] if warm.any() else error

    def summary(self, model: Model, cases: Cases) -> Results:
        """The one-step error in total and in physical units."""
        error = self.one_step(model, cases)
        return {
            "mse": self.mse(error),
            "rmse": self.rmse_by_group(error),
            "rmse_by_channel": np.sqrt(np.square(error).mean(0)),
        }

    def horizons(self, model: Model, cases: Cases, steps: int) -> Horizons | None:
        """Rollouts under the recorded actions and hidden variables, if any stretch is that long."""
        rows = windows(cases.data, HISTORY + steps, STRETCHES)
        if not rows.size:
            return None
        count = rows.shape[1]
        padded = rows[:, np.arange(STRETCHES) % count]  # so that every count shares a program
        memory = self._warm_memory(model, take(cases, padded[:HISTORY]))
        simulated = simulate_stretches(self.world, model, take(cases, padded[HISTORY:]), memory)
        predicted, failed = take(simulated, np.s_[:, :count])

        real = cases.data.next_obs[rows[HISTORY:]][..., self.channels]
        error = predicted[..., self.channels] - real
        mean = self.scales.input_mean[self.channels]
        std = self.scales.input_std[self.channels]
        mse = np.square(error / std).mean(-1)
        lost = np.logical_or.accumulate(failed | ~(mse <= DIVERGED))
        kept = np.maximum((~lost).sum(1, keepdims=True), 1)
        return Horizons(
            mse=np.where(lost, DIVERGED, mse).mean(1),
            diverged=lost.mean(1),
            rmse=np.sqrt(np.where(lost[..., None], 0, error**2).sum(1) / kept),
            mean_state_mse=np.square((real - mean) / std).mean((1, 2)),
        )

    def _warm_memory(self, model: Model, history: Cases) -> Array:
        if not (model.corrector and model.corrector.memory_size):
            return None
        memory = np.zeros((STRETCHES, model.corrector.memory_size), np.float32)
        for index in range(HISTORY):
            step = simulate(self.world, model.domain, take(history, index))
            memory = program(_apply)(model.corrector, memory, step)[0]
        return memory


def teacher_forced(corrector: Corrector, steps: Step, continues: Array) -> Array:
    """The corrected o' of each step, with a memory that has seen the true steps before it."""
    if corrector.memory_size:
        return np.asarray(program(_apply_in_turn)(corrector, steps, continues))
    return map_rows(_apply, (corrector,), np.zeros((len(continues), 0), np.float32), steps)[1]


def _apply(corrector: Corrector, memory: Array, step: Step) -> tuple[Array, Array]:
    return corrector.apply(memory, step)


def _apply_in_turn(corrector: Corrector, steps: Step, continues: Array) -> Array:
    def advance(memory: Array, row: tuple[Step, Array]) -> tuple[Array, Array]:
        step, continued = row
        return corrector.apply(memory * continued, take(step, None))

    blank = jnp.zeros((1, corrector.memory_size))
    return jax.lax.scan(advance, blank, (steps, continues))[1][:, 0]
