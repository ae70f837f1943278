"""Fitting the simulator's parameters to the target's training data.

A scan finds the delay roughly. Then one value is fitted for each kind of joint, and from there
one for each joint, drawn toward the mean of its kind.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wt_jax.calibration.attribution import noise_variance
from wt_jax.calibration.estimates import Estimate, describe
from wt_jax.calibration.identify import Identified, identify, typical_error
from wt_jax.calibration.parameters import (
    KEYS,
    Unknown,
    prior_covariance,
    unknowns,
    values_of,
    with_values,
)
from wt_jax.config.checking import choices
from wt_jax.config.schema import MAX_DELAY, DomainConfig
from wt_jax.data.splits import windows
from wt_jax.learning.replay import Cases, logged_cases, next_observations, simulate_stretches
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.progress import progress
from wt_jax.sim.channels import SENSOR_NOISE
from wt_jax.sim.domain import history_steps
from wt_jax.tasks.world import World
from wt_jax.types import Array, Domain, Model, UserError, take

STRETCH = 8  # steps
SCANNED_STRETCHES = 32
SQUARES = 5.0  # deviations of a change: a softness under which nearly all errors are squared
TRIED_LOAD = 0.05  # as a share of the robot's mass
FITTED_KEYS = ("noise", *(key for keys in KEYS.values() for key in keys))


class Calibration(NamedTuple):
    domain: DomainConfig
    estimates: list[Estimate]


def check_fixed(world: World) -> None:
    for key in set(world.config.calibration.fixed) - set(FITTED_KEYS):
        raise UserError(f"calibration.fixed: '{key}' is not fitted. {choices(key, FITTED_KEYS)}")


def calibrate(world: World, data: TargetData) -> Calibration:
    robot = world.robot
    source = world.config.source
    settings = world.config.calibration
    cases = _cases(world, data)
    by_step = data.base_is_measured and not settings.over_stretches
    measure = _new_errors if by_step else _stretch_errors
    # What is new in a lingering wrench has a skewed median. Without contacts, the mean is safe.
    softness = SQUARES * (world.config.hidden.has_wrench and not robot.layout.floating)
    bar = progress("calibrating", unit=" batches")

    def errors(domain: DomainConfig, cases: Cases) -> Array:
        bar.update()
        steps = history_steps(robot, domain.delay)
        recent = cases.state._replace(previous=cases.state.previous[:, -steps * robot.substeps :])
        return measure(world, data.scales, world.domain(domain), cases._replace(state=recent))

    def free(by_joint: bool) -> list[Unknown]:
        every = unknowns(robot, source, by_joint)
        return [
            u for u in every if {u.key, u.key.removeprefix("added_")}.isdisjoint(settings.fixed)
        ]

    def fit(
        domain: DomainConfig, chosen: list[Unknown], prior: Array
    ) -> tuple[DomainConfig, Identified]:
        # The scan has chosen among delays that are far apart, so the prior lies around its choice.
        chosen = [u._replace(start=domain.delay) if u.key == "delay" else u for u in chosen]
        found = identify(
            chosen,
            lambda values: errors(with_values(robot, domain, chosen, values), cases),
            settings.iterations,
            values_of(robot, domain, chosen),
            prior,
            softness,
        )
        return with_values(robot, domain, chosen, found.values), found

    by_kind = free(by_joint=False)
    if not by_kind:
        return Calibration(source, [])
    with bar:
        start = source if "delay" in settings.fixed else _scan_delay(world, cases, errors)
        domain, found = fit(start, by_kind, None)
        can_carry = any(u.key == "payload" for u in by_kind)
        load = TRIED_LOAD * float(robot.model.body_mass.sum())
        # A load of nothing has no place to fit, so a search can stall there.
        if can_carry and domain.payload < load / 10:
            loaded, again = fit(start.model_copy(update={"payload": load}), by_kind, None)
            if typical_error(errors(loaded, cases)) < typical_error(errors(domain, cases)):
                domain, found = loaded, again
        by_joint = free(by_joint=True)
        domain = fit(domain, by_joint, prior_covariance(robot, by_joint))[0]
    estimates = describe(robot, domain, by_kind, found.covariance)
    if "noise" not in settings.fixed:
        domain = domain.model_copy(update={"noise": _noise_factor(world, domain, cases)})
        estimates.append(Estimate("noise", domain.noise, domain.noise, np.inf, False))
    # An estimated base comes from the source's dynamics, and so explains part of any payload away.
    biased = () if data.base_is_measured else ("payload", "mass")
    estimates = [
        e._replace(determined=False) if e.name.startswith(biased) else e for e in estimates
    ]
    return Calibration(domain, estimates)


def _cases(world: World, data: TargetData) -> Cases:
    """Stretch after stretch, spread evenly over the training data."""
    rows = windows(data.train, STRETCH, max(world.config.calibration.transitions // STRETCH, 2))
    if not rows.size:
        raise UserError(
            f"Calibration needs stretches of {STRETCH} unbroken steps, and the logs have none. "
            "Record more."
        )
    chosen = data.with_longest_history(np.flatnonzero(~data.held)[rows.T.ravel()])
    return logged_cases(world.robot, chosen, world.key("calibration"))


def _scan_delay(
    world: World, cases: Cases, errors: Callable[[DomainConfig, Cases], Array]
) -> DomainConfig:
    """The source with the best of many delays. A periodic motion has false minima."""
    source = world.config.source
    stretches = np.arange(len(cases.wrench)).reshape(-1, STRETCH)
    few = take(cases, stretches[:: max(len(stretches) // SCANNED_STRETCHES, 1)].ravel())
    delays = [source.delay, *np.arange(0, MAX_DELAY, world.robot.control_dt / 2).tolist()]
    candidates = [source.model_copy(update={"delay": delay}) for delay in delays]
    return min(candidates, key=lambda domain: typical_error(errors(domain, few)))


def _noise_factor(world: World, domain: DomainConfig, cases: Cases) -> float:
    """On `SENSOR_NOISE`, from the joints' speeds. It is a lower bound."""
    speeds = world.robot.layout.groups["dq"]
    predicted = next_observations(world, world.domain(domain), cases)
    error = (predicted - cases.data.next_obs)[:, speeds]
    variance = noise_variance(error, np.arange(len(error)) % STRETCH > 0)
    return float(np.sqrt(np.median(variance))) / SENSOR_NOISE["dq"]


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
