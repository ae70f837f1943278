"""What the releases promised: their names, and the files that they wrote."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from data import make_release_1, make_release_2
from helpers import world

import wt_jax
from wt_jax.cli.main import main
from wt_jax.data.store import load_transitions, save_transitions
from wt_jax.policy.store import load_policy
from wt_jax.targets.original import find_policy

NAMES = {
    "wt_jax": "load_config Problem Simulator UserError fit_translator load_translator",
    "wt_jax.notebook": "settings work_folder command upload download show_report",
    "wt_jax.types": "Command Unmodelled Domain State Step Corrector Transitions Layout Term "
    "PolicySpec Actor UserError TrainingError",
    "wt_jax.runs.methods": "LEARNERS",
    "wt_jax.learning.dataset": "Learner",
    "wt_jax.tasks.rewards": "REWARDS",
    "wt_jax.data.logs": "read_logs write_bag",
    "wt_jax.deploy.trial": "try_bundle",
    "wt_jax.sim.robot": "load_robot",
}


RELEASES = {1: make_release_1, 2: make_release_2}
each_release = pytest.mark.parametrize("release", RELEASES)


@pytest.fixture
def stored(release, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("data") / f"release_{release}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("module", NAMES)
def test_the_names_are_there(module):
    home = importlib.import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(home, name)] == []


@each_release
def test_a_finished_folder_keeps_its_results_and_exports(release, stored, capsys):
    before = contents(stored / "finished")
    assert main(["run", *RELEASES[release].SIZES, "--workdir=finished"]) == 0
    assert "too little data" in capsys.readouterr().out
    assert main(["export", "--workdir=finished", "--out=exported", "--force"]) == 0
    exported = find_policy(world("r5_force"), "exported")
    policy = load_policy(stored / "finished/policy")
    inputs = np.ones(policy.agent.spec.input_size, np.float32)
    actions = [one.agent.distribution(one.weights, inputs)[0] for one in (exported, policy)]
    np.testing.assert_allclose(*actions, atol=1e-4)
    assert contents(stored / "finished") == before


@each_release
def test_a_finished_folder_renders_and_stays_as_it_was(stored, monkeypatch):
    filmed = []
    monkeypatch.setattr("wt_jax.runs.problem.film", lambda *arguments: filmed.append(arguments))
    monkeypatch.setattr("wt_jax.runs.problem.check_film", lambda *_: None)
    before = contents(stored / "finished")
    assert main(["render", "--workdir=finished", "--out=video.gif"]) == 0
    ((_, models, _, after, _),) = filmed
    assert "target" in models
    assert after.origin["method"] == "world_translation"
    assert contents(stored / "finished").items() >= before.items()


@each_release
def test_a_half_done_folder_is_finished_and_nothing_is_deleted(release, stored):
    before = contents(stored / "half_done")
    flags = (*RELEASES[release].SIZES, "--backend=mujoco", "--methods=world_translation")
    assert main(["run", *flags, "--workdir=half_done"]) == 0
    found, expected = (
        json.loads((stored / name / "results.json").read_text())
        for name in ("half_done", "finished")
    )
    assert found.keys() >= expected.keys()
    raw = [results["prediction"]["raw_sim"]["mse"] for results in (found, expected)]
    assert raw[0] == pytest.approx(raw[1], rel=0.03)
    assert set(contents(stored / "half_done").values()) >= set(before.values())


@each_release
def test_a_sweep_is_finished(release, stored, capsys):
    assert main([*RELEASES[release].SWEEP, "--workdir=sweep"]) == 0
    assert "0 are left to run" in capsys.readouterr().out


@pytest.mark.parametrize("release", [2])
def test_a_folder_of_logs_and_an_imported_policy_opens(stored, capsys):
    assert main(["run", *make_release_2.FROM_LOGS, "--workdir=from_logs"]) == 0
    assert "its results stand" in capsys.readouterr().err
    export = ["export", "--workdir=from_logs", "--out=exported"]
    assert main(export) == 3
    assert main([*export, "--force"]) == 0
    yaml = "params/deploy.yaml"
    assert (stored / "exported" / yaml).read_bytes() == (stored / "bundle" / yaml).read_bytes()


@pytest.mark.parametrize("release", [2])
def test_such_a_folder_notices_that_its_policy_was_swapped(stored, capsys):
    path = stored / "bundle/exported/policy.onnx"
    model = onnx.load(path)
    kernel = next(one for one in model.graph.initializer if len(one.dims) == 2)
    changed = np.float32(1.001) * onnx.numpy_helper.to_array(kernel)
    kernel.CopyFrom(onnx.numpy_helper.from_array(changed, kernel.name))
    onnx.save(model, path)
    assert main(["run", *make_release_2.FROM_LOGS, "--workdir=from_logs"]) == 2
    assert "the contents of the policy have changed" in capsys.readouterr().err


@pytest.mark.parametrize("release", [2])
def test_such_a_folder_opens_when_its_logs_are_read_otherwise(stored, monkeypatch, capsys):
    def stop(*_):
        raise wt_jax.UserError("It is done again.")

    monkeypatch.setattr("wt_jax.runs.problem.estimate", stop)
    folder = stored / "from_logs"
    digests = json.loads((folder / "inputs.json").read_text())
    (folder / "inputs.json").write_text(json.dumps(digests | {"logs": "of another reader"}))
    for _ in range(2):
        main(["run", *make_release_2.FROM_LOGS, "--workdir=from_logs"])
        assert "It is done again." in capsys.readouterr().err
    assert "verdict" in json.loads((folder / "earlier_release/results.json").read_text())


@pytest.mark.parametrize("release", [2])
def test_a_saved_translator_translates_as_it_did(stored):
    found = wt_jax.load_translator("translator")(*make_release_2.STEP)
    assert np.abs(found - make_release_2.STEP[2]).min() > 0.1
    np.testing.assert_allclose(found, json.loads(Path("translated.json").read_text()), atol=1e-5)


@pytest.mark.parametrize("release", [1])
def test_transitions_and_a_policy_serve_the_python_api(stored):
    robot = world("r5_force").robot
    data = load_transitions(stored / "transitions.npz", robot)
    save_transitions(stored / "again.npz", data, robot)
    config = wt_jax.load_config("r5_force", {"budget": "smoke", "backend": "mujoco"})
    problem = wt_jax.Problem(config, stored / "new", stored / "again.npz", stored / "finished")
    assert problem.policy.agent.spec == load_policy(stored / "finished/policy").agent.spec
    assert problem.evaluate(problem.source)["mse"] > 0.1
