"""The search for the parameters under which the simulator best predicts some transitions."""

import dataclasses
from collections.abc import Callable

import numpy as np

from wt_jax.calibration.identify import Identified, identify, typical_error
from wt_jax.calibration.parameters import Unknown, unknowns, values_of, with_values
from wt_jax.config.schema import MAX_DELAY, DomainConfig
from wt_jax.data.splits import windows
from wt_jax.learning.replay import Cases, logged_cases, next_observations, simulate_stretches
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.sim.domain import history_steps
from wt_jax.tasks.world import World
from wt_jax.types import Array, Domain, Model, UserError, take

STRETCH = 8  # steps
SCANNED_STRETCHES = 32
SQUARES = 5.0  # deviations of a change: a softness under which nearly all errors are squared


@dataclasses.dataclass(frozen=True)
class Search:
    world: World
    data: TargetData
    cases: Cases  # stretch after stretch
    on_batch: Callable[[], object]

    def unknowns(self, by_joint: bool) -> list[Unknown]:
        """Those that the user has not fixed."""
        config = self.world.config
        return [
            unknown
            for unknown in unknowns(self.world.robot, config.source, by_joint)
            if {unknown.key, unknown.key.removeprefix("added_")}.isdisjoint(
                config.calibration.fixed
            )
        ]

    def errors(self, domain: DomainConfig) -> Array:
        """[transitions, measured channels]"""
        world = self.world
        self.on_batch()
        substeps = history_steps(world.robot, domain.delay) * world.robot.substeps
        recent = self.cases.state._replace(previous=self.cases.state.previous[:, -substeps:])
        by_step = self.data.base_is_measured and not world.config.calibration.over_stretches
        measure = _new_errors if by_step else _stretch_errors
        cases = self.cases._replace(state=recent)
        return measure(world, self.data.scales, world.domain(domain), cases)

    def scan_delay(self, start: DomainConfig) -> DomainConfig:
        """`start` with the best of many delays. A periodic motion has false minima."""
        if "delay" in self.world.config.calibration.fixed:
            return start
        stretches = np.arange(len(self.cases.wrench)).reshape(-1, STRETCH)
        few = stretches[:: max(len(stretches) // SCANNED_STRETCHES, 1)].ravel()
        rough = dataclasses.replace(self, cases=take(self.cases, few))
        delays = [start.delay, *np.arange(0, MAX_DELAY, self.world.robot.control_dt / 2).tolist()]
        candidates = [start.model_copy(update={"delay": delay}) for delay in delays]
        return min(candidates, key=lambda domain: typical_error(rough.errors(domain)))

    def fit(
        self, domain: DomainConfig, chosen: list[Unknown], prior: Array = None
    ) -> tuple[DomainConfig, Identified]:
        """From `domain`, which also gives all but the `chosen` unknowns."""
        robot = self.world.robot
        config = self.world.config
        # The scan has chosen among delays that are far apart, so the prior lies around its choice.
        chosen = [u._replace(start=domain.delay) if u.key == "delay" else u for u in chosen]
        # What is new in a lingering wrench has a skewed median. Without contacts, the mean is safe.
        softness = SQUARES * (config.hidden.has_wrench and not robot.layout.floating)
        found = identify(
            chosen,
            lambda values: self.errors(with_values(robot, domain, chosen, values)),
            config.calibration.iterations,
            values_of(robot, domain, chosen),
            prior,
            softness,
        )
        return with_values(robot, domain, chosen, found.values), found


def spread_cases(world: World, data: TargetData, rows: Array, count: int) -> Cases:
    """About `count` of the transitions `rows`, as stretches that are spread evenly over them."""
    stretches = windows(take(data.transitions, rows), STRETCH, max(count // STRETCH, 2))
    if not stretches.size:
        raise UserError(
            f"Calibration needs stretches of {STRETCH} unbroken steps, and the logs have none. "
            "Record more."
        )
    chosen = data.with_longest_history(rows[stretches.T.ravel()])
    return logged_cases(world.robot, chosen, world.key("calibration"))


def scaled_errors(scales: Scales, predicted: Array, cases: Cases) -> Array:
    """[..., measured channels], each over the deviation of its one-step change."""
    return (predicted - cases.data.next_obs)[..., scales.channels] / scales.change_std


def _new_errors(world: World, scales: Scales, domain: Domain, cases: Cases) -> Array:
    """Each one-step error, less the part of the one before that is expected to last.

    A wrench that lingers is correlated with the state that it caused, which would bias the fit.
    """
    error = scaled_errors(scales, next_observations(world, domain, cases), cases)
    error = error.reshape(-1, STRETCH, error.shape[-1])
    return np.concatenate(error[:, 1:] - world.config.hidden.wrench_correlation * error[:, :-1])


def _stretch_errors(world: World, scales: Scales, domain: Domain, cases: Cases) -> Array:
    """Errors along whole stretches. One step hides a payload if the base is estimated or tall."""
    cases = take(cases, np.arange(len(cases.wrench)).reshape(-1, STRETCH).T)
    predicted = simulate_stretches(world, Model(domain), cases)[0]
    return np.concatenate(scaled_errors(scales, predicted, cases).swapaxes(0, 1))
