"""The alternatives to translation, the guard against leaving the data, and further rounds."""

import jax
import numpy as np
import pytest
from helpers import stepped, study, world

from wt_jax.calibration.estimates import Estimate
from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.intervals import over_intervals, over_ranges
from wt_jax.sim.randomization import Randomizer
from wt_jax.types import Corrector, Model, take


def draws(own, ranges, count):
    return Randomizer(own.robot, ranges).draw(jax.random.key(0), own.source, count).domain


def test_each_environment_is_stepped_in_its_own_draw_from_the_ranges():
    own = study("r5_force")
    domains = draws(own.world, over_ranges(own.world, None), len(own.cases.wrench))
    mass = own.world.robot.model.body_mass.sum()
    assert (domains.kp.min(), domains.kp.max()) == pytest.approx((0.5, 1.1), abs=0.02)
    assert (domains.payload.min(), domains.payload.max()) == pytest.approx(
        (0, 0.5 * mass), abs=0.02 * mass
    )
    together = stepped(own, domains)
    alone = stepped(own, take(domains, 7))
    assert np.flatnonzero(np.isclose(together, alone, atol=1e-5).all(-1)).tolist() == [7]


def test_draws_from_a_calibration_fill_its_intervals():
    own = world("r5_force", source__kp=0.65)
    calibration = Calibration(own.config.source, [Estimate("kp", 0.65, 0.6, 0.7, True)])
    domains = draws(own, over_intervals(own, calibration), 200)
    assert (domains.kp.min(), domains.kp.max()) == pytest.approx((0.6, 0.7), abs=0.005)
    assert (domains.kd == 1).all()


def test_corrections_fade_outside_the_data():
    own = study("r5_force")
    scales, steps = own.data.scales, own.data.dataset.target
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
    weights = own.policy.weights
    target = Model(own.truth.domain, Corrector(lambda memory, step: (memory, step.next_obs)))
    wild = weights._replace(params=jax.tree.map(lambda x: 3 * x, weights.params))
    assert own.score(target, own.policy).score["outside_data"] < 0.05
    assert own.score(target, own.policy._replace(weights=wild)).score["outside_data"] > 0.5


def test_a_further_policy_adds_its_own_recordings_to_the_first():
    first, both = (
        own.data.transitions
        for own in (study("r5_force"), study("r5_force", data__more_policies=("r5",)))
    )
    np.testing.assert_array_equal(both.obs[: len(first.obs)], first.obs)
    assert len(np.unique(both.recording)) == 2 * len(np.unique(first.recording))
    assert len(np.unique(both.obs, axis=0)) == 2 * len(first.obs)
