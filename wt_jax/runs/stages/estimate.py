"""Stage 2: the base's motion, and the sensors' errors, in the recordings of one robot."""

import dataclasses
import sys
from typing import NamedTuple

import numpy as np

from wt_jax.calibration.agreement import Stranger, strangers
from wt_jax.config.load import settings
from wt_jax.estimation.base import Smoothed, smooth_base
from wt_jax.estimation.odometry import estimate_base
from wt_jax.estimation.records import SensorErrors
from wt_jax.evaluation.motion import logged_achievement
from wt_jax.files import digest
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.runs.store import Store, stage
from wt_jax.sim.sensor_bias import SensorBias
from wt_jax.targets.recordings import Recordings
from wt_jax.tasks.world import World
from wt_jax.types import Check, UserError, f32


class Estimated(NamedTuple):
    world: World  # with the sensors' errors
    data: TargetData  # without them
    policies: tuple[Policy, ...]
    sensor_errors: SensorErrors | None
    coverage: list[Check]  # of the task, by what the robot did
    warnings: list[str]
    digest: str


@stage
def estimate(
    store: Store, world: World, recordings: Recordings, policies: tuple[Policy, ...], read: str
) -> Estimated:
    """`read` is the digest of the other arguments."""
    read = digest((read, settings(world.config, "fit", "randomization", "calibration")))

    def with_base(name: str, recordings: Recordings) -> Estimated:
        smoothed = store.keep(name, read, Smoothed, lambda: _smooth(world, recordings, policies))
        return _estimated(world, recordings, policies, smoothed, read)

    estimated = with_base("estimate", recordings)
    unlike = store.keep(
        "estimate-strangers",
        read,
        list[Stranger],
        lambda: strangers(estimated.world, estimated.data, recordings.names),
    )
    if unlike:
        others = recordings.without([stranger.recording for stranger in unlike])
        left_out = [f"Left out: {stranger.text}" for stranger in unlike]
        estimated = with_base("estimate-without-strangers", others)
        estimated = estimated._replace(warnings=[*left_out, *estimated.warnings])
    for warning in estimated.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    return estimated


def _estimated(
    world: World,
    recordings: Recordings,
    policies: tuple[Policy, ...],
    smoothed: Smoothed,
    read: str,
) -> Estimated:
    transitions, errors, warnings = smoothed
    if errors:
        bias = SensorBias(f32(errors.encoder_offset), f32(errors.imu_tilt))
        world = dataclasses.replace(world, bias=bias)
    robot = world.robot
    split = (recordings.held, recordings.capacity)
    data = TargetData(robot, transitions, *split, world.key("spots"), recordings.provenance)
    coverage = []
    if policies:
        task = world.task(policies[0].agent.spec)
        coverage = task.coverage(transitions.goal, logged_achievement(task, robot, transitions))
    return Estimated(world, data, policies, errors, coverage, warnings, read)


def _smooth(world: World, recordings: Recordings, policies: tuple[Policy, ...]) -> Smoothed:
    """From the accelerometer, and where there is none from the legs alone."""
    smoothed = smooth_base(world.robot, recordings.transitions, recordings.sensors, recordings.imu)
    if np.isfinite(smoothed.transitions.obs).all():
        return smoothed
    if not policies:
        raise UserError(
            "The logs have neither an accelerometer nor the base's velocity and height. "
            "Estimating those from the legs alone takes the policy: give it with --policy."
        )
    agent, weights, _ = policies[0]
    act = agent.act(weights, world.config.data.action_noise)
    return smoothed._replace(
        transitions=estimate_base(world, agent.spec, act, smoothed.transitions)
    )
