"""The target domain as a learner knows it: transitions, some of them held out."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from wt_jax.config.schema import MAX_DELAY
from wt_jax.data.splits import follows, with_history
from wt_jax.learning.dataset import Dataset, as_steps
from wt_jax.learning.replay import Cases, logged_cases
from wt_jax.learning.scales import Scales, fit_scales
from wt_jax.rows import map_rows
from wt_jax.sim.domain import history_steps
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Key, Transitions, take

STILL = 3e-3  # rad, the deviation under which a joint's angle and target count as constant


class Provenance(NamedTuple):
    """How the recordings came about, which a comparison in closed loop repeats."""

    authors: Array  # [recordings] which policy made each; 0 is the one to be fine-tuned
    action_noise: float  # that was added to their actions
    falls: int


@dataclasses.dataclass(frozen=True, eq=False)
class TargetData:
    """It holds nothing that logs would not. The rest is `targets.simulated.GroundTruth`."""

    robot: Robot
    transitions: Transitions  # with estimates in the base's channels where they were not measured
    held: Array  # [N] whether a transition is held out
    capacity: int  # a bound on the count of training transitions, the same for every seed
    footing_key: Key  # for placing logged states on uneven ground
    provenance: Provenance

    @functools.cached_property
    def train(self) -> Transitions:
        return take(self.transitions, ~self.held)

    @functools.cached_property
    def dataset(self) -> Dataset:
        """Without what it needs from the source."""
        steps = map_rows(as_steps, (self.robot,), self.train, optimize=False)
        scales = fit_scales(steps, self.train.measured)
        return Dataset(steps, follows(self.train), self._for_held_joints(scales))

    @property
    def scales(self) -> Scales:
        return self.dataset.scales

    @property
    def seconds(self) -> float:
        """Of training data."""
        return len(self.train.step) * self.robot.control_dt

    @property
    def base_is_measured(self) -> bool:
        return bool(self.train.measured[:, self.robot.layout.sensed :].all())

    @functools.cached_property
    def held_out(self) -> Cases:
        """A step's own estimate of its base has seen the o' that is to be predicted.

        So it takes the estimate of the step before.
        """
        data = self.with_longest_history(np.flatnonzero(self.held))
        estimated = follows(data)[:, None] & ~data.measured
        obs = np.where(estimated, np.roll(data.next_obs, 1, 0), data.obs)
        return logged_cases(self.robot, data._replace(obs=obs), self.footing_key)

    def _for_held_joints(self, scales: Scales) -> Scales:
        """Their own deviations are a sensor's noise, which would magnify every error of theirs."""
        groups = self.robot.layout.groups
        spreads = [self.train.obs[:, groups["q"]].std(0), self.train.command.target[:, -1].std(0)]
        is_held = np.max(spreads, 0) < STILL
        for name in ("q", "dq") if is_held.any() and not is_held.all() else ():
            channels = np.r_[groups[name]]
            scales = scales.borrowing(channels[is_held], channels[~is_held])
        return scales

    def of_robot(self, robot: Robot) -> "TargetData":
        """The same data, for the robot on other ground."""
        return self if robot is self.robot else dataclasses.replace(self, robot=robot)

    def with_longest_history(self, rows: Array) -> Transitions:
        """Those of `transitions`, with the earlier targets that any delay may need."""
        return with_history(self.transitions, rows, history_steps(self.robot, MAX_DELAY))

    def padded(self, delay: Array) -> tuple[Transitions, Dataset]:
        """The training data, repeated up to `capacity`, so that every seed shares one program."""
        length = len(self.train.step)
        rows = np.arange(self.capacity) % length
        dataset = self.dataset._replace(
            target=take(self.dataset.target, rows),
            follows=self.dataset.follows[rows],
            length=np.int32(length),
        )
        steps = history_steps(self.robot, delay)
        return with_history(self.transitions, np.flatnonzero(~self.held)[rows], steps), dataset
