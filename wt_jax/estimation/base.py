"""Transitions with the base's motion, in the base's frame, and without the sensors' errors."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.sensors import SensorRun, with_base
from wt_jax.estimation.limbs import apply, imu_pose
from wt_jax.estimation.records import SensorErrors, check_log
from wt_jax.estimation.sensor_errors import fit_sensor_errors
from wt_jax.estimation.smoother import estimate
from wt_jax.sim.channels import split
from wt_jax.sim.robot import ImuMount, Robot
from wt_jax.types import Array, Transitions, UserError, f32


class Smoothed(NamedTuple):
    transitions: Transitions
    sensor_errors: SensorErrors | None  # None without an accelerometer
    warnings: list[str]


def smooth_base(
    robot: Robot, data: Transitions, sensors: list[SensorRun], imu: ImuMount | None
) -> Smoothed:
    """`imu` is where the gyro, gravity and acceleration were read, if not at the base's origin."""
    usable = []
    warnings = {}
    for run in sensors:
        try:
            check_log(run.log)
            usable.append(run)
        except UserError as error:
            warnings[int(data.recording[run.first_row])] = str(error)
    said = [
        f"The base's motion in recording {i} was not smoothed. {why}" for i, why in warnings.items()
    ]
    if not usable:
        return Smoothed(in_base_frame(robot, data, imu), None, said)
    errors = fit_sensor_errors(robot, [run.log for run in usable], imu)
    smoother = functools.partial(estimate, robot, imu=imu, errors=errors)
    data = with_base(robot.layout, data, usable, smoother)
    data = in_base_frame(robot, _without_errors(robot, data, errors), imu)
    measured = np.isfinite(data.obs) & np.isfinite(data.next_obs)
    return Smoothed(data._replace(measured=measured), errors, said)


def in_base_frame(robot: Robot, data: Transitions, imu: ImuMount | None) -> Transitions:
    """`data`, whose gyro and gravity are the IMU's, with those of the base."""
    groups = robot.layout.groups
    is_sensed = robot.layout.floating and np.isfinite(data.obs[:, : robot.layout.sensed]).all()
    if imu is None or not is_sensed:
        return data

    def converted(obs: Array) -> Array:
        part = split(robot.layout, obs)
        pose = imu_pose(robot, imu, part["q"])
        obs = obs.copy()
        obs[:, groups["gyro"]] = pose.base_spin(part["gyro"], part["dq"])
        obs[:, groups["gravity"]] = apply(pose.rotation, part["gravity"])
        return obs

    return data._replace(obs=converted(data.obs), next_obs=converted(data.next_obs))


def _without_errors(robot: Robot, data: Transitions, errors: SensorErrors) -> Transitions:
    """A motor follows its encoder, so its targets share the offset."""
    groups = robot.layout.groups
    offset = f32(errors.encoder_offset)
    tilt = f32(Rotation.from_rotvec(errors.imu_tilt).as_matrix())

    def corrected(obs: Array) -> Array:
        obs = obs.copy()
        obs[:, groups["q"]] -= offset
        obs[:, groups["gyro"]] -= errors.gyro_bias
        obs[:, groups["gravity"]] = apply(tilt, obs[:, groups["gravity"]])
        return obs

    return data._replace(
        obs=corrected(data.obs),
        next_obs=corrected(data.next_obs),
        command=data.command._replace(target=data.command.target - offset),
        previous=data.previous - offset,
    )
