"""Help for a new walking policy: it first imitates a stepping pattern, and learns with its legs.

A humanoid's arms and waist would otherwise fill most of the actor's inputs and gradient with noise.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.policy.agent import Agent
from wt_jax.sim.limbs import leg_joints
from wt_jax.sim.robot import Robot
from wt_jax.tasks.gait import Gait
from wt_jax.types import Array, Params

WEIGHT = 1.0  # of the imitation at first
END = 0.1  # the share of training over which that falls to zero
LEAD = 0.04  # s, since a joint lags its target
BY_JOINT = ("joint_pos_rel", "joint_vel_rel", "last_action")


@dataclasses.dataclass(frozen=True, eq=False)
class Guidance:
    """For an agent with `World.new_spec`."""

    agent: Agent
    robot: Robot
    gait: Gait

    def loss(self, actor_input: Array, action: Array, progress: Array) -> Array:
        terms = self.agent.spec.terms
        ends = np.cumsum([len(term.scale) for term in terms])
        parts = jnp.split(actor_input.reshape(-1, ends[-1]), ends[:-1], -1)
        seen = {term.name: part for term, part in zip(terms, parts, strict=True)}
        period = next(term.period for term in terms if term.period)
        pose = self.gait.pose(
            seen["velocity_commands"],
            jnp.arctan2(*seen["gait_phase"].T) + 2 * np.pi * LEAD / period,
        )
        miss = action - (pose / self.robot.action_scale).reshape(action.shape)
        return WEIGHT * jnp.maximum(1 - progress / END, 0) * jnp.square(miss).mean()

    def legs_only(self, params: Params) -> Params:
        """Weights or their gradient, with zeros where the actor reads or drives another joint."""
        legs = leg_joints(self.robot)
        inputs = [
            legs if term.name in BY_JOINT else np.ones(len(term.scale), bool)
            for term in self.agent.spec.terms
        ]
        params = jax.tree.map(lambda x: x, params)  # new dictionaries around the same arrays
        first, *_, last = self.agent.layers(params)
        first["kernel"] *= np.concatenate(inputs)[:, None]
        last.update(kernel=last["kernel"] * legs, bias=last["bias"] * legs)
        return params
