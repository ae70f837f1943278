"""Training one method: the loop that its parts make, and what comes out of it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from wt_jax import devices
from wt_jax.calibration.fit import Calibration
from wt_jax.config.schema import HiddenConfig
from wt_jax.learning.collect import Collector, Replay, Rollouts, fill
from wt_jax.learning.dataset import Learner, as_pytree
from wt_jax.learning.fitting import Fitter
from wt_jax.learning.ground import read_footing
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.ppo.robust import kept_weights
from wt_jax.targets.original import InitialPolicy
from wt_jax.tasks.world import World
from wt_jax.training import checkpoints
from wt_jax.training.driver import checkpoint_folder, drive
from wt_jax.training.loop import Fitting, Loop, LoopState, make_loop
from wt_jax.training.recipe import tuning
from wt_jax.types import Domain, Metrics, Model, Params

# (world, the domain to start from, the calibration on demand) -> a domain for each environment
Randomization = Callable[[World, Domain, Callable[[], Calibration]], Domain]


class Method(NamedTuple):
    """A simulator to fine-tune in. Any combination of the three parts works."""

    # `as_configured` is the calibrated domain if `translator.calibrate`, and else the source.
    base: Literal["source", "calibrated", "as_configured", "target"] = "source"
    learner: str | None = None  # a name in `runs.methods.LEARNERS`
    randomization: Randomization | None = None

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
    policies: tuple[Policy, ...] = ()  # fine-tuned: any snapshots, and last the final one
    curves: Metrics | None = None

    @property
    def policy(self) -> Policy | None:
        return self.policies[-1] if self.policies else None

    def keeping(self, policy: Policy | None) -> "Trained":
        return self._replace(policies=(policy,) if policy else ())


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
        """Fits `learner` on `base`, and fine-tunes in the domains `tuned_in`, in one loop."""
        if tuned_in and self.world.config.tunes_robustly:
            fitted = self.train(name, method, base, learner, None)
            return self.fine_tune(
                name, fitted._replace(model=fitted.model._replace(domain=tuned_in))
            )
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
            policies=self._policies(state),
            curves=curves,
        )

    def fine_tune(self, name: str, trained: Trained) -> Trained:
        """In a simulator that is finished."""
        loop = self.loop(trained.model.domain, None, trained.model)
        state, curves = drive(self.world, loop, self.workdir, f"{name}-tuned")
        return trained._replace(
            policies=self._policies(state), curves=(trained.curves or {}) | curves
        )

    def loop(self, base: Domain, learner: Learner | None, tuned_in: Model | None) -> Loop:
        fitting = self._fitting(base, learner) if learner else None
        tuned = (
            tuning(self.world, self.initial, self.data, tuned_in)
            if tuned_in and self.initial
            else None
        )
        return make_loop(self.world.key("loop"), fitting, tuned)

    def _policies(self, state: LoopState) -> tuple[Policy, ...]:
        kept = kept_weights(state.ppo) if state.ppo else []
        return tuple(Policy(self._policy.agent, weights) for weights in kept)

    @property
    def _policy(self) -> Policy:
        assert self.initial
        return self.initial.policy

    def _fitting(self, base: Domain, learner: Learner) -> Fitting:
        world = self.world
        transitions, dataset = self.data.padded(base.delay)
        fit = world.config.fit
        spots = None
        if world.robot.ground is not None and fit.footings > 1 and learner.source != "none":
            spots = read_footing(world, base, transitions, dataset.scales)
        replay = Replay(world.robot, world.dynamics(base), world.config.hidden, spots)
        collect: Collector | None = None
        if learner.source == "replay":
            collect = replay
        if learner.source == "policy":
            agent, weights, _ = self._policy
            act = agent.act(weights, world.config.data.action_noise)
            collect = Rollouts(world.env(agent.spec, base), act)
        if learner.source != "none":
            undisturbed = dataclasses.replace(replay, hidden=HiddenConfig())
            steps = fill(undisturbed, transitions, dataset.size, world.key("calm"), draws=1).steps
            dataset = dataset._replace(undisturbed_next_obs=steps.next_obs)
            if fit.gated:
                scales = dataset.scales.spanning(dataset.target, steps.next_obs)
                dataset = dataset._replace(scales=scales)
        fitter = Fitter(as_pytree(learner), fit)
        follows_feet = world.config.data.base_motion == "legs_following_feet"
        robot = world.robot if follows_feet and not self.data.base_is_measured else None
        return Fitting(fitter, collect, transitions, dataset, robot)
