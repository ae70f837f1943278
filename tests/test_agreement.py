"""Recordings of two robots, and fits that cannot be true."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import smoke, study, world

from wt_jax import Problem, UserError
from wt_jax.calibration.agreement import strangers
from wt_jax.calibration.plausible import plausibility
from wt_jax.config.schema import DomainConfig
from wt_jax.data.store import save_transitions
from wt_jax.types import take

SIZES = {
    "data__minutes": 1.0,
    "data__recording_steps": 600,
    "calibration__transitions": 256,
    "calibration__iterations": 5,
}


def mixed(config, counts, **other):
    """`counts` recordings of the config's target, and then of one that differs in `other`."""
    parts = []
    for count, changes in zip(counts, ({}, other), strict=True):
        data = study(config, **SIZES, **changes).data.transitions
        own = take(data, np.isin(data.recording, np.unique(data.recording)[:count]))
        first = sum(counts[: len(parts)])
        parts.append(
            own._replace(recording=first + np.unique(own.recording, return_inverse=True)[1])
        )
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def unlike(config, counts, **other):
    own = study(config, **SIZES)
    transitions = mixed(config, counts, **other)
    held = np.zeros(len(transitions.step), bool)
    return strangers(
        own.world, dataclasses.replace(own.data, transitions=transitions, held=held), ()
    )


@pytest.mark.parametrize(
    ("config", "other", "cause"),
    [
        ("r5_free", {"target__payload": 1.2}, "another load"),
        ("r5_free", {"target__delay": 0.01}, "its delay"),
        pytest.param(
            "go2_flat", {"target__payload": 2.0}, "mass over motor strength", marks=pytest.mark.slow
        ),
        pytest.param(
            "go2_flat", {"hidden__terrain": 0.04}, "another floor", marks=pytest.mark.slow
        ),
    ],
)
def test_the_recording_that_differs_is_named_with_its_cause(config, other, cause):
    ((index, text),) = unlike(config, (3, 1), **other)
    assert index == 3
    assert cause in text


def test_another_day_of_the_same_robot_is_no_stranger():
    assert unlike("r5_free", (2, 2), seed=1, target__kp=0.72) == []


def test_without_a_majority_the_user_must_choose():
    with pytest.raises(UserError, match="not of one robot"):
        unlike("r5_free", (2, 2), target__payload=1.2)


@pytest.mark.slow
def test_a_run_fits_the_majority_alone(tmp_path):
    own = study("r5_free", **SIZES)
    data = mixed("r5_free", (3, 1), target__delay=0.03, target__payload=0.0)
    save_transitions(tmp_path / "mixed.npz", data, own.world.robot)
    job = Problem(smoke("r5_free", **SIZES), tmp_path / "work", tmp_path / "mixed.npz")
    calibration, results = job.calibrate()
    assert sum(line.startswith("Left out") for line in results["logs"]) == 1
    assert results["data"]["training"] + results["data"]["held_out"] == (data.recording < 3).sum()
    assert calibration.domain.payload == pytest.approx(0.8, rel=0.03)


def faults(source=None, **fitted):
    checks = plausibility(world("go2_flat").robot, source or DomainConfig(), DomainConfig(**fitted))
    return " ".join(check.text for check in checks if not check.passed)


@pytest.mark.parametrize(
    ("fitted", "words"),
    [
        ({"kp": (1.0,) * 11 + (0.2,)}, "the gain of RR_calf_joint is 0.2"),
        ({"added_joint_friction": 20.0}, "friction takes"),
        ({"delay": 0.2}, "delay is at its bound"),
        ({"friction": 0.1}, "friction is at its bound"),
        ({"armature": 30.0}, "is at its bound"),
    ],
)
def test_an_impossible_fit_says_what_to_check(fitted, words):
    assert words in faults(**fitted)
    assert "Check" in faults(**fitted)


def test_no_load_no_delay_a_foot_that_never_slips_and_a_described_oddity_are_possible():
    assert faults(payload=0.0, delay=0.0, friction=2.5, damping=0.02, kp=0.6) == ""
    assert faults(DomainConfig(kp=0.25), kp=0.2) == ""


def test_a_run_stops_at_a_fit_that_cannot_be_true(tmp_path):
    job = Problem(smoke("r5_free", **SIZES, target__kp=0.15), tmp_path)
    verdict = job.run()["verdict"]
    assert "cannot be true" in verdict["reasons"][0]
    assert not verdict["policy"]["use"]
    assert not (tmp_path / "checkpoints").exists()
    with pytest.raises(UserError, match="cannot be true"):
        job.calibrate()
