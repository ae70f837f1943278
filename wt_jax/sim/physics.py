"""One control step on either back end, and the dynamics made of it."""

import functools

import jax
import jax.numpy as jnp

from wt_jax.config.schema import Backend
from wt_jax.devices import on_each
from wt_jax.sim.channels import context, observe, overwrite
from wt_jax.sim.domain import batch_domain, delayed_targets, model_fields
from wt_jax.sim.engines.c_engine import CEngine
from wt_jax.sim.engines.mjx_engine import MjxEngine
from wt_jax.sim.robot import Robot
from wt_jax.sim.unmodelled import Engine, at_rest, step_unmodelled
from wt_jax.types import Array, Command, Corrector, Domain, Dynamics, Physics, State, Step, where

MAX_SPEED = 500.0  # m/s or rad/s; no robot gets there, and a blow-up does at once


@functools.cache
def make_physics(robot: Robot, backend: Backend, solver_iterations: int) -> Physics:
    """A simulation that diverges is flagged and keeps the state that it had, so no NaN gets out."""
    engine: Engine = (
        CEngine(robot)
        if backend == "mujoco"
        else MjxEngine(robot, solver_iterations, backend == "warp")
    )

    def physics(
        domain: Domain, state: State, command: Command, wrench: Array
    ) -> tuple[State, Array]:
        if domain.unmodelled and not state.inner:
            state = at_rest(state)
        return on_each(step, batch_domain(domain, len(wrench)), state, command, wrench)

    def step(domain: Domain, state: State, command: Command, wrench: Array) -> tuple[State, Array]:
        advance = (
            functools.partial(step_unmodelled, robot, engine, domain.unmodelled)
            if domain.unmodelled
            else engine
        )
        fields = jax.vmap(functools.partial(model_fields, robot))(domain, command)
        targets = jax.vmap(functools.partial(delayed_targets, robot))(
            domain.delay, state.previous, command.target
        )
        stepped, failed = advance(fields, state, targets, wrench * domain.wrench[:, None])
        diverged = failed | ~_is_sane(stepped)
        return where(diverged, state, stepped._replace(previous=command.target)), diverged

    return physics


def make_dynamics(
    robot: Robot, physics: Physics, domain: Domain, corrector: Corrector | None = None
) -> Dynamics:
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
        return where(diverged, state._replace(inner=stepped.inner), corrected), diverged

    return dynamics


def _is_sane(state: State) -> Array:
    return jnp.isfinite(state.qpos).all(-1) & (jnp.abs(state.qvel) < MAX_SPEED).all(-1)
