"""A walker's logs as transitions, with the base's motion and without the sensors' errors."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.base_motion.limbs import apply, find_posture
from wt_jax.data.base_motion.records import BaseMotion, SensorErrors, SensorLog
from wt_jax.data.base_motion.sensor_errors import MOST_STRETCHES, STRETCH, fit_sensor_errors
from wt_jax.data.base_motion.smoother import estimate
from wt_jax.data.base_motion.support import check_inputs
from wt_jax.data.logs import ImportReport
from wt_jax.data.logs.base_estimate import SensorReadings
from wt_jax.rows import map_rows
from wt_jax.sim.channels import split
from wt_jax.sim.kinematics import DOWN, orientation
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Transitions, f32

# `data.logs.read_logs`, with all but its `base_estimator` given
LogReader = Callable[..., tuple[Transitions, ImportReport]]


class Logs(NamedTuple):
    transitions: Transitions  # what is learned from
    report: ImportReport
    as_logged: Transitions  # what the policy saw and did
    sensor_errors: SensorErrors | None = None


class _EnoughRead(Exception):
    pass


def read_with_base(read: LogReader, robot: Robot) -> Logs:
    """The sensors' errors are fitted on the first minutes, and then all the logs are smoothed."""
    samples: list[SensorLog] = []
    with contextlib.suppress(_EnoughRead):
        transitions, report = read(base_estimator=functools.partial(_sample, robot, samples))
    if not samples:
        return Logs(in_base_frame(robot, transitions), report, transitions)
    errors = fit_sensor_errors(robot, samples, robot.foot_sizes, robot.imu)

    def smooth(readings: SensorReadings) -> BaseMotion:
        return estimate(robot, SensorLog(*readings), robot.foot_sizes, robot.imu, errors)

    smoothed, report = read(base_estimator=smooth)
    known = smoothed.measured
    as_logged = smoothed._replace(
        obs=np.where(known, smoothed.obs, np.nan),
        next_obs=np.where(known, smoothed.next_obs, np.nan),
    )
    transitions = in_base_frame(robot, _without_errors(robot, smoothed, errors))
    measured = np.isfinite(transitions.obs) & np.isfinite(transitions.next_obs)
    return Logs(transitions._replace(measured=measured), report, as_logged, errors)


def in_base_frame(robot: Robot, data: Transitions) -> Transitions:
    """`data`, whose gyro and gravity are the IMU's, with those of the base."""
    groups = robot.layout.groups
    if robot.imu is None or not np.isfinite(data.obs[:, : robot.layout.sensed]).all():
        return data

    def converted(obs: Array) -> Array:
        part = split(robot.layout, obs)
        quat = map_rows(orientation, (), part["gravity"], np.zeros(len(obs), np.float32))
        log = SensorLog(np.zeros(0), part["q"], part["dq"], quat, part["gyro"], 0 * part["gyro"])
        posture = find_posture(robot, log, robot.foot_sizes, robot.imu)
        obs = obs.copy()
        obs[:, groups["gyro"]] = apply(posture.rotation.mT, posture.spin)
        obs[:, groups["gravity"]] = apply(posture.rotation.mT, DOWN)
        return obs

    return data._replace(obs=converted(data.obs), next_obs=converted(data.next_obs))


def _sample(robot: Robot, samples: list[SensorLog], readings: SensorReadings) -> BaseMotion:
    log = SensorLog(*readings)
    check_inputs(robot, log, robot.foot_sizes)
    samples.append(log)
    if sum(np.ptp(sample.time) for sample in samples) >= MOST_STRETCHES * STRETCH:
        raise _EnoughRead
    unknown = np.full((len(log.time), 3), np.nan)
    return BaseMotion(unknown, unknown[:, 0], log.quat, log.gyro, unknown)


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
