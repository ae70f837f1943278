"""One recording on the control steps, checked against itself and mended."""

import dataclasses
import functools

import numpy as np

from wt_jax.data.logs.clip_time import LoggedSteps, clip_goals
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.commands import (
    LoggedCommands,
    StepCommands,
    gather_commands,
    sample_commands,
    sample_goal,
)
from wt_jax.data.logs.cuts import Cuts, cut_steps
from wt_jax.data.logs.grid import StepGrid
from wt_jax.data.logs.relations.diagnosis import Diagnosis, diagnose
from wt_jax.data.logs.relations.excerpt import Excerpt, crop, window_times
from wt_jax.data.logs.relations.repairs import Repair
from wt_jax.data.logs.signals import Quantity, Signals
from wt_jax.data.logs.states import (
    SampledStates,
    Sampler,
    base_samplers,
    joint_sampler,
    missing_steps,
    sample_states,
)
from wt_jax.types import Actor, Array, UserError

MOST_REPAIRS = 6


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Each step from signals to cuts is computed when it is first asked for."""

    signals: Signals
    name: str
    names: ColumnNames
    fall_tilt: float
    actor: Actor | None
    notes: tuple[str, ...] = ()
    repairs: tuple[Repair, ...] = ()  # those that `signals` have had

    @functools.cached_property
    def samplers(self) -> dict[Quantity, Sampler]:
        robot = self.names.robot
        return base_samplers(self.signals, joint_sampler(self.signals, robot), robot)

    @functools.cached_property
    def commands(self) -> LoggedCommands:
        return gather_commands(self.signals, self.name, self.names)

    @functools.cached_property
    def grid(self) -> StepGrid:
        time = self.signals["q"].time
        return self.commands.grid(time[0], time[-1], self.names.robot.control_dt)

    @functools.cached_property
    def states(self) -> SampledStates:
        return sample_states(self.samplers, self.grid.time, self.names.robot)

    @functools.cached_property
    def steps(self) -> StepCommands:
        return sample_commands(self.commands, self.grid, self.names.robot)

    @functools.cached_property
    def cuts(self) -> Cuts:
        robot = self.names.robot
        missing = missing_steps(self.samplers, self.grid.time, robot.control_dt)
        elsewhere = np.isnan(self.goal[:, 0]) & self.tracks_a_clip
        return cut_steps(self.states.obs, missing, elsewhere, self.steps, robot, self.fall_tilt)

    @property
    def tracks_a_clip(self) -> bool:
        return bool(self.actor and self.actor.spec.clip)

    @functools.cached_property
    def goal(self) -> Array:
        if not (self.actor and self.actor.spec.clip):
            return sample_goal(self.signals, self.grid.time, self.names.spec)
        if "quat" not in self.samplers:
            raise UserError(
                f"{self.name} has no orientation, and the heading matters to a policy that tracks "
                "a clip. Log the IMU's quaternion, or its roll, pitch and yaw."
            )
        w, _, _, z = self.samplers["quat"].at(self.grid.time[:-1]).T
        targets = self.steps.command.target[:, -1]
        logged = LoggedSteps(self.states.obs[:-1], 2 * np.arctan2(z, w), targets)
        return clip_goals(self.names.robot, self.actor, logged)

    @functools.cached_property
    def excerpt(self) -> Excerpt | None:
        """None if too few steps are kept to check them."""
        if len(self.grid.time) < 3:
            return None
        robot = self.names.robot
        # A wrong orientation looks like a fall, so a log of nothing else is checked too.
        for steps in (self.cuts.kept, self.cuts.driven):
            if (time := window_times(self.grid.time, steps, robot.control_dt)) is not None:
                signals = crop(self.signals, self.commands, time)
                facts = (self.grid.time[0], self.grid.aligned, not self.commands.assumes_gains)
                return Excerpt(robot, self.actor, signals, time, *facts)
        return None


def mend(recording: Recording) -> tuple[Recording, Diagnosis]:
    """Undoes the mistakes that the data prove, one at a time, and says what is left."""
    while recording.excerpt:
        diagnosis = diagnose(recording.excerpt)
        if diagnosis.repair is None:
            return recording, diagnosis
        repairs = (*recording.repairs, diagnosis.repair)
        if len(repairs) > MOST_REPAIRS:
            mistakes = "; ".join(repair.mistake for repair in repairs)
            return recording, Diagnosis(fault=f"it has too many mistakes: {mistakes}")
        signals = diagnosis.repair.apply(recording.signals)
        recording = dataclasses.replace(recording, signals=signals, repairs=repairs)
    return recording, Diagnosis()
