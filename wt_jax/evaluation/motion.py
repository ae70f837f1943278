"""What a robot's motion is like. Logs and simulators are measured by this same code."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.evaluation.strides import foot_lifts, landings
from wt_jax.rows import map_rows
from wt_jax.sim.channels import observe, place, split
from wt_jax.sim.robot import Robot
from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState, Timestep
from wt_jax.tasks.task import Task
from wt_jax.types import Array, Command, Metrics, Transitions


class Motion(NamedTuple):
    """Of each step. An arm has only the first three."""

    squared_torque: Array  # (N m)^2, the mean over joints of the PD law's
    power: Array  # W, the sum of |torque * speed|
    squared_jerk: Array  # rad^2, the mean over joints of the targets' step
    velocity: Array = None  # [3] forward, sideways and yaw rate
    height: Array = None
    tilt: Array = None  # degrees
    lifts: Array = None  # [feet]


class PlayedStep(NamedTuple):
    motion: Motion
    squared_errors: Metrics
    failed: Array
    asked: Array  # the task's command
    achieved: Array  # in the same terms


def motion(robot: Robot, obs: Array, next_obs: Array, command: Command, previous: Array) -> Motion:
    middle = split(robot.layout, (obs + next_obs) / 2)
    target = command.target.mean(-2)
    torque = command.kp * (target - middle["q"]) - command.kd * middle["dq"]
    effort = Motion(
        squared_torque=jnp.square(torque).mean(-1),
        power=jnp.abs(torque * middle["dq"]).sum(-1),
        squared_jerk=jnp.square(command.target[..., -1, :] - previous[..., -1, :]).mean(-1),
    )
    if not robot.layout.floating:
        return effort
    part = split(robot.layout, next_obs)
    lean = jnp.linalg.norm(part["gravity"][..., :2], axis=-1)
    return effort._replace(
        velocity=jnp.concatenate([part["lin_vel"][..., :2], part["gyro"][..., 2:]], -1),
        height=part["height"][..., 0],
        tilt=jnp.degrees(jnp.arctan2(lean, -part["gravity"][..., 2])),
        lifts=foot_lifts(robot, next_obs),
    )


def logged_motion(robot: Robot, data: Transitions) -> Motion:
    return map_rows(motion, (robot,), data.obs, data.next_obs, data.command, data.previous[:, -1:])


def played_step(env: Env, state: EnvState, step: Timestep) -> PlayedStep:
    """What `tasks.rollout.play` should keep."""
    obs = observe(env.robot, state.physics)
    next_obs = observe(env.robot, step.last.physics)
    moved = motion(env.robot, obs, next_obs, step.command, state.physics.previous)
    failed = step.outcome.fallen | step.diverged
    achieved = env.task.achieved(step.last.physics)
    return PlayedStep(moved, step.outcome.squared_errors, failed, env.command_of(state), achieved)


def logged_achievement(task: Task, robot: Robot, data: Transitions) -> Array:
    """[N, C] what the robot did, in the terms of the task's command."""
    return map_rows(_achieved, (task, robot), data.next_obs)


def _achieved(task: Task, robot: Robot, obs: Array) -> Array:
    return task.achieved(place(robot, obs, None, jnp.zeros((len(obs), 3))))


def summarise(robot: Robot, moved: Motion, counted: Array) -> dict[str, float]:
    """Means over the `counted` steps of motion [time, ...]. A step rate is one foot's, in Hz."""
    summary = {
        "torque": mean(moved.squared_torque, counted) ** 0.5,
        "power": mean(moved.power, counted),
        "jerk": mean(moved.squared_jerk, counted) ** 0.5,
    }
    if robot.layout.floating:
        summary["height"] = mean(moved.height, counted)
        summary["tilt"] = mean(moved.tilt, counted)
        summary["step_rate"] = mean(landings(moved.lifts), counted) / robot.control_dt
    return summary


def mean(values: Array, counted: Array) -> float:
    return float(values[counted].mean()) if counted.any() else np.nan
