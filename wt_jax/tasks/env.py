"""A batch of environments: a task, a controller and a simulator, with fresh resets."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import EventsConfig, HiddenConfig
from wt_jax.policy.agent import Inputs
from wt_jax.policy.controller import Controller
from wt_jax.sim import course
from wt_jax.sim.channels import add_noise, height_over, observe, place
from wt_jax.sim.domain import draw_spot, draw_wrench, history_steps, next_wrench
from wt_jax.sim.physics import step_simulator
from wt_jax.sim.randomization import Draw, Randomizer
from wt_jax.sim.robot import Robot
from wt_jax.sim.sensor_bias import SensorBias
from wt_jax.sim.unmodelled import at_rest
from wt_jax.tasks.state import EnvState, Timestep, actor_input
from wt_jax.tasks.task import Move, Task
from wt_jax.types import Array, Command, Key, Model, Physics, State, is_on, where

# Each has its own stream of random numbers, so that adding one changes no other.
WRENCH_STREAM, GOAL_STREAM, NOISE_STREAM, RESET_STREAM, PUSH_STREAM = range(5)


@struct.dataclass
class Env:
    """A pytree: its domain, its corrector's weights and its numbers are a program's arguments."""

    robot: Robot
    task: Task
    controller: Controller = struct.field(pytree_node=False)
    physics: Physics = struct.field(pytree_node=False)
    model: Model
    hidden: HiddenConfig
    events: EventsConfig = EventsConfig()
    episode_steps: int = struct.field(pytree_node=False, default=2**30)
    # Control steps of targets that a state remembers, for a delay of more than one.
    history_steps: int = struct.field(pytree_node=False, default=1)
    randomizer: Randomizer | None = None  # draws each episode's domain around the model's
    script: Array = None  # [count, steps, ...] goals by age, in the place of the task's draws
    on_course: bool = struct.field(pytree_node=False, default=False)  # the ground is `sim.course`
    grounds: Array = None  # [count] its kinds to start on
    bias: SensorBias | None = None

    def reset(self, key: Key, count: int) -> EnvState:
        start_key, spot_key, wrench_key, goal_key, noise_key = jax.random.split(key, 5)
        action = jnp.zeros((count, len(self.controller.spec.joints)))
        held = jnp.tile(self.motor_command(action).target, (1, self.history_steps, 1))
        domain_key = jax.random.fold_in(key, 5)
        draw = (
            self.randomizer.draw(domain_key, self.model.domain, count) if self.randomizer else None
        )
        goal = self.task.draw_goal(goal_key, count) if self.script is None else self.script[:, 0]
        obs = self.task.start(start_key, goal)
        spots = self.task.spot(goal, self._spots(spot_key, count, draw))
        physics = place(self.robot, obs, held, spots)
        if self.model.domain.unmodelled:
            physics = at_rest(physics)
        if self.model.corrector:
            physics = physics._replace(memory=jnp.zeros((count, self.model.corrector.memory_size)))
        state = EnvState(
            physics=physics,
            wrench=draw_wrench(self.hidden, wrench_key, count),
            goal=goal,
            age=jnp.zeros(count, jnp.int32),
            last_action=action,
            sensed=self.sense(obs, noise_key),
            history=(),
            policy_state=jnp.zeros((count, self.controller.spec.state_size)),
            draw=draw,
        )
        # The robot's controller fills the history as it resets, a step before it first acts.
        history = self.controller.first_history(self._frames(state._replace(age=state.age - 1)))
        return state._replace(history=self.controller.push_history(history, self._frames(state)))

    def step(self, state: EnvState, action: Array, key: Key) -> tuple[EnvState, Timestep]:
        chex.assert_equal_shape([action, state.last_action])
        physics, diverged = self.simulate(state, self.motor_command(action))
        return self.conclude(state, action, physics, diverged, key)

    def simulate(self, state: EnvState, command: Command) -> tuple[State, Array]:
        model = self.model._replace(domain=state.draw.domain) if state.draw else self.model
        return step_simulator(self.robot, self.physics, model, state.physics, command, state.wrench)

    def conclude(
        self, state: EnvState, action: Array, physics: State, diverged: Array, key: Key
    ) -> tuple[EnvState, Timestep]:
        """The rest of a step. An environment that falls, diverges or times out starts afresh."""
        age = state.age + 1
        command = self.motor_command(action)
        move = Move(
            before=state.physics,
            after=physics,
            action=self.controller.in_model_order(action),
            last_action=self.controller.in_model_order(state.last_action),
            goal=state.goal,
            time=self._time(age),
            command=command,
        )
        outcome = self.task.assess(move)
        outcome = where(diverged, jax.tree.map(jnp.zeros_like, outcome), outcome)

        stream = functools.partial(jax.random.fold_in, key)
        physics = self._pushed(stream(PUSH_STREAM), physics)
        last = state._replace(
            physics=physics,
            wrench=next_wrench(self.hidden, stream(WRENCH_STREAM), state.wrench),
            goal=self._next_goal(stream(GOAL_STREAM), state.goal, age),
            age=age,
            last_action=action,
            sensed=self.sense(observe(self.robot, physics), stream(NOISE_STREAM)),
        )
        last = last._replace(
            history=self.controller.push_history(state.history, self._frames(last))
        )

        failed = outcome.fallen | diverged
        finished = outcome.finished is not None and outcome.finished
        timed_out = ((age >= self.episode_steps) | finished) & ~failed
        fresh = self.reset(stream(RESET_STREAM), len(age))
        timestep = Timestep(command, last, outcome, diverged, timed_out)
        return where(failed | timed_out, fresh, last), timestep

    def inputs(self, state: EnvState) -> Inputs:
        """The critic also sees the base's velocity and height, the wrench and the task's extras."""
        actor = actor_input(state)
        unsensed = observe(self.robot, state.physics)[:, self.robot.layout.sensed :]
        extras = self.task.privileged(state.physics, state.goal, self._time(state.age))
        return Inputs(
            actor, jnp.concatenate([actor, unsensed, state.wrench, extras], -1), state.policy_state
        )

    @property
    def critic_inputs(self) -> int:
        return _first_inputs.eval_shape(self).critic.shape[1]

    def motor_command(self, action: Array) -> Command:
        command = self.controller.command(action)
        return self.bias.as_obeyed(command) if self.bias else command

    def sense(self, obs: Array, key: Key) -> Array:
        """`obs` as the robot's sensors report it."""
        layout = self.robot.layout
        level = jnp.maximum(jnp.ravel(self.model.domain.noise)[0], self.events.sensor_noise)
        return add_noise(layout, key, self.bias.misread(layout, obs) if self.bias else obs, level)

    def command_of(self, state: EnvState) -> Array:
        return self.task.command(state.goal, self._time(state.age))

    def logged_goal(self, state: EnvState) -> Array:
        return self.task.logged_goal(state.physics, state.goal, self._time(state.age))

    def in_model(self, model: Model) -> "Env":
        return dataclasses.replace(self, model=model)

    def randomized(self, randomizer: Randomizer) -> "Env":
        # The same for every seed's calibration, unless the delay is long.
        longest = max(randomizer.longest_delay(self.model.domain), 2 * self.robot.control_dt)
        steps = history_steps(self.robot, longest)
        return dataclasses.replace(self, randomizer=randomizer, history_steps=steps)

    def _next_goal(self, key: Key, goal: Array, age: Array) -> Array:
        if self.script is None:
            return self.task.next_goal(key, goal)
        count, length = self.script.shape[:2]
        return self.script[jnp.arange(count), jnp.minimum(age, length - 1)]

    def _pushed(self, key: Key, physics: State) -> State:
        """A kick changes the base's horizontal velocity at once."""
        if not (is_on(self.events.push_speed) and self.robot.layout.floating):
            return physics
        when, what = jax.random.split(key)
        count, speeds = physics.qvel.shape
        pushed = jax.random.bernoulli(when, self.events.push_chance, (count, 1))
        kick = self.events.push_speed * jax.random.uniform(what, (count, 2), minval=-1.0)
        return physics._replace(
            qvel=physics.qvel + jnp.pad(pushed * kick, ((0, 0), (0, speeds - 2)))
        )

    def _spots(self, key: Key, count: int, draw: Draw | None) -> Array:
        spots = draw_spot(key, count)
        grounds = draw.ground if draw else self.grounds
        if grounds is None or not self.on_course:
            return spots
        centres = jnp.asarray(course.CENTRES)[grounds]
        return jnp.hstack([centres + course.SCATTER * spots[:, :2], spots[:, 2:]])

    def _time(self, age: Array) -> Array:
        return age * self.robot.control_dt

    def _frames(self, state: EnvState) -> tuple[Array, ...]:
        time = self._time(state.age)
        task_terms = self.task.terms(state.physics, state.goal, time)
        ground = functools.partial(height_over, self.robot, state.physics)
        return self.controller.frames(state.sensed, state.last_action, time, task_terms, ground)


@jax.jit
def _first_inputs(env: Env) -> Inputs:
    return env.inputs(env.reset(jax.random.key(0), 1))
