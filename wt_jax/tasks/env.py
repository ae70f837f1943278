"""A batch of environments: a task, a controller and a simulator, with fresh resets."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import EventsConfig, HiddenConfig
from wt_jax.sim.channels import add_noise, observe, place
from wt_jax.sim.domain import draw_spot, draw_wrench
from wt_jax.sim.physics import step_simulator
from wt_jax.sim.robot import Robot
from wt_jax.sim.unmodelled import at_rest
from wt_jax.tasks.controller import Controller, push_history
from wt_jax.tasks.events import EVENTS, RESET_STREAM
from wt_jax.tasks.state import Act, EnvState, Inputs, Timestep, actor_input
from wt_jax.tasks.task import Move, Task
from wt_jax.types import Array, Command, Key, Model, Physics, State, where

__all__ = ["Act", "Env", "Inputs"]


@struct.dataclass
class Env:
    """A pytree: its domain, its corrector's weights and its numbers are a program's arguments."""

    robot: Robot
    task: Task
    controller: Controller = struct.field(pytree_node=False)
    physics: Physics = struct.field(pytree_node=False)
    model: Model
    hidden: HiddenConfig
    events: EventsConfig = EventsConfig()  # noqa: RUF009 (it is frozen)
    episode_steps: int = struct.field(pytree_node=False, default=2**30)

    def reset(self, key: Key, count: int) -> EnvState:
        start_key, spot_key, wrench_key, goal_key, noise_key = jax.random.split(key, 5)
        action = jnp.zeros((count, len(self.controller.spec.joints)))
        held = self.controller.command(action).target
        obs = self.task.start(start_key, count)
        physics = place(self.robot, obs, held, draw_spot(spot_key, count))
        if self.model.domain.unmodelled:
            physics = at_rest(physics)
        if self.model.corrector:
            physics = physics._replace(memory=jnp.zeros((count, self.model.corrector.memory_size)))
        state = EnvState(
            physics=physics,
            wrench=draw_wrench(self.hidden, wrench_key, count),
            goal=self.task.draw_goal(goal_key, count),
            age=jnp.zeros(count, jnp.int32),
            last_action=action,
            sensed=add_noise(self.robot.layout, noise_key, obs, self.sensor_noise),
            history=(),
        )
        return state._replace(history=self.controller.first_history(self._frames(state)))

    def step(self, state: EnvState, action: Array, key: Key) -> tuple[EnvState, Timestep]:
        chex.assert_equal_shape([action, state.last_action])
        physics, diverged = self.simulate(state, self.controller.command(action))
        return self.conclude(state, action, physics, diverged, key)

    def simulate(self, state: EnvState, command: Command) -> tuple[State, Array]:
        arguments = (state.physics, command, state.wrench)
        return step_simulator(self.robot, self.physics, self.model, *arguments)

    def conclude(
        self, state: EnvState, action: Array, physics: State, diverged: Array, key: Key
    ) -> tuple[EnvState, Timestep]:
        """The rest of a step. An environment that falls, diverges or times out starts afresh."""
        age = state.age + 1
        move = Move(
            before=state.physics,
            after=physics,
            action=self.controller.in_model_order(action),
            last_action=self.controller.in_model_order(state.last_action),
            goal=state.goal,
            time=self._time(age),
        )
        outcome = self.task.assess(move)
        outcome = where(diverged, jax.tree.map(jnp.zeros_like, outcome), outcome)

        last = state._replace(physics=physics, age=age, last_action=action)
        for event in EVENTS.values():
            last = event.apply(self, last, jax.random.fold_in(key, event.stream))
        last = last._replace(history=push_history(state.history, self._frames(last)))

        failed = outcome.fallen | diverged
        timed_out = (age >= self.episode_steps) & ~failed
        fresh = self.reset(jax.random.fold_in(key, RESET_STREAM), len(age))
        timestep = Timestep(self.controller.command(action), last, outcome, diverged, timed_out)
        return where(failed | timed_out, fresh, last), timestep

    def inputs(self, state: EnvState) -> Inputs:
        """The critic also sees the base's velocity and height, the wrench and the task's extras."""
        actor = actor_input(state)
        unsensed = observe(self.robot, state.physics)[:, self.robot.layout.sensed :]
        extras = self.task.privileged(state.physics, state.goal, self._time(state.age))
        return Inputs(actor, jnp.concatenate([actor, unsensed, state.wrench, extras], -1))

    @property
    def critic_inputs(self) -> int:
        return _first_inputs.eval_shape(self).critic.shape[1]

    @property
    def sensor_noise(self) -> Array:
        return jnp.maximum(jnp.ravel(self.model.domain.noise)[0], self.events.sensor_noise)

    def command_of(self, state: EnvState) -> Array:
        return self.task.command(state.goal, self._time(state.age))

    def in_model(self, model: Model) -> "Env":
        return dataclasses.replace(self, model=model)

    def _time(self, age: Array) -> Array:
        return age * self.robot.control_dt

    def _frames(self, state: EnvState) -> tuple[Array, ...]:
        time = self._time(state.age)
        task_terms = self.task.terms(state.physics, state.goal, time)
        return self.controller.frames(state.sensed, state.last_action, time, task_terms)


@jax.jit
def _first_inputs(env: Env) -> Inputs:
    return env.inputs(env.reset(jax.random.key(0), 1))
