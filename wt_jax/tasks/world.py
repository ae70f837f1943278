"""A config made into a robot, its physics, and environments in any domain."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any

import jax

from wt_jax.compiling import jit
from wt_jax.config.schema import Config, DomainConfig
from wt_jax.sim.domain import make_domain
from wt_jax.sim.physics import make_dynamics, make_physics
from wt_jax.sim.randomization import within_ranges
from wt_jax.sim.robot import Robot, load_robot
from wt_jax.tasks.env import Env, make_env
from wt_jax.types import Corrector, Domain, Dynamics, Key, Physics, PolicySpec


@dataclasses.dataclass(frozen=True)
class World:
    config: Config

    @property
    def robot(self) -> Robot:
        return load_robot(self.config)

    @property
    def physics(self) -> Physics:
        return make_physics(self.robot, self.config.backend, self.config.sim.solver_iterations)

    @property
    def source(self) -> Domain:
        return self.domain(self.config.source)

    def domain(self, config: DomainConfig) -> Domain:
        return make_domain(self.robot, config)

    def randomized(self, count: int) -> Domain:
        return within_ranges(
            self.robot, self.config.source, self.config.randomization, count, self.config.seed
        )

    def jit(self, function: Callable[..., Any], busy: bool = False) -> Any:
        """For a program that steps the physics. `busy` is as in `compiling.jit`."""
        return jit(function, busy or self.config.backend != "mujoco")

    def key(self, purpose: str) -> Key:
        """Each purpose has its own stream, so adding one changes no other."""
        return jax.random.fold_in(jax.random.key(self.config.seed), zlib.crc32(purpose.encode()))

    def dynamics(self, domain: Domain, corrector: Corrector | None = None) -> Dynamics:
        return make_dynamics(self.robot, self.physics, domain, corrector)

    def env(self, spec: PolicySpec, domain: Domain, corrector: Corrector | None = None) -> Env:
        env = make_env(self.config, spec, self.dynamics(domain, corrector), domain.noise.ravel()[0])
        memory_size = corrector.memory_size if corrector else 0
        return dataclasses.replace(
            env, memory_size=memory_size, has_inner=domain.unmodelled is not None
        )
