"""What goes in and what comes out. Quaternions are w x y z; joints are in the model's order."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.sensors import SensorLog
from wt_jax.types import UserError

GRAVITY = np.array([0, 0, 9.81])  # m/s², as an accelerometer at rest reads it
LONGEST_GAP = 0.1  # s between two rows
GRAVITY_ROWS = 50_000  # at most, that are checked for gravity


class BaseMotion(NamedTuple):
    lin_vel: np.ndarray  # [T, 3] m/s of the base's origin, in the base's frame
    height: np.ndarray  # [T] m over the floor under the lowest foot


class SensorErrors(NamedTuple):
    """Constant errors. With E the rotation by the vector `imu_tilt`, the sensors read

    q     = true q + encoder_offset
    gyro  = true gyro + gyro_bias
    quat  = true quat * E, so that the gravity seen is inverse(E) @ true gravity
    accel = inverse(E) @ true accel + accel_bias

    where the true values are those in the IMU's frame as it is meant to be mounted.
    """

    gyro_bias: np.ndarray  # [3] rad/s
    accel_bias: np.ndarray  # [3] m/s²
    imu_tilt: np.ndarray  # [3] rad
    encoder_offset: np.ndarray  # [J] rad
    gear_give: np.ndarray  # [J] rad / N m by which a link lags its encoder
    foot_give: float  # m that a foot sinks under an equal share of the model's weight

    @classmethod
    def zero(cls, joints: int) -> "SensorErrors":
        return cls(
            gyro_bias=np.zeros(3),
            accel_bias=np.zeros(3),
            imu_tilt=np.zeros(3),
            encoder_offset=np.zeros(joints),
            gear_give=np.zeros(joints),
            foot_give=0.0,
        )


def remove_sensor_errors(log: SensorLog, errors: SensorErrors) -> SensorLog:
    """`log` without the biases, the tilt and the offsets. Joint targets share the offsets."""
    tilt = Rotation.from_rotvec(errors.imu_tilt)
    orientation = Rotation.from_quat(log.quat, scalar_first=True) * tilt.inv()
    return log._replace(
        q=log.q - errors.encoder_offset,
        quat=orientation.as_quat(scalar_first=True),
        gyro=log.gyro - errors.gyro_bias,
        accel=tilt.apply(log.accel - errors.accel_bias),
    )


def check_log(log: SensorLog) -> None:
    for name, signal in log.signals().items():
        if not np.isfinite(signal).all():
            raise UserError(f"The log's {name} is not finite everywhere. Cut the log at its gaps.")
    if len(log.time) < 2 or log.dt <= 0:
        raise UserError("The base's motion needs a log of two rows or more, in the order of time.")
    intervals = np.diff(log.time)
    jumps = np.flatnonzero((intervals < 0) | (intervals > LONGEST_GAP))
    if len(jumps):
        raise UserError(
            f"The log's time jumps by {intervals[jumps[0]]:.3g} s after row {jumps[0]}. "
            f"Cut it where time goes back or rows are over {LONGEST_GAP} s apart."
        )
    _check_gravity(log)


def _check_gravity(log: SensorLog) -> None:
    """Over a second or more, the ground carries the robot's weight."""
    if log.time[-1] - log.time[0] < 1:
        return
    sample = slice(None, None, 1 + len(log.time) // GRAVITY_ROWS)
    turn = Rotation.from_quat(log.quat[sample], scalar_first=True)
    mean = turn.apply(log.accel[sample].astype(np.float64)).mean(0)
    if np.linalg.norm(mean - GRAVITY) > GRAVITY[2] / 2:
        raise UserError(
            f"The accelerometer's mean in the world's frame is {mean.round(1).tolist()}, not "
            f"{GRAVITY.tolist()}. Give it in m/s² with gravity left in, in the frame of the "
            "orientation, and check the order of the quaternion's columns."
        )
