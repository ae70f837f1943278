"""The ground's friction, which feet that never slip show only a lower bound of."""

import numpy as np

from wt_jax.calibration.estimates import Estimate
from wt_jax.calibration.identify import typical_error
from wt_jax.calibration.search import Search
from wt_jax.config.schema import DomainConfig
from wt_jax.sim.channels import split
from wt_jax.sim.robot import Robot
from wt_jax.types import Transitions

SHOWS = 0.02  # the share by which twice the friction must raise the error, where feet slip
LOADED = 0.5  # g, from which the feet carry the robot
QUANTILE = 0.98


def bounded_friction(search: Search, domain: DomainConfig, estimate: Estimate) -> Estimate:
    """`estimate` as it is, if more friction would fit worse."""
    rougher = domain.model_copy(update={"friction": 2 * domain.friction})
    here, there = (typical_error(search.errors(one)) for one in (domain, rougher))
    if there > (1 + SHOWS) * here:
        return estimate
    data = search.data
    used = used_friction(search.world.robot, data.train) if data.base_is_measured else 0.0
    return estimate._replace(low=min(used, estimate.low), high=np.inf, determined=False)


def used_friction(robot: Robot, data: Transitions) -> float:
    """The ground's force along it over that across it, from the base's acceleration."""
    before, after = (split(robot.layout, obs) for obs in (data.obs, data.next_obs))
    weight = -robot.model.opt.gravity[2]
    turning = np.cross(before["gyro"], before["lin_vel"])
    acceleration = (after["lin_vel"] - before["lin_vel"]) / robot.control_dt + turning
    force = acceleration / weight - before["gravity"]
    normal = -(force * before["gravity"]).sum(-1)
    along = np.linalg.norm(np.cross(force, before["gravity"]), axis=-1)
    loaded = normal > LOADED
    return float(np.quantile(along[loaded] / normal[loaded], QUANTILE)) if loaded.any() else 0.0
