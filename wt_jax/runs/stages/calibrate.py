"""Stage 3: system identification. A domain with intervals, and the hidden variables."""

from typing import NamedTuple

from wt_jax.calibration import fit
from wt_jax.calibration.hidden import Identification, read_hidden
from wt_jax.calibration.plausible import plausibility
from wt_jax.evaluation.match import distance, match
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.runs.stages.estimate import Estimated
from wt_jax.runs.store import Store, stage
from wt_jax.tasks.world import World
from wt_jax.types import Check, Model


class Calibrated(NamedTuple):
    world: World  # with the hidden variables that the data show
    data: TargetData
    policies: tuple[Policy, ...]
    calibration: fit.Calibration
    checks: list[Check]  # of the data and the fit, which every simulator rests on
    digest: str

    @property
    def original(self) -> Policy | None:
        return self.policies[0] if self.policies else None

    @property
    def faults(self) -> list[str]:
        """Why the fit cannot be true of a robot."""
        return [check.text for check in self.checks if check.name == "fit" and not check.passed]


@stage
def calibrate(store: Store, estimated: Estimated) -> Calibrated:
    world, data, policies, *_ = estimated
    read = estimated.digest
    hidden, calibration = store.keep(
        "calibrate", read, Identification, lambda: _identify(world, data, policies)
    )
    world = world.with_hidden(hidden)
    world = world.with_stiction() if calibration.stiction else world
    expected = calibration.centre or world.config.source
    checks = estimated.coverage + plausibility(world.robot, expected, calibration.domain)
    return Calibrated(world, data.of_robot(world.robot), policies, calibration, checks, read)


def _identify(world: World, data: TargetData, policies: tuple[Policy, ...]) -> Identification:
    """A model's own error can pass for a hidden variable. So one is used only if it makes the
    simulator move more as the held-out recordings do."""
    if not world.config.hidden.read:
        return Identification(world.config.hidden, fit.calibrate(world, data))

    def unlikeness(found: Identification) -> float:
        own = world.with_hidden(found.hidden)
        model = Model(own.domain(found.calibration.domain))
        closed_loop = match(own, data.of_robot(own.robot), policies, model)
        return distance(closed_loop) if closed_loop else 0.0

    readings = read_hidden(world, data)
    if not policies:  # nothing can then tell a wrench from the model's error
        readings = readings[:1] + [one for one in readings[1:] if not one.hidden.has_wrench]
    return min(reversed(readings), key=unlikeness) if readings[1:] else readings[0]
