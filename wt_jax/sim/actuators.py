"""Motors that are not ideal: a law for their torque, which an engine applies at each substep."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from wt_jax.types import Array, MotorCurves, Unmodelled, UnmodelledState


class Reading(NamedTuple):
    """What a torque law sees at one substep."""

    target: Array  # [J]
    q: Array
    dq: Array
    base_velocity: Array  # [2] horizontal, in the world's axes


# (its own state, reading) -> (its next state, the motors' torques [J], a force on the load body)
# It is a `jax.tree_util.Partial` whose arrays have the batch first, so an engine may split it.
TorqueLaw = Callable[[UnmodelledState | None, Reading], tuple[UnmodelledState | None, Array, Array]]


def ideal_law(
    kp: Array, kd: Array, inner: UnmodelledState | None, reading: Reading
) -> tuple[UnmodelledState | None, Array, Array]:
    torque = kp * (reading.target - reading.q) - kd * reading.dq
    return inner, torque, jnp.zeros((len(torque), 3))


def within_curves(
    curves: MotorCurves, law: TorqueLaw, inner: UnmodelledState | None, reading: Reading
) -> tuple[UnmodelledState | None, Array, Array]:
    """`law`, with its torque held under the motors' torque-speed curves."""
    inner, torque, force = law(inner, reading)
    return inner, jnp.clip(torque, *torque_range(curves, reading.dq)), force


def torque_range(curves: MotorCurves, dq: Array) -> tuple[Array, Array]:
    """The least and the most torque at the speed `dq`, for NumPy's arrays or JAX's."""
    fading = (curves.top_speed - curves.knee_speed).clip(min=1e-6)
    share = ((curves.top_speed - abs(dq)) / fading).clip(0, 1)
    least = curves.driving * (dq < 0) + curves.braking * (dq >= 0)
    most = curves.driving * (dq > 0) + curves.braking * (dq <= 0)
    return -share * least, share * most


def lagged_target(effects: Unmodelled, lagged: Array, target: Array, dt: float) -> Array:
    """A first-order filter: its time constant is `effects.lag`."""
    return lagged + (target - lagged) * -jnp.expm1(-dt / jnp.maximum(effects.lag, 1e-6))


def weak_motor_torque(
    effects: Unmodelled, kp: Array, kd: Array, limit: Array, reading: Reading
) -> Array:
    """PD torque outside a dead band. The limit on a driving torque falls linearly with speed."""
    error = reading.target - reading.q
    felt = error - jnp.clip(error, -effects.dead_band, effects.dead_band)
    torque = kp * felt - kd * reading.dq
    stall = effects.stall_torque * limit
    speed = reading.dq / effects.no_load_speed
    least = -stall * jnp.clip(1 + speed, 0, 1)
    most = stall * jnp.clip(1 - speed, 0, 1)
    # A joint whose model gives no limit has none.
    return jnp.where(stall > 0, jnp.clip(torque, least, most), torque)
