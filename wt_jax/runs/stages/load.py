"""Stage 1: recordings and policies. No later stage knows which kind of target they came from."""

import sys
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.calibration.fit import check_fixed
from wt_jax.config.load import settings
from wt_jax.config.schema import Config, HiddenConfig
from wt_jax.deploy.walking import check_walks
from wt_jax.files import digest
from wt_jax.policy.graph.trainable import training_summary
from wt_jax.policy.store import Policy
from wt_jax.runs import methods
from wt_jax.runs.fingerprints import policy_digests
from wt_jax.runs.store import Store, stage
from wt_jax.targets.clip_rate import describe_clip
from wt_jax.targets.logged import logged_recordings, named_policies, read_target_logs
from wt_jax.targets.recordings import Recordings
from wt_jax.targets.simulated import GroundTruth, SimulatedRecordings, record_target
from wt_jax.tasks.world import World
from wt_jax.training.memory import check_memory
from wt_jax.types import UserError

SETTINGS = ("seed", "backend", "robot", "sim", "task", "source", "target", "hidden", "data")


class Files(NamedTuple):
    """The user's, read and checked."""

    world: World
    policies: tuple[Policy, ...]  # the original, and then others that made data; none without one
    logs: Recordings | None
    digests: dict[str, str]  # by what they are of


class Loaded(NamedTuple):
    world: World  # as learners know it
    recordings: Recordings
    policies: tuple[Policy, ...]
    truth: GroundTruth | None  # for the scores alone
    preferred: str | None  # the method to take if its simulator is sound
    digest: str


def read_files(config: Config, policy: str | None = None) -> Files:
    """Nothing slow happens here, and nothing is written."""
    world = World(config)
    if not config.data.logs and (config.target is None or config.task is None):
        raise UserError(
            f"The config {config.name} has no simulated target. Give logs with --target_logs=PATH."
        )
    world.physics  # noqa: B018 (an engine refuses here what it cannot step)
    check_fixed(world)
    is_named = policy or config.policy or config.data.more_policies
    has_policy = config.task and (is_named or not config.data.logs)
    names = (policy, *config.data.more_policies) if has_policy else ()
    policies = named_policies(world, names)
    if clip := policies[0].agent.spec.clip if policies else None:
        print(describe_clip(clip), file=sys.stderr)
    if policies and not policies[0].origin:  # it was not trained here
        for warning in check_walks(world, policies[0]):
            print(f"Warning: {warning}", file=sys.stderr)
        if graph := policies[0].agent.spec.graph:
            print(training_summary(graph), file=sys.stderr)
    check_memory(world, policies[0].agent if policies else None)
    digests = policy_digests(policies)
    if not config.data.logs:
        return Files(world, policies, None, digests | {"logs": digest(None)})
    logs = read_target_logs(world, policies)
    channels = [report.digest for report in logs.report.recordings]
    # A clip's time is fitted, and its last digits differ between machines.
    logged = logs.transitions._replace(goal=None) if clip else logs.transitions
    digests |= {"logs": digest(logged), "logs' channels": digest(channels)}
    config = config.model_copy(update={"target": None})
    return Files(World(config), policies, logged_recordings(world, logs), digests)


@stage
def load(store: Store, files: Files) -> Loaded:
    world, policies, logs, digests = files
    config = world.config
    read = digest((digests, settings(config, *SETTINGS), _model_arrays(world)))
    hidden = config.hidden
    if logs:
        reads = world.robot.layout.floating if hidden.read == "with_logs" else hidden.read
        known = world.with_hidden(hidden.model_copy(update={"read": reads}))
        return Loaded(known, logs, policies, None, None, read)
    assert config.target
    domain = world.domain(config.target)
    recordings, unlogged = store.keep(
        "load", read, SimulatedRecordings, lambda: record_target(world, domain, policies)
    )
    told = (
        HiddenConfig(read=True)
        if hidden.read is True
        else hidden.model_copy(update={"read": False})
    )
    known = World(config.model_copy(update={"target": None, "hidden": told}))
    # A simulated target is there to try the method on.
    return Loaded(
        known, recordings, policies, GroundTruth(domain, unlogged, hidden), methods.DEFAULT, read
    )


def _model_arrays(world: World) -> list[np.ndarray]:
    model = world.robot.model
    parts = ("body_", "jnt_", "dof_", "geom_", "site_", "actuator_")
    return jax.tree.leaves([getattr(model, name) for name in dir(model) if name.startswith(parts)])
