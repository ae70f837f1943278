"""The commands that make, keep and export policies. They need no data from the target."""

from pathlib import Path
from typing import Any

from wt_jax.config.schema import Config
from wt_jax.deploy.export import export as write_bundle
from wt_jax.deploy.policies import digest, find_policy
from wt_jax.evaluation.score import score
from wt_jax.files import staged
from wt_jax.ppo.store import Policy, save_policy
from wt_jax.report.results import plain, read_results
from wt_jax.runs.workdir import as_begun, claim
from wt_jax.tasks.world import World
from wt_jax.training.memory import check_memory
from wt_jax.training.pretraining import train_in_source, untrained
from wt_jax.training.trainer import Trained
from wt_jax.types import Model, Results


def pretrain(config: Config, folder: Path, command: str, go_on: bool = False) -> Results:
    """Leaves a policy in `folder/policy`, and returns its score in the source.

    With `go_on`, training starts from the config's policy.
    """
    config = as_begun(folder, config)
    world = World(config)
    start = find_policy(world).policy if go_on else untrained(world)
    check_memory(world, start.agent)
    with claim(folder, config, {"policy": digest(start.weights) if go_on else ""}):
        policy = train_in_source(world, start, not go_on, folder)
        scores = plain(score(world, Model(world.source), policy).score)
        made = {"command": command, "steps": config.pretrain.steps, "backend": world.backend}
        earlier = {"started_from": start.origin} if start.origin else {}
        _keep(folder / "policy", policy, made | {"score": scores} | earlier)
    return scores


def ensure_policy(config: Config, folder: Path) -> str | None:
    """A simulated task that names no policy is given one, by pretraining in `folder`."""
    if config.policy or config.data.logs or not (config.task and config.target):
        return None
    made = folder / "pretrained"
    if not (made / "policy").is_dir():
        world = World(config)
        check_memory(world, untrained(world).agent)  # before anything is written
        with claim(folder, config, {}):
            pretrain(config, made, "wt-jax run")
    return str(made)


def origin(config: Config, method: str) -> dict[str, Any]:
    return {"config": config.name, "method": method, "seed": config.seed}


def save(config: Config, folder: Path, trained: dict[str, Trained]) -> None:
    """Each method's policy, and the first one's again as `policy`."""
    tuned = {name: one.policy for name, one in trained.items() if one.policy}
    for index, (name, policy) in enumerate(tuned.items()):
        _keep(folder / "policies" / name, policy, origin(config, name))
        if index == 0:
            _keep(folder / "policy", policy, origin(config, name))


def export(config: Config, policy: Policy, folder: Path | None, out: Path) -> list[str]:
    """`folder` is the work folder that the policy comes from. Returns what to tell the user."""
    lines = write_bundle(World(config), policy, out)
    verdict = read_results(folder).get("verdict") if folder else None
    if verdict and not verdict["use"]:
        lines += ["Warning: this run's verdict was not to use the translator.", *verdict["reasons"]]
    return lines


def _keep(folder: Path, policy: Policy, origin: dict[str, Any]) -> None:
    with staged(folder) as draft:
        save_policy(draft, policy._replace(origin=origin))
