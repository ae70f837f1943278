"""The engines by name. A new one is a file in this folder and a row of `ENGINES`."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco

from wt_jax.config.checking import choices
from wt_jax.sim.actuators import Reading, TorqueLaw
from wt_jax.sim.domain import ModelFields
from wt_jax.sim.engines.c_engine import CEngine
from wt_jax.sim.engines.tree.engine import TreeEngine
from wt_jax.sim.engines.tree.support import polynomials, unsupported
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, UserError

# (fields, state, targets [S, J], wrench [6], law) -> (the state a control step later, failed)
Engine = Callable[[ModelFields, State, Array, Array, TorqueLaw | None], tuple[State, Array]]
# The same for an engine that has only ideal PD motors.
PdEngine = Callable[[ModelFields, State, Array, Array], tuple[State, Array]]


class EngineEntry(NamedTuple):
    make: Callable[[Robot, int], Engine]  # from a robot and a limit on solver iterations
    precision: str
    shards_cores: bool  # whether it needs a device for each CPU core, having no threads of its own
    unsupported: Callable[[mujoco.MjModel], Iterable[str]] = lambda model: ()
    needs_our_jit: bool = False  # on a CPU, it is very slow without the options of `compiling.jit`


def with_torque_law(
    engine: PdEngine,
    fields: ModelFields,
    state: State,
    targets: Array,
    wrench: Array,
    law: TorqueLaw | None,
) -> tuple[State, Array]:
    """Steps `engine` a substep at a time, at the targets for which its motors obey `law`."""
    if law is None:
        return engine(fields, state, targets, wrench)
    joints = targets.shape[-1]

    def substep(state: State, target: Array) -> tuple[State, Array]:
        q = state.qpos[:, -joints:]
        dq = state.qvel[:, -joints:]
        inner, torque, force = law(state.inner, Reading(target, q, dq, state.qvel[:, :2]))
        equivalent = q + (torque + fields.kd * dq) / jnp.maximum(fields.kp, 1e-6)
        pushed = wrench.at[:, :3].add(force)
        return engine(fields, state._replace(inner=inner), equivalent[:, None], pushed)

    state, failed = jax.lax.scan(substep, state, targets.swapaxes(0, 1))
    return state, failed.any(0)


def _c_engine(robot: Robot, solver_iterations: int) -> Engine:
    return functools.partial(with_torque_law, CEngine(robot))


def _mjx(robot: Robot, solver_iterations: int, warp: bool = False) -> Engine:
    from wt_jax.sim.engines.mjx_engine import MjxEngine  # deferred: MJX is slow to import

    return functools.partial(with_torque_law, MjxEngine(robot, solver_iterations, warp))


ENGINES = {
    "tree": EngineEntry(TreeEngine, "float32", True, unsupported, needs_our_jit=True),
    "mujoco": EngineEntry(_c_engine, "float64", False),
    "mjx": EngineEntry(_mjx, "float32, highest", True, polynomials),
    "warp": EngineEntry(functools.partial(_mjx, warp=True), "float32, highest", False),
}


@functools.cache
def engine_for(robot: Robot, backend: str) -> str:
    """`backend`, or a general engine if that one cannot step this robot."""
    if backend not in ENGINES:
        raise UserError(f"There is no backend '{backend}'. {choices(backend, ENGINES)}")
    features = ", ".join(ENGINES[backend].unsupported(robot.model))
    if not features:
        return backend
    suits_mjx = jax.default_backend() != "cpu" and not any(polynomials(robot.model))
    general = "mjx" if suits_mjx else "mujoco"
    print(
        f"This model has {features}, which --backend={backend} cannot step. Using {general}.",
        file=sys.stderr,
    )
    return general
