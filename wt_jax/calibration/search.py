"""The search for the parameters under which the simulator best predicts some transitions."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from wt_jax.calibration.identify import Identified, identify, typical_error
from wt_jax.calibration.parameters import Unknown, unknowns, values_of, with_values
from wt_jax.config.schema import MAX_DELAY, DomainConfig
from wt_jax.data.splits import windows
from wt_jax.learning.replay import Cases, logged_cases, simulate_in_each
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.sim.domain import history_steps
from wt_jax.tasks.world import World
from wt_jax.types import Array, UserError, take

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

    @classmethod
    def over(cls, world: World, data: TargetData, rows: Array, count: int) -> "Search":
        """On `count // STRETCH` stretches of the transitions `rows`."""
        chosen = _spread(data, rows, max(count // STRETCH, 2))
        return cls(world, data, chosen, world.config.source)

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
        return self.errors_in_each([domain])[0]

    def errors_in_each(self, domains: Sequence[DomainConfig]) -> Array:
        """[domains, transitions, channels] along whole stretches, or of each step alone.

        One step hides a payload if the base is estimated or tall.
        """
        world = self.world
        over_stretches = (
            fits_angles(self.data)
            or not self.data.base_is_measured
            or world.config.calibration.over_stretches
        )
        rows = np.arange(self.rows.size).reshape(self.rows.shape if over_stretches else (-1, 1))
        cases = take(self._with_history_for(max(domain.delay for domain in domains)), rows.T)
        predicted = simulate_in_each(world, [world.domain(domain) for domain in domains], cases)
        errors = scaled_errors(self.data.scales, predicted, cases).swapaxes(1, 2)
        errors = errors.reshape(len(domains), *self.rows.shape, -1)
        if fits_angles(self.data):
            errors = errors[..., world.robot.layout.groups["q"]]
        if not over_stretches:
            # A wrench that lingers is correlated with the state that it caused, and would bias
            # the fit. So each error loses the part of the one before that is expected to last.
            errors = errors[:, :, 1:] - world.config.hidden.wrench_correlation * errors[:, :, :-1]
        return errors.reshape(len(domains), -1, errors.shape[-1])

    def _with_history_for(self, delay: float) -> Cases:
        robot = self.world.robot
        state = self.cases.state
        recent = state.previous[:, -history_steps(robot, delay) * robot.substeps :]
        return self.cases._replace(state=state._replace(previous=recent))

    def scan_delay(self, start: DomainConfig) -> DomainConfig:
        """`start` with the best of many delays. A periodic motion has false minima."""
        if self.is_fixed("delay"):
            return start
        delays = [start.delay, *np.arange(0, MAX_DELAY, self.world.robot.control_dt / 2).tolist()]
        return self.best_of(start.model_copy(update={"delay": delay}) for delay in delays)

    def best_of(self, candidates: Iterable[DomainConfig]) -> DomainConfig:
        domains = list(candidates)
        return domains[np.argmin(list(map(typical_error, self.rough.errors_in_each(domains))))]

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

        def errors(values: Array) -> Array:
            return self.errors_in_each([with_values(robot, domain, chosen, x) for x in values])

        initial = values_of(robot, domain, chosen)
        found = identify(chosen, errors, config.calibration.iterations, initial, prior, softness)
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
