"""The base's velocity and height, which no log holds: estimated for replay, and kept true to the stance feet."""

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import jit
from wt_jax.learning.layers import regress
from wt_jax.sim.channels import feet_motion
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Corrector, Key, Step, Transitions

WIDTH = 128
STANCE = 0.002  # m: the softness of the line between a foot on the ground and one in the air


def estimate_base(
    robot: Robot, data: Transitions, source: Transitions, key: Key, steps: int
) -> Transitions:
    """`data` with its unmeasured base channels estimated, by a network that learns them from `source`.

    The channels stay marked as unmeasured, so no learner is scored or trained on the estimates.
    """
    sensed = robot.layout.sensed
    features = jit(lambda data: _features(robot, data))
    x, guess = features(source)
    error = jnp.stack([source.obs[:, sensed:], source.next_obs[:, sensed:]], 1) - guess
    new_x, new_guess = features(data)
    refinement = regress(key, x, error.reshape(len(x), -1), new_x, steps, WIDTH)
    estimates = np.asarray(new_guess + refinement.reshape(new_guess.shape))

    def filled(obs: Array, estimate: Array) -> Array:
        return np.where(data.measured, obs, np.concatenate([obs[:, :sensed], estimate], -1))

    return data._replace(
        obs=filled(data.obs, estimates[:, 0]), next_obs=filled(data.next_obs, estimates[:, 1])
    )


def following_the_feet(robot: Robot, corrector: Corrector) -> Corrector:
    """`corrector`, with the base moved so that the feet on the ground keep their height and velocity.

    Without this the contacts undo a correction of the joints in the next step.
    """
    groups = robot.layout.groups

    def apply(memory: Array, step: Step) -> tuple[Array, Array]:
        memory, corrected = corrector.apply(memory, step)
        (height, velocity), (new_height, new_velocity) = (
            feet_motion(robot, obs) for obs in (step.next_obs, corrected)
        )
        stance = jax.nn.sigmoid((STANCE - height) / (STANCE / 2))
        weights = stance / jnp.maximum(stance.sum(-1, keepdims=True), 1.0)
        corrected = corrected.at[:, groups["height"]].add(
            (weights * (height - new_height)).sum(-1, keepdims=True)
        )
        return memory, corrected.at[:, groups["lin_vel"]].add(
            (weights[..., None] * (velocity - new_velocity)).sum(-2)
        )

    return corrector._replace(apply=apply)


def _features(robot: Robot, data: Transitions) -> tuple[Array, Array]:
    """What the legs say at both ends of a step, and leg odometry's own answer [N, 2, 4] for the network to refine."""
    sensed = robot.layout.sensed
    ends = jnp.stack([data.obs, data.next_obs], 1)[..., :sensed]
    height, velocity = feet_motion(
        robot, jnp.pad(ends, ((0, 0), (0, 0), (0, robot.layout.size - sensed)))
    )
    lowest = height.min(-1, keepdims=True)
    stance = jax.nn.softmax((lowest - height) / STANCE)
    guess = jnp.concatenate([-(stance[..., None] * velocity).sum(-2), -lowest], -1)
    torque = data.command.kp * (data.command.target.mean(1) - data.obs[:, robot.layout.groups["q"]])
    parts = (
        ends[:, 0],
        ends[:, 1] - ends[:, 0],
        jnp.tanh((height - lowest) / 0.01),
        velocity,
        guess,
        torque,
    )
    return jnp.concatenate([part.reshape(len(ends), -1) for part in parts], -1), guess
