"""What a servo arm needs beyond a walker's fit: its gains' size, and its gearboxes' effects."""

import dataclasses
import itertools

import numpy as np

from wt_jax.calibration.parameters import KEYS, prior_covariance
from wt_jax.calibration.search import STRETCH, Search
from wt_jax.config.schema import DomainConfig
from wt_jax.data.splits import windows
from wt_jax.types import take

KP_FACTORS = 2.0 ** np.arange(-8, 3)
KD_FACTORS = (1.0, 0.25, 0.06)
DELAYS = (0.0, 0.03)  # s
FAR_OFF = 2.5  # the factor from which a scanned gain takes the place of the config's
LEAST_GAIN = 0.02  # share of the held-out error that an effect must remove
FIRST_VALUES = {"backlash": 0.004, "load_friction": 0.1}


def around_scanned_gains(search: Search) -> Search:
    """A servo's gains are seldom logged, and those of its model can be fifty times off."""
    robot = search.world.robot
    start = search.centre
    is_assumed = np.allclose(search.cases.data.command.kp, robot.kp)
    if not is_assumed or search.is_fixed("kp"):
        return search
    kds = KD_FACTORS[: 1 if search.is_fixed("kd") else None]
    delays = (start.delay,) if search.is_fixed("delay") else DELAYS
    best = search.best_of(
        start.model_copy(update=_scaled(start, kp=kp, kd=kd) | {"delay": delay})
        for kp, kd, delay in itertools.product(KP_FACTORS, kds, delays)
    )
    if 1 / FAR_OFF < np.mean(best.kp) / (np.mean(start.kp) + 1e-9) < FAR_OFF:
        return search
    return dataclasses.replace(search, centre=best.model_copy(update={"delay": start.delay}))


def with_stiction(search: Search, domain: DomainConfig) -> tuple[Search, DomainConfig]:
    """Unless the data speak against it. MuJoCo's own friction lets a joint creep to its target,
    which a window hardly shows and a whole motion does."""
    if search.world.config.sim.stiction or search.is_fixed("stiction"):
        return search, domain
    world = search.world.with_stiction()
    sticking = dataclasses.replace(search, world=world, data=search.data.of_robot(world.robot))
    fitted = sticking.fit(domain, sticking.unknowns(by_joint=False))[0]
    return _better((sticking, fitted), (search, domain))


def with_servo_effects(search: Search, domain: DomainConfig) -> tuple[Search, DomainConfig]:
    """Each one that pays. It is tried with one value for all joints, beside each one's friction."""
    robot = search.world.robot
    speeds = np.abs(search.cases.data.obs[:, robot.layout.groups["dq"]])
    for key, value in ({"speed_limit": max(float(speeds.max()), 0.2)} | FIRST_VALUES).items():
        if getattr(domain, key) is not None or search.is_fixed(key):
            continue
        trial = dataclasses.replace(search, centre=search.centre.model_copy(update={key: value}))
        shared = [u for u in trial.unknowns(False) if u.key in (key, "kp", *KEYS["timing"])]
        chosen = shared + [u for u in trial.unknowns(True) if u.key.endswith("joint_friction")]
        start = domain.model_copy(update={key: value})
        fitted = trial.fit(start, chosen, prior_covariance(robot, chosen))[0]
        search, domain = _better((search, domain), (trial, fitted))
    return search, domain


def _better(
    default: tuple[Search, DomainConfig], other: tuple[Search, DomainConfig]
) -> tuple[Search, DomainConfig]:
    """`other` must remove a share of the held-out error."""
    data = default[0].data
    if not windows(take(data.transitions, data.held), STRETCH, 1).size:
        return default
    before, after = (
        np.sqrt(np.square(search.on(np.flatnonzero(data.held)).errors(domain)).mean())
        for search, domain in (default, other)
    )
    return other if after < (1 - LEAST_GAIN) * before - 1e-3 else default


def _scaled(domain: DomainConfig, **factors: float) -> dict[str, float | tuple[float, ...]]:
    scaled = {key: np.multiply(getattr(domain, key), factor) for key, factor in factors.items()}
    return {key: tuple(x.tolist()) if x.ndim else float(x) for key, x in scaled.items()}
