"""The verdict on a policy, from made-up trials whose truth is known."""

import numpy as np
import pytest

from wt_jax.evaluation.improvement import improvement_checks
from wt_jax.evaluation.trials import TrialRuns

RUNS = 64
GAIT = {"height": 0.32, "power": 40.0, "jerk": 0.05, "torque": 6.0}


def trials(seed, usual=0.1, bumps=0.2, fall_chance=0.1, **gait):
    random = np.random.default_rng(seed)

    def runs(error, is_usual):
        squares = {"lin_vel_rmse": error**2 * random.chisquare(8, RUNS) / 8}
        efforts = {name: np.full(RUNS, value) for name, value in (GAIT | gait).items()}
        return TrialRuns(GAIT | gait, squares, efforts, random.random(RUNS) < fall_chance, is_usual)

    return {"nominal": runs(usual, True), "bumps": runs(bumps, False)}


def failed(before, after):
    return {check.name for check in improvement_checks(before, after) if not check.passed}


def test_chance_is_seldom_taken_for_a_gain_or_for_a_loss():
    same = [not failed(trials(seed), trials(1000 + seed)) for seed in range(200)]
    better = [not failed(trials(seed), trials(1000 + seed, usual=0.06)) for seed in range(200)]
    assert np.mean(same) < 0.03
    assert np.mean(better) > 0.9


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"bumps": 0.3}, "bumps lin_vel_rmse"),
        ({"fall_chance": 0.4}, "falls"),
        ({"height": 0.28}, "height"),
        ({"power": 60.0}, "power"),
        ({"jerk": 0.1}, "jerk"),
    ],
)
def test_a_gain_does_not_excuse_a_loss(change, name):
    assert failed(trials(0), trials(0, usual=0.05, **change)) == {name}


def test_a_sagging_robot_may_rise_to_the_rewarded_height_and_no_farther():
    def passes(height):
        checks = improvement_checks(trials(0, height=0.24), trials(0, 0.05, height=height), 0.3)
        return all(check.passed for check in checks)

    assert [passes(height) for height in (0.2, 0.28, 0.35)] == [False, True, False]


def test_recovering_where_the_original_fell_is_no_loss():
    before = trials(0, fall_chance=0.5)
    after = trials(0, usual=0.05, fall_chance=0.0)
    after["bumps"].squared_errors["lin_vel_rmse"][before["bumps"].fell] *= 9
    assert failed(before, after) == set()


def test_walking_where_the_original_stood_is_no_loss_of_power():
    before = trials(0)
    after = trials(0, usual=0.05)
    before["nominal"].efforts["power"][: RUNS // 2] = np.nan
    after["nominal"].efforts["power"][: RUNS // 2] = 200.0
    assert failed(before, after) == set()
