"""One control step on either back end, and the dynamics made of it."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from wt_jax.config.schema import Backend
from wt_jax.sim.c_engine import CEngine
from wt_jax.sim.channels import context, observe, overwrite
from wt_jax.sim.domain import ModelFields, batch_domain, delayed_targets, model_fields
from wt_jax.sim.mjx_engine import MjxEngine
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, Corrector, Domain, Dynamics, Physics, State, Step, where

Engine = Callable[[ModelFields, State, Array, Array], tuple[State, Array]]
MAX_SPEED = 500.0  # m/s or rad/s; no robot gets there, and a blow-up does at once


@functools.cache
def make_physics(robot: Robot, backend: Backend, solver_iterations: int) -> Physics:
    """A simulation that diverges is flagged and keeps the state that it had, so no NaN gets out."""
    engine: Engine = MjxEngine(robot, solver_iterations) if backend == "mjx" else CEngine(robot)

    def physics(domain: Domain, state: State, command: Command, wrench: Array) -> tuple[State, Array]:
        domain = batch_domain(domain, len(wrench))
        fields = jax.vmap(functools.partial(model_fields, robot))(domain, command)
        targets = jax.vmap(functools.partial(delayed_targets, robot))(domain.delay, state.previous, command.target)
        stepped, failed = engine(fields, state, targets, wrench)
        diverged = failed | ~_is_sane(stepped)
        return where(diverged, state, stepped._replace(previous=command.target)), diverged

    return physics


def make_dynamics(robot: Robot, physics: Physics, domain: Domain, corrector: Corrector | None = None) -> Dynamics:
    """Physics in `domain`. A corrector's answer overwrites the simulator's state."""
    if corrector is None:
        return functools.partial(physics, domain)

    def dynamics(state: State, command: Command, wrench: Array) -> tuple[State, Array]:
        stepped, diverged = physics(domain, state, command, wrench)
        obs = observe(robot, state)
        step = Step(obs, context(robot, obs, command, state.previous), observe(robot, stepped))
        memory, next_obs = corrector.apply(state.memory, step)
        corrected = overwrite(robot, stepped, next_obs)._replace(memory=memory)
        diverged |= ~_is_sane(corrected)
        return where(diverged, state, corrected), diverged

    return dynamics


def _is_sane(state: State) -> Array:
    return jnp.isfinite(state.qpos).all(-1) & (jnp.abs(state.qvel) < MAX_SPEED).all(-1)
