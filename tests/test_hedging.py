"""Training and trials with a corrector in some episodes, and without it in the others."""

import jax
import numpy as np
import pytest
from helpers import world

from wt_jax.evaluation.match import weight
from wt_jax.runs.stages.select import Selection
from wt_jax.sim.domain import batch_domain
from wt_jax.sim.randomization import NEAR, Randomizer
from wt_jax.training.trainer import Fitted, Method
from wt_jax.types import Corrector, Model, f32

SHIFT = 0.01  # rad


def shifted(memory, step):
    return memory, step.next_obs.at[:, 0].add(SHIFT)


def test_a_simulator_that_is_twice_as_near_has_four_times_the_weight():
    assert weight({"velocity": 0.01}, {"velocity": 0.02}) == pytest.approx(0.8)
    assert weight({"velocity": 0.0}, {"velocity": 0.0}) == pytest.approx(0.5)


@pytest.mark.parametrize(("base_passed", "share"), [(True, 0.9), (False, None)])
def test_a_corrector_is_doubted_only_beside_a_base_that_passed(base_passed, share):
    domain = world("r5_free").source
    fitted = {
        "plain": Fitted(Method("calibrated"), Model(domain)),
        "ours": Fitted(Method("calibrated", "residual"), Model(domain, Corrector(shifted)), True),
    }
    verdicts = {"plain": {"use": base_passed}, "ours": {"use": True}}
    selection = Selection("ours", verdicts, {"plain": {"tip": 0.003}, "ours": {"tip": 0.001}})
    hedged = selection.hedged(fitted)
    assert hedged["plain"].model.domain.correction is None
    assert hedged["ours"].model.domain.correction == pytest.approx(share)


def test_each_episode_has_the_whole_correction_or_none():
    arm = world("r5_free")
    centre = Model(arm.source).trusted(0.75).domain
    drawn = Randomizer(arm.robot, NEAR).draw(jax.random.key(0), centre, 2000).domain.correction
    assert set(np.unique(drawn)) == {0, 1}
    assert drawn.mean() == pytest.approx(0.75, abs=0.03)


def test_an_episode_without_the_correction_takes_the_plain_step():
    arm = world("r5_free")
    env = arm.env(arm.new_spec(), arm.source)
    state = env.reset(jax.random.key(0), 2)
    step = (state.physics, env.motor_command(state.last_action), state.wrench)
    domains = batch_domain(arm.source, 2)._replace(correction=f32([0, 1]))
    plain = arm.dynamics(arm.source)(*step)[0]
    mixed = arm.dynamics(domains, Corrector(shifted))(*step)[0]
    np.testing.assert_allclose((mixed.qpos - plain.qpos)[:, 0], [0, SHIFT], atol=1e-6)
