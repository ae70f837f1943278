"""The search for the parameters under which the simulator best predicts some transitions."""

import dataclasses
import functools
from collections.abc import Callable, Iterable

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
WINDOW = 24  # steps over which a servo arm is fitted
SCANNED_STRETCHES = 32
# In deviations of a change, the softness under which errors are squared.
SQUARES = 5.0  # nearly all
FREE_MOTION = 0.4  # those of a servo arm, but for where it touched its table


@dataclasses.dataclass(frozen=True)
class Search:
    world: World
    data: TargetData
    rows: Array  # [stretches, steps] of the data's transitions
    centre: DomainConfig  # what is expected before any fit
    on_batch: Callable[[], object]

    @classmethod
    def over(
        cls, world: World, data: TargetData, rows: Array, count: int, on_batch: Callable[[], object]
    ) -> "Search":
        """On `count // STRETCH` stretches of the transitions `rows`."""
        chosen = _spread(data, rows, max(count // STRETCH, 2))
        return cls(world, data, chosen, world.config.source, on_batch)

    def on(self, rows: Array) -> "Search":
        """The same search, on as many stretches of other transitions."""
        chosen = _spread(self.data, rows, len(self.rows))
        return dataclasses.replace(self, rows=chosen)

    @functools.cached_property
    def cases(self) -> Cases:
        """Stretch after stretch."""
        chosen = self.data.with_longest_history(self.rows.ravel())
        return logged_cases(self.world.robot, chosen, self.world.key("calibration"))

    @property
    def rough(self) -> "Search":
        """On a few of its stretches."""
        return dataclasses.replace(
            self, rows=self.rows[:: max(len(self.rows) // SCANNED_STRETCHES, 1)]
        )

    def is_fixed(self, key: str) -> bool:
        """By the user."""
        return not {key, key.removeprefix("added_")}.isdisjoint(self.world.config.calibration.fixed)

    def unknowns(self, by_joint: bool) -> list[Unknown]:
        every = unknowns(self.world.robot, self.centre, by_joint)
        return [unknown for unknown in every if not self.is_fixed(unknown.key)]

    def errors(self, domain: DomainConfig) -> Array:
        """[transitions, channels]"""
        world = self.world
        self.on_batch()
        substeps = history_steps(world.robot, domain.delay) * world.robot.substeps
        recent = self.cases.state._replace(previous=self.cases.state.previous[:, -substeps:])
        cases = self.cases._replace(state=recent)
        inputs = (world, self.data.scales, world.domain(domain), cases, self.rows.shape[1])
        if fits_angles(self.data):
            return _stretch_errors(*inputs)[:, world.robot.layout.groups["q"]]
        by_step = self.data.base_is_measured and not world.config.calibration.over_stretches
        return _new_errors(*inputs) if by_step else _stretch_errors(*inputs)

    def scan_delay(self, start: DomainConfig) -> DomainConfig:
        """`start` with the best of many delays. A periodic motion has false minima."""
        if self.is_fixed("delay"):
            return start
        delays = [start.delay, *np.arange(0, MAX_DELAY, self.world.robot.control_dt / 2).tolist()]
        return self.best_of(start.model_copy(update={"delay": delay}) for delay in delays)

    def best_of(self, candidates: Iterable[DomainConfig]) -> DomainConfig:
        rough = self.rough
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
        has_wrench = config.hidden.has_wrench and not robot.layout.floating
        softness = FREE_MOTION if fits_angles(self.data) else SQUARES * has_wrench
        found = identify(
            chosen,
            lambda values: self.errors(with_values(robot, domain, chosen, values)),
            config.calibration.iterations,
            values_of(robot, domain, chosen),
            prior,
            softness,
        )
        return with_values(robot, domain, chosen, found.values), found


def fits_angles(data: TargetData) -> bool:
    """Over windows, for an arm whose speeds are too rough for single steps."""
    layout = data.robot.layout
    return not (layout.floating or data.train.measured[:, layout.groups["dq"]].all())


def _spread(data: TargetData, rows: Array, count: int) -> Array:
    """[at most count, steps] of `rows`: evenly over them, or over an arm's motion."""
    own = take(data.transitions, rows)
    if fits_angles(data) and (every := windows(own, WINDOW, len(rows))).size:
        travel = np.ptp(own.command.target[every[:: WINDOW // 4], -1], axis=0).sum(-1)
        weight = np.cumsum(np.sqrt(travel + 1e-4))
        chosen = np.searchsorted(weight, np.linspace(0, weight[-1], count + 2)[1:-1])
        return rows[every.T[np.unique(chosen)]]
    if not (stretches := windows(own, STRETCH, count)).size:
        raise UserError(
            f"Calibration needs stretches of {STRETCH} unbroken steps, and the logs have none. "
            "Record more."
        )
    return rows[stretches.T]


def scaled_errors(scales: Scales, predicted: Array, cases: Cases) -> Array:
    """[..., measured channels], each over the deviation of its one-step change."""
    return (predicted - cases.data.next_obs)[..., scales.channels] / scales.change_std


def _new_errors(world: World, scales: Scales, domain: Domain, cases: Cases, steps: int) -> Array:
    """Each one-step error, less the part of the one before that is expected to last.

    A wrench that lingers is correlated with the state that it caused, which would bias the fit.
    """
    error = scaled_errors(scales, next_observations(world, domain, cases), cases)
    error = error.reshape(-1, steps, error.shape[-1])
    return np.concatenate(error[:, 1:] - world.config.hidden.wrench_correlation * error[:, :-1])


def _stretch_errors(
    world: World, scales: Scales, domain: Domain, cases: Cases, steps: int
) -> Array:
    """Errors along whole stretches. One step hides a payload if the base is estimated or tall."""
    cases = take(cases, np.arange(len(cases.wrench)).reshape(-1, steps).T)
    predicted = simulate_stretches(world, Model(domain), cases)[0]
    return np.concatenate(scaled_errors(scales, predicted, cases).swapaxes(0, 1))
