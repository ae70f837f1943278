"""The main job: learn the gap, fine-tune across it, and say whether that helped."""

from pathlib import Path

import jax

from wt_jax.config.schema import Config
from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.verdict import OURS, RAW, judge
from wt_jax.ppo.store import save_policy
from wt_jax.runs import judgement, methods, workdir
from wt_jax.runs.closed_loop import Scorer
from wt_jax.runs.evaluate import prediction_of, publish
from wt_jax.runs.study import Study
from wt_jax.types import UserError

PLAIN = (*methods.PREDICTING, *methods.TRAINING)
RIVALS = ("calibrated", "residual")


def run(config: Config, folder: Path, names: tuple[str, ...] = (OURS,)) -> workdir.Results:
    """Fine-tunes in each of the simulators `names`. The first one's policy is left in `folder/policy`."""
    return run_study(Study.open_in(config, folder), folder, names)


def run_study(study: Study, folder: Path, names: tuple[str, ...]) -> workdir.Results:
    config = study.config
    methods.check_methods(study, names, PLAIN)
    with study.working_in(folder):
        trained = {name: methods.train(study, name, folder, fine_tune=True) for name in names}
        _save_policies(trained, config, folder)
        compare = config.verdict.rivals if config.verdict.rivals is not None else bool(study.logs)
        others = {
            name: methods.train(study, name, folder, False)
            for name in RIVALS
            if compare and name not in trained
        }
        predictors = {
            name: one.simulator
            for name, one in (trained | others).items()
            if name not in methods.TRAINING
        }
        results: workdir.Results = {
            "prediction": {
                name: prediction_of(study, simulator)
                for name, simulator in ({RAW: Simulator(study.world.source)} | predictors).items()
            },
            "curves": {name: one.curves for name, one in trained.items()},
        }
        if study.start:
            results |= _closed_loop(study, trained)
        if OURS in trained:
            rivals = {name: predictors[name] for name in RIVALS if name in predictors}
            seconds = len(study.train.step) * study.world.robot.control_dt
            results["verdict"] = judge(
                seconds, lambda: judgement.find(study, trained[OURS], rivals)
            )
        return publish(study, folder, results)


def score_policy(config: Config, folder: Path) -> workdir.Results:
    study = Study.open_in(config, folder)
    if study.start is None:
        raise UserError(
            f"The config {config.name} has no [task], so it has no policy to score. Choose one that has."
        )
    with study.working_in(folder):
        scores = workdir.plain(_closed_loop(study, {})["fidelity"])
        workdir.update_results(folder, {"fidelity": scores})
    return {"fidelity": scores}


def _save_policies(trained: dict[str, methods.Trained], config: Config, folder: Path) -> None:
    places = [(name, folder / "policies" / name) for name in trained] + [
        (next(iter(trained)), folder / "policy")
    ]
    for name, place in places:
        if policy := trained[name].policy:
            with workdir.replacing(place) as scratch:
                save_policy(
                    scratch,
                    policy._replace(
                        origin={"config": config.name, "method": name, "seed": config.seed}
                    ),
                )


def _closed_loop(study: Study, trained: dict[str, methods.Trained]) -> workdir.Results:
    """`fidelity` is the unadapted policy in each simulator, and `transfer` each policy in the target.

    `promised` is each policy in the simulator that it was tuned in, which is all that logs allow.
    """
    scales = study.scales if any(one.learner for one in trained.values()) else None
    score, original = Scorer(study.world, study.policy.agent, scales), study.policy.weights
    simulators = {"source": Simulator(study.world.source)}
    simulators |= {"translated": trained[OURS].simulator} if OURS in trained else {}
    simulators |= {"target": Simulator(study.target)} if study.target else {}
    unadapted = {name: score(simulator, original) for name, simulator in simulators.items()}
    policies = {name: one.policy.weights for name, one in trained.items() if one.policy}
    promised = {
        name: score(trained[name].simulator, own)
        for name, own in policies.items()
        if name != "oracle"
    }
    tuned = (
        {name: score(simulators["target"], own) for name, own in policies.items()}
        if study.target
        else promised
    )
    results = {
        "fidelity": {name: scored.score for name, scored in unadapted.items()},
        "promised": {name: scored.score for name, scored in promised.items()},
        "traces": jax.tree.map(
            lambda x: x.round(4),
            {
                "fidelity": {name: scored.trace for name, scored in unadapted.items()},
                "tuned": {name: scored.trace for name, scored in tuned.items()},
            },
        ),
    }
    if study.target:
        scores = {"no_adaptation": unadapted["target"]} | tuned
        results["transfer"] = {name: scored.score for name, scored in scores.items()}
    return results
