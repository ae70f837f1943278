"""Stage 5: the verdict on each simulator, from held-out recordings, and the one to trust."""

from typing import NamedTuple

from wt_jax.config.load import settings
from wt_jax.evaluation.findings import Findings, find
from wt_jax.evaluation.match import Match
from wt_jax.evaluation.verdict import data_checks, nearest, simulator_checks, summary
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.store import Store, model_digest, stage
from wt_jax.training.trainer import Fitted, Method
from wt_jax.types import RAW, Model, Results


class Selection(NamedTuple):
    chosen: str
    verdicts: dict[str, Results]
    closed_loop: dict[str, Match]  # of the raw simulator too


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
    sound = {name: found for name, found in findings.items() if verdicts[name]["use"]} or findings
    chosen = preferred if preferred in sound else nearest(sound, world.config.verdict.lead)
    closed_loop = {name: found.closed_loop for name, found in ({RAW: raw} | findings).items()}
    return Selection(str(chosen), verdicts, closed_loop if raw.closed_loop else {})
