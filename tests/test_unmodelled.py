"""The effects that no parameter expresses, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import study, world

from wt_jax.config.schema import DomainConfig, UnmodelledConfig
from wt_jax.sim.domain import ModelFields, batch_domain
from wt_jax.sim.unmodelled import SWING_DAMPING, at_rest, step_unmodelled
from wt_jax.types import State

KP, KD, DT = 25.0, 0.5, 0.005


def felt(target, dq=0.0, steps=4, base_speed=0.0, **effects):
    """By substep, the first motor's torque and the force on the base of a robot that is held at q = 0."""
    own = world("go2_unmodelled")
    effects = batch_domain(
        own.domain(DomainConfig(unmodelled=UnmodelledConfig(**effects))), 1
    ).unmodelled
    fields = ModelFields(*[None] * 7, np.full((1, 12), KP), np.full((1, 12), KD), None)
    state = at_rest(
        State(jnp.zeros((1, 19)), jnp.zeros((1, 18)), None, jnp.zeros((1, 1, 12)), jnp.zeros(4))
    )

    def engine(fields, state, ctrl, wrench):
        return state._replace(
            memory=jnp.append(KP * ctrl[0, 0, 0] - KD * dq, wrench[0, :3])
        ), jnp.zeros(1, bool)

    def advance(state, _):
        state = step_unmodelled(
            own.robot,
            engine,
            effects,
            fields,
            state,
            jnp.full((1, 1, 12), target),
            jnp.zeros((1, 6)),
        )[0]
        return state, state.memory

    moving = state._replace(qvel=state.qvel.at[:, 6:].set(dq).at[:, 0].set(base_speed))
    seen = np.asarray(jax.lax.scan(advance, moving, length=steps)[1])
    return seen[:, 0], seen[:, 1:]


def test_a_lag_is_a_first_order_step_response():
    np.testing.assert_allclose(
        felt(0.2, lag=0.01)[0], KP * 0.2 * (1 - np.exp(-DT * np.arange(1, 5) / 0.01)), rtol=1e-4
    )


@pytest.mark.parametrize(("target", "torque"), [(0.04, 0.0), (-0.15, -KP * 0.1)])
def test_a_dead_band_swallows_small_errors(target, torque):
    assert felt(target, dead_band=0.05)[0][0] == pytest.approx(torque, abs=1e-4)


@pytest.mark.parametrize(("dq", "share"), [(7.5, 0.25), (12.0, 0.0), (-5.0, 1.0)])
def test_the_driving_torque_falls_with_speed_and_braking_does_not(dq, share):
    assert felt(2.0, dq, stall_torque=0.5, no_load_speed=10)[0][0] == pytest.approx(
        share * 0.5 * 23.7, abs=1e-3
    )


def test_a_load_weighs_and_swings_like_a_pendulum():
    force = felt(0.0, steps=400, base_speed=1.0, swing_mass=2.0, swing_length=0.2)[1]
    np.testing.assert_allclose(force[:, 2], -2 * 9.81, rtol=1e-5)
    assert force[10, 0] < 0  # it holds a base back that sets off
    half_period = DT * np.diff(np.flatnonzero(np.diff(np.sign(force[:, 0])))).mean()
    assert half_period == pytest.approx(
        np.pi / np.sqrt(9.81 / 0.2 - SWING_DAMPING**2 / 4), rel=0.02
    )


def test_without_effects_it_is_the_plain_physics_and_a_wrench_factor_scales_the_wrench():
    own = study("go2_payload")
    cases, simulate = own.cases, lambda c, d: own.examiner.simulate(own.world.domain(d), c).next_obs
    plain = simulate(cases, DomainConfig())
    error = np.asarray(simulate(cases, DomainConfig(unmodelled=UnmodelledConfig())) - plain)
    assert own.examiner.mse(error[:, own.examiner.channels]) < 1e-4
    np.testing.assert_array_equal(
        simulate(cases._replace(wrench=cases.wrench / 2), DomainConfig(wrench=2)), plain
    )
