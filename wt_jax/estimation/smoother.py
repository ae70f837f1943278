"""The base's velocity and height: the accelerometer links the rows, and loaded feet are at rest.

The unknowns of each row are the IMU's velocity and height, and a drift that takes up what is left
of the errors in the acceleration. Along the world's axes they separate into banded problems.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.banded import Equations, solve
from wt_jax.estimation.contact import TOUCHING
from wt_jax.estimation.limbs import apply
from wt_jax.estimation.records import BaseMotion, SensorErrors
from wt_jax.estimation.support import Support, find_support
from wt_jax.sim.robot import ImuMount, Robot

VELOCITY, DRIFT, HEIGHT = range(3)

WINDOW = 60.0  # s that are solved at once
MARGIN = 4.0  # s on either side of a window, solved and left out
REWEIGHTINGS = 3

# Noise is given as a density, so that it means the same at every rate.
ACCEL_NOISE = 0.015  # m/s in √s
ALIASING = 0.2  # the share of a jump between two readings by which their mean may be wrong
DRIFT_WALK = 0.03  # m/s² in √s
FOOT_NOISE = 0.009  # m/s × √s
HEIGHT_NOISE = 3e-4  # m × √s
LEVEL_WALK = 5e-4  # m in √s, of a flat floor
ROUGH_WALK = 1.0  # more of that for each metre between the stance feet's heights
FLAT = 0.003  # m between the stance feet's heights that soft feet explain
ROUGH_SPAN = 2.0  # s over which those heights are averaged

SLIPPING = 0.05  # m/s, at which a foot counts half
SLIP_SPAN = 0.02  # s over which a foot's velocity is averaged to tell

# Deviations that only keep the problem well posed while no foot is down.
ANY_SPEED = 10.0  # m/s × √s
ANY_DRIFT = 1.0  # m/s² × √s
ANY_HEIGHT = 0.1  # m × √s


class ImuPath(NamedTuple):
    velocity: np.ndarray  # [T, 3] along the world's axes
    height: np.ndarray  # [T]
    slip: np.ndarray  # [T, P] each sphere's speed over the ground


def estimate(
    robot: Robot, log: SensorLog, imu: ImuMount | None, errors: SensorErrors | None = None
) -> BaseMotion:
    """The base's motion at each row of `log`, which is as recorded, with `errors` still in it."""
    errors = errors or SensorErrors.zero(len(robot.layout.joints))
    window = round(WINDOW / log.dt)
    margin = round(MARGIN / log.dt)
    parts = []
    for start in range(0, len(log.time), window):
        first = max(start - margin, 0)
        rows = log.rows(first, start + window + margin)
        motion = _base_motion(find_support(robot, rows, imu, errors))
        parts.append([signal[start - first :][:window] for signal in motion])
    return BaseMotion._make(np.concatenate(signal) for signal in zip(*parts, strict=True))


def smooth(support: Support) -> ImuPath:
    dt = support.dt
    level = inertial_equations(support, slice(2))
    upward = inertial_equations(support, slice(2, 3)) + _height_equations(support)
    span = 1 + 2 * round(SLIP_SPAN / 2 / dt)
    trust = support.trust
    for _ in range(1 + REWEIGHTINGS):
        precision = trust * dt / FOOT_NOISE**2
        weight = precision.sum(1) + dt / ANY_SPEED**2
        mean = np.einsum("tp,tpi->ti", precision, support.odometry) / weight[:, None]
        xy = solve([*level, Equations({(0, VELOCITY): 1}, mean[:, :2], weight)])
        z = solve([*upward, Equations({(0, VELOCITY): 1}, mean[:, 2:], weight)])
        velocity = np.concatenate([xy[:, VELOCITY], z[:, VELOCITY]], 1)
        sliding = uniform_filter1d(support.odometry - velocity[:, None], span, axis=0)
        slip = np.linalg.norm(sliding, axis=-1)
        trust = support.trust / (1 + (slip / SLIPPING) ** 2)
    return ImuPath(velocity, z[:, HEIGHT, 0], slip)


def inertial_equations(support: Support, axes: slice) -> list[Equations]:
    """v[t + 1] - v[t] = dt (acceleration - drift), for a drift that changes slowly."""
    dt = support.dt
    acceleration = support.posture.acceleration[:, axes]
    change = dt * (acceleration[1:] + acceleration[:-1]) / 2
    jump = (np.diff(acceleration, axis=0) ** 2).mean(1)
    if support.accel_is_mean:
        change = dt * acceleration[1:]
        jump = 0 * jump
    variance = ACCEL_NOISE**2 * dt + (ALIASING * dt) ** 2 * uniform_filter1d(jump, 3)
    return [
        Equations({(1, VELOCITY): 1, (0, VELOCITY): -1, (0, DRIFT): dt}, change, 1 / variance),
        Equations({(1, DRIFT): 1, (0, DRIFT): -1}, np.zeros_like(change), 1 / (DRIFT_WALK**2 * dt)),
        Equations({(0, DRIFT): 1}, np.zeros_like(acceleration), dt / ANY_DRIFT**2),
    ]


def rising_equations(walk: np.ndarray, dt: float) -> Equations:
    """The height follows the velocity, over a floor whose level wanders by `walk` [T - 1]."""
    factors = {(1, HEIGHT): 1, (0, HEIGHT): -1, (0, VELOCITY): -dt / 2, (1, VELOCITY): -dt / 2}
    return Equations(factors, np.zeros((len(walk), 1)), 1 / (walk**2 * dt))


def _roughness(support: Support) -> np.ndarray:
    """[T] how far the stance feet's heights differ, as a mean over the seconds around each row."""
    down = support.loads > 2 * TOUCHING
    several = down.sum(1) > 1
    step = (support.posture.clearances() * down).max(1) * several
    span = round(ROUGH_SPAN / support.dt)
    total, share = uniform_filter1d(np.stack([step, several]), span, axis=1)
    return total / np.maximum(share, 0.01)


def _height_equations(support: Support) -> list[Equations]:
    """The lowest foot is on the floor while any foot is loaded."""
    height = support.posture.imu.pos[:, 2] - support.floor
    standing = (support.loads > TOUCHING).any(1)
    weight = support.dt / np.where(standing, HEIGHT_NOISE, ANY_HEIGHT) ** 2
    walk = LEVEL_WALK + ROUGH_WALK * np.maximum(_roughness(support) - FLAT, 0)
    return [
        Equations({(0, HEIGHT): 1}, height[:, None], weight),
        rising_equations(walk[1:], support.dt),
    ]


def _base_motion(support: Support) -> BaseMotion:
    posture = support.posture
    path = smooth(support)
    return BaseMotion(
        lin_vel=apply(posture.rotation.mT, path.velocity - support.imu_swing),
        height=path.height - posture.imu.pos[:, 2],
    )
