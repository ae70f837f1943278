"""The IMU's tilt, the encoders' offsets and the give of gears and feet, from an even floor.

Each loaded sphere gives the IMU's height. Errors make these disagree with each other and with the
accelerometer. They are small, so the disagreement is linear in them, and the true height can be
eliminated. The feet's damping and each stretch's slope are fitted too, and thrown away.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from wt_jax.estimation.banded import Equations, residual_products
from wt_jax.estimation.limbs import UP
from wt_jax.estimation.records import SensorErrors
from wt_jax.estimation.smoother import (
    ANY_HEIGHT,
    ANY_SPEED,
    HEIGHT,
    LEVEL_WALK,
    VELOCITY,
    ImuPath,
    inertial_equations,
    rising_equations,
)
from wt_jax.estimation.support import Support

# Deviations of what is fitted.
TILT = 0.02  # rad
HEADING = 1e-4  # rad: a turn about the vertical moves no height, so it is held at zero
OFFSET = 0.01  # rad
GEAR_GIVE = 1e-3  # rad / N m, of all joints together
GEAR_SPREAD = 2e-4  # rad / N m, between joints
FOOT_GIVE = 0.005  # m under a load of 1
FOOT_LAG = 1e-4  # m s
SLOPE = 0.003  # rad

SOLE_NOISE = 2e-4  # m × √s
UNEVEN = 7e-4  # m: where its own best fit leaves this much, a stretch counts half
BUMPY = 0.003  # m: and from here not at all
ENOUGH = 60.0  # s; more adds no certainty, as the errors that are left repeat with each stride
SWINGING = 0.2  # m/s: a faster foot is in the air, whatever its torques suggest
UPRIGHT = 0.8  # the cosine of the base's tilt, below which more than the feet may touch
ROCKING = 0.012  # m between a foot's spheres, from which it is on its heel, toe or edge


class FloorEvidence(NamedTuple):
    """One stretch's cost is c `products` c, where c is the unknowns and then -1."""

    products: np.ndarray
    precision: float  # of all its spheres and rows together
    seconds: float
    up: np.ndarray  # [3] along the usual vertical, in the IMU's frame


def floor_evidence(support: Support, path: ImuPath) -> FloorEvidence:
    dt = support.dt
    columns = _columns(support, path.velocity)
    upright = support.posture.rotation[:, 2, 2] > UPRIGHT
    trust = _flat_trust(support) * (path.slip < SWINGING) * upright[:, None]
    precision = (trust / SOLE_NOISE**2 + 1 / ANY_HEIGHT**2) * dt
    weight = precision.sum(1)
    mean = np.einsum("tp,tpk->tk", precision, columns) / weight[:, None]
    spread = (np.sqrt(precision)[..., None] * (columns - mean[:, None])).reshape(-1, mean.shape[1])
    motion = [
        *inertial_equations(support, slice(2, 3)),
        rising_equations(np.full(len(mean) - 1, LEVEL_WALK), dt),
        Equations({(0, VELOCITY): 1}, np.zeros((len(mean), 1)), dt / ANY_SPEED**2),
    ]
    last = np.eye(mean.shape[1])[-1]
    system = [equations._replace(target=equations.target * last) for equations in motion]
    system.append(Equations({(0, HEIGHT): 1}, mean, weight))
    products = spread.T @ spread + residual_products(system)

    # The slope comes first among the columns, and is this stretch's own.
    coupling = products[2:, :2]
    of_slope = products[:2, :2] + np.eye(2) / SLOPE**2
    products = products[2:, 2:] - coupling @ np.linalg.solve(of_slope, coupling.T)
    up = upright @ support.posture.imu.rotation[:, 2]
    return FloorEvidence(products, precision.sum(), len(mean) * dt, up)


def fit_to_floors(floors: list[FloorEvidence], errors: SensorErrors) -> SensorErrors:
    """`errors`, with the tilt, the offsets and the give filled in."""
    joints = len(errors.encoder_offset)
    up = np.sum([floor.up for floor in floors], 0)
    up /= np.linalg.norm(up) or 1
    covariance = block_diag(
        TILT**2 * (np.eye(3) - np.outer(up, up)) + HEADING**2 * np.outer(up, up),
        OFFSET**2 * np.eye(joints),
        GEAR_GIVE**2 + GEAR_SPREAD**2 * np.eye(joints),
        np.diag([FOOT_GIVE**2, FOOT_LAG**2]),
    )
    prior = np.linalg.inv(covariance)
    products = sum(floor.products * _evenness(floor, prior) for floor in floors)
    share = min(1, ENOUGH / sum(floor.seconds for floor in floors))
    values = _best_fit(share * np.asarray(products), prior)
    tilt, offset, gear_give, foot = np.split(values, np.cumsum([3, joints, joints]))
    return errors._replace(
        imu_tilt=tilt,
        encoder_offset=offset,
        gear_give=gear_give,
        foot_give=float(foot[0]),
    )


def _best_fit(products: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return np.linalg.solve(products[:-1, :-1] + prior, products[:-1, -1])


def _evenness(floor: FloorEvidence, prior: np.ndarray) -> float:
    """From 1 down to 0. It falls steeply, since bumps bias the fit and do not average out."""
    combination = np.append(_best_fit(floor.products, prior), -1)
    mean_square = combination @ floor.products @ combination / floor.precision
    return (mean_square < BUMPY**2) / (1 + (mean_square / UNEVEN**2) ** 2)


def _flat_trust(support: Support) -> np.ndarray:
    """[T, P] equal among a flat foot's spheres, as favouring the lowest would favour errors."""
    trust = []
    for sole, firmness in zip(support.posture.soles, support.firmness.T, strict=True):
        heights = sole.points[..., 2]
        flat = np.ptp(heights, axis=1) < ROCKING
        trust += [firmness * flat / heights.shape[1]] * heights.shape[1]
    return np.stack(trust, 1)


def _columns(support: Support, velocity: np.ndarray) -> np.ndarray:
    """[T, P, unknowns + 1] what each unknown adds to the height that a sphere gives, and that."""
    imu = support.posture.imu
    travel = np.cumsum(velocity, 0) * support.dt
    spheres = []
    for sole, load in zip(support.posture.soles, support.loads.T, strict=True):
        by_foot = np.stack([load, np.gradient(load, support.dt)], 1)
        for index in range(sole.points.shape[1]):
            point = sole.points[:, index]
            reach = point - imu.pos
            by_slope = (travel + reach)[:, :2]
            by_tilt = np.einsum("ti,tik->tk", np.cross(UP, reach), imu.rotation)
            by_offset = np.zeros_like(support.torque)
            by_offset[:, sole.joints] -= sole.jacobian[:, index, :, 2]
            by_offset[:, imu.joints] += imu.jacobian(point)[..., 2]
            by_gears = by_offset * support.torque
            height = -reach[:, 2:]
            spheres.append(np.hstack([by_slope, by_tilt, by_offset, by_gears, by_foot, height]))
    return np.stack(spheres, 1)
