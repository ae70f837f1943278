"""A method's loop, compiled once for all runs that differ only in their seed, data, domain and numeric settings."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from wt_jax.config.numbers import Numbers, with_numbers
from wt_jax.config.schema import Config
from wt_jax.data.odometry import following_the_feet
from wt_jax.learning.collect import Collector, Replay, Rollouts
from wt_jax.learning.dataset import Learner
from wt_jax.learning.fitting import Fitter
from wt_jax.ppo.agent import Agent, Weights
from wt_jax.ppo.trainer import Ppo
from wt_jax.tasks.world import World
from wt_jax.training.loop import Loop, ModelPart, PolicyPart
from wt_jax.types import Corrector, Domain


class Settings(NamedTuple):
    """The program's arguments, beside the data."""

    numbers: Numbers
    domain: Domain
    recorder: Weights | None  # the policy that made the data


@dataclasses.dataclass(frozen=True)
class Program:
    """All that is compiled in."""

    config: Config
    learner: Callable[[Config], Learner] | None
    agent: Agent | None
    fine_tune: bool
    has_critic: bool
    base_is_measured: bool
    corrector: Corrector | None = None  # a finished one, in the place of a learner

    @functools.lru_cache(maxsize=4)  # noqa: B019 (programs are keys here, and hold no data)
    def shared(self) -> Loop:
        """The loop that reads its `Settings` from what it is given."""
        return dataclasses.replace(
            self.loop(Settings({}, World(self.config).source, None)), bind=self.loop
        )

    def loop(self, settings: Settings) -> Loop:
        world = World(with_numbers(self.config, settings.numbers))
        model = (
            self._model_part(world, settings, self.learner(world.config)) if self.learner else None
        )
        policy = self._policy_part(world, settings.domain) if self.fine_tune else None
        return Loop(
            model,
            policy,
            world.jit,
            busy=self.config.budget != "smoke" or self.config.backend != "mujoco",
        )

    def _model_part(self, world: World, settings: Settings, learner: Learner) -> ModelPart:
        collect: Collector | None = None
        if learner.source == "replay":
            collect = Replay(world.robot, world.dynamics(settings.domain), world.config.hidden)
        if learner.source == "policy":
            assert self.agent
            act = self.agent.act(settings.recorder, world.config.data.action_noise)  # type: ignore[arg-type]
            collect = Rollouts(world.env(self.agent.spec, settings.domain), act)
        part = ModelPart(Fitter(learner, world.config.fit), collect)
        if self.base_is_measured:
            return part
        return dataclasses.replace(part, finish=functools.partial(following_the_feet, world.robot))

    def _policy_part(self, world: World, domain: Domain) -> PolicyPart:
        assert self.agent
        ppo, imported, spec = (
            Ppo(self.agent, world.config.ppo),
            world.config.imported,
            self.agent.spec,
        )
        if not self.has_critic:
            warmup = round(imported.critic_warmup * ppo.iterations)
            ppo = dataclasses.replace(ppo, critic_warmup=warmup, stay_close=imported.stay_close)
        return PolicyPart(
            ppo, lambda corrector: world.env(spec, domain, corrector or self.corrector)
        )
