"""Stage 7: the candidates in turn, until one is confirmed on trials that training never met."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from wt_jax.config.load import settings
from wt_jax.evaluation.improvement import MOST_RUNS, confirm, improvement_checks
from wt_jax.evaluation.trials import Trials, growing_trials, size_check
from wt_jax.evaluation.verdict import summary
from wt_jax.policy.store import Policy
from wt_jax.progress import progress
from wt_jax.report.results import plain
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.store import Store, model_digest, stage
from wt_jax.tasks.world import World
from wt_jax.types import Check, Model, Results

UNTRUSTED = Check(
    "simulator", False, "The trials were run in a simulator that did not pass its checks."
)


class Tried(NamedTuple):
    best: int  # the first candidate that was confirmed, or else the first
    checks: list[Check]
    trials: Results  # the scores `before` and `after`


class Judgement(NamedTuple):
    policy: Policy  # the best candidate
    verdict: Results  # on its simulator, and under the key `policy` on itself
    trials: Results


@stage
def judge(
    store: Store,
    name: str,
    calibrated: Calibrated,
    model: Model,
    verdict: Results,
    candidates: list[Policy],
) -> Judgement:
    """The trials run in `model`, and are kept under `name`. `verdict` is on the training's."""
    world, data, (original, *_), *_ = calibrated
    weights = [policy.weights for policy in candidates]
    sections = settings(world.config, "robust", "score")
    read = (calibrated.digest, sections, model_digest(model, data), weights)
    try_all = functools.partial(_first_confirmed, world, model, original, candidates)
    best, checks, trials = store.keep(f"judge-{name}", read, Tried, try_all)
    covered = [check for check in calibrated.checks if check.name == "coverage"]
    checks = [size_check(world.config), *[UNTRUSTED] * (not verdict["use"]), *checks, *covered]
    return Judgement(candidates[best], verdict | {"policy": summary(checks)}, trials)


def _first_confirmed(
    world: World, model: Model, original: Policy, candidates: list[Policy]
) -> Tried:
    def trials_of(policy: Policy) -> Iterator[Trials]:
        return growing_trials(world, policy, model, "confirmation", world.config.score.envs)

    originals = itertools.tee(trials_of(original), len(candidates))
    refused = []
    least = world.config.robust.trial_runs
    batches = -(-MOST_RUNS * least // world.config.score.envs)
    for index, (policy, old) in enumerate(zip(candidates, originals, strict=True)):
        pairs = zip(old, trials_of(policy), strict=True)
        with progress(f"judging candidate {index + 1}", pairs, total=batches, leave=False) as bar:
            before, after = confirm(bar, least)
        scores = {
            when: {name: runs.score for name, runs in trials.items()}
            for when, trials in (("before", before), ("after", after))
        }
        tried = Tried(index, improvement_checks(before, after), plain(scores))
        if all(check.passed for check in tried.checks):
            return tried
        refused.append(tried)
    return refused[0]
