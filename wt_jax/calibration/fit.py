"""Fitting the simulator's parameters to the target's training data.

A scan finds the delay roughly. Then one value is fitted for each kind of joint, and from there
one for each joint, drawn toward the mean of its kind.
"""

from typing import NamedTuple

import numpy as np

from wt_jax.calibration.attribution import noise_variance
from wt_jax.calibration.estimates import Estimate, describe
from wt_jax.calibration.grip import bounded_friction
from wt_jax.calibration.identify import typical_error
from wt_jax.calibration.parameters import KEYS, averaging, prior_covariance
from wt_jax.calibration.search import Search, fits_angles
from wt_jax.calibration.servos import around_scanned_gains, with_servo_effects, with_stiction
from wt_jax.config.checking import choices
from wt_jax.config.schema import DomainConfig
from wt_jax.learning.replay import next_observations
from wt_jax.learning.target import TargetData
from wt_jax.sim.channels import SENSOR_NOISE
from wt_jax.tasks.world import World
from wt_jax.types import UserError

TRIED_LOAD = 0.05  # as a share of the robot's mass
FITTED_KEYS = ("noise", "stiction", *(key for keys in KEYS.values() for key in keys))


class JointFit(NamedTuple):
    domain: DomainConfig
    estimates: list[Estimate]  # of each joint, and of what belongs to none


class Calibration(NamedTuple):
    domain: DomainConfig
    estimates: list[Estimate]  # by kind of joint
    # The last is of `domain`. Any before it lacks the servos' effects, as most simulators do.
    by_joint: tuple[JointFit, ...] = ()
    centre: DomainConfig | None = None  # where the search began: the source, or scanned gains
    stiction: bool = False  # whether the fit turned `sim.stiction` on


def check_fixed(world: World) -> None:
    for key in set(world.config.calibration.fixed) - set(FITTED_KEYS):
        raise UserError(f"calibration.fixed: '{key}' is not fitted. {choices(key, FITTED_KEYS)}")


def calibrate(world: World, data: TargetData) -> Calibration:
    count = world.config.calibration.transitions
    search = Search.over(world, data, np.flatnonzero(~data.held), count)
    if not search.unknowns(by_joint=False):
        return Calibration(world.config.source, [])
    search, domain = fit_by_kind(search)
    fits = [_fit_by_joint(search, domain)]
    if fits_angles(data):
        richer, domain = with_servo_effects(search, fits[0].domain)
        fits += [_fit_by_joint(richer, domain)] if richer is not search else []
        search = richer
    domain, _, estimates = fits[-1]
    if (
        not search.is_fixed("noise")
        and data.train.measured[:, world.robot.layout.groups["dq"]].all()
    ):
        domain = domain.model_copy(update={"noise": _noise_factor(search, domain)})
        estimates.append(Estimate("noise", domain.noise, domain.noise, np.inf, False))
    by_joint = tuple(JointFit(fit.domain, fit.by_joint) for fit in fits)
    is_stiffened = search.world.config.sim != world.config.sim
    return Calibration(domain, estimates, by_joint, search.centre, is_stiffened)


def fit_by_kind(search: Search) -> tuple[Search, DomainConfig]:
    """One value for each kind of joint, and the search that goes on from there."""
    if fits_angles(search.data):
        search = around_scanned_gains(search)
    chosen = search.unknowns(by_joint=False)
    start = search.scan_delay(search.centre)
    fits = [search.fit(start, chosen)[0]]
    can_carry = any(unknown.key == "payload" for unknown in chosen)
    load = TRIED_LOAD * float(search.world.robot.model.body_mass.sum())
    # A load of nothing has no place to fit, so a search can stall there.
    if can_carry and fits[0].payload < load / 10:
        fits.append(search.fit(start.model_copy(update={"payload": load}), chosen)[0])
    best = min(fits, key=lambda domain: typical_error(search.errors(domain)))
    return with_stiction(search, best) if fits_angles(search.data) else (search, best)


class _Described(NamedTuple):
    domain: DomainConfig
    by_joint: list[Estimate]
    by_kind: list[Estimate]


def _fit_by_joint(search: Search, start: DomainConfig) -> _Described:
    robot = search.world.robot
    each = search.unknowns(by_joint=True)
    kinds = search.unknowns(by_joint=False)
    domain, found = search.fit(start, each, prior_covariance(robot, each))
    means = averaging(kinds, each)
    by_joint = describe(robot, domain, each, found.covariance)
    by_kind = describe(robot, domain, kinds, means @ found.covariance @ means.T)
    qualified = {one.name: _qualified(search, domain, one) for one in by_kind}
    return _Described(
        domain,
        [
            qualified[one.name] if one.name.startswith(KEYS["rigid_body"]) else one
            for one in by_joint
        ],
        list(qualified.values()),
    )


def _qualified(search: Search, domain: DomainConfig, estimate: Estimate) -> Estimate:
    """With what the spread between windows cannot show."""
    if estimate.name == "friction":
        return bounded_friction(search, domain, estimate)
    # An estimated base comes from the source's dynamics, and so explains part of any payload away.
    if not search.data.base_is_measured and estimate.name.startswith(("payload", "mass")):
        return estimate._replace(determined=False)
    return estimate


def _noise_factor(search: Search, domain: DomainConfig) -> float:
    """On `SENSOR_NOISE`, from the joints' speeds. It is a lower bound."""
    world = search.world
    speeds = world.robot.layout.groups["dq"]
    predicted = next_observations(world, world.domain(domain), search.cases)
    error = (predicted - search.cases.data.next_obs)[:, speeds]
    variance = noise_variance(error, np.arange(len(error)) % search.rows.shape[1] > 0)
    return float(np.sqrt(np.median(variance))) / SENSOR_NOISE["dq"]
