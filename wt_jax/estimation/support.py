"""Which spheres rest on the ground, and what each then says of the IMU's motion."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.contact import SMOOTHING, TOUCHING, foot_loads
from wt_jax.estimation.limbs import Posture, find_posture
from wt_jax.estimation.records import SensorErrors, remove_sensor_errors
from wt_jax.sim.robot import ImuMount, Robot

SETTLING = 0.02  # s after touchdown and before lift-off in which a foot does not count
SOLE_DEPTH = 0.004  # m above a foot's lowest sphere, at which another counts for little


class Support(NamedTuple):
    """A posture, and how the ground holds it. P counts the spheres of all feet."""

    posture: Posture
    dt: float
    accel_is_mean: bool
    torque: np.ndarray  # [T, J] smoothed as the loads are; zero where it is not logged
    loads: np.ndarray  # [T, feet]
    firmness: np.ndarray  # [T, feet] how surely each foot is at rest, from 0 to 1
    trust: np.ndarray  # [T, P] the firmness, shared among each foot's lowest spheres
    imu_swing: np.ndarray  # [T, 3] the IMU's velocity less the base's
    odometry: np.ndarray  # [T, P, 3] the IMU's velocity if that sphere is at rest
    floor: np.ndarray  # [T] the floor's height under the lowest foot, from the base's origin


def find_support(
    robot: Robot, log: SensorLog, imu: ImuMount | None, errors: SensorErrors
) -> Support:
    log = remove_sensor_errors(log, errors)
    torque = np.zeros_like(log.q)
    if log.torque is not None:
        torque = gaussian_filter1d(log.torque, SMOOTHING / log.dt, axis=0)
    twist = errors.gear_give * torque
    log = log._replace(q=log.q - twist, dq=log.dq - np.gradient(twist, log.dt, axis=0))
    posture = find_posture(robot, log, imu)
    loads = foot_loads(robot, log, posture)
    settled = minimum_filter1d(loads, 1 + 2 * round(SETTLING / log.dt), axis=0)
    firmness = np.clip(settled / TOUCHING - 1, 0, 1)
    place = posture.imu.pos
    imu_swing = posture.velocity(place, posture.imu.jacobian(place), log.dq[:, posture.imu.joints])
    swings = [
        posture.velocity(sole.points[:, sphere], sole.jacobian[:, sphere], log.dq[:, sole.joints])
        for sole in posture.soles
        for sphere in range(sole.points.shape[1])
    ]
    sinking = errors.foot_give * np.maximum(loads, 0)
    return Support(
        posture=posture,
        dt=log.dt,
        accel_is_mean=log.accel_is_mean,
        torque=torque,
        loads=loads,
        firmness=firmness,
        trust=_trust(posture, firmness),
        imu_swing=imu_swing,
        odometry=imu_swing[:, None] - np.stack(swings, 1),
        floor=(posture.foot_heights() + sinking).min(1),
    )


def _trust(posture: Posture, firmness: np.ndarray) -> np.ndarray:
    trust = []
    for foot, sole in enumerate(posture.soles):
        heights = sole.points[..., 2]
        nearness = np.exp((heights.min(1, keepdims=True) - heights) / SOLE_DEPTH)
        trust.append(firmness[:, foot, None] * nearness / nearness.sum(1, keepdims=True))
    return np.concatenate(trust, 1)
