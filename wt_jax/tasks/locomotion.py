"""Walking to a commanded forward, sideways and turning velocity."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.config.schema import LocomotionConfig
from wt_jax.sim.channels import clearance, foot_positions, observe, split
from wt_jax.sim.kinematics import DOWN, locate
from wt_jax.sim.robot import Robot
from wt_jax.tasks.gait import Gait
from wt_jax.tasks.task import Move, Outcome
from wt_jax.types import Array, Key, Metrics, State, where


def square(x: Array) -> Array:
    return jnp.square(x).sum(-1)


@dataclasses.dataclass(frozen=True)
class Locomotion:
    robot: Robot
    config: LocomotionConfig
    foot_sizes: tuple[int, ...]  # spheres on each foot
    command_ranges: Array  # [3, 2]
    guide: Gait | None

    def start(self, key: Key, count: int) -> Array:
        """Upright near the default pose, with the lowest foot just off the ground."""
        pose_key, speed_key = jax.random.split(key)
        q = self.robot.default_pose + jax.random.uniform(
            pose_key, (count, len(self.robot.kp)), minval=-0.05, maxval=0.05
        )
        speeds = jax.random.uniform(speed_key, (count, 6), minval=-0.2, maxval=0.2)
        height = 0.003 - (locate(self.robot.points, q)[..., 2] - self.robot.points.radius).min(
            -1, keepdims=True
        )
        return jnp.concatenate(
            [q, 0 * q, speeds[:, :3], jnp.tile(DOWN, (count, 1)), speeds[:, 3:], height], -1
        )

    def draw_goal(self, key: Key, count: int) -> Array:
        low, high = self.command_ranges.T
        return (low + high) / 2 + (high - low) / 2 * jax.random.uniform(
            key, (count, 3), minval=-1.0
        )

    def next_goal(self, key: Key, goal: Array) -> Array:
        when, what = jax.random.split(key)
        redraw = jax.random.bernoulli(when, self.config.command_redraw, goal.shape[:1])
        return where(redraw, self.draw_goal(what, len(goal)), goal)

    def command(self, goal: Array, time: Array) -> Array:
        return goal

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        return {"velocity_commands": goal}

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        part = split(self.robot.layout, observe(self.robot, state))
        velocity = jnp.concatenate([part["lin_vel"][:, :2], part["gyro"][:, 2:]], -1)
        return jnp.concatenate(
            [goal - velocity, clearance(self.robot, foot_positions(self.robot, state))], -1
        )

    def assess(self, move: Move) -> Outcome:
        config, part = self.config, split(self.robot.layout, observe(self.robot, move.after))
        linear = square(move.goal[:, :2] - part["lin_vel"][:, :2])
        yaw = square(move.goal[:, 2:] - part["gyro"][:, 2:])
        total = (
            1.5 * jnp.exp(-linear / 0.25)
            + 0.75 * jnp.exp(-yaw / 0.25)
            - square(part["lin_vel"][:, 2:])
            - 0.05 * square(part["gyro"][:, :2])
            - 2.5 * square(part["gravity"][:, :2])
            - 0.01 * square(move.action - move.last_action)
            - 0.1 * square(part["q"] - self.robot.default_pose)
            - 30 * square(part["height"] - config.height)
            - 2e-4 * square(part["dq"])
        )
        tilted = -part["gravity"][:, 2] < np.cos(np.radians(config.fall_tilt))
        fallen = tilted | (part["height"][:, 0] < config.fall_height)
        reward = jnp.maximum(total, 0.0)
        precision = jnp.exp(-jnp.sqrt(yaw + 1e-6) / 0.2) + 0.5 * jnp.exp(
            -jnp.sqrt(linear + 1e-6) / 0.2
        )
        extra = (
            config.alive_weight
            + config.precision_weight * precision
            + config.gait_weight * self._gait(move)
        )
        if self.guide:
            wanted = self.robot.default_pose + self.guide.pose(
                move.goal, 2 * np.pi * move.time / config.gait_period
            )
            extra += config.guide_weight * jnp.exp(-3 * square(part["q"] - wanted))
        # Training floors the whole sum, so that the penalties still count while the scored reward is zero.
        shaping = jnp.maximum(total + extra, 0.0) - reward
        return Outcome(
            reward * ~fallen,
            shaping * ~fallen,
            fallen,
            {"lin_vel_rmse": linear, "yaw_rate_rmse": yaw},
        )

    def _gait(self, move: Move) -> Array:
        """1 when each foot lifts during its half of the cycle and rests without sliding during the other."""
        phase = move.time[:, None] / self.config.gait_period + np.repeat(
            self.config.gait_offsets, self.foot_sizes
        )
        swing = jnp.maximum(jnp.sin(2 * np.pi * phase), 0.0)
        feet = foot_positions(self.robot, move.after)
        lift = clearance(self.robot, feet) / max(self.config.foot_lift, 1e-3)
        slide = (
            square(feet[..., :2] - foot_positions(self.robot, move.before)[..., :2])
            / self.robot.control_dt**2
        )
        return jnp.exp(
            -4 * jnp.square(jnp.maximum(lift, 0) - swing).mean(-1) - (slide * (swing == 0)).mean(-1)
        )
