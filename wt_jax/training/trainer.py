"""Training one method: the loop that its parts make, and what comes out of it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from wt_jax import devices
from wt_jax.calibration.fit import Calibration
from wt_jax.config.schema import HiddenConfig
from wt_jax.deploy.policies import InitialPolicy
from wt_jax.learning.collect import Collector, Replay, Rollouts, fill
from wt_jax.learning.dataset import Learner, as_pytree
from wt_jax.learning.fitting import Fitter
from wt_jax.learning.target import TargetData
from wt_jax.ppo.store import Policy
from wt_jax.ppo.trainer import Ppo
from wt_jax.tasks.world import World
from wt_jax.training import checkpoints
from wt_jax.training.driver import checkpoint_folder, drive
from wt_jax.training.loop import Fitting, Loop, Tuning, make_loop
from wt_jax.types import Domain, Metrics, Model, Params

# (world, the domain to start from, the calibration on demand) -> a domain for each environment
Randomization = Callable[[World, Domain, Callable[[], Calibration]], Domain]


class Method(NamedTuple):
    """A simulator to fine-tune in. Any combination of the three parts works."""

    # `as_configured` is the calibrated domain if `translator.calibrate`, and else the source.
    base: Literal["source", "calibrated", "as_configured", "target"] = "source"
    learner: str | None = None  # a name in `runs.methods.LEARNERS`
    randomization: Randomization | None = None
    judged: bool = False  # whether a run gives a verdict on its translator

    @property
    def predicts(self) -> bool:
        """Whether it is a model of the target, whose errors can be measured."""
        fitted = self.learner is not None or self.base in ("calibrated", "as_configured")
        return fitted and self.randomization is None


class Trained(NamedTuple):
    method: Method
    model: Model  # as the policy met it
    learner: Learner | None = None
    params: Params = None
    policy: Policy | None = None
    curves: Metrics | None = None


@dataclasses.dataclass(frozen=True)
class Trainer:
    world: World
    data: TargetData
    initial: InitialPolicy | None  # a rig has no policy
    workdir: Path

    def train(
        self,
        name: str,
        method: Method,
        base: Domain,
        learner: Learner | None,
        tuned_in: Domain | None,
    ) -> Trained:
        """Fits `learner` on top of `base`, and fine-tunes in the domains `tuned_in`, in one loop."""
        # A fine-tuning that has begun holds the corrector too, so it is not fitted twice.
        begun = bool(checkpoints.iterations(checkpoint_folder(self.workdir, name)))
        if learner and tuned_in is None and devices.from_leader(begun):
            tuned_in = base
        if self.initial is None:
            tuned_in = None
        if learner is None and tuned_in is None:
            return Trained(method, Model(base))
        loop = self.loop(base, learner, tuned_in and Model(tuned_in))
        state, curves = drive(self.world, loop, self.workdir, name if tuned_in else f"{name}-fit")
        return Trained(
            method=method,
            model=Model(tuned_in or base, state.model and loop.corrector(state.model)),
            learner=learner,
            params=state.model and state.model.params,
            policy=state.ppo and Policy(self._policy.agent, state.ppo.learner.weights),
            curves=curves,
        )

    def fine_tune(self, name: str, model: Model) -> Policy:
        """In a simulator that is finished."""
        loop = self.loop(model.domain, None, model)
        state = drive(self.world, loop, self.workdir, f"{name}-tuned").state
        assert state.ppo
        return Policy(self._policy.agent, state.ppo.learner.weights)

    def loop(self, base: Domain, learner: Learner | None, tuned_in: Model | None) -> Loop:
        fitting = self._fitting(base, learner) if learner else None
        tuning = self._tuning(tuned_in) if tuned_in else None
        return make_loop(self.world.key("loop"), fitting, tuning)

    @property
    def _policy(self) -> Policy:
        assert self.initial
        return self.initial.policy

    def _fitting(self, base: Domain, learner: Learner) -> Fitting:
        world = self.world
        transitions, dataset = self.data.padded()
        replay = Replay(world.robot, world.dynamics(base), world.config.hidden)
        collect: Collector | None = None
        if learner.source == "replay":
            collect = replay
        if learner.source == "policy":
            agent, weights, _ = self._policy
            act = agent.act(weights, world.config.data.action_noise)
            collect = Rollouts(world.env(agent.spec, base), act)
        if learner.source == "calm":
            undisturbed = dataclasses.replace(replay, hidden=HiddenConfig())
            steps = fill(undisturbed, transitions, dataset.size, world.key("calm"), draws=1).steps
            dataset = dataset._replace(undisturbed_next_obs=steps.next_obs)
        fitter = Fitter(as_pytree(learner), world.config.fit)
        follows_feet = None if self.data.base_is_measured else world.robot
        return Fitting(fitter, collect, transitions, dataset, follows_feet)

    def _tuning(self, model: Model) -> Tuning:
        assert self.initial
        config = self.world.config
        agent, weights, _ = self._policy
        ppo = Ppo(agent, config.ppo)
        if not self.initial.has_critic:
            warmup = round(config.imported.critic_warmup * ppo.iterations)
            stay_close = config.imported.stay_close
            ppo = dataclasses.replace(ppo, critic_warmup=warmup, stay_close=stay_close)
        env = dataclasses.replace(self.world.env(agent.spec, *model), events=config.events)
        return Tuning(ppo, env, weights)
