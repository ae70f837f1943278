"""The commands that make, keep and export policies. They need no data from the target."""

from pathlib import Path
from typing import Any

from wt_jax.config.checking import choices
from wt_jax.config.schema import Config
from wt_jax.deploy.export import export as write_bundle
from wt_jax.evaluation.judge import Judgement
from wt_jax.evaluation.score import score
from wt_jax.files import digest, staged
from wt_jax.policy.store import Policy, load_policy, save_policy
from wt_jax.report.results import plain, read_results
from wt_jax.report.summary import policy_lines
from wt_jax.runs.workdir import as_begun, claim
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World
from wt_jax.training.memory import check_memory
from wt_jax.training.pretraining import train_in_source, untrained
from wt_jax.types import Model, Results, UserError

VERDICT_FILE = "verdict.txt"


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


def save(config: Config, folder: Path, judged: dict[str, Judgement]) -> None:
    """Each method's policy with its own verdict, and the first one's again as `policy`."""
    for index, (name, (policy, verdict, trials)) in enumerate(judged.items()):
        if policy is None:
            continue
        made = origin(config, name) | plain({"verdict": verdict, "trials": trials})
        _keep(folder / "policies" / name, policy, made)
        if index == 0:
            _keep(folder / "policy", policy, made)


def to_export(config: Config, folder: Path | None, method: str | None) -> Policy:
    """The policy that `method` made in `folder`, or that folder's first, or else the config's."""
    world = World(config)
    if folder is None and config.policy and Path(config.policy, "config.toml").is_file():
        folder = Path(config.policy)
    if folder is None:
        if method:
            raise UserError("--methods chooses among a work folder's policies. Give --workdir too.")
        return find_policy(world).policy
    path = folder / "policies" / method if method else folder / "policy"
    if method and not path.is_dir():
        held = [other.name for other in folder.glob("policies/*")]
        raise UserError(f"{folder} holds no policy of '{method}'. {choices(method, held)}")
    policy = find_policy(world, str(path)).policy
    return policy._replace(origin=with_verdict(load_policy(path), folder).origin)


def with_verdict(policy: Policy, folder: Path) -> Policy:
    """One that has no verdict of its own gets what `folder` says of its simulator."""
    made = policy.origin or {}
    results = read_results(folder) if "method" in made and "verdict" not in made else {}
    verdict = results.get("verdicts", {}).get(made.get("method")) or results.get("verdict")
    if not verdict:
        return policy
    on_simulator = {key: value for key, value in verdict.items() if key != "policy"}
    return policy._replace(origin=made | {"verdict": on_simulator})


def export(config: Config, policy: Policy, out: Path) -> list[str]:
    """Returns what to tell the user. The verdict is written into the bundle too."""
    account = policy_lines(policy.origin or {})
    notes = {VERDICT_FILE: "\n".join([*account, ""])} if account else None
    return [*write_bundle(World(config), policy, out, notes), *account]


def _keep(folder: Path, policy: Policy, origin: dict[str, Any]) -> None:
    with staged(folder) as draft:
        save_policy(draft, policy._replace(origin=origin))
