"""What a real robot has and the simulator's parameters cannot express. It acts between the physics' substeps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.sim.domain import ModelFields
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, Unmodelled, UnmodelledState

Engine = Callable[[ModelFields, State, Array, Array], tuple[State, Array]]
SWING_DAMPING = 1.0  # 1/s


def at_rest(state: State) -> State:
    """`state` with motors that have caught up, and a load that hangs straight down."""
    drift = state.qvel[:, :2]
    return state._replace(
        inner=UnmodelledState(state.previous[:, -1], jnp.zeros_like(drift), drift)
    )


def step_unmodelled(
    robot: Robot,
    engine: Engine,
    effects: Unmodelled,
    fields: ModelFields,
    state: State,
    targets: Array,
    wrench: Array,
) -> tuple[State, Array]:
    """An `Engine` once its first three arguments are given. `effects` are [N]."""
    dt, effects = robot.control_dt / robot.substeps, jax.tree.map(lambda x: x[:, None], effects)

    def substep(state: State, target: Array) -> tuple[State, Array]:
        assert state.inner
        lagged, offset, velocity = state.inner
        lagged += (target - lagged) * -jnp.expm1(-dt / jnp.maximum(effects.lag, 1e-6))
        # A pendulum at small angles, in the world's horizontal plane.
        gravity, relative = -robot.model.opt.gravity[2], velocity - state.qvel[:, :2]
        pull = gravity / effects.swing_length * offset + SWING_DAMPING * relative
        force = effects.swing_mass * jnp.concatenate(
            [pull, jnp.full_like(pull[:, :1], -gravity)], -1
        )
        inner = UnmodelledState(lagged, offset + dt * (relative - dt * pull), velocity - dt * pull)
        ctrl = _motor_target(robot, effects, fields, state, lagged)
        return engine(
            fields, state._replace(inner=inner), ctrl[:, None], wrench.at[:, :3].add(force)
        )

    state, failed = jax.lax.scan(substep, state, targets.swapaxes(0, 1))
    return state, failed.any(0)


def _motor_target(
    robot: Robot, effects: Unmodelled, fields: ModelFields, state: State, target: Array
) -> Array:
    """The target at which the engine's ideal PD motor gives the real one's torque."""
    q, dq = state.qpos[:, -len(robot.kp) :], state.qvel[:, -len(robot.kp) :]
    error = target - q
    torque = (
        fields.kp * (error - jnp.clip(error, -effects.dead_band, effects.dead_band))
        - fields.kd * dq
    )
    most = effects.stall_torque * np.float32(robot.model.actuator_forcerange[:, 1])
    speed = dq / effects.no_load_speed
    limited = jnp.clip(torque, -most * jnp.clip(1 + speed, 0, 1), most * jnp.clip(1 - speed, 0, 1))
    torque = jnp.where(most > 0, limited, torque)  # a joint whose model gives no limit has none
    return q + (torque + fields.kd * dq) / jnp.maximum(fields.kp, 1e-6)
