"""Bundles that a job did not make, each judged by that job and then put through the stand-in."""

from pathlib import Path

import jax
import numpy as np
import optax

from support.stand_in_simulators import finished_problem
from support.stand_in_truth import Bench
from wt_jax.policy.store import Policy
from wt_jax.targets.original import find_policy
from wt_jax.types import Params, Results

NOISE = 0.1  # on the spoilt weights, as a share of each layer's deviation


def verdicts(bench: Bench, of_another_unit: Path) -> Results:
    problem = finished_problem(bench)
    original = problem.policy
    ours, other = (
        find_policy(problem.world, str(bundle)).weights.params.policy
        for bundle in (bench.home / "ours", of_another_unit)
    )
    start = original.weights.params.policy
    actors = {
        "a third of the way": optax.incremental_update(ours, start, 1 / 3),
        "twice the way": optax.incremental_update(ours, start, 2.0),
        "spoilt by noise": _noisy(ours),
        "another unit's": other,
    }
    found = {}
    for index, (name, actor) in enumerate(actors.items()):
        policy = _with_actor(original, actor)
        bundle = bench.home / "others" / str(index)
        if not bundle.exists():
            problem.export(policy, bundle, force=True)
        found[name] = {"judged": problem.judge(policy), "compared": bench.compare(bundle)}
    return {"others": found}


def _with_actor(policy: Policy, actor: Params) -> Policy:
    params = policy.weights.params.replace(policy=actor)
    return policy._replace(weights=policy.weights._replace(params=params))


def _noisy(actor: Params) -> Params:
    random = np.random.default_rng(0)
    return jax.tree.map(
        lambda x: x + NOISE * x.std() * random.standard_normal(x.shape, np.float32), actor
    )
