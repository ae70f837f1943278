import jax
import pytest
from helpers import study, trainer

from wt_jax.evaluation.findings import find
from wt_jax.evaluation.verdict import Findings, SimulatorErrors, prediction_checks, summary
from wt_jax.learning.dataset import corrector_of
from wt_jax.runs.methods import DEFAULT, LEARNERS, METHODS
from wt_jax.translation.health import Health
from wt_jax.types import Model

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


def failed(findings):
    verdict = summary(prediction_checks(findings))
    names = [check["name"] for check in verdict["checks"] if not check["passed"]]
    assert verdict["use"] == (not names)
    return names


def train(own, folder):
    learner = LEARNERS[DEFAULT](own.world.config)
    return trainer(own, folder).train(DEFAULT, METHODS[DEFAULT], own.world.source, learner, None)


def findings_on(own, trained):
    return find(own.world, own.data, own.policy, trained, {})


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    own = study("r5_force", **SIZES)
    return own, train(own, tmp_path_factory.mktemp("verdict"))


def test_a_translator_that_learned_a_real_gap_gets_a_yes(learned):
    assert failed(findings_on(*learned)) == []


def test_a_sabotaged_translator_gets_a_no(learned):
    own, trained = learned
    networks = trained.params["params"]
    reversed_ = {
        name: jax.tree.map(lambda x: -x, networks[name])
        for name in ("generators_target", "residual")
    }
    params = {"params": networks | reversed_}
    model = Model(own.world.source, corrector_of(trained.learner, params, own.data.scales))
    assert "one_step" in failed(findings_on(own, trained._replace(params=params, model=model)))


@pytest.mark.slow
def test_a_zero_gap_gets_a_no_although_hidden_variables_act(tmp_path):
    own = study("r5_force", **SIZES, **NO_GAP)
    assert "one_step" in failed(findings_on(own, train(own, tmp_path)))


GOOD = Findings(
    raw=SimulatorErrors(0.3, 0.5, 0.6),
    ours=SimulatorErrors(0.1, 0.2, 0.2),
    rivals={},
    horizon=10,
    persistent=0.01,
    health=Health(8, 5.0, 0.55, 0.1),
)


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({}, []),
        (
            {"raw": SimulatorErrors(1e-5, 1), "ours": SimulatorErrors(0, 0), "persistent": 0},
            ["gap"],
        ),
        ({"ours": SimulatorErrors(0.1, float("nan"), 0.2)}, ["many_steps"]),
        ({"ours": SimulatorErrors(0.1, 0.2, 0.9)}, ["closed_loop"]),
        ({"rivals": {"calibrated": SimulatorErrors(0.02, 0.05)}}, ["calibrated"]),
        ({"base": 0.05}, ["base"]),
        ({"health": GOOD.health._replace(active_units=0)}, ["latent"]),
        ({"health": GOOD.health._replace(code_use=1.0)}, ["decoder"]),
        ({"health": GOOD.health._replace(discriminator_accuracy=0.99)}, ["discriminator"]),
    ],
)
def test_each_finding_fails_its_own_check(change, names):
    assert failed(GOOD._replace(**change)) == names
