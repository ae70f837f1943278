"""The commands that make, keep and export policies. They need no data from the target."""

from pathlib import Path
from typing import Any

from wt_jax.config.checking import choices, validate
from wt_jax.config.schema import Config, DomainConfig
from wt_jax.deploy.export import export as write_bundle
from wt_jax.errors import Refused
from wt_jax.evaluation.score import score
from wt_jax.files import digest, staged
from wt_jax.policy.store import Policy, load_policy, save_policy
from wt_jax.report.results import plain, read_results
from wt_jax.report.summary import is_refused, policy_lines
from wt_jax.runs.workdir import claim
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
    world = World(config)
    start = find_policy(world) if go_on else untrained(world)
    check_memory(world, start.agent)
    with claim(folder, config, {"policy": digest(start.weights) if go_on else ""}):
        policy = train_in_source(world, start, not go_on, folder)
        scores = plain(score(world, Model(world.source), policy).score)
        made = {"command": command, "steps": config.pretrain.steps, "backend": world.backend}
        earlier = {"started_from": start.origin} if start.origin else {}
        keep(folder / "policy", policy, made | {"score": scores} | earlier)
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


def origin(config: Config, method: str, identified: DomainConfig) -> dict[str, Any]:
    domain = identified.model_dump(exclude_none=True)
    return {"config": config.name, "method": method, "seed": config.seed, "identified": domain}


def keep(folder: Path, policy: Policy, origin: dict[str, Any]) -> None:
    with staged(folder) as draft:
        save_policy(draft, policy._replace(origin=origin))


def fine_tuned(folder: Path, method: str | None = None) -> Path:
    """Where the best candidate of `method`, or of the first method, lies in `folder`."""
    if method is None:
        first = (load_policy(folder / "policy").origin or {}).get("method", "")
        own = folder / "policies" / first
        return own if first and own.is_dir() else folder / "policy"
    if not (folder / "policies" / method).is_dir():
        held = [other.name for other in folder.glob("policies/*")]
        raise UserError(f"{folder} holds no policy of '{method}'. {choices(method, held)}")
    return folder / "policies" / method


def to_export(config: Config, folder: Path | None, method: str | None) -> Policy:
    """The policy that `method` made in `folder`, or that folder's first, or else the config's."""
    world = World(config)
    if folder is None and config.policy and Path(config.policy, "config.toml").is_file():
        folder = Path(config.policy)
    if folder is None:
        if method:
            raise UserError("--methods chooses among a work folder's policies. Give --workdir too.")
        return find_policy(world)
    return with_findings(find_policy(world, str(fine_tuned(folder, method))), folder)


def with_findings(policy: Policy, folder: Path) -> Policy:
    """One that lacks them gets what `folder` says of its robot and its simulator."""
    made = policy.origin or {}
    if "method" not in made:
        return policy
    results = read_results(folder)
    verdict = results.get("verdicts", {}).get(made["method"]) or results.get("verdict", {})
    on_simulator = {key: value for key, value in verdict.items() if key != "policy"}
    return policy._replace(
        origin={"identified": results.get("identified"), "verdict": on_simulator} | made
    )


def export(config: Config, policy: Policy, out: Path, force: bool) -> list[str]:
    """Returns what to tell the user. The verdict is written into the bundle too."""
    made = policy.origin or {}
    account = policy_lines(made)
    if is_refused(made) and not force:
        raise Refused("\n".join(["Nothing was written: this policy was refused.", *account]))
    notes = {VERDICT_FILE: "\n".join([*account, ""])} if account else None
    identified = made.get("identified") and validate(DomainConfig, made["identified"], "the policy")
    return [*write_bundle(World(config), policy, out, notes, identified, force), *account]
