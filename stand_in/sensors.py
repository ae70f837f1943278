"""What the robot measures. The IMU is where the maker mounts it, off the base's origin.

Its orientation and accelerometer are tilted from the base's frame, and its gyro is not.
"""

from typing import NamedTuple

import numpy as np
import pybullet as pb

from stand_in.body import DT, GRAVITY, TrueBase
from stand_in.motors import Motors
from stand_in.units import Unit
from stand_in.urdf import ORIGIN, matrix

# Deviations of the noise.
ANGLE_NOISE = 3e-4  # rad
SPEED_NOISE = 0.15  # rad/s
GYRO_NOISE = 0.02  # rad/s
TILT_NOISE = 0.001  # rad
ACCEL_NOISE = 0.1  # m/s²


class Measurement(NamedTuple):
    q: np.ndarray
    dq: np.ndarray
    quat: tuple[float, ...]
    gyro: np.ndarray


def measure(unit: Unit, base: TrueBase, motors: Motors, rng: np.random.Generator) -> Measurement:
    joints = len(motors.q)
    gyro = base.ang_vel + unit.gyro_bias + GYRO_NOISE * rng.standard_normal(3)
    tilt = pb.getQuaternionFromEuler(unit.imu_tilt + TILT_NOISE * rng.standard_normal(3))
    _, quat = pb.multiplyTransforms(ORIGIN, base.quat, ORIGIN, tilt)
    q = motors.q + unit.encoder + ANGLE_NOISE * rng.standard_normal(joints)
    dq = motors.dq + SPEED_NOISE * rng.standard_normal(joints)
    return Measurement(q, dq, quat, gyro)


def accelerometer(
    unit: Unit, quat: tuple[float, ...], velocity_change: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The reading over one step of physics, for an IMU that is turned by `quat`."""
    specific_force = velocity_change / DT + [0, 0, GRAVITY]
    return specific_force @ matrix(quat) + rng.normal(unit.accel_bias, ACCEL_NOISE)
