"""Domain parameters and hidden variables, and what they do to the model."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import is_traced
from wt_jax.config.schema import (
    ADDED_LOSSES,
    JOINT_LOSSES,
    SERVO_EFFECTS,
    DomainConfig,
    HiddenConfig,
)
from wt_jax.sim import terrain
from wt_jax.sim.robot import Robot
from wt_jax.types import (
    Array,
    Command,
    Domain,
    Key,
    MotorCurves,
    Servo,
    Unmodelled,
    f32,
    is_on,
    take,
    where,
)

PER_JOINT = ("kp", "kd", *JOINT_LOSSES)
SINGLE = ("mass", "payload", "payload_pos", "friction", "delay", "noise", "wrench")


def make_domain(robot: Robot, config: DomainConfig) -> Domain:
    """One domain, without a batch axis."""

    def by_joint(value: Array) -> Array:
        return np.broadcast_to(f32(value), robot.kp.shape)

    effects = curves = None
    if config.unmodelled:
        effects = Unmodelled(**{name: f32(value) for name, value in config.unmodelled})
    if config.motors:
        curves = MotorCurves(
            driving=by_joint(config.motors.driving) * config.motor_torque,
            braking=by_joint(config.motors.braking) * config.motor_torque,
            knee_speed=by_joint(config.motors.knee_speed) * config.motor_speed,
            top_speed=by_joint(config.motors.top_speed) * config.motor_speed,
        )
    given = config.model_dump(include=set(SERVO_EFFECTS), exclude_none=True)
    return Domain(
        **{name: by_joint(getattr(config, name)) for name in PER_JOINT},
        **{name: f32(getattr(config, name)) for name in SINGLE},
        unmodelled=effects,
        added_losses=np.stack([by_joint(getattr(config, name)) for name in ADDED_LOSSES]),
        motors=curves,
        servo=Servo(*map(by_joint, Servo(**given))) if given else None,
    )


def history_steps(robot: Robot, delay: Array) -> int:
    """How many control steps of targets a state must remember, for the longest of `delay`."""
    return max(math.ceil(float(np.max(delay)) / robot.control_dt - 1e-4), 1)


def batch_domain(domain: Domain, count: int) -> Domain:
    """`domain` for each of `count` simulations. One with a batch axis is cut or repeated to fit."""
    if np.shape(domain.payload) == (count,):
        return domain
    if np.ndim(domain.payload):
        return take(domain, np.arange(count) % len(domain.payload))
    broadcast = jnp.broadcast_to if is_traced(domain) else np.broadcast_to
    return jax.tree.map(lambda x: broadcast(x, (count, *np.shape(x))), domain)


class ModelFields(NamedTuple):
    """The fields of MuJoCo's model that differ between simulations. Every engine is fed these."""

    body_mass: Array
    body_inertia: Array
    body_ipos: Array
    body_gravcomp: Array
    dof_armature: Array
    dof_damping: Array
    dof_frictionloss: Array
    kp: Array
    kd: Array
    friction: Array  # of every geom, since MuJoCo takes the larger of a pair's


def model_fields(robot: Robot, domain: Domain, command: Command) -> ModelFields:
    """For one simulation. A payload m on a body of mass M scales its inertia by 1 + m / 2M."""
    model = robot.model
    body = robot.load_body
    mass = domain.mass * f32(model.body_mass)
    loaded = mass.at[body].add(domain.payload)
    centre = (
        mass[body] * f32(model.body_ipos[body]) + domain.payload * domain.payload_pos
    ) / loaded[body]
    inertia = domain.mass * f32(model.body_inertia)

    added = np.zeros(3, np.float32) if domain.added_losses is None else domain.added_losses

    def dofs(nominal: Array, factor: Array, added: Array) -> Array:
        of_base, of_joints = np.split(f32(nominal), [model.nv - len(factor)])
        return jnp.concatenate([of_base, of_joints * factor + added])

    return ModelFields(
        body_mass=loaded,
        body_inertia=inertia.at[body].multiply(1 + 0.5 * domain.payload / mass[body]),
        body_ipos=jnp.asarray(model.body_ipos, jnp.float32).at[body].set(centre),
        # A controller compensates for the masses that it knows of, which are the maker's.
        body_gravcomp=f32(model.body_gravcomp * model.body_mass) / jnp.maximum(loaded, 1e-9),
        dof_armature=dofs(model.dof_armature, domain.armature, added[0]),
        dof_damping=dofs(model.dof_damping, domain.damping, added[1]),
        dof_frictionloss=dofs(model.dof_frictionloss, domain.joint_friction, added[2]),
        kp=domain.kp * command.kp,
        kd=domain.kd * command.kd,
        friction=domain.friction,
    )


def delayed_targets(robot: Robot, delay: Array, previous: Array, target: Array) -> Array:
    """[S, J] for one simulation: each substep's mean target, up to one control step late."""
    steps = robot.substeps
    index = jnp.arange(steps, 2 * steps) - jnp.clip(delay / robot.control_dt, 0, 1) * steps
    weights = jnp.maximum(0, 1 - jnp.abs(index[:, None] - jnp.arange(2 * steps)))
    return (weights[..., None] * jnp.concatenate([previous, target])).sum(1)


def whole_steps_late(
    robot: Robot, delay: Array, sent: Array, numpy: Any
) -> tuple[Array, Array, Array]:
    """Splits a delay [N] into whole control steps and a rest of at most one.

    `sent` [N, steps * S, J] ends with the newest targets. Returns the rest, and as they are those
    whole steps late, the previous and the present targets.
    """
    steps = sent.reshape(len(sent), -1, robot.substeps, sent.shape[-1])
    whole = numpy.clip(numpy.floor(delay / robot.control_dt), 0, steps.shape[1] - 2)
    newest = steps.shape[1] - 1 - whole.astype(np.int32)
    rows = np.arange(len(sent))
    return delay - whole * robot.control_dt, steps[rows, newest - 1], steps[rows, newest]


def draw_wrench(hidden: HiddenConfig, key: Key, count: int) -> Array:
    """[count, 6] force and torque on the load body."""
    return hidden.scale * f32([*hidden.force, *hidden.torque]) * jax.random.normal(key, (count, 6))


def standard_wrench(hidden: HiddenConfig, wrench: Array) -> Array:
    """The components that vary, each over its deviation."""
    deviations = is_on(hidden.scale) * f32([*hidden.force, *hidden.torque])
    return wrench[..., np.flatnonzero(deviations)] / (hidden.scale * deviations[deviations > 0])


def draw_wrenches(hidden: HiddenConfig, key: Key, count: int) -> Array:
    """[count, 6] the wrenches of one robot's consecutive steps."""
    redrawn = jax.random.bernoulli(jax.random.fold_in(key, 1), hidden.redraw, (count,))
    return draw_wrench(hidden, key, count)[jax.lax.cummax(jnp.arange(count) * redrawn)]


def next_wrench(hidden: HiddenConfig, key: Key, wrench: Array) -> Array:
    when, what = jax.random.split(key)
    redraw = jax.random.bernoulli(when, hidden.redraw, wrench.shape[:1])
    return where(redraw, draw_wrench(hidden, what, len(wrench)), wrench)


def draw_spot(key: Key, count: int) -> Array:
    """[count, 3] a place and heading on the ground, which on uneven ground is a hidden variable."""
    extent = f32([terrain.START_AREA, terrain.START_AREA, np.pi])
    return extent * jax.random.uniform(key, (count, 3), minval=-1.0)
