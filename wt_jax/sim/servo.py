"""A geared position servo: a speed limit, backlash, and friction that grows with the load."""

import jax.numpy as jnp

from wt_jax.sim.actuators import Reading, TorqueLaw
from wt_jax.sim.domain import ModelFields
from wt_jax.types import Array, Servo, UnmodelledState


def servo_law(
    servo: Servo,
    fields: ModelFields,
    law: TorqueLaw,
    inner: UnmodelledState | None,
    reading: Reading,
) -> tuple[UnmodelledState | None, Array, Array]:
    """`law`, on the part of the position error that reaches the joint."""
    error = _felt_error(servo, fields, reading.target - reading.q)
    return law(inner, reading._replace(target=reading.q + error))


def with_load_friction(servo: Servo, fields: ModelFields, error: Array) -> ModelFields:
    """`error` [N, J] is the position error as the step begins."""
    load = jnp.abs(fields.kp * _felt_error(servo, fields, error))
    friction = fields.dof_frictionloss.at[:, -error.shape[1] :].add(servo.load_friction * load)
    return fields._replace(dof_frictionloss=friction)


def _felt_error(servo: Servo, fields: ModelFields, error: Array) -> Array:
    """Beyond the backlash, and no larger than keeps up the top speed against the joint's losses."""
    joints = error.shape[1]
    damping = fields.kd + fields.dof_damping[:, -joints:]
    torque = servo.speed_limit * damping + fields.dof_frictionloss[:, -joints:]
    largest = torque / jnp.maximum(fields.kp, 1e-6)
    beyond = error - jnp.clip(error, -servo.backlash / 2, servo.backlash / 2)
    return jnp.clip(beyond, -largest, largest)
