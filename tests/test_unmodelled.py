"""The effects that no parameter expresses, against closed forms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import stepped, study, world

from wt_jax.config.schema import DomainConfig, UnmodelledConfig
from wt_jax.sim.actuators import Reading, ideal_law, within_curves
from wt_jax.sim.domain import batch_domain
from wt_jax.sim.unmodelled import SWING_DAMPING, unmodelled_law
from wt_jax.types import MotorCurves, UnmodelledState

KP, KD, DT = 25.0, 0.5, 0.005


def felt(target, dq=0.0, steps=4, base_speed=0.0, **effects):
    """By substep, the first motor's torque and the force on the base of a robot held at q = 0."""
    own = world("go2_unmodelled")
    effects = batch_domain(
        own.domain(DomainConfig(unmodelled=UnmodelledConfig(**effects))), 1
    ).unmodelled
    ones = jnp.ones((1, 12))
    reading = Reading(target * ones, 0 * ones, dq * ones, jnp.array([[base_speed, 0.0]]))

    def advance(inner, _):
        inner, torque, force = unmodelled_law(own.robot, effects, KP, KD, inner, reading)
        return inner, (torque[0, 0], force[0])

    at_rest = UnmodelledState(0 * ones, jnp.zeros((1, 2)), jnp.zeros((1, 2)))
    return jax.device_get(jax.lax.scan(advance, at_rest, length=steps)[1])


@pytest.mark.parametrize(("dq", "most"), [(5, 20.2), (21.75, 10.1), (31, 0), (-5, 23.4)])
def test_a_motor_keeps_to_the_makers_torque_speed_curve(dq, most):
    ones = np.ones((1, 1))
    law = functools.partial(ideal_law, KP, KD)
    reading = Reading(9 * ones, 0 * ones, dq * ones, None)
    torque = within_curves(MotorCurves(*np.array([20.2, 23.4, 13.5, 30])), law, None, reading)[1]
    assert torque.item() == pytest.approx(most)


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
    plain = stepped(own, own.world.source)
    idle = own.world.domain(DomainConfig(unmodelled=UnmodelledConfig()))
    assert own.errors.mse_between(stepped(own, idle), plain) < 1e-4
    halved = own.cases._replace(wrench=own.cases.wrench / 2)
    doubled = own.world.domain(DomainConfig(wrench=2))
    np.testing.assert_array_equal(stepped(own, doubled, halved), plain)
