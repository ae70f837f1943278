"""`wt-jax export`: a bundle, checked against JAX and tried in plain MuJoCo."""

from pathlib import Path

import jax

from wt_jax.compiling import jit
from wt_jax.config.schema import Config, ReachingConfig
from wt_jax.deploy.bundle import write_bundle
from wt_jax.deploy.policies import find_policy
from wt_jax.deploy.trial import try_bundle

from wt_jax.tasks.world import World

TRIAL_SECONDS = 10.0
WALK = (0.5, 0.0, 0.0)


def export(config: Config, folder: Path | None, out: Path) -> list[str]:
    """Exports the policy of the work folder `folder`, or else the config's. Returns what to tell the user."""
    world = World(config)
    agent, weights, _ = find_policy(world, str(folder / "policy") if folder else None).policy
    reference = jit(lambda inputs: agent.distribution(weights, inputs)[0])
    with jax.default_matmul_precision("highest"):
        error = write_bundle(out, world.robot, agent.to_actor(weights), reference)
    lines = [f"Wrote {out}. Its actions are within {error:.1e} of JAX's."]
    command = config.task.centre if isinstance(config.task, ReachingConfig) else WALK
    domains = {"source": config.source, "target": None if config.data.logs else config.target}
    for name, domain in domains.items():
        if domain and not domain.unmodelled:
            trial = try_bundle(out, world.robot, domain, command, TRIAL_SECONDS)
            lines.append(
                f"From its files alone, in plain MuJoCo with the {name}'s parameters: {trial}"
            )
    verdict = workdir.read_results(folder).get("verdict") if folder else None
    if verdict and not verdict["use"]:
        lines += ["Warning: this run's verdict was not to use the translator.", *verdict["reasons"]]
    return lines
