"""Fitting the simulator's parameters to the target's training data.

A scan finds the delay roughly. Then one value is fitted for each kind of joint, and from there
one for each joint, drawn toward the mean of its kind.
"""

from typing import NamedTuple

import numpy as np

from wt_jax.calibration.attribution import noise_variance
from wt_jax.calibration.estimates import Estimate, describe
from wt_jax.calibration.identify import Identified, typical_error
from wt_jax.calibration.parameters import KEYS, prior_covariance
from wt_jax.calibration.search import STRETCH, Search, spread_cases
from wt_jax.config.checking import choices
from wt_jax.config.schema import DomainConfig
from wt_jax.learning.replay import Cases, next_observations
from wt_jax.learning.target import TargetData
from wt_jax.progress import progress
from wt_jax.sim.channels import SENSOR_NOISE
from wt_jax.tasks.world import World
from wt_jax.types import UserError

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
    settings = world.config.calibration
    cases = spread_cases(world, data, np.flatnonzero(~data.held), settings.transitions)
    with progress("calibrating", unit=" batches") as bar:
        search = Search(world, data, cases, bar.update)
        by_kind = search.unknowns(by_joint=False)
        if not by_kind:
            return Calibration(world.config.source, [])
        domain, found = fit_by_kind(search)
        by_joint = search.unknowns(by_joint=True)
        domain = search.fit(domain, by_joint, prior_covariance(robot, by_joint))[0]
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


def fit_by_kind(search: Search) -> tuple[DomainConfig, Identified]:
    """One value for each kind of joint."""
    chosen = search.unknowns(by_joint=False)
    start = search.scan_delay(search.world.config.source)
    fits = [search.fit(start, chosen)]
    can_carry = any(unknown.key == "payload" for unknown in chosen)
    load = TRIED_LOAD * float(search.world.robot.model.body_mass.sum())
    # A load of nothing has no place to fit, so a search can stall there.
    if can_carry and fits[0][0].payload < load / 10:
        fits.append(search.fit(start.model_copy(update={"payload": load}), chosen))
    return min(fits, key=lambda fit: typical_error(search.errors(fit[0])))


def _noise_factor(world: World, domain: DomainConfig, cases: Cases) -> float:
    """On `SENSOR_NOISE`, from the joints' speeds. It is a lower bound."""
    speeds = world.robot.layout.groups["dq"]
    predicted = next_observations(world, world.domain(domain), cases)
    error = (predicted - cases.data.next_obs)[:, speeds]
    variance = noise_variance(error, np.arange(len(error)) % STRETCH > 0)
    return float(np.sqrt(np.median(variance))) / SENSOR_NOISE["dq"]
