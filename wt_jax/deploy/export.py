"""Exporting a policy in the form that it came in, checked against JAX and tried in plain MuJoCo."""

from pathlib import Path

from wt_jax.compiling import jit
from wt_jax.config.schema import ReachingConfig
from wt_jax.deploy.trial import BundleTrial, run_trial, take_over
from wt_jax.deploy.walking import AFTER_A_FALL, policy_warnings
from wt_jax.policy.formats.imported import write_checked
from wt_jax.policy.formats.table import FORMATS
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World
from wt_jax.types import UserError

TRIAL_SECONDS = 10.0
WALK = (0.5, 0.0, 0.0)


def export(
    world: World, policy: Policy, out: Path, notes: dict[str, str] | None = None
) -> list[str]:
    """Writes the new folder `out`, with the texts `notes` by file name. Returns what to say."""
    agent = policy.agent
    packaging = agent.spec.packaging
    if packaging.format not in FORMATS:
        raise UserError(f"This version cannot write the format '{packaging.format}'. Upgrade.")
    actor = agent.to_actor(policy.weights)
    reference = jit(lambda inputs: agent.distribution(policy.weights, inputs)[0])
    write = FORMATS[packaging.format].write
    error = write_checked(write, out, world.robot, actor, reference, notes)
    path = out / packaging.file_name
    trials = _trials(world, path)
    warnings = policy_warnings(world, actor)
    if "source" in trials and trials["source"].fell:
        warnings.insert(0, f"The policy falls in the simulator. {AFTER_A_FALL}")
    return [
        f"Wrote {path}. Its actions are within {error:.1e} of JAX's.",
        *(
            f"From its files alone, in plain MuJoCo with the {name}'s parameters: {trial}"
            for name, trial in trials.items()
        ),
        *(f"Warning: {warning}" for warning in warnings),
    ]


def _trials(world: World, path: Path) -> dict[str, BundleTrial]:
    config = world.config
    onboard = take_over(path, world.robot)
    command = config.task.centre if isinstance(config.task, ReachingConfig) else WALK
    domains = {"source": config.source, "target": None if config.data.logs else config.target}
    return {
        name: run_trial(onboard, world.robot, domain, command, TRIAL_SECONDS)
        for name, domain in domains.items()
        if domain and not domain.unmodelled
    }
