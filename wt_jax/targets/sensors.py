"""A simulated walker's foot sensors, and an accelerometer at the origin of its base."""

import numpy as np

from wt_jax.data.record import Unlogged
from wt_jax.data.sensors import SensorLog, SensorRun
from wt_jax.data.splits import follows
from wt_jax.estimation.records import GRAVITY
from wt_jax.rows import map_rows
from wt_jax.sim.channels import ACCEL_NOISE, clearance, foot_positions, split, spot_of
from wt_jax.sim.kinematics import orientation, unrotate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, Transitions, take

LEAST_STEPS = 10  # of a run that is kept


def with_sensors(
    robot: Robot, data: Transitions, unlogged: Unlogged, noise: float, seed: int
) -> tuple[Transitions, Unlogged, list[SensorRun]]:
    """The last transition of each unbroken run is left out: no reading follows it."""
    log = _sensor_log(robot, data, unlogged.state, noise, np.random.default_rng(seed))
    kept = np.zeros(len(data.step), bool)
    runs = []
    for rows in np.split(np.arange(len(kept)), np.flatnonzero(~follows(data))):
        if len(rows) >= LEAST_STEPS:
            runs.append(SensorRun(int(kept.sum()), log.time[rows], log.rows(rows[0], rows[-1] + 1)))
            kept[rows[:-1]] = True
    return *take((data, unlogged), kept), runs


def _sensor_log(
    robot: Robot, data: Transitions, state: State, noise: float, random: np.random.Generator
) -> SensorLog:
    dt = robot.control_dt
    part = split(robot.layout, data.obs)
    velocity = state.qvel[:, :3]
    change = (velocity - np.roll(velocity, 1, 0)) * follows(data)[:, None]
    pose = State(state.qpos, None, None, None, None)
    quat, accel, depth = map_rows(_read, (robot,), pose, part["gravity"], change / dt + GRAVITY)
    return SensorLog(
        time=np.arange(len(quat)) * dt,
        q=part["q"],
        dq=part["dq"],
        quat=quat,
        gyro=part["gyro"],
        accel=accel + noise * ACCEL_NOISE * random.standard_normal(accel.shape),
        foot_force=np.add.reduceat(depth, np.cumsum([0, *robot.foot_sizes[:-1]]), axis=1),
        accel_is_mean=True,
    )


def _read(robot: Robot, pose: State, gravity: Array, force: Array) -> tuple[Array, Array, Array]:
    """The IMU's orientation, its specific force, and how far each foot sphere is pressed in."""
    seen = orientation(
        gravity / (gravity**2).sum(-1, keepdims=True) ** 0.5, spot_of(robot, pose)[:, 2]
    )
    depth = -clearance(robot, foot_positions(robot, pose)).clip(max=0)
    return seen, unrotate(pose.qpos[:, 3:7], force), depth
