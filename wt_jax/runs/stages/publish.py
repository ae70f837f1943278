"""Stage 8: the policies, `results.json` and the report."""

from pathlib import Path

from wt_jax.evaluation.evaluator import Evaluator
from wt_jax.evaluation.replays import replayed_motion
from wt_jax.evaluation.verdict import summary
from wt_jax.report.page import write_report
from wt_jax.report.results import plain, update_results
from wt_jax.runs import policies
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.stages.judge import Judgement
from wt_jax.runs.stages.select import Selection
from wt_jax.runs.stages.tune import Candidates
from wt_jax.runs.store import Store, stage
from wt_jax.training.trainer import Fitted
from wt_jax.types import Check, Results


@stage
def publish(
    store: Store,
    evaluator: Evaluator,
    calibrated: Calibrated,
    fitted: dict[str, Fitted],
    selection: Selection,
    tuned: dict[str, Candidates],
    judged: dict[str, Judgement],
) -> Results:
    """Stores the policies, and returns the results. The first method's verdict is the run's."""
    models = {name: one.model for name, one in fitted.items() if one.method.predicts}
    curves = {name: one.curves or {} for name, one in fitted.items()}
    results: Results = {
        "prediction": evaluator.predictions(models),
        "simulators": selection.closed_loop or None,
        "motion": replayed_motion(
            calibrated.world, calibrated.data, fitted[selection.chosen].model
        ),
        "curves": curves | {name: curves[name] | own.curves for name, own in tuned.items()},
        "verdict": selection.verdicts[selection.chosen],
        "verdicts": selection.verdicts | {name: one.verdict for name, one in judged.items()},
    }
    if not calibrated.original:
        return results
    for name, judgement in judged.items():
        _keep(store.workdir / "policies" / name, judgement, calibrated)
    policy, verdict, trials = next(iter(judged.values()))
    is_original = not verdict["policy"]["use"]
    verdict = verdict | {"policy": verdict["policy"] | {"is_original": is_original}}
    handed_back = Judgement(calibrated.original if is_original else policy, verdict, trials)
    _keep(store.workdir / "policy", handed_back, calibrated)
    scores = evaluator.closed_loop(fitted, {name: one.policy for name, one in judged.items()})
    return results | scores | {"verdict": verdict, "trials": trials}


def refusal(checks: list[Check]) -> Results:
    """The results of recordings that nothing was learned from."""
    policy = summary([Check("logs", False, "Nothing was fine-tuned, because of the logs.")])
    return {"verdict": summary(checks) | {"simulator": None, "policy": policy}}


def untrainable(selection: Selection) -> Results:
    """The results of simulators in all of which the original falls or drifts, unlike the robot."""
    text = (
        "Nothing was fine-tuned: in every simulator the original falls or drifts unlike the robot."
    )
    policy = summary([Check("simulator", False, text)])
    return {
        "simulators": selection.closed_loop,
        "verdict": selection.verdicts[selection.chosen] | {"policy": policy},
        "verdicts": selection.verdicts,
    }


def write_results(workdir: Path, results: Results) -> Results:
    """Adds `results` to `results.json`, and writes the report of them all."""
    merged = update_results(workdir, results)
    write_report(workdir / "report.html", merged)
    return merged


def _keep(folder: Path, judgement: Judgement, calibrated: Calibrated) -> None:
    policy, verdict, trials = judgement
    made = policies.origin(
        calibrated.world.config, verdict["simulator"], calibrated.calibration.domain
    )
    policies.keep(folder, policy, made | plain({"verdict": verdict, "trials": trials}))
