"""What every kind of target gives."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from wt_jax.data.sensors import SensorRun
from wt_jax.learning.target import Provenance
from wt_jax.sim.robot import ImuMount
from wt_jax.types import Array, Transitions, take


class Recordings(NamedTuple):
    transitions: Transitions  # as the robot's sensors gave them
    held: Array  # [N] whether a transition is held out
    capacity: int  # a bound on the count of training transitions, the same for every seed
    sensors: list[SensorRun]  # of a walker whose base is not measured
    imu: ImuMount | None  # where those were read, if not at the base's origin
    provenance: Provenance
    report: list[str]  # what was read, kept and left out
    names: tuple[str, ...] = ()  # by `Transitions.recording`, where they came from files

    def without(self, recordings: Collection[int]) -> "Recordings":
        kept = ~np.isin(self.transitions.recording, list(recordings))
        rows = np.cumsum(kept) - 1
        sensors = [
            run._replace(first_row=int(rows[run.first_row]))
            for run in self.sensors
            if kept[run.first_row]
        ]
        transitions, held = take((self.transitions, self.held), kept)
        capacity = min(self.capacity, len(held))
        return self._replace(transitions=transitions, held=held, capacity=capacity, sensors=sensors)
