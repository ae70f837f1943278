"""Keeping an arm's tip on a target that moves along a sine on each axis."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax.config.schema import ReachingConfig, RewardWeights
from wt_jax.sim.kinematics import locate
from wt_jax.sim.robot import Robot
from wt_jax.tasks.rewards import REACHING_TERMS, Reward, RewardInputs, square, weighted_terms
from wt_jax.tasks.standards import REACHING, TrialPlan
from wt_jax.tasks.task import Move, Outcome
from wt_jax.types import Array, Check, Key, Metrics, PolicySpec, State, Transitions, f32

SCORED = {
    "tip_fine": 1.0,
    "tip_coarse": 1.0,
    "action_rate": -0.05,
    "posture": -0.02,
    "joint_speed": -2e-3,
}
FINE_TUNING = {"power": -0.01, "torque": -0.05}  # added to the scored reward


@struct.dataclass
class Reaching:
    """A goal is [3, 3]: amplitude, angular frequency and phase by axis. It lasts an episode."""

    standards: ClassVar = REACHING
    guide: ClassVar = None
    whole_run: ClassVar = None
    robot: Robot
    config: ReachingConfig = struct.field(pytree_node=False)
    reward: Reward = struct.field(pytree_node=False)

    @property
    def pose(self) -> Array:
        return self.robot.default_pose

    @property
    def first_command(self) -> tuple[float, ...]:
        return self.config.centre

    def start(self, key: Key, goal: Array) -> Array:
        offsets = jax.random.uniform(key, (len(goal), len(self.robot.kp)), minval=-0.2, maxval=0.2)
        q = self.robot.default_pose + offsets
        return jnp.concatenate([q, 0 * q], -1)

    def spot(self, goal: Array, anywhere: Array) -> Array:
        return anywhere

    def draw_goal(self, key: Key, count: int) -> Array:
        fastest = 2 * np.pi * self.config.max_frequency
        most = f32([self.config.reach, [fastest] * 3, [2 * np.pi] * 3])
        least = most * f32([[0.5], [0.25], [0.0]])
        return jax.random.uniform(key, (count, 3, 3), minval=least, maxval=most)

    def next_goal(self, key: Key, goal: Array) -> Array:
        return goal

    def command(self, goal: Array, time: Array) -> Array:
        amplitude, frequency, phase = goal.swapaxes(0, 1)
        return f32(self.config.centre) + amplitude * jnp.sin(frequency * time[:, None] + phase)

    def logged_goal(self, state: State, goal: Array, time: Array) -> Array:
        return self.command(goal, time)

    def achieved(self, state: State) -> Array:
        return locate(self.robot.points, state.qpos)[:, 0]

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        second = jnp.ones_like(time)
        position, velocity = jax.jvp(lambda t: self.command(goal, t), (time,), (second,))
        return {
            "tip_target": jnp.concatenate([position, velocity], -1),
            "tip_error": position - self.achieved(state),
        }

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        miss = self.command(goal, time) - self.achieved(state)
        return jnp.linalg.norm(miss, axis=-1, keepdims=True)

    def assess(self, move: Move) -> Outcome:
        miss = self.command(move.goal, move.time) - self.achieved(move.after)
        errors = {"position_rmse": square(miss)}
        scored, extra, terms = self.reward(RewardInputs(self, move, errors))
        reward = jnp.maximum(scored, 0.0)
        return Outcome(reward, scored + extra - reward, jnp.zeros(len(miss), bool), errors, terms)

    def script(self, commands: Array) -> Array:
        """At each step, the sine of 1 rad/s that has the logged position and velocity."""
        offset = commands - f32(self.config.centre)
        velocity = np.gradient(offset, self.robot.control_dt, axis=1)
        time = np.arange(offset.shape[1])[:, None] * self.robot.control_dt
        phase = np.arctan2(offset, velocity) - time
        return f32(np.stack([np.hypot(offset, velocity), np.ones_like(phase), phase], 2))

    def trial_script(self, spec: PolicySpec, plans: list[TrialPlan]) -> Array:
        return None

    def coverage(self, goals: Array, achieved: Array) -> list[Check]:
        return []

    def ghost(self, goal: Array) -> Array:
        return None

    def for_pretraining(self) -> "Reaching":
        return self

    def for_fine_tuning(
        self, spec: PolicySpec, logged: Transitions, shaping: RewardWeights
    ) -> "Reaching":
        terms = weighted_terms(
            FINE_TUNING | dict(shaping) | dict(self.config.shaping), REACHING_TERMS
        )
        return dataclasses.replace(self, reward=self.reward._replace(shaping=terms))

    def closeness(self, spec: PolicySpec) -> Array:
        return np.ones(len(spec.joints), np.float32)


def make_reaching(robot: Robot, config: ReachingConfig) -> Reaching:
    scored = weighted_terms(SCORED | dict(config.rewards), REACHING_TERMS)
    return Reaching(
        robot, config, Reward(scored, weighted_terms(dict(config.shaping), REACHING_TERMS))
    )
