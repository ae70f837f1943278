"""A simulated target: its data, and what only an evaluator may know of it.

No learner can reach this module, since layers import only from those above them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.config.schema import DataConfig, HiddenConfig
from wt_jax.data.record import Unlogged, record, recordings
from wt_jax.data.sensors import SensorRun
from wt_jax.data.splits import follows, hold_out
from wt_jax.learning.replay import Cases, observed
from wt_jax.learning.target import Provenance
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.targets.recordings import Recordings
from wt_jax.targets.sensors import with_sensors
from wt_jax.tasks.world import World
from wt_jax.types import Domain, Transitions


class GroundTruth(NamedTuple):
    domain: Domain
    unlogged: Unlogged  # for each of the target's transitions
    hidden: HiddenConfig


class SimulatedRecordings(NamedTuple):
    recordings: Recordings
    unlogged: Unlogged


def record_policy(
    world: World, domain: Domain, policy: Policy, purpose: str, sizes: DataConfig
) -> tuple[Transitions, Unlogged]:
    act = policy.agent.act(policy.weights, sizes.action_noise)
    return record(world.env(policy.agent.spec, domain), act, world.key(purpose), sizes)


def record_target(world: World, domain: Domain, policies: Sequence[Policy]) -> SimulatedRecordings:
    """Each policy records `data.minutes`. Whole recordings are held out."""
    config = world.config
    each = recordings(config.data, world.robot.control_dt)
    parts = []
    for index, policy in enumerate(policies):
        purpose = f"target data {index - 1}" if index else "target data"
        data, unlogged = record_policy(world, domain, policy, purpose, config.data)
        parts.append((data._replace(recording=data.recording + index * each), unlogged))
    data, unlogged = jax.tree.map(lambda *rows: np.concatenate(rows), *parts)
    falls = int((~follows(data)).sum()) - len(np.unique(data.recording))
    sensors: list[SensorRun] = []
    if not data.measured.all():
        noise = float(domain.noise)
        data, unlogged, sensors = with_sensors(world.robot, data, unlogged, noise, config.seed)
    authors = np.repeat(np.arange(len(policies)), each)
    made = Recordings(
        transitions=data,
        held=hold_out(data, config.data.held_out, config.seed),
        capacity=len(authors) * config.data.recording_steps,
        sensors=sensors,
        imu=None,
        provenance=Provenance(authors, config.data.action_noise, falls),
        report=[],
    )
    return SimulatedRecordings(made, unlogged)


def known_cases(robot: Robot, data: Transitions, unlogged: Unlogged) -> Cases:
    """The true states, and the hidden variables that acted."""
    data = data._replace(obs=observed(robot, unlogged.state), next_obs=unlogged.next_obs)
    return Cases(data, unlogged.state, unlogged.wrench)
