"""Stage 7: the original and the candidates meet the same trials. The best one gets a verdict."""

from typing import NamedTuple

from wt_jax.config.load import settings
from wt_jax.evaluation.improvement import error_ratio, improvement_checks
from wt_jax.evaluation.trials import run_trials, size_check
from wt_jax.evaluation.verdict import summary
from wt_jax.policy.store import Policy
from wt_jax.report.results import plain
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.store import Store, model_digest, stage
from wt_jax.tasks.task import Task
from wt_jax.tasks.world import World
from wt_jax.types import Check, Model, Results

UNTRUSTED = Check(
    "simulator", False, "The trials were run in a simulator that did not pass its checks."
)


class Tried(NamedTuple):
    best: int  # of the candidates that passed, or of all if none did
    checks: list[Check]
    trials: Results  # the scores `before` and `after`


class Judgement(NamedTuple):
    policy: Policy  # the best candidate
    verdict: Results  # on its simulator, and under the key `policy` on itself
    trials: Results


@stage
def judge(
    store: Store,
    calibrated: Calibrated,
    model: Model,
    verdict: Results,
    candidates: list[Policy],
    task: Task,
) -> Judgement:
    """`verdict` is that on `model`, and `task` the one that the candidates were tuned for."""
    world, data, (original, *_), *_ = calibrated
    weights = [policy.weights for policy in candidates]
    read = (
        calibrated.digest,
        settings(world.config, "robust", "score"),
        model_digest(model, data),
        weights,
    )
    best, checks, trials = store.keep(
        f"judge-{verdict['simulator']}",
        read,
        Tried,
        lambda: _try(world, model, original, candidates, task),
    )
    checks = [*checks, size_check(world.config), *[UNTRUSTED] * (not verdict["use"])]
    return Judgement(candidates[best], verdict | {"policy": summary(checks)}, trials)


def _try(
    world: World, model: Model, original: Policy, candidates: list[Policy], task: Task
) -> Tried:
    before = run_trials(world, original, model)
    tried = [run_trials(world, policy, model) for policy in candidates]
    found = [improvement_checks(before, after, task.rewarded_height) for after in tried]
    failed = [not all(check.passed for check in checks) for checks in found]
    best = min(range(len(tried)), key=lambda i: (failed[i], error_ratio(before, tried[i])))
    scores = {
        when: {name: runs.score for name, runs in trials.items()}
        for when, trials in (("before", before), ("after", tried[best]))
    }
    return Tried(best, found[best], plain(scores))
