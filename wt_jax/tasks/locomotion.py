"""Walking to a commanded forward, sideways and turning velocity."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax.config.schema import LocomotionConfig, RewardWeights
from wt_jax.sim import terrain
from wt_jax.sim.channels import clearance, foot_positions, observe, split
from wt_jax.sim.kinematics import DOWN, locate, rotate
from wt_jax.sim.limbs import knee_links, knees, leg_joints
from wt_jax.sim.robot import Robot
from wt_jax.tasks.gait import Gait, plan_gait
from wt_jax.tasks.own_gait import OwnGait, coverage_check, own_gait
from wt_jax.tasks.rewards import (
    WALKING_TERMS,
    Reward,
    RewardInputs,
    square,
    stepping,
    weighted_terms,
)
from wt_jax.tasks.standards import ON_TWO_LEGS, WALKING, Standards, TrialPlan
from wt_jax.tasks.task import Move, Outcome
from wt_jax.types import Array, Check, Key, Metrics, PolicySpec, State, Transitions, f32, where

CLEARANCE = 0.003  # m under the lowest foot at the start
ZERO_AXIS = 0.25  # in training, the chance that a component of a command is zero
STANDING = 0.03  # that all three are
SLOW = 0.3  # that a command is scaled down, to between a fifth and a half
FIRST_SPEED = 0.5  # m/s
OFF_LEGS = 20.0  # how much more firmly arms and waist are held to the original's actions
TERMS = ("base_ang_vel", "projected_gravity", "velocity_commands", "gait_phase")  # of a new policy
SCORED = {
    "lin_vel_tracking": 1.5,
    "yaw_rate_tracking": 0.75,
    "vertical_speed": -1.0,
    "roll_pitch_rate": -0.05,
    "tilt": -2.5,
    "action_rate": -0.01,
    "posture": -0.1,
    "height": -30.0,
    "joint_speed": -2e-4,
}
# Added to the scored reward in fine-tuning, in the place of the terms that teach a gait.
FINE_TUNING = {
    "lin_vel_tracking": 1.0,
    "yaw_rate_tracking": 3.0,
    "lin_vel_precision": 1.5,
    "yaw_rate_precision": 1.2,
    "following": 0.8,
    "tilt": -7.5,
    "action_rate": -0.06,
    "height": -200.0,
    "torque": -0.15,
    "power": -0.05,
    "joint_limits": -10.0,
    "stepping": 0.8,
    "moving_at_rest": -0.02,
}


@struct.dataclass
class Locomotion:
    whole_run: ClassVar = None
    robot: Robot
    config: LocomotionConfig = struct.field(pytree_node=False)
    reward: Reward = struct.field(pytree_node=False)
    command_ranges: Array  # [3, 2]
    own_gait: OwnGait | None = None
    # Whether commands include slow, single-axis and zero ones.
    varied_commands: bool = struct.field(pytree_node=False, default=False)
    # With them, a knee on the ground is a fall.
    knee_links: tuple[int, ...] = struct.field(pytree_node=False, default=())

    @property
    def standards(self) -> Standards:
        return WALKING if len(self.robot.foot_sizes) > 2 else ON_TWO_LEGS

    @property
    def height(self) -> Array:
        return self.own_gait.height if self.own_gait else self.config.height

    @property
    def pose(self) -> Array:
        return self.own_gait.pose if self.own_gait else self.robot.default_pose

    @property
    def guide(self) -> Gait | None:
        if not self.config.guide_weight:
            return None
        return plan_gait(self.robot, self.config, self.robot.foot_sizes)

    @property
    def first_command(self) -> tuple[float, ...]:
        return min(FIRST_SPEED, self.config.command_limits[0]), 0.0, 0.0

    def start(self, key: Key, goal: Array) -> Array:
        """Upright near the default pose, with the lowest foot just off the ground."""
        robot = self.robot
        count = len(goal)
        pose_key, speed_key = jax.random.split(key)
        offsets = jax.random.uniform(pose_key, (count, len(robot.kp)), minval=-0.05, maxval=0.05)
        q = robot.default_pose + offsets
        speeds = jax.random.uniform(speed_key, (count, 6), minval=-0.2, maxval=0.2)
        gyro, lin_vel = jnp.split(speeds, 2, -1)
        soles = locate(robot.points, q)[..., 2] - robot.points.radius
        height = CLEARANCE - soles.min(-1, keepdims=True)
        return jnp.concatenate([q, 0 * q, gyro, jnp.tile(DOWN, (count, 1)), lin_vel, height], -1)

    def spot(self, goal: Array, anywhere: Array) -> Array:
        return anywhere

    def draw_goal(self, key: Key, count: int) -> Array:
        low, high = self.command_ranges.T
        unit = jax.random.uniform(key, (count, 3), minval=-1.0)
        goal = (low + high) / 2 + (high - low) / 2 * unit
        if not self.varied_commands:
            return goal
        axes, standing, slow, share = jnp.split(
            jax.random.uniform(jax.random.fold_in(key, 1), (count, 6)), [3, 4, 5], -1
        )
        scale = jnp.where(slow < SLOW, 0.2 + 0.3 * share, 1.0)
        return goal * scale * (axes > ZERO_AXIS) * (standing > STANDING)

    def next_goal(self, key: Key, goal: Array) -> Array:
        when, what = jax.random.split(key)
        redraw = jax.random.bernoulli(when, self.config.command_redraw, goal.shape[:1])
        return where(redraw, self.draw_goal(what, len(goal)), goal)

    def command(self, goal: Array, time: Array) -> Array:
        return goal

    def logged_goal(self, state: State, goal: Array, time: Array) -> Array:
        return self.command(goal, time)

    def achieved(self, state: State) -> Array:
        part = split(self.robot.layout, observe(self.robot, state))
        return jnp.concatenate([part["lin_vel"][:, :2], part["gyro"][:, 2:]], -1)

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        return {"velocity_commands": goal}

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        feet = clearance(self.robot, foot_positions(self.robot, state))
        return jnp.concatenate([goal - self.achieved(state), feet], -1)

    def assess(self, move: Move) -> Outcome:
        miss = move.goal - self.achieved(move.after)
        errors = {"lin_vel_rmse": square(miss[:, :2]), "yaw_rate_rmse": square(miss[:, 2:])}
        step = RewardInputs(self, move, errors)
        scored, extra, terms = self.reward(step)
        tilted = -step.channels["gravity"][:, 2] < np.cos(np.radians(self.config.fall_tilt))
        fallen = tilted | (step.channels["height"][:, 0] < self.config.fall_height)
        if self.knee_links:
            fallen |= self._knee_is_down(move.after)
        reward = jnp.maximum(scored, 0.0)
        # Training floors the whole sum, so penalties still count while the scored reward is zero.
        shaping = jnp.maximum(scored + extra, 0.0) - reward
        outcome = Outcome(reward * ~fallen, shaping * ~fallen, fallen, errors, terms)
        return outcome._replace(stepping=stepping(step))

    def script(self, commands: Array) -> Array:
        return commands

    def trial_script(self, spec: PolicySpec, plans: list[TrialPlan]) -> Array:
        low, high = f32(spec.command_ranges or self.command_ranges).T
        shares = np.array([plan.commands[i % len(plan.commands)] for i, plan in enumerate(plans)])
        return f32(np.where(shares > 0, shares * high, -shares * low))[:, None]

    def coverage(self, goals: Array, achieved: Array) -> list[Check]:
        return [coverage_check(achieved, self.command_ranges, self.robot.control_dt)]

    def ghost(self, goal: Array) -> Array:
        return None

    def for_pretraining(self) -> "Locomotion":
        return dataclasses.replace(self, varied_commands=True)

    def for_fine_tuning(
        self, spec: PolicySpec, logged: Transitions, shaping: RewardWeights
    ) -> "Locomotion":
        """Over the policy's whole range of commands."""
        terms = weighted_terms(
            FINE_TUNING | dict(shaping) | dict(self.config.shaping), WALKING_TERMS
        )
        return dataclasses.replace(
            self,
            reward=self.reward._replace(shaping=terms),
            command_ranges=f32(spec.command_ranges or self.command_ranges),
            own_gait=own_gait(self.robot, logged),
            varied_commands=True,
            knee_links=knee_links(self.robot),
        )

    def closeness(self, spec: PolicySpec) -> Array:
        legs = dict(zip(self.robot.layout.joints, leg_joints(self.robot), strict=True))
        return f32([1.0 if legs[joint] else OFF_LEGS for joint in spec.joints])

    def _knee_is_down(self, state: State) -> Array:
        points = knees(self.robot, self.knee_links)
        position, quat, q = jnp.split(state.qpos, [3, 7], -1)
        places = position[:, None] + rotate(quat[:, None], locate(points, q))
        ground = terrain.height_at(self.robot.ground, places[..., :2])
        return (places[..., 2] - points.radius < ground).any(-1)


def make_locomotion(robot: Robot, config: LocomotionConfig, spec: PolicySpec) -> Locomotion:
    """The task within the policy's own command ranges."""
    widest = np.outer(config.command_limits, [-1, 1])
    ranges = np.clip(spec.command_ranges or widest, widest[:, :1], widest[:, 1:])
    # A policy with another gait clock, or none, keeps its own gait.
    if config.gait_period not in [term.period for term in spec.terms]:
        config = config.model_copy(update={"gait_weight": 0.0, "guide_weight": 0.0})
    shaping = {
        "yaw_rate_precision": config.precision_weight,
        "lin_vel_precision": config.precision_weight / 2,
        "gait": config.gait_weight,
        "guide": config.guide_weight,
    }
    reward = Reward(
        scored=weighted_terms(SCORED | dict(config.rewards), WALKING_TERMS),
        shaping=weighted_terms(shaping | dict(config.shaping), WALKING_TERMS),
    )
    return Locomotion(robot, config, reward, ranges.astype(np.float32))
