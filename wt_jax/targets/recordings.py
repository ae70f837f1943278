"""What every kind of target gives."""

from typing import NamedTuple

from wt_jax.data.sensors import SensorRun
from wt_jax.learning.target import Provenance
from wt_jax.sim.robot import ImuMount
from wt_jax.types import Array, Transitions


class Recordings(NamedTuple):
    transitions: Transitions  # as the robot's sensors gave them
    held: Array  # [N] whether a transition is held out
    capacity: int  # a bound on the count of training transitions, the same for every seed
    sensors: list[SensorRun]  # of a walker whose base is not measured
    imu: ImuMount | None  # where those were read, if not at the base's origin
    provenance: Provenance
    report: list[str]  # what was read, kept and left out
