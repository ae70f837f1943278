"""A config made into a robot, its physics, and environments in any domain."""

import dataclasses
import zlib

import jax
from jax.tree_util import Partial

from wt_jax.config.schema import (
    Config,
    DomainConfig,
    HiddenConfig,
    LocomotionConfig,
    ReachingConfig,
)
from wt_jax.policy.controller import REACHER_TERMS, Controller, new_spec
from wt_jax.sim.course import on_course
from wt_jax.sim.domain import history_steps, make_domain
from wt_jax.sim.engines.table import ENGINES, engine_for
from wt_jax.sim.physics import BatchedPhysics, make_physics, step_simulator
from wt_jax.sim.robot import Robot, load_robot
from wt_jax.sim.sensor_bias import SensorBias
from wt_jax.tasks import locomotion, reaching, tracking
from wt_jax.tasks.env import Env
from wt_jax.tasks.task import Task
from wt_jax.types import Corrector, Domain, Dynamics, Key, Model, PolicySpec, UserError


@dataclasses.dataclass(frozen=True)
class World:
    config: Config
    # The relief and slope of `sim.course`, where that takes the place of the config's ground.
    course: tuple[float, float] | None = None
    bias: SensorBias | None = None  # of the robot that made the logs

    @property
    def robot(self) -> Robot:
        config = self.config
        if not self.course:
            return load_robot(config)
        relief, slope = self.course
        bumps = config.hidden.model_copy(update={"terrain": relief})
        robot = load_robot(config.model_copy(update={"hidden": bumps}))
        return on_course(robot, slope, config.hidden.terrain)

    @property
    def backend(self) -> str:
        """The engine in use, which is the config's unless that one cannot step the robot."""
        return engine_for(self.robot, self.config.backend)

    @property
    def physics(self) -> BatchedPhysics:
        iterations = self.config.sim.solver_iterations
        return make_physics(self.robot, self.backend, iterations, self.config.score.envs)

    @property
    def for_any_jit(self) -> "World":
        """On an engine that is fast inside a program which the user compiles."""
        if not (ENGINES[self.backend].needs_our_jit and jax.default_backend() == "cpu"):
            return self
        return dataclasses.replace(
            self, config=self.config.model_copy(update={"backend": "mujoco"})
        )

    @property
    def source(self) -> Domain:
        return self.domain(self.config.source)

    def with_hidden(self, hidden: HiddenConfig) -> "World":
        return dataclasses.replace(self, config=self.config.model_copy(update={"hidden": hidden}))

    def with_stiction(self) -> "World":
        sim = self.config.sim.model_copy(update={"stiction": True})
        return dataclasses.replace(self, config=self.config.model_copy(update={"sim": sim}))

    def domain(self, config: DomainConfig) -> Domain:
        return make_domain(self.robot, config)

    def key(self, purpose: str) -> Key:
        """Each purpose has its own stream, so adding one changes no other."""
        return jax.random.fold_in(jax.random.key(self.config.seed), zlib.crc32(purpose.encode()))

    def dynamics(self, domain: Domain, corrector: Corrector | None = None) -> Dynamics:
        return Partial(step_simulator, self.robot, self.physics, Model(domain, corrector))

    def env(self, spec: PolicySpec, domain: Domain, corrector: Corrector | None = None) -> Env:
        task = self.task(spec)
        controller = Controller(self.robot, spec)
        model = Model(domain, corrector)
        env = Env(self.robot, task, controller, self.physics, model, self.config.hidden)
        steps = history_steps(self.robot, domain.delay)
        return dataclasses.replace(
            env, history_steps=steps, on_course=bool(self.course), bias=self.bias
        )

    def task(self, spec: PolicySpec) -> Task:
        config = self._task_config()
        if isinstance(config, LocomotionConfig):
            make = tracking.make_tracking if spec.clip else locomotion.make_locomotion
            return make(self.robot, config, spec)
        return reaching.make_reaching(self.robot, config)

    def on_course(self, spec: PolicySpec, relief: float, slope: float) -> "World":
        """With the kinds of ground that the task's trials have."""
        has_grounds = self.task(spec).standards.judges("ground")
        return dataclasses.replace(self, course=(relief, slope) if has_grounds else None)

    def new_spec(self) -> PolicySpec:
        """Of the policy that `pretrain` makes."""
        config = self._task_config()
        sizes = self.config.networks.actor
        if isinstance(config, LocomotionConfig):
            ranges = tuple((-limit, limit) for limit in config.command_limits)
            return new_spec(self.robot, locomotion.TERMS, sizes, config.gait_period, ranges)
        return new_spec(self.robot, REACHER_TERMS, sizes)

    def _task_config(self) -> LocomotionConfig | ReachingConfig:
        if self.config.task is None:
            raise UserError(
                f"The config {self.config.name} has no [task], so no policy can act in it. "
                "Choose one that has."
            )
        return self.config.task
