import jax
import pytest
from helpers import study

from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.verdict import OURS, RAW, Findings, judge
from wt_jax.runs import judgement, methods
from wt_jax.translation.health import Health

SIZES = {
    "translator__calibrate": False,
    "data__minutes": 3.0,
    "fit__steps": 1000,
    "fit__width": 64,
    "fit__batch": 128,
    "fit__collect": 512,
    "score__envs": 64,
    "score__steps": 200,
}
NO_GAP = {f"target__{key}": 1.0 for key in ("kp", "kd", "armature", "joint_friction")} | {
    "target__payload": 0.0
}


def failed(findings, seconds=300):
    verdict = judge(seconds, lambda: findings)
    names = [check["name"] for check in verdict["checks"] if not check["passed"]]
    assert verdict["use"] == (not names)
    return names


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    own = study("r5_force", **SIZES)
    return own, methods.train(own, OURS, tmp_path_factory.mktemp("verdict"), fine_tune=False)


def test_a_translator_that_learned_a_real_gap_gets_a_yes(learned):
    assert failed(judgement.find(*learned, {})) == []


def test_a_sabotaged_translator_gets_a_no(learned):
    own, trained = learned
    networks = trained.params["params"]
    params = {
        "params": networks
        | {"generators_target": jax.tree.map(lambda x: -x, networks["generators_target"])}
    }
    simulator = Simulator(own.world.source, trained.learner.corrector(params, own.scales))
    assert "one_step" in failed(
        judgement.find(own, trained._replace(params=params, simulator=simulator), {})
    )


@pytest.mark.slow
def test_a_zero_gap_gets_a_no_although_hidden_variables_act(tmp_path):
    own = study("r5_force", **SIZES, **NO_GAP)
    assert "one_step" in failed(
        judgement.find(own, methods.train(own, OURS, tmp_path, fine_tune=False), {})
    )


GOOD = Findings(
    {RAW: 0.3, OURS: 0.1},
    {RAW: 0.5, OURS: 0.2},
    10,
    0.01,
    {RAW: 0.6, OURS: 0.2},
    Health(8, 5.0, 0.55, 0.1),
)


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({}, []),
        ({"one_step": {RAW: 1e-5, OURS: 1e-7}, "persistent": 0}, ["gap"]),
        ({"many_steps": {RAW: 0.5, OURS: float("nan")}}, ["many_steps"]),
        ({"closed_loop": {RAW: 0.6, OURS: 0.9}}, ["closed_loop"]),
        (
            {
                "one_step": {**GOOD.one_step, "calibrated": 0.02},
                "many_steps": {**GOOD.many_steps, "calibrated": 0.05},
            },
            ["calibrated"],
        ),
        ({"health": GOOD.health._replace(active_units=0)}, ["latent"]),
        ({"health": GOOD.health._replace(code_use=1.0)}, ["decoder"]),
        ({"health": GOOD.health._replace(discriminator_accuracy=0.99)}, ["discriminator"]),
    ],
)
def test_each_finding_fails_its_own_check(change, names):
    assert failed(GOOD._replace(**change)) == names


def test_too_little_data_gets_a_no():
    assert failed(GOOD, seconds=20) == ["data"]
