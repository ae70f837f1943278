"""Stage 5: the verdict on each simulator, from held-out recordings, and the one to trust."""

from typing import NamedTuple

from wt_jax.config.load import settings
from wt_jax.evaluation.findings import Findings, find
from wt_jax.evaluation.match import Match, is_steady, weight
from wt_jax.evaluation.verdict import data_checks, nearest, simulator_checks, summary
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.store import Store, model_digest, stage
from wt_jax.training.trainer import Fitted, Method
from wt_jax.types import RAW, Model, Results


class Selection(NamedTuple):
    chosen: str
    verdicts: dict[str, Results]
    closed_loop: dict[str, Match]  # of the raw simulator too

    @property
    def can_train(self) -> bool:
        return is_steady(self.closed_loop.get(self.chosen, {}))

    def hedged(self, fitted: dict[str, Fitted]) -> dict[str, Fitted]:
        """Each corrector acts in a share of the episodes, if its base passed the checks alone.

        A corrector is right only near the logs, and a new policy leaves them. So it must not
        learn to lean on one.
        """
        plain = {
            one.method.base: name
            for name, one in fitted.items()
            if not one.learner and self.closed_loop.get(name) and self.verdicts[name]["use"]
        }

        def hedge(name: str, one: Fitted) -> Fitted:
            if not (one.learner and one.method.base in plain):
                return one
            share = weight(self.closed_loop[name], self.closed_loop[plain[one.method.base]])
            return one._replace(model=one.model.trusted(share))

        return {name: hedge(name, one) for name, one in fitted.items()}

    def second_opinion(self, fitted: dict[str, Fitted], name: str) -> Model:
        """Where to confirm a policy that was tuned in `name`: with another corrector that passed,
        whose faults it cannot have learned, if there is one."""
        own = fitted[name]
        others = (
            other.model
            for key, other in fitted.items()
            if own.learner
            and other.learner
            and other.method.learner != own.method.learner
            and other.method.base == own.method.base
            and self.verdicts[key]["use"]
        )
        return next(others, own.model)


@stage
def select(
    store: Store,
    calibrated: Calibrated,
    fitted: dict[str, Fitted],
    preferred: str | None,
) -> Selection:
    """`fitted` go from the simplest on. The choice is among those that pass, if any do."""
    world, data, policies, *_ = calibrated

    def findings_on(name: str, one: Fitted) -> Findings:
        read = (calibrated.digest, settings(world.config, "score"), model_digest(one.model, data))
        return store.keep(
            f"select-{name}", read, Findings, lambda: find(world, data, policies, one)
        )

    raw = findings_on(RAW, Fitted(Method(), Model(world.source)))
    findings = {name: findings_on(name, one) for name, one in fitted.items()}
    verdicts = {}
    for name, found in findings.items():
        checks = [*data_checks(data, fitted[name].model.corrector is not None), *calibrated.checks]
        verdicts[name] = summary(checks + simulator_checks(found, raw)) | {"simulator": name}
    sound = {name: found for name, found in findings.items() if verdicts[name]["use"]}
    steady = {name: found for name, found in findings.items() if is_steady(found.closed_loop)}
    best = sound or steady or findings
    chosen = preferred if preferred in best else nearest(best, world.config.verdict.lead)
    closed_loop = {name: found.closed_loop for name, found in ({RAW: raw} | findings).items()}
    return Selection(str(chosen), verdicts, closed_loop if raw.closed_loop else {})
