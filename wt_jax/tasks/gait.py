"""A stepping pattern in joint space, from the robot's kinematics, that a new policy imitates."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.config.schema import LocomotionConfig
from wt_jax.policy.observations import ZERO_BELOW
from wt_jax.sim.kinematics import locate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, f32


class Gait(NamedTuple):
    offsets: Array  # [feet] each foot's place in the cycle
    lift: Array  # [feet, J] the change of pose that raises a foot, level, to the top of its swing
    stride: Array  # [feet, 3, J] the one that puts it foremost, for each unit of the command

    def pose(self, command: Array, angle: Array) -> Array:
        """[N, J] relative to the default pose, at `angle` [N] radians into the cycle."""
        angles = angle[:, None] + 2 * np.pi * self.offsets
        stride = jnp.einsum("nf,nc,fcj->nj", -jnp.cos(angles), command, self.stride)
        return (jnp.maximum(jnp.sin(angles), 0.0) @ self.lift + stride) * is_moving(command)


def is_moving(command: Array) -> Array:
    """[N, 1]. Under a smaller command a controller may stop the clock, so the robot is to stand."""
    return jnp.linalg.norm(command, axis=-1, keepdims=True) >= ZERO_BELOW


@functools.cache
def plan_gait(robot: Robot, config: LocomotionConfig, foot_sizes: tuple[int, ...]) -> Gait:
    with jax.ensure_compile_time_eval():
        feet = jax.jit(lambda q: (locate(robot.points, q), jax.jacfwd(locate, 1)(robot.points, q)))
        rest = np.asarray(feet(robot.default_pose)[0])

        def reach(shift: Array) -> Array:
            """Inverse kinematics by damped Gauss-Newton steps."""
            q = robot.default_pose
            for _ in range(50):
                place, slope = map(np.asarray, feet(q))
                slope = slope.reshape(-1, len(q))
                miss = (rest + shift - place).ravel()
                q = f32(
                    q + np.linalg.solve(slope.T @ slope + 1e-3 * np.eye(len(q)), slope.T @ miss)
                )
            return q - robot.default_pose

        masks = np.repeat(np.eye(len(foot_sizes)), foot_sizes, axis=1)[..., None]
        up = np.array([0, 0, config.foot_lift])
        quarter = config.gait_period / 4
        speeds = [np.array([1, 0, 0]), np.array([0, 1, 0]), np.cross([0, 0, 1], rest)]
        lift = [reach(mask * up) for mask in masks]
        # Measured with the foot half lifted, where a straight leg has room to move.
        stride = [
            [
                (reach(mask * (up + v * quarter) / 2) - reach(mask * (up - v * quarter) / 2))
                for v in speeds
            ]
            for mask in masks
        ]
    return Gait(f32(config.gait_offsets), f32(lift), f32(stride))
