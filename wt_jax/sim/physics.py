"""One control step on any engine, and the dynamics made of it."""

import functools
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from wt_jax import devices
from wt_jax.compiling import is_traced, program
from wt_jax.rows import RowProgram
from wt_jax.sim.actuators import TorqueLaw, ideal_law, within_curves
from wt_jax.sim.channels import context, observe, overwrite
from wt_jax.sim.domain import (
    ModelFields,
    batch_domain,
    delayed_targets,
    model_fields,
    whole_steps_late,
)
from wt_jax.sim.engines.table import ENGINES
from wt_jax.sim.robot import Robot
from wt_jax.sim.servo import servo_law, with_load_friction
from wt_jax.sim.unmodelled import at_rest, unmodelled_law
from wt_jax.types import Array, Command, Corrector, Domain, Model, Physics, State, Step, where

MAX_SPEED = 500.0  # m/s or rad/s; no robot gets there, and a blow-up does at once
SCOPE = "physics_step"  # its name in compiled programs and profiles


@jax.tree_util.register_static
class BatchedPhysics:
    """A `Physics`. A simulation that diverges is flagged and keeps its state, so no NaN gets out.

    Inside a compiled program it is traced like any function. Outside, it runs `batch` simulations
    at a time through one program, which recording, calibration, replay and scoring all share.
    """

    def __init__(self, robot: Robot, backend: str, solver_iterations: int, batch: int) -> None:
        self._robot = robot
        self._engine = ENGINES[backend].make(robot, solver_iterations)
        self.shards_cores = ENGINES[backend].shards_cores
        self._compiled = RowProgram(self._step, batch, self.shards_cores)

    def __call__(
        self, domain: Domain, state: State, command: Command, wrench: Array
    ) -> tuple[State, Array]:
        count = len(wrench)
        model = self._robot.model
        chex.assert_shape(wrench, (count, 6))
        chex.assert_shape(state.qpos, (count, model.nq))
        chex.assert_shape(command.target, (count, None, model.nu))
        if domain.unmodelled and not state.inner:
            state = at_rest(state)
        # Only what the step reads goes in, so that it is one program whatever else the state holds.
        read = state._replace(memory=None, inner=state.inner if domain.unmodelled else None)
        rows = (batch_domain(domain, count), read, command, wrench)
        if is_traced(rows):
            stepped, diverged = devices.on_each(
                functools.partial(self._late, jnp, self._step), *rows
            )
        else:
            stepped, diverged = self._late(np, self._compiled, *jax.tree.map(np.asarray, rows))
        return stepped._replace(memory=state.memory, inner=stepped.inner or state.inner), diverged

    def _late(
        self,
        numpy: Any,
        step: Physics,
        domain: Domain,
        state: State,
        command: Command,
        wrench: Array,
    ) -> tuple[State, Array]:
        """`step`, for a state that may remember the targets of several control steps."""
        substeps = self._robot.substeps
        if state.previous.shape[1] == substeps:
            return step(domain, state, command, wrench)
        sent = numpy.concatenate([state.previous, command.target], 1)
        delay, previous, target = whole_steps_late(self._robot, domain.delay, sent, numpy)
        late = (state._replace(previous=previous), command._replace(target=target))
        stepped, diverged = step(domain._replace(delay=delay), *late, wrench)
        return stepped._replace(previous=sent[:, substeps:]), diverged

    @jax.named_scope(SCOPE)
    def _step(
        self, domain: Domain, state: State, command: Command, wrench: Array
    ) -> tuple[State, Array]:
        robot = self._robot
        fields = jax.vmap(Partial(model_fields, robot))(domain, command)
        delayed = jax.vmap(Partial(delayed_targets, robot))
        targets = delayed(domain.delay, state.previous, command.target)
        law = _torque_law(robot, domain, fields)
        if domain.servo:
            error = targets.mean(1) - state.qpos[:, -robot.model.nu :]
            fields = with_load_friction(domain.servo, fields, error)
        stepped, failed = self._engine(fields, state, targets, wrench * domain.wrench[:, None], law)
        diverged = failed | ~_is_sane(stepped)
        return where(diverged, state, stepped._replace(previous=command.target)), diverged


make_physics = functools.cache(BatchedPhysics)


def _torque_law(robot: Robot, domain: Domain, fields: ModelFields) -> TorqueLaw | None:
    """None for ideal PD motors."""
    if not (domain.unmodelled or domain.servo or domain.motors):
        return None
    law = Partial(ideal_law, fields.kp, fields.kd)
    if domain.unmodelled:
        law = Partial(unmodelled_law, robot, domain.unmodelled, fields.kp, fields.kd)
    if domain.servo:
        law = Partial(servo_law, domain.servo, fields, law)
    return Partial(within_curves, domain.motors, law) if domain.motors else law


def step_simulator(
    robot: Robot, physics: Physics, model: Model, state: State, command: Command, wrench: Array
) -> tuple[State, Array]:
    """`Dynamics` once its first three arguments are given."""
    domain, corrector = model
    stepped, diverged = physics(domain._replace(correction=None), state, command, wrench)
    if corrector is None:
        return stepped, diverged
    return program(_correct)(robot, corrector, domain.correction, state, command, stepped, diverged)


def _correct(
    robot: Robot,
    corrector: Corrector,
    share: Array,
    state: State,
    command: Command,
    stepped: State,
    diverged: Array,
) -> tuple[State, Array]:
    """The corrector's answer overwrites the simulator's state."""
    obs = observe(robot, state)
    step = Step(obs, context(robot, obs, command, state.previous), observe(robot, stepped))
    memory, next_obs = corrector.apply(state.memory, step)
    chex.assert_equal_shape([next_obs, obs])
    if share is not None:
        next_obs = step.next_obs + jnp.reshape(share, (-1, 1)) * (next_obs - step.next_obs)
    corrected = overwrite(robot, stepped, next_obs)._replace(memory=memory)
    diverged |= ~_is_sane(corrected)
    return where(diverged, state._replace(inner=stepped.inner), corrected), diverged


def _is_sane(state: State) -> Array:
    return jnp.isfinite(state.qpos).all(-1) & (jnp.abs(state.qvel) < MAX_SPEED).all(-1)
