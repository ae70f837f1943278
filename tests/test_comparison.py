"""The verdict of `assess`, on made-up errors whose true ratio is known."""

import numpy as np
import pytest

from wt_jax.evaluation.comparison import Tracked, compare
from wt_jax.types import Transitions


def logs(seed, commands, factor=1.0, falls=0):
    """Four seconds under each command. The error grows with it, and drifts from one to the next."""
    random = np.random.default_rng(seed)
    held = np.repeat(commands, 200).astype(float)
    luck = np.repeat(random.lognormal(0, 0.15, 2 * len(commands)), 100)
    squares = np.square(factor * (1 + held) * luck * random.normal(size=len(held)))
    data = Transitions(*[None] * len(Transitions._fields))._replace(
        recording=np.zeros(len(held), int), step=np.arange(len(held))
    )
    return Tracked(data, {"lin_vel_rmse": squares}, held[:, None], falls)


COURSE = np.arange(40) % 5


@pytest.mark.parametrize(
    ("factor", "falls", "verdict"),
    [
        (0.6, 0, "better"),
        (1.5, 0, "worse"),
        (1.0, 0, "too little data"),
        (0.6, 1, "too little data"),
        (0.6, 8, "worse"),
    ],
)
def test_the_verdict_follows_the_errors_and_the_falls(factor, falls, verdict):
    assert compare(logs(0, COURSE), logs(1, COURSE, factor, falls), 0.02)["verdict"] == verdict


def test_easier_commands_are_no_gain():
    found = compare(logs(0, COURSE), logs(1, COURSE % 2), 0.02)
    assert found["verdict"] == "too little data"
    assert found["ratios"]["lin_vel_rmse"][0] == pytest.approx(1, abs=0.1)
    assert (
        "too few commands in common"
        in compare(logs(0, [0] * 9), logs(1, [1] * 9), 0.02)["reasons"][0]
    )


def test_the_interval_holds_the_true_ratio_about_as_often_as_it_claims():
    found = [compare(logs(i, COURSE), logs(100 + i, COURSE, 0.8), 0.02) for i in range(40)]
    _, low, high = np.transpose([one["ratios"]["lin_vel_rmse"] for one in found])
    assert ((low < 0.8) & (high > 0.8)).mean() >= 0.85
    assert (high - low).mean() < 0.2
