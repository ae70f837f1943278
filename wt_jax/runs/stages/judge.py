"""Stage 7: candidates are ranked on one set of trials, and must be confirmed on fresh ones."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.config.load import settings
from wt_jax.evaluation.changes import changes
from wt_jax.evaluation.improvement import MOST_RUNS, confirm, cost, improvement_checks
from wt_jax.evaluation.trials import Trials, growing_trials, run_trials, size_check
from wt_jax.evaluation.verdict import summary
from wt_jax.policy.store import Policy
from wt_jax.progress import progress
from wt_jax.report.results import plain
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.store import Store, model_digest, stage
from wt_jax.tasks.world import World
from wt_jax.types import Check, Model, Results

FALLBACKS = 2  # candidates that may try to be confirmed after the best
UNTRUSTED = Check(
    "simulator", False, "The trials were run in a simulator that did not pass its checks."
)


class Tried(NamedTuple):
    best: int  # the first candidate that was confirmed, or else the one that ranked first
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
    trained_in: Model,
    confirmed_in: Model,
    verdict: Results,
    candidates: list[Policy],
) -> Judgement:
    """`verdict` is that on `trained_in`. The trials are kept under `name`."""
    world, data, (original, *_), *_ = calibrated
    models = [model_digest(model, data) for model in (trained_in, confirmed_in)]
    weights = [policy.weights for policy in candidates]
    read = (calibrated.digest, settings(world.config, "robust", "score"), models, weights)

    def try_all() -> Tried:
        ranks = _ranks(world, trained_in, original, candidates)
        attempts = _attempts(original, {index: candidates[index] for index in ranks})
        return _first_confirmed(world, confirmed_in, original, attempts)

    best, checks, trials = store.keep(f"judge-{name}", read, Tried, try_all)
    covered = [check for check in calibrated.checks if check.name == "coverage"]
    checks = [size_check(world.config), *[UNTRUSTED] * (not verdict["use"]), *checks, *covered]
    return Judgement(candidates[best], verdict | {"policy": summary(checks)}, trials)


def _ranks(world: World, model: Model, original: Policy, candidates: list[Policy]) -> list[int]:
    """The best first. Those with a loss beyond its margin come after those with none."""
    if len(candidates) == 1:
        return [0]
    runs = world.config.robust.trial_runs
    before = run_trials(world, original, model, "choice", runs)
    found = [
        changes(before, run_trials(world, one, model, "choice", runs))
        for one in progress("ranking the candidates", candidates)
    ]
    order = [(any(change.excess for change in own), cost(own)) for own in found]
    return sorted(range(len(candidates)), key=order.__getitem__)


def _attempts(original: Policy, ranked: dict[int, Policy]) -> dict[int, Policy]:
    """The best, and then those nearest to the original. The best's neighbours share its faults."""

    def distance(index: int) -> float:
        actors = (policy.weights.params.policy for policy in (ranked[index], original))
        moved = jax.tree.leaves(jax.tree.map(np.subtract, *actors))
        return sum(float(np.square(part).sum()) for part in moved)

    best, *others = ranked
    chosen = {best, *sorted(others, key=distance)[:FALLBACKS]}
    return {index: policy for index, policy in ranked.items() if index in chosen}


def _first_confirmed(
    world: World, model: Model, original: Policy, ranked: dict[int, Policy]
) -> Tried:
    def trials_of(policy: Policy) -> Iterator[Trials]:
        return growing_trials(world, policy, model, "confirmation", world.config.score.envs)

    originals = itertools.tee(trials_of(original), len(ranked))
    least = world.config.robust.trial_runs
    batches = -(-MOST_RUNS * least // world.config.score.envs)
    refused = []
    for (index, policy), old in zip(ranked.items(), originals, strict=True):
        pairs = zip(old, trials_of(policy), strict=True)
        with progress("confirming a candidate", pairs, total=batches, leave=False) as bar:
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
