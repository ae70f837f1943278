"""The parts of `results.json` that measure fitted methods. Only here is the truth consulted."""

import dataclasses
import functools

import jax
import numpy as np

from wt_jax.evaluation.latent import describe_codes
from wt_jax.evaluation.prediction import PredictionErrors
from wt_jax.evaluation.score import Scored, score
from wt_jax.learning.replay import Cases, next_observations
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.sim.channels import place, spot_of
from wt_jax.sim.engines.table import ENGINES
from wt_jax.targets.simulated import GroundTruth, known_cases, record_policy
from wt_jax.tasks.world import World
from wt_jax.training.trainer import Fitted
from wt_jax.translation.model import Translator
from wt_jax.types import RAW, Model, Results, take

HORIZON = 50


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluator:
    world: World
    data: TargetData
    truth: GroundTruth | None  # None with logs
    policy: Policy | None  # before fine-tuning; None for a rig

    @property
    def true_world(self) -> World:
        """With a simulated target's own hidden variables, which `world` may only have read."""
        return self.world.with_hidden(self.truth.hidden) if self.truth else self.world

    @functools.cached_property
    def errors(self) -> PredictionErrors:
        return PredictionErrors(self.true_world, self.data.scales)

    @functools.cached_property
    def cases(self) -> Cases:
        """The held-out recordings, with all that is known of them."""
        if self.truth is None:
            return self.data.held_out
        held_out = take((self.data.transitions, self.truth.unlogged), self.data.held)
        return known_cases(self.true_world.robot, *held_out)

    def facts(self) -> Results:
        """What ran, and on which data."""
        config = self.world.config
        layout = self.world.robot.layout
        held = self.data.held
        parts = {name: layout.joints if name in ("q", "dq") else "xyz" for name in layout.groups}
        channels = [f"{group} {part}" for group, own in parts.items() for part in own]
        return {
            "config": config.name,
            "seed": config.seed,
            "budget": config.budget,
            "backend": self.world.backend,
            "control_dt": self.world.robot.control_dt,
            "device": jax.default_backend(),
            "physics_precision": ENGINES[self.world.backend].precision,
            "channels": [channels[i] for i in self.errors.channels],
            "data": {
                "training": int((~held).sum()),
                "held_out": int(held.sum()),
                "held_out_recordings": np.unique(self.data.transitions.recording[held]),
            },
        }

    def predictions(self, models: dict[str, Model]) -> Results:
        """The one-step errors of the raw simulator and of `models`."""
        every = {RAW: Model(self.world.source)} | models
        return {name: self.errors.summary(model, self.cases) for name, model in every.items()}

    def score(self, model: Model, policy: Policy) -> Scored:
        return score(self.world, model, policy, self.data.scales)

    def score_in_target(self, policy: Policy) -> Scored:
        assert self.truth
        return score(self.true_world, Model(self.truth.domain), policy)

    def fidelity(self, models: dict[str, Model]) -> dict[str, Scored]:
        """The original policy in the source, in `models`, and in a simulated target."""
        assert self.policy
        scored = {"source": score(self.true_world, Model(self.world.source), self.policy)}
        scored |= {name: self.score(model, self.policy) for name, model in models.items()}
        return scored | ({"target": self.score_in_target(self.policy)} if self.truth else {})

    def closed_loop(self, fitted: dict[str, Fitted], tuned: dict[str, Policy]) -> Results:
        """`promised` is each policy in its own simulator, and `transfer` in a simulated target."""
        shown = {name: fitted[name] for name in tuned if fitted[name].method.predicts}
        if ours := [name for name, one in fitted.items() if _is_our_translator(one)]:
            name = max(ours, key=lambda name: fitted[name].method.base != "source")
            shown = {"translated": fitted[name]} | {key: shown[key] for key in shown if key != name}
        original = self.fidelity({name: one.model for name, one in shown.items()})
        predicted = {
            name: self.score(fitted[name].model, policy)
            for name, policy in tuned.items()
            if fitted[name].method.base != "target"
        }
        results = {"fidelity": scores(original), "promised": scores(predicted)}
        after = predicted
        if self.truth:
            after = {name: self.score_in_target(policy) for name, policy in tuned.items()}
            results["transfer"] = scores({"no_adaptation": original["target"]} | after)
        return results | {"traces": {"fidelity": _traces(original), "tuned": _traces(after)}}

    def in_depth(self, fitted: dict[str, Fitted]) -> Results:
        """Errors over one step and many, at the source's states too, and what a code knows."""
        settings = self.world.config.evaluation
        models = {name: one.model for name, one in fitted.items()}
        results: Results = {"prediction": self.predictions(models)}
        at_source = self._source_cases() if self.truth else None
        for name, model in ({RAW: Model(self.world.source)} | models).items():
            entry = results["prediction"][name]
            if at_source:
                error = self.errors.one_step(model, at_source)
                entry["mse_at_source_states"] = self.errors.mse(error)
            if settings.rollouts and (found := self.errors.horizons(model, self.cases, HORIZON)):
                entry["rollout"] = {"mse": found.mse, "diverged": found.diverged}
                results["mean_state_mse"] = found.mean_state_mse
        if self.truth is None:
            return results
        gap = results["prediction"][RAW]["mse"]
        results["hidden_strength"] = self.hidden_effect() / max(gap, 1e-12)
        ours = [one for one in fitted.values() if _is_our_translator(one)]
        if ours and settings.probes:
            # Calibration leaves little of the domain to find in a code.
            probed = min(ours, key=lambda one: one.method.base != "source")
            results["latent"] = describe_codes(self.true_world, self.data, self.truth, probed)
        return results

    def hidden_effect(self) -> float:
        """The one-step MSE between the source's steps with the hidden variables and without."""
        world = self.true_world
        flat = world.with_hidden(world.config.hidden.model_copy(update={"terrain": 0.0}))
        data = self.cases.data
        # The heading is kept, because MuJoCo's friction pyramid depends on it.
        state = place(flat.robot, data.obs, data.previous, spot_of(flat.robot, self.cases.state))
        undisturbed = Cases(data, state, 0 * self.cases.wrench)
        return self.errors.mse_between(
            next_observations(world, world.source, self.cases),
            next_observations(flat, flat.source, undisturbed),
        )

    def _source_cases(self) -> Cases:
        """States of the policy in the source, with the target's step from each as the answer."""
        assert self.truth and self.policy
        world = self.true_world
        data = world.config.data
        sizes = data.model_copy(update={"minutes": data.minutes * data.held_out})
        recorded = record_policy(world, world.source, self.policy, "source cases", sizes)
        cases = known_cases(world.robot, *recorded)
        answer = next_observations(world, self.truth.domain, cases)
        return cases._replace(data=cases.data._replace(next_obs=answer))


def _is_our_translator(fitted: Fitted) -> bool:
    """The paper's form is told nothing of the source's hidden variables."""
    return (
        isinstance(fitted.learner, Translator)
        and fitted.learner.hidden is not None
        and fitted.method.predicts
    )


def scores(scored: dict[str, Scored]) -> Results:
    return {name: one.score for name, one in scored.items()}


def _traces(scored: dict[str, Scored]) -> Results:
    return {name: one.trace for name, one in scored.items()}
