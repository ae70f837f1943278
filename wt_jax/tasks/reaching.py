"""Keeping an arm's tip on a target that moves along a sine on each axis."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.config.schema import ReachingConfig
from wt_jax.sim.kinematics import locate
from wt_jax.sim.robot import Robot
from wt_jax.tasks.locomotion import square
from wt_jax.tasks.task import Move, Outcome
from wt_jax.types import Array, Key, Metrics, State, f32


@dataclasses.dataclass(frozen=True)
class Reaching:
    """A goal is [3, 3]: the amplitude, angular frequency and phase on each axis. It lasts an episode."""

    robot: Robot
    config: ReachingConfig

    def start(self, key: Key, count: int) -> Array:
        q = self.robot.default_pose + jax.random.uniform(
            key, (count, len(self.robot.kp)), minval=-0.2, maxval=0.2
        )
        return jnp.concatenate([q, 0 * q], -1)

    def draw_goal(self, key: Key, count: int) -> Array:
        most = f32(
            [self.config.reach, [2 * np.pi * self.config.max_frequency] * 3, [2 * np.pi] * 3]
        )
        least = most * f32([[0.5], [0.25], [0.0]])
        return jax.random.uniform(key, (count, 3, 3), minval=least, maxval=most)

    def next_goal(self, key: Key, goal: Array) -> Array:
        return goal

    def command(self, goal: Array, time: Array) -> Array:
        return f32(self.config.centre) + goal[:, 0] * jnp.sin(
            goal[:, 1] * time[:, None] + goal[:, 2]
        )

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        position, velocity = jax.jvp(
            lambda t: self.command(goal, t), (time,), (jnp.ones_like(time),)
        )
        return {
            "tip_target": jnp.concatenate([position, velocity], -1),
            "tip_error": position - self._tip(state),
        }

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        return jnp.linalg.norm(self.command(goal, time) - self._tip(state), axis=-1, keepdims=True)

    def assess(self, move: Move) -> Outcome:
        error = square(self.command(move.goal, move.time) - self._tip(move.after))
        distance = jnp.sqrt(error)
        total = (
            jnp.exp(-distance / 0.01)
            + jnp.exp(-distance / 0.1)
            - 0.05 * square(move.action - move.last_action)
            - 0.02 * square(move.after.qpos - self.robot.default_pose)
            - 2e-3 * square(move.after.qvel)
        )
        reward = jnp.maximum(total, 0.0)
        return Outcome(
            reward, total - reward, jnp.zeros(len(error), bool), {"position_rmse": error}
        )

    def _tip(self, state: State) -> Array:
        return locate(self.robot.points, state.qpos)[:, 0]
