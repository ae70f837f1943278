"""Reward terms by name. Each gives a number for each environment, and a config gives its weight."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.config.checking import choices
from wt_jax.sim.channels import clearance, foot_positions, observe, split
from wt_jax.sim.kinematics import locate
from wt_jax.tasks.gait import is_moving, plan_gait
from wt_jax.tasks.task import Move
from wt_jax.types import Array, Metrics, UserError, f32

SHARPNESS = 0.2  # m/s or rad/s, at which a precise tracking term has fallen to 1/e
AS_SPEEDS = f32([1, 1, 0.5])  # a yaw rate counts as the speed at half a metre from the axis
CLEAR = 0.03  # m above the ground, from which a foot does not drag
CREEPING = 0.15  # m/s, below which a command is worth less and less


def square(x: Array) -> Array:
    return jnp.square(x).sum(-1)


@dataclasses.dataclass(frozen=True)
class RewardInputs:
    """What a term may read."""

    task: Any  # `Locomotion`, `Reaching` or `Tracking`, with its `robot` and `config`
    move: Move
    squared_errors: Metrics  # of tracking, by the name of their RMSE

    @functools.cached_property
    def channels(self) -> dict[str, Array]:
        """The observation after the step, by group: q, dq, gyro, gravity, lin_vel and height."""
        robot = self.task.robot
        return split(robot.layout, observe(robot, self.move.after))

    @functools.cached_property
    def torque(self) -> Array:
        """Of the PD law at the end of the step."""
        command = self.move.command
        error = command.target[:, -1] - self.channels["q"]
        return command.kp * error - command.kd * self.channels["dq"]

    @functools.cached_property
    def feet(self) -> tuple[Array, Array]:
        """Each foot sphere's clearance after the step, and its squared travel along the ground."""
        robot = self.task.robot
        after = foot_positions(robot, self.move.after)
        shift = after[..., :2] - foot_positions(robot, self.move.before)[..., :2]
        return clearance(robot, after), square(shift)


RewardTerm = Callable[[RewardInputs], Array]


def lin_vel_tracking(step: RewardInputs) -> Array:
    return jnp.exp(-step.squared_errors["lin_vel_rmse"] / 0.25)


def yaw_rate_tracking(step: RewardInputs) -> Array:
    return jnp.exp(-step.squared_errors["yaw_rate_rmse"] / 0.25)


def lin_vel_precision(step: RewardInputs) -> Array:
    """Unlike `lin_vel_tracking` it is sharp at zero, so a slow command is worth following."""
    return jnp.exp(-jnp.sqrt(step.squared_errors["lin_vel_rmse"] + 1e-6) / SHARPNESS)


def yaw_rate_precision(step: RewardInputs) -> Array:
    return jnp.exp(-jnp.sqrt(step.squared_errors["yaw_rate_rmse"] + 1e-6) / SHARPNESS)


def following(step: RewardInputs) -> Array:
    """The share of the command that is carried out, which is worth as much for a slow one."""
    goal = step.move.goal * AS_SPEEDS
    achieved = step.task.achieved(step.move.after) * AS_SPEEDS
    share = (achieved * goal).sum(-1) / jnp.maximum(square(goal), CREEPING**2)
    return jnp.minimum(share, square(goal) / jnp.maximum(square(goal), CREEPING**2))


def vertical_speed(step: RewardInputs) -> Array:
    return square(step.channels["lin_vel"][:, 2:])


def roll_pitch_rate(step: RewardInputs) -> Array:
    return square(step.channels["gyro"][:, :2])


def tilt(step: RewardInputs) -> Array:
    return square(step.channels["gravity"][:, :2])


def height(step: RewardInputs) -> Array:
    return square(step.channels["height"] - step.task.height)


def action_rate(step: RewardInputs) -> Array:
    return square(step.move.action - step.move.last_action)


def posture(step: RewardInputs) -> Array:
    return square(step.channels["q"] - step.task.pose)


def joint_speed(step: RewardInputs) -> Array:
    return square(step.channels["dq"])


def torque(step: RewardInputs) -> Array:
    """As a share of each motor's limit."""
    robot = step.task.robot
    limits = robot.model.actuator_forcerange[:, 1]
    return square(step.torque / f32(np.where(limits > 0, limits, np.maximum(robot.kp, 1))))


def power(step: RewardInputs) -> Array:
    """In watts for each kilogram of the robot."""
    watts = jnp.abs(step.torque * step.channels["dq"]).sum(-1)
    return watts / f32(step.task.robot.model.body_mass.sum())


def joint_limits(step: RewardInputs) -> Array:
    """Radians by which the joints are in the outer twentieths of their ranges."""
    low, high = np.clip(step.task.robot.limits, -1e3, 1e3).T
    margin = (high - low) / 20
    q = step.channels["q"]
    # A joint that usually stands there, as a straight knee does, is left alone.
    least = jnp.minimum(low + margin, step.task.pose)
    most = jnp.maximum(high - margin, step.task.pose)
    return jnp.abs(q - jnp.clip(q, least, most)).sum(-1)


def stepping(step: RewardInputs) -> Array:
    """The share of the feet's travel that is clear of the ground. Shuffling would save power."""
    height, squared_travel = step.feet
    speed = jnp.sqrt(squared_travel) / step.task.robot.control_dt
    clear = jnp.clip(height / CLEAR, 0, 1)
    share = (clear * speed).mean(-1) / jnp.maximum(speed.mean(-1), CREEPING)
    return share * is_moving(step.move.goal)[:, 0]


def moving_at_rest(step: RewardInputs) -> Array:
    return jnp.abs(step.channels["dq"]).sum(-1) * (square(step.move.goal) == 0)


