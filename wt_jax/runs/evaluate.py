"""`wt-jax evaluate`: every predictor's error over one step and many, and what the translator's code knows."""

from pathlib import Path

import jax
import numpy as np

from wt_jax.config.schema import Config
from wt_jax.evaluation.prediction import Cases, Simulator, known_cases
from wt_jax.evaluation.verdict import OURS, RAW
from wt_jax.report.page import write_report
from wt_jax.runs import methods, workdir
from wt_jax.runs.latent import describe_codes
from wt_jax.runs.study import Study
from wt_jax.sim.channels import place, spot_of
from wt_jax.sim.engines import mjx_engine
from wt_jax.tasks.world import World
from wt_jax.translation.model import Translator

HORIZON = 50


def evaluate(config: Config, folder: Path, names: tuple[str, ...] | None = None) -> workdir.Results:
    """By default, of every predictor that the config allows."""
    study = Study.open_in(config, folder)
    possible = [
        name
        for name, make in methods.LEARNERS.items()
        if study.start or make(config).source != "policy"
    ]
    twice = () if study.config.translator.calibrate else (methods.UNCALIBRATED,)
    names = names or (*(name for name in possible if name not in twice), *methods.PREDICTING)
    methods.check_methods(study, names, methods.PREDICTING)
    with study.working_in(folder):
        trained = {name: methods.train(study, name, folder, fine_tune=False) for name in names}
        simulators = {RAW: Simulator(study.world.source)} | {
            name: one.simulator for name, one in trained.items()
        }
        at_source = _source_cases(study) if study.target else None
        results: workdir.Results = {
            "prediction": {},
            "curves": {name: one.curves for name, one in trained.items()},
        }
        for name, simulator in simulators.items():
            entry = results["prediction"][name] = prediction_of(study, simulator)
            if at_source:
                entry["mse_at_source_states"] = study.examiner.mse(
                    study.examiner.one_step_error(simulator, at_source)
                )
            if config.evaluation.rollouts and (
                found := study.examiner.horizons(simulator, study.cases, HORIZON)
            ):
                entry["rollout"] = {"mse": found.mse, "diverged": found.diverged}
                results["mean_state_mse"] = found.mean_state_mse
        if study.target:
            results["hidden_strength"] = hidden_effect(study) / max(
                results["prediction"][RAW]["mse"], 1e-12
            )
            ours = trained.get(methods.UNCALIBRATED) or trained.get(
                OURS
            )  # calibration leaves little domain to find
            if ours and isinstance(ours.learner, Translator) and config.evaluation.probes:
                results["latent"] = describe_codes(study, ours)
        return publish(study, folder, results)


def prediction_of(study: Study, simulator: Simulator) -> workdir.Results:
    """The one-step error on the held-out recordings, in total and in physical units."""
    examiner = study.examiner
    error = examiner.one_step_error(simulator, study.cases)
    by_channel = np.sqrt(np.square(error).mean(0))
    return {
        "mse": examiner.mse(error),
        "rmse": examiner.rmse_by_group(error),
        "rmse_by_channel": by_channel,
    }


def hidden_effect(study: Study) -> float:
    """The one-step MSE between the source's steps with the hidden variables and without them."""
    examiner, cases = study.examiner, study.cases
    flat = World(
        study.config.model_copy(
            update={"hidden": study.config.hidden.model_copy(update={"terrain": 0.0})}
        )
    )
    # The heading is kept, because MuJoCo's friction pyramid depends on it.
    state = place(flat.robot, cases.data.obs, cases.data.previous, spot_of(flat.robot, cases.state))
    calm = Cases(cases.data, state, 0 * cases.wrench)
    plain = (
        examiner
        if study.world.robot.ground is None
        else type(examiner)(flat.robot, flat.physics, study.scales)
    )
    change = (
        examiner.simulate(study.world.source, cases).next_obs
        - plain.simulate(flat.source, calm).next_obs
    )
    return examiner.mse(np.asarray(change)[:, examiner.channels])


def publish(study: Study, folder: Path, results: workdir.Results) -> workdir.Results:
    """Adds `results` and the run's facts to `results.json`, and writes the report."""
    config, layout, data = study.config, study.world.robot.layout, study.evidence
    groups = {name: layout.joints if name in ("q", "dq") else "xyz" for name in layout.groups}
    channels = [f"{name} {part}" for name, parts in groups.items() for part in parts]
    facts = {
        "config": config.name,
        "seed": config.seed,
        "budget": config.budget,
        "backend": config.backend,
        "device": jax.default_backend(),
        "physics_precision": f"float32, {mjx_engine.PRECISION}"
        if config.backend != "mujoco"
        else "float64",
        "channels": [channels[i] for i in study.examiner.channels],
        "data": {
            "training": int((~data.held).sum()),
            "held_out": int(data.held.sum()),
            "held_out_recordings": np.unique(data.transitions.recording[data.held]),
        },
    }
    if study.logs:
        facts["logs"] = study.logs.report.lines()
    merged = workdir.update_results(folder, facts | results)
    write_report(folder / "report.html", merged)
    return merged


def _source_cases(study: Study) -> Cases:
    """As many states as are held out, from the policy in the source, with the target's step from each as the answer."""
    assert study.target
    data = study.config.data
    recorded = study.record(
        study.world.source,
        "source cases",
        data.model_copy(update={"minutes": data.minutes * data.held_out}),
    )
    cases = known_cases(study.world.robot, *recorded)
    answer = np.asarray(study.examiner.simulate(study.target, cases).next_obs)
    return cases._replace(data=cases.data._replace(next_obs=answer))
