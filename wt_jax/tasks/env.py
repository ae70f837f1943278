"""A batch of environments: a task, a controller and any dynamics, with fresh resets."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.config.schema import Config, HiddenConfig, LocomotionConfig
from wt_jax.sim.channels import add_noise, observe, place
from wt_jax.sim.domain import draw_spot, draw_wrench, next_wrench
from wt_jax.sim.robot import Robot, load_robot
from wt_jax.sim.unmodelled import at_rest
from wt_jax.tasks.controller import Controller, push_history
from wt_jax.tasks.gait import plan_gait
from wt_jax.tasks.locomotion import Locomotion
from wt_jax.tasks.reaching import Reaching
from wt_jax.tasks.task import Move, Outcome, Task
from wt_jax.types import Array, Command, Dynamics, Key, PolicySpec, State, UserError, where


class EnvState(NamedTuple):
    physics: State
    wrench: Array  # acts during the coming step
    goal: Array
    age: Array  # steps since the reset
    last_action: Array
    sensed: Array  # [D] the observation with sensor noise
    history: tuple[Array, ...]  # the actor's input, term by term


class Inputs(NamedTuple):
    actor: Array
    critic: Array


class Timestep(NamedTuple):
    command: Command
    last: EnvState  # where the step ended, before any reset
    outcome: Outcome
    diverged: Array
    timed_out: Array


Act = Callable[[Array, Key], Array]  # the actor's input to an action


@dataclasses.dataclass(frozen=True)
class Env:
    robot: Robot
    task: Task
    controller: Controller
    hidden: HiddenConfig
    dynamics: Dynamics
    noise: Array  # the domain's sensor noise
    episode_steps: int = 2**30
    memory_size: int = 0  # of the corrector in `dynamics`
    has_inner: bool = False  # whether `dynamics` has unmodelled parts

    def reset(self, key: Key, count: int) -> EnvState:
        start_key, spot_key, wrench_key, goal_key, noise_key = jax.random.split(key, 5)
        action = jnp.zeros((count, len(self.controller.spec.joints)))
        held = self.controller.command(action).target
        obs = self.task.start(start_key, count)
        physics = place(self.robot, obs, held, draw_spot(spot_key, count))
        physics = at_rest(physics) if self.has_inner else physics
        state = EnvState(
            physics=physics._replace(memory=jnp.zeros((count, self.memory_size))),
            wrench=draw_wrench(self.hidden, wrench_key, count),
            goal=self.task.draw_goal(goal_key, count),
            age=jnp.zeros(count, jnp.int32),
            last_action=action,
            sensed=add_noise(self.robot.layout, noise_key, obs, jnp.asarray(self.noise)),
            history=(),
        )
        return state._replace(history=self.controller.first_history(self._frames(state)))

    def step(self, state: EnvState, action: Array, key: Key) -> tuple[EnvState, Timestep]:
        """An environment that falls, diverges or runs out of time starts afresh."""
        wrench_key, goal_key, noise_key, reset_key = jax.random.split(key, 4)
        command = self.controller.command(action)
        physics, diverged = self.dynamics(state.physics, command, state.wrench)
        age, ordered = state.age + 1, self.controller.in_model_order
        move = Move(
            state.physics,
            physics,
            ordered(action),
            ordered(state.last_action),
            state.goal,
            self._time(age),
        )
        outcome = self.task.assess(move)
        outcome = where(diverged, jax.tree.map(jnp.zeros_like, outcome), outcome)
        last = EnvState(
            physics=physics,
            wrench=next_wrench(self.hidden, wrench_key, state.wrench),
            goal=self.task.next_goal(goal_key, state.goal),
            age=age,
            last_action=action,
            sensed=add_noise(
                self.robot.layout, noise_key, observe(self.robot, physics), jnp.asarray(self.noise)
            ),
            history=state.history,
        )
        last = last._replace(history=push_history(state.history, self._frames(last)))
        timed_out = (age >= self.episode_steps) & ~outcome.fallen & ~diverged
        state = where(outcome.fallen | diverged | timed_out, self.reset(reset_key, len(age)), last)
        return state, Timestep(command, last, outcome, diverged, timed_out)

    def inputs(self, state: EnvState) -> Inputs:
        """The critic also sees the base's velocity and height, the coming wrench and the task's extras."""
        actor = actor_input(state)
        unsensed = observe(self.robot, state.physics)[:, self.robot.layout.sensed :]
        extras = self.task.privileged(state.physics, state.goal, self._time(state.age))
        return Inputs(actor, jnp.concatenate([actor, unsensed, state.wrench, extras], -1))

    @property
    def critic_inputs(self) -> int:
        return jax.eval_shape(lambda: self.inputs(self.reset(jax.random.key(0), 1))).critic.shape[1]

    def command_of(self, state: EnvState) -> Array:
        return self.task.command(state.goal, self._time(state.age))

    def _time(self, age: Array) -> Array:
        return age * self.robot.control_dt

    def _frames(self, state: EnvState) -> tuple[Array, ...]:
        time = self._time(state.age)
        return self.controller.frames(
            state.sensed, state.last_action, time, self.task.terms(state.physics, state.goal, time)
        )


def actor_input(state: EnvState) -> Array:
    return jnp.concatenate(state.history, -1)


def make_env(config: Config, spec: PolicySpec, dynamics: Dynamics, noise: Array = 0.0) -> Env:
    robot = load_robot(config)
    if config.task is None:
        raise UserError(
            f"The config {config.name} has no [task], so no policy can act in it. Choose one that has."
        )
    if isinstance(config.task, LocomotionConfig) != robot.layout.floating:
        raise UserError(
            f"A {config.task.kind} task does not suit this robot's base. Walking needs a free joint."
        )
    task: Task
    if isinstance(config.task, LocomotionConfig):
        task = _locomotion(config, config.task, spec)
    else:
        task = Reaching(robot, config.task)
    return Env(robot, task, Controller(robot, spec), config.hidden, dynamics, noise)


def _locomotion(config: Config, settings: LocomotionConfig, spec: PolicySpec) -> Locomotion:
    """The task within the policy's own command ranges. A policy with another gait clock, or none, keeps its gait."""
    widest = np.outer(settings.command_limits, [-1, 1])
    ranges = np.clip(spec.command_ranges or widest, widest[:, :1], widest[:, 1:]).astype(np.float32)
    if settings.gait_period not in [term.period for term in spec.terms]:
        settings = settings.model_copy(update={"gait_weight": 0.0, "guide_weight": 0.0})
    robot, sizes = load_robot(config), tuple(map(len, config.robot.feet))
    return Locomotion(
        robot,
        settings,
        sizes,
        ranges,
        plan_gait(robot, settings, sizes) if settings.guide_weight else None,
    )


def play(env: Env, act: Act, key: Key, count: int, steps: int) -> tuple[EnvState, Timestep]:
    """Runs a policy from a reset. Returns the state before each step and what the step did, as [steps, count]."""

    def advance(state: EnvState, key: Key) -> tuple[EnvState, tuple[EnvState, Timestep]]:
        act_key, step_key = jax.random.split(key)
        after, timestep = env.step(state, act(actor_input(state), act_key), step_key)
        return after, (state, timestep)

    reset_key, key = jax.random.split(key)
    return jax.lax.scan(advance, env.reset(reset_key, count), jax.random.split(key, steps))[1]
