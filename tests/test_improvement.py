"""The verdict on a policy, and the reviews on the way, from made-up trials whose truth is known."""

import itertools

import jax
import numpy as np
import pytest
from helpers import study

from wt_jax.evaluation import review
from wt_jax.evaluation.changes import changes
from wt_jax.evaluation.improvement import confirm, cost, improvement_checks
from wt_jax.evaluation.trials import TrialRuns, count_runs, run_trials
from wt_jax.ppo.fine_tuning import Standing
from wt_jax.runs.stages import judge
from wt_jax.tasks.standards import TrialPlan
from wt_jax.types import Model

GAIT = {"height": 0.32, "power": 40.0, "jerk": 0.05, "torque": 6.0, "followed": 0.9}


def trials(seed, usual=0.1, bumps=0.2, fall_chance=0.1, runs=512, **gait):
    random = np.random.default_rng(seed)

    def one(error, is_usual):
        squares = {"lin_vel_rmse": error**2 * random.chisquare(8, runs) / 8}
        own = {name: x * random.normal(1, 0.02, runs) for name, x in (GAIT | gait).items()}
        fell = random.random(runs) < fall_chance
        return TrialRuns(TrialPlan(1, is_usual=is_usual), squares, own, fell)

    return {"nominal": one(usual, True), "bumps": one(bumps, False)}


def failed(before, after):
    return {check.name for check in improvement_checks(before, after) if not check.passed}


def verdict(seed, **new):
    """Whether a policy that halves the error is approved, and after how many runs."""
    growing = (
        (trials(seed, runs=n), trials(1000 + seed, 0.05, runs=n, **new))
        for n in itertools.count(128, 128)
    )
    before, after = confirm(growing, 512)
    return not failed(before, after), count_runs(before)


@pytest.mark.parametrize(
    ("new", "least", "most"),
    [
        ({"fall_chance": 0.05}, 0.95, 1),
        ({"fall_chance": 0.11}, 0, 0.08),  # exactly at the margin
        ({"fall_chance": 0.05, "power": 44.0}, 0, 0.08),
        ({"fall_chance": 0.13}, 0, 0),
    ],
)
def test_a_good_policy_is_nearly_always_approved_and_one_at_a_margin_seldom(new, least, most):
    assert least <= np.mean([verdict(seed, **new)[0] for seed in range(100)]) <= most


def test_doubt_takes_more_runs_and_few_runs_never_make_a_yes_easier():
    def runs(**new):
        return np.mean([verdict(seed, **new)[1] for seed in range(20)])

    assert runs(fall_chance=0.0) == runs(fall_chance=0.4) == 512 < runs(fall_chance=0.09) / 2
    few = [failed(trials(seed, runs=16), trials(99 + seed, 0.05, runs=16)) for seed in range(50)]
    assert np.mean(["falls" in names for names in few]) > 0.9


def test_the_interval_of_the_gain_covers_the_truth_as_often_as_it_says():
    gains = [changes(trials(s, runs=64), trials(999 + s, 0.06, runs=64))[0] for s in range(400)]
    assert np.mean([gain.low < -0.4 < gain.high for gain in gains]) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({}, set()),
        ({"usual": 0.1}, {"gain"}),
        ({"bumps": 0.26}, {"bumps lin_vel_rmse"}),
        ({"fall_chance": 0.4}, {"falls", "nominal falls", "bumps falls"}),
        ({"height": 0.30}, {"height"}),
        ({"height": 0.34}, {"height"}),
        ({"power": 46.0}, {"power"}),
        ({"jerk": 0.07}, {"jerk"}),
    ],
)
def test_a_gain_does_not_excuse_a_loss(change, names):
    good = {"usual": 0.05, "fall_chance": 0.03}
    assert failed(trials(0), trials(1, **good | change)) == names


def test_recovering_where_the_original_fell_is_no_loss():
    before = trials(0, fall_chance=0.5)
    after = trials(0, usual=0.05, fall_chance=0.0)
    after["bumps"].squared_errors["lin_vel_rmse"][before["bumps"].fell] *= 9
    assert failed(before, after) == set()


def test_walking_where_the_original_stood_is_no_loss_of_power():
    before = trials(0)
    after = trials(0, usual=0.05, fall_chance=0.03)
    before["nominal"].gait["followed"][:200] = 0.1
    before["nominal"].gait["power"][:200] = 1.0
    assert failed(before, after) == set()


def test_a_smaller_gain_ranks_above_a_larger_one_that_costs_too_much():
    def of(**new):
        return cost(changes(trials(0), trials(0, **new)))

    assert of(usual=0.05) < of(usual=0.06) < of(usual=0.05, power=45.0) < of()


def test_a_multiplier_follows_its_loss_and_training_ends_when_the_gain_stops(monkeypatch):
    own = study("r5_free")
    rounds = [{}, {"usual": 0.07, "power": 50.0}, *[{"usual": 0.06, "power": 38.0}] * 9]
    made_up = (trials(0, **new) for new in rounds)
    monkeypatch.setattr(review, "run_trials", lambda *_: next(made_up))
    reviewer = review.Reviewer(own.world, own.policy, Model(own.world.source))
    standings = [Standing({"power": 1.0, "jerk": 1.0}, None, np.inf, 0)]
    while standings[-1]:
        standings.append(reviewer(own.policy.weights, standings[-1]))
    powers = [standing.multipliers["power"] for standing in standings[:-1]]
    assert powers[-1] == review.LEAST_MULTIPLIER < powers[2] < powers[1] > powers[0]
    assert max(standing.multipliers["jerk"] for standing in standings[1:-1]) < 1
    assert len(standings) == 3 + review.PATIENCE
    assert standings[-2].least_cost == pytest.approx(np.log(0.6), abs=1e-4)


def test_easier_training_does_not_make_an_easier_exam():
    def falls_and_errors(**settings):
        own = study("go2_flat", **settings)
        found = run_trials(own.world, own.policy, Model(own.world.source), "test", 16)
        return {name: runs.score for name, runs in found.items()}

    easy = {"robust__push_speed": 0.0, "robust__relief": 0.001, "robust__slope": 0.0}
    np.testing.assert_equal(falls_and_errors(**easy), falls_and_errors())


def test_a_refusal_does_not_blame_a_trial_that_only_had_too_few_runs():
    before = trials(0, runs=32, fall_chance=0.0)
    assert "bumps falls" in failed(before, trials(1, 0.05, runs=32, fall_chance=0.0))
    wasteful = failed(before, trials(1, 0.05, runs=32, fall_chance=0.0, power=60.0))
    assert "power" in wasteful
    assert "bumps falls" not in wasteful


def test_after_the_best_candidate_those_nearest_the_original_are_tried():
    original = study("r5_force").policy
    params = original.weights.params

    def moved(way):
        actor = jax.tree.map(lambda weight: weight + way, params.policy)
        weights = original.weights._replace(params=params.replace(policy=actor))
        return original._replace(weights=weights)

    ranked = dict(enumerate(map(moved, (1.0, 0.85, 1.1, 0.7, 0.5))))
    assert list(judge._attempts(original, ranked)) == [0, 3, 4]
