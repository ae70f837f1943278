"""The verdicts on a simulator and on the policy tuned in it. They know only what logs hold."""

import dataclasses
import functools
from typing import NamedTuple

from wt_jax.config.schema import LocomotionConfig
from wt_jax.evaluation.coverage import authorship_checks, coverage_check
from wt_jax.evaluation.findings import find
from wt_jax.evaluation.improvement import error_ratio, improvement_checks
from wt_jax.evaluation.match import Match, held_out_stretches, match, match_checks, nearest
from wt_jax.evaluation.trials import run_trials
from wt_jax.evaluation.verdict import Check, data_check, prediction_checks, summary
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World
from wt_jax.training.trainer import Trained
from wt_jax.types import RAW, Model, Results, Transitions

UNTRUSTED = Check(
    "simulator", False, "The trials were run in a simulator that did not pass its checks."
)
UNSEEN_DRIFT = Check(
    "base_motion",
    False,
    "Without an accelerometer, the logs cannot show whether a corrector makes the base drift. "
    "Use --methods=calibrated.",
)


class Judgement(NamedTuple):
    policy: Policy | None  # the one to hand back
    verdict: Results
    trials: Results | None


@dataclasses.dataclass(frozen=True, eq=False)
class Judge:
    world: World
    data: TargetData
    original: Policy | None
    logged: Transitions | None  # as the policy's own sensors gave them; None for a simulated target
    matches: dict[str, Match] = dataclasses.field(default_factory=dict)  # as they are measured

    @functools.cached_property
    def log_checks(self) -> list[Check]:
        """Of a walker's logs: what can be known before anything is learned."""
        if not (self.logged and self.original and self.world.config.walks):
            return []
        authorship = authorship_checks(self.world, self.logged, self.original)
        return [*authorship, coverage_check(self.world, self.data, self.original)]

    @property
    def can_drive(self) -> bool:
        """Whether the logs allow a comparison in closed loop."""
        return bool(self.log_checks and len(held_out_stretches(self.data)))

    @property
    def can_choose(self) -> bool:
        """Without the base's own motion, nothing would show a corrector that makes it drift."""
        return self.can_drive and self.data.base_is_measured

    def choose(self, candidates: dict[str, Trained]) -> str:
        """The name of the simulator that walks most as the robot did."""
        if len(candidates) == 1:
            return next(iter(candidates))
        self._match(RAW, Model(self.world.source))
        matches = {name: self._match(name, one.model) for name, one in candidates.items()}
        return nearest(matches, self.world.config.verdict.lead)

    def refusal(self) -> Results:
        """The verdict on logs that failed `log_checks`, from which nothing was learned."""
        policy = summary([Check("logs", False, "Nothing was fine-tuned, because of the logs.")])
        return summary(self.log_checks) | {"simulator": None, "policy": policy}

    def judge(self, name: str, trained: Trained, rivals: dict[str, Model]) -> Judgement:
        """Under robust fine-tuning, the policy is the best that passes, or else the original."""
        checks = self._simulator_checks(name, trained, rivals)
        verdict: Results = summary(checks) | {"simulator": name}
        if not (self.original and trained.policies):
            return Judgement(None, verdict, None)
        before = run_trials(self.world, self.original, trained.model)
        tried = [run_trials(self.world, policy, trained.model) for policy in trained.policies]
        found = [improvement_checks(before, after, self._rewarded_height) for after in tried]
        passed = [all(check.passed for check in own) for own in found]
        best = min(range(len(tried)), key=lambda i: (not passed[i], error_ratio(before, tried[i])))
        keeps_original = self.world.config.tunes_robustly and not passed[best]
        verdict["policy"] = summary(found[best] + [UNTRUSTED] * (not verdict["use"]))
        verdict["policy"]["is_original"] = keeps_original
        trials = {"before": before, "after": tried[best]}
        scores = {
            when: {key: runs.score for key, runs in own.items()} for when, own in trials.items()
        }
        return Judgement(
            self.original if keeps_original else trained.policies[best], verdict, scores
        )

    def results(self, judged: dict[str, Judgement]) -> Results:
        """The first method's verdict is the run's, as its policy is."""
        first = next(iter(judged.values()))
        return {
            "verdict": first.verdict,
            "verdicts": {name: one.verdict for name, one in judged.items()},
            "trials": first.trials,
            "simulators": self.matches or None,
        }

    @property
    def _rewarded_height(self) -> float | None:
        config = self.world.config
        if config.tunes_robustly or not isinstance(config.task, LocomotionConfig):
            return None
        return config.task.height

    def _simulator_checks(
        self, name: str, trained: Trained, rivals: dict[str, Model]
    ) -> list[Check]:
        if not trained.method.predicts:
            return [
                Check(
                    "model", True, "This method does not model the target, so it was not checked."
                )
            ]
        checks = [data_check(self.data.seconds), *self.log_checks]
        if self.can_drive:
            checks += match_checks(self._match(name, trained.model))
            if trained.model.corrector and not self.data.base_is_measured:
                checks.append(UNSEEN_DRIFT)
        elif checks[0].passed:
            others = {rival: model for rival, model in rivals.items() if rival != name}
            checks += prediction_checks(find(self.world, self.data, self.original, trained, others))
        return checks

    def _match(self, name: str, model: Model) -> Match:
        assert self.original
        if name not in self.matches:
            self.matches[name] = match(self.world, self.data, self.original, model)
        return self.matches[name]
