"""A simulated target: its data, and what only an evaluator may know of it.

No learner can reach this module, since layers import only from those above them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.config.schema import DataConfig, HiddenConfig
from wt_jax.data.record import Unlogged, record
from wt_jax.estimation.base import smooth_base
from wt_jax.learning.replay import Cases, observed
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.targets.sensors import with_sensors
from wt_jax.tasks.world import World
from wt_jax.types import Domain, Transitions


class GroundTruth(NamedTuple):
    domain: Domain
    unlogged: Unlogged  # for each of the target's transitions
    hidden: HiddenConfig


def record_policy(
    world: World, domain: Domain, policy: Policy, purpose: str, sizes: DataConfig
) -> tuple[Transitions, Unlogged]:
    act = policy.agent.act(policy.weights, sizes.action_noise)
    return record(world.env(policy.agent.spec, domain), act, world.key(purpose), sizes)


def record_target(
    world: World, domain: Domain, policies: Sequence[Policy]
) -> tuple[Transitions, Unlogged]:
    """Each policy records `data.minutes`."""
    first, *others = policies
    recorded = record_policy(world, domain, first, "target data", world.config.data)
    for index, policy in enumerate(others):
        purpose = f"target data {index}"
        more, unlogged = record_policy(world, domain, policy, purpose, world.config.data)
        more = more._replace(recording=more.recording + recorded[0].recording.max() + 1)
        recorded = jax.tree.map(lambda *parts: np.concatenate(parts), recorded, (more, unlogged))
    config = world.config
    if config.walks and config.data.proprioceptive and config.data.base_motion == "smoother":
        data, unlogged, runs = with_sensors(
            world.robot, *recorded, float(domain.noise), config.seed
        )
        return smooth_base(world.robot, data, runs, None).transitions, unlogged
    return recorded


def known_cases(robot: Robot, data: Transitions, unlogged: Unlogged) -> Cases:
    """The true states, and the hidden variables that acted."""
    data = data._replace(obs=observed(robot, unlogged.state), next_obs=unlogged.next_obs)
    return Cases(data, unlogged.state, unlogged.wrench)
