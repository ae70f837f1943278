"""The alternatives to translation, the guard against leaving the data, and further rounds of data."""

import jax
import numpy as np
import pytest
from helpers import study
from wt_jax.runs.closed_loop import Scorer

from wt_jax.calibration.identify import Estimate
from wt_jax.calibration.parameters import unknowns
from wt_jax.evaluation.prediction import Simulator
from wt_jax.sim.randomization import within_intervals
from wt_jax.types import Corrector, take


def test_each_environment_is_stepped_in_its_own_draw_from_the_ranges():
    own = study("r5_force")
    domains, mass = own.world.randomized(400), own.world.robot.model.body_mass.sum()
    assert (domains.kp.min(), domains.kp.max()) == pytest.approx((0.7, 1.3), abs=0.02)
    assert (domains.payload.min(), domains.payload.max()) == pytest.approx(
        (0, 0.3 * mass), abs=0.01 * mass
    )
    together = own.examiner.simulate(domains, own.cases).next_obs
    alone = own.examiner.simulate(take(domains, 7), own.cases).next_obs
    assert np.flatnonzero(np.isclose(together, alone, atol=1e-5).all(-1)).tolist() == [7]


def test_draws_from_a_calibration_fill_its_intervals():
    own = study("r5_force")
    chosen = unknowns(own.world.robot, own.config.source)
    estimates = [
        Estimate(u.name, u.start, *((0.6, 0.7) if u.name == "kp" else [u.start] * 2), True)
        for u in chosen
    ]
    domains = within_intervals(own.world.robot, own.config.source, estimates, 200, seed=0)
    assert (domains.kp.min(), domains.kp.max()) == pytest.approx((0.6, 0.7), abs=0.005)
    assert (domains.kd == 1).all()


def test_corrections_fade_outside_the_data():
    own = study("r5_force")
    scales, steps = own.scales, own.dataset.target
    far = steps._replace(obs=steps.obs + 20 * scales.input_std[: steps.obs.shape[1]])
    inside, outside = (
        np.abs(scales.corrected(s, scales.change(s) + 1, 4) - s.next_obs) for s in (steps, far)
    )
    assert np.median(inside / scales.change_std) == pytest.approx(1, rel=1e-3)
    assert scales.outside(steps).mean() < 0.005
    assert scales.outside(far).all()
    assert not outside.any()


def test_a_policy_that_leaves_the_data_is_reported():
    own = study("r5_force")
    score, weights = Scorer(own.world, own.policy.agent, own.scales), own.policy.weights
    target = Simulator(own.target, Corrector(lambda memory, step: (memory, step.next_obs)))
    wild = weights._replace(params=jax.tree.map(lambda x: 3 * x, weights.params))
    assert score(target, weights).score["outside_data"] < 0.05
    assert score(target, wild).score["outside_data"] > 0.5


def test_a_further_policy_adds_its_own_recordings_to_the_first():
    first, both = (
        own.evidence.transitions
        for own in (study("r5_force"), study("r5_force", data__more_policies=("r5",)))
    )
    np.testing.assert_array_equal(both.obs[: len(first.obs)], first.obs)
    assert len(np.unique(both.recording)) == 2 * len(np.unique(first.recording))
    assert len(np.unique(both.obs, axis=0)) == 2 * len(first.obs)
