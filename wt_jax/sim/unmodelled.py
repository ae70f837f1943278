"""What a real robot has and the simulator's parameters cannot express."""

import jax
import jax.numpy as jnp

from wt_jax.sim.actuators import Reading, lagged_target, weak_motor_torque
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, Unmodelled, UnmodelledState, f32

SWING_DAMPING = 1.0  # 1/s


def at_rest(state: State) -> State:
    """`state` with motors that have caught up, and a load that hangs straight down."""
    drift = state.qvel[:, :2]
    return state._replace(inner=UnmodelledState(state.previous[:, -1], 0 * drift, drift))


def unmodelled_law(
    robot: Robot,
    effects: Unmodelled,
    kp: Array,
    kd: Array,
    inner: UnmodelledState,
    reading: Reading,
) -> tuple[UnmodelledState, Array, Array]:
    """A `TorqueLaw` once its first four arguments are given. `effects` are [N].

    The load is a pendulum at small angles, in the world's horizontal plane.
    """
    dt = robot.control_dt / robot.substeps
    gravity = -robot.model.opt.gravity[2]
    effects = jax.tree.map(lambda x: x[:, None], effects)

    lagged = lagged_target(effects, inner.lagged, reading.target, dt)
    limit = f32(robot.model.actuator_forcerange[:, 1])
    torque = weak_motor_torque(effects, kp, kd, limit, reading._replace(target=lagged))

    relative = inner.velocity - reading.base_velocity
    pull = gravity / effects.swing_length * inner.offset + SWING_DAMPING * relative
    force = effects.swing_mass * jnp.pad(pull, ((0, 0), (0, 1)), constant_values=-gravity)
    offset = inner.offset + dt * (relative - dt * pull)
    return UnmodelledState(lagged, offset, inner.velocity - dt * pull), torque, force