def alive(step: RewardInputs) -> Array:
    return jnp.ones_like(step.move.time)


def _gait_time(step: RewardInputs) -> Array:
    """The clock that the policy read when it chose this step."""
    return step.move.time + step.task.robot.control_dt


def gait(step: RewardInputs) -> Array:
    """1 when each foot lifts for its half of the cycle, and rests without sliding for the other."""
    robot = step.task.robot
    config = step.task.config
    offsets = np.repeat(config.gait_offsets, robot.foot_sizes)
    phase = _gait_time(step)[:, None] / config.gait_period + offsets
    swing = jnp.maximum(jnp.sin(2 * np.pi * phase), 0.0) * is_moving(step.move.goal)
    height, squared_travel = step.feet
    lift = height / max(config.foot_lift, 1e-3)
    sliding = squared_travel / robot.control_dt**2 * (swing == 0)
    return jnp.exp(-4 * jnp.square(jnp.maximum(lift, 0) - swing).mean(-1) - sliding.mean(-1))


def guide(step: RewardInputs) -> Array:
    """1 when the joints keep to the stepping pattern of `tasks.gait`."""
    task = step.task
    angle = 2 * np.pi * _gait_time(step) / task.config.gait_period
    pattern = plan_gait(task.robot, task.config, task.robot.foot_sizes)
    wanted = task.robot.default_pose + pattern.pose(step.move.goal, angle)
    return jnp.exp(-3 * square(step.channels["q"] - wanted))


def tip_fine(step: RewardInputs) -> Array:
    return jnp.exp(-jnp.sqrt(step.squared_errors["position_rmse"]) / 0.01)


def tip_coarse(step: RewardInputs) -> Array:
    return jnp.exp(-jnp.sqrt(step.squared_errors["position_rmse"]) / 0.1)


def joint_precision(step: RewardInputs) -> Array:
    return jnp.exp(-jnp.sqrt(step.squared_errors["joint_rmse"] + 1e-6) / 0.15)


def torso_precision(step: RewardInputs) -> Array:
    return jnp.exp(-jnp.sqrt(step.squared_errors["torso_rmse"] + 1e-6) / 0.2)


def base_position(step: RewardInputs) -> Array:
    return jnp.exp(-jnp.sqrt(step.squared_errors["base_rmse"] + 1e-6) / 0.5)


def base_drift(step: RewardInputs) -> Array:
    """The speed at which it leaves the clip's place. It cannot see that, but can unlearn a bias."""
    task, move = step.task, step.move
    before = square(move.before.qpos[:, :2] - task.at(move.goal).position[:, :2])
    after = square(move.after.qpos[:, :2] - task.after(move).position[:, :2])
    return (jnp.sqrt(after + 1e-4) - jnp.sqrt(before + 1e-4)) / task.robot.control_dt


def base_velocity(step: RewardInputs) -> Array:
    wanted = step.task.after(step.move).lin_vel
    return jnp.exp(-square(step.channels["lin_vel"] - wanted) / 0.4**2)


def base_spin(step: RewardInputs) -> Array:
    return jnp.exp(-square(step.channels["gyro"] - step.task.after(step.move).gyro) / 1.5**2)


def feet_position(step: RewardInputs) -> Array:
    """Seen from the base."""
    points = step.task.robot.points
    miss = locate(points, step.channels["q"]) - locate(points, step.task.after(step.move).q)
    return jnp.exp(-square(miss).mean(-1) / 0.12**2)


ANY_TASK = (action_rate, posture, joint_speed, torque, power, joint_limits, alive)
WALKING_TERMS = (
    lin_vel_tracking,
    yaw_rate_tracking,
    lin_vel_precision,
    yaw_rate_precision,
    following,
    vertical_speed,
    roll_pitch_rate,
    tilt,
    height,
    stepping,
    moving_at_rest,
    gait,
    guide,
)
REACHING_TERMS = (tip_fine, tip_coarse)
TRACKING_TERMS = (
    joint_precision,
    torso_precision,
    base_position,
    base_drift,
    base_velocity,
    base_spin,
    feet_position,
)
OF_ONE_TASK = WALKING_TERMS + REACHING_TERMS + TRACKING_TERMS
REWARDS: dict[str, RewardTerm] = {term.__name__: term for term in ANY_TASK + OF_ONE_TASK}


class WeightedTerm(NamedTuple):
    name: str
    function: RewardTerm
    weight: float


class Reward(NamedTuple):
    scored: tuple[WeightedTerm, ...]
    shaping: tuple[WeightedTerm, ...]

    def __call__(self, step: RewardInputs) -> tuple[Array, Array, Metrics]:
        """The sum of the scored terms, that of the shaping terms, and each term by its name."""
        terms: Metrics = {}
        sums = []
        for group in self:
            total = jnp.zeros_like(step.move.time)
            for name, function, weight in group:
                value = function(step)
                if jnp.shape(value) != total.shape:
                    raise UserError(
                        f"The reward term '{name}' gave shape {jnp.shape(value)}. "
                        f"It must give one number for each environment: {total.shape}."
                    )
                total += weight * value
                terms[name] = terms.get(name, 0.0) + weight * value
            sums.append(total)
        return sums[0], sums[1], terms


def weighted_terms(
    weights: Mapping[str, float], own: tuple[RewardTerm, ...]
) -> tuple[WeightedTerm, ...]:
    """`own` are the terms of this kind of task alone."""
    known = {name: term for name, term in REWARDS.items() if term in own or term not in OF_ONE_TASK}
    for name in weights.keys() - known.keys():
        raise UserError(f"This task has no reward term '{name}'. {choices(name, known)}")
    return tuple(WeightedTerm(name, known[name], w) for name, w in weights.items() if w)
