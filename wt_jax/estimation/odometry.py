"""The base's velocity and height from the legs alone, for logs that have no accelerometer."""

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.data.record import record
from wt_jax.learning.layers import regress
from wt_jax.policy.agent import Act
from wt_jax.rows import map_rows
from wt_jax.sim.channels import feet_motion
from wt_jax.sim.randomization import Randomizer, Ranges
from wt_jax.sim.robot import Robot
from wt_jax.tasks.world import World
from wt_jax.types import Array, PolicySpec, Transitions

WIDTH = 128
MOST_MINUTES = 6.0  # of simulated walking to learn from
STANCE = 0.002  # m: the softness of the line between a foot on the ground and one in the air


def estimate_base(world: World, spec: PolicySpec, act: Act, data: Transitions) -> Transitions:
    """`data` with its base estimated, by a network that refines leg odometry in the source.

    The channels stay marked as unmeasured, so no learner is scored or trained on the estimates.
    """
    robot = world.robot
    sensed = robot.layout.sensed
    source = _estimator_data(world, spec, act)
    x, guess = map_rows(_features, (robot,), source)
    error = np.stack([source.obs[:, sensed:], source.next_obs[:, sensed:]], 1) - guess
    query, new_guess = map_rows(_features, (robot,), data)
    steps = world.config.fit.steps
    refinement = regress(world.key("estimator"), x, error.reshape(len(x), -1), query, steps, WIDTH)
    estimates = new_guess + np.reshape(refinement, new_guess.shape)

    def filled(obs: Array, estimate: Array) -> Array:
        return np.where(np.isfinite(obs), obs, np.concatenate([obs[:, :sensed], estimate], -1))

    return data._replace(
        obs=filled(data.obs, estimates[:, 0]), next_obs=filled(data.next_obs, estimates[:, 1])
    )


def _estimator_data(world: World, spec: PolicySpec, act: Act) -> Transitions:
    """In one domain, the estimator would learn to read the base from that domain's dynamics."""
    config = world.config
    minutes = min(config.data.minutes, MOST_MINUTES)
    sizes = config.data.model_copy(update={"minutes": minutes, "proprioceptive": False})
    randomizer = Randomizer(world.robot, Ranges(**dict(config.randomization)))
    env = world.env(spec, world.source._replace(noise=np.float32(1))).randomized(randomizer)
    return record(env, act, world.key("estimator data"), sizes)[0]


def _features(robot: Robot, data: Transitions) -> tuple[Array, Array]:
    """What the legs say at both ends of a step, and leg odometry's own answer [N, 2, 4]."""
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
