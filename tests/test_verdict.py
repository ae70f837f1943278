"""The verdict on a simulator."""

import jax
import pytest
from helpers import problem

from wt_jax.evaluation.findings import Findings, find
from wt_jax.evaluation.verdict import nearest, simulator_checks, summary
from wt_jax.learning.dataset import corrector_of
from wt_jax.training.trainer import Fitted, Method
from wt_jax.translation.health import Health
from wt_jax.types import Model

SIZES = {
    "data__minutes": 3.0,
    "data__recording_steps": 250,
    "fit__steps": 1000,
    "fit__width": 64,
    "fit__batch": 128,
    "fit__collect": 512,
    "score__envs": 64,
}


def failed(found, raw):
    verdict = summary(simulator_checks(found, raw))
    names = [check["name"] for check in verdict["checks"] if not check["passed"]]
    assert verdict["use"] == (not names)
    return names


def failed_on(own, fitted):
    raw = Fitted(Method(), Model(own.world.source))
    return failed(*(find(own.world, own.data, [own.policy], one) for one in (fitted, raw)))


@pytest.fixture(scope="module")
def learned():
    own = problem("r5_force", **SIZES)
    return own._evaluator, own._fit({"ours": Method("source", "world_translation")}).fitted["ours"]


@pytest.mark.slow
def test_a_translator_that_learned_a_real_gap_gets_a_yes(learned):
    assert failed_on(*learned) == []


@pytest.mark.slow
def test_a_sabotaged_translator_gets_a_no(learned):
    own, fitted = learned
    networks = fitted.params["params"]
    reversed_ = {
        name: jax.tree.map(lambda x: -x, networks[name])
        for name in ("generators_target", "residual")
    }
    params = {"params": networks | reversed_}
    model = Model(own.world.source, corrector_of(fitted.learner, params, own.data.scales))
    assert "one_step" in failed_on(own, fitted._replace(params=params, model=model))


RAW = Findings(0.3, 0.5, {"tip": 0.05})
GOOD = Findings(0.1, 0.2, {"tip": 0.002}, uncorrected=0.12, health=Health(8, 5.0, 0.55, 0.1))


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({}, []),
        ({"many_steps": float("nan")}, ["many_steps"]),
        ({"many_steps": None}, ["many_steps"]),
        ({"closed_loop": {"tip": 0.02}}, ["tip"]),
        ({"closed_loop": {}}, []),
        ({"closed_loop": {}, "persistent": 0.2}, ["gain"]),
        ({"uncorrected": 0.05}, ["base"]),
        ({"health": GOOD.health._replace(active_units=0)}, ["latent"]),
        ({"health": GOOD.health._replace(code_use=1.0)}, ["decoder"]),
        ({"health": GOOD.health._replace(discriminator_accuracy=0.99)}, ["discriminator"]),
    ],
)
def test_each_finding_fails_its_own_check(change, names):
    assert failed(GOOD._replace(**change), RAW) == names


def test_with_no_policy_to_drive_there_must_be_a_gap():
    assert failed(Findings(0.0, 0.0, {}), Findings(1e-5, 1e-5, {})) == ["gap"]


@pytest.mark.parametrize(("error", "chosen"), [(0.0019, "simple"), (0.0017, "complex")])
def test_a_more_complex_simulator_must_lead_clearly(error, chosen):
    findings = {"simple": GOOD, "complex": GOOD._replace(closed_loop={"tip": error})}
    assert nearest(findings, 0.1) == chosen
