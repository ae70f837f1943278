"""A robot's logs as the target."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wt_jax.config.schema import Config
from wt_jax.data.logs.read import Logs, read_recordings
from wt_jax.data.splits import hold_out
from wt_jax.learning.target import Provenance
from wt_jax.policy.store import Policy
from wt_jax.targets.clip_rate import needs_rate, with_logged_rate
from wt_jax.targets.original import find_policy
from wt_jax.targets.recordings import Recordings
from wt_jax.tasks.world import World
from wt_jax.types import PolicySpec, UserError

SIZE_STEP = 2048  # transitions; logs of about one length share their compiled programs


def read_target_logs(
    world: World, policies: Sequence[Policy], spec: PolicySpec | None = None
) -> Logs:
    """One of `policies` must have made each. Without any, `spec` describes the policy that ran."""
    config = world.config
    mapping = Path(config.data.mapping) if config.data.mapping else None
    paths = [Path(name) for name in config.data.logs]
    return read_recordings(paths, world.robot, spec, mapping, config.fall_tilt, policies=policies)


def named_policies(world: World, names: Sequence[str | None]) -> tuple[Policy, ...]:
    """A tracker whose files give no rate for its clip takes that of the config's logs."""
    policies = tuple(find_policy(world, name) for name in names)
    if not (world.config.data.logs and any(map(needs_rate, policies))):
        return policies
    logged = read_target_logs(world, (), policies[0].agent.spec).transitions
    return tuple(
        with_logged_rate(world.robot, one, logged) if needs_rate(one) else one for one in policies
    )


def logged_recordings(world: World, logs: Logs) -> Recordings:
    """Stretches from every recording are held out, since a few recordings differ in much."""
    data = logs.transitions
    _check_usable(world, logs)
    held = hold_out(data, world.config.data.held_out, world.config.seed, in_stretches=True)
    authors = np.array([report.author for report in logs.report.recordings])
    provenance = Provenance(authors, 0.0, logs.report.falls or 0)
    report = (logs.report.lines(), logs.report.names)
    capacity = math.ceil(len(held) / SIZE_STEP) * SIZE_STEP
    return Recordings(data, held, capacity, logs.sensors, world.robot.imu, provenance, *report)


def without_guessed_wrench(config: Config) -> Config:
    """A bundled walker's wrench is its simulated target's. Logs get only one that the user sets."""
    hidden = config.hidden
    is_own = {"force", "torque", "scale"} & hidden.model_fields_set
    is_guessed = config.data.logs and hidden.has_wrench and not is_own
    if not (is_guessed and World(config).robot.layout.floating):
        return config
    return config.model_copy(update={"hidden": hidden.model_copy(update={"scale": 0.0})})


def _check_usable(world: World, logs: Logs) -> None:
    layout = world.robot.layout
    data = logs.transitions
    for name, group in layout.groups.items():
        if np.isfinite(data.obs[:, group]).all() and np.isfinite(data.next_obs[:, group]).all():
            continue
        if group.start < layout.sensed:
            raise UserError(
                f"The logs lack '{name}', without which no step can be replayed. "
                "Name its columns in a mapping file, or use go2_rig if the robot hung still."
            )
        if not world.config.task:
            raise UserError(
                f"The logs lack '{name}', and estimating it takes a walking policy. "
                "Use a config with a [task]."
            )
