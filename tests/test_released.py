"""What the first release promised: its names, and the files that it wrote."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from data.make_release_1 import SIZES, SWEEP
from helpers import world

import wt_jax
from wt_jax.cli.main import main
from wt_jax.data.store import load_transitions, save_transitions
from wt_jax.policy.store import load_policy

NAMES = {
    "wt_jax": "load_config Problem Simulator UserError",
    "wt_jax.notebook": "settings work_folder command upload download show_report",
    "wt_jax.types": "Command Unmodelled Domain State Step Corrector Transitions Layout Term "
    "PolicySpec Actor UserError TrainingError",
    "wt_jax.runs.methods": "LEARNERS",
    "wt_jax.learning.dataset": "Learner",
    "wt_jax.data.logs": "read_logs write_bag",
    "wt_jax.deploy.trial": "try_bundle",
    "wt_jax.sim.robot": "load_robot",
}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("data") / "release_1.zip", tmp_path)
    return tmp_path


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def weights_in(folder):
    with np.load(folder / "policy/weights.npz") as file:
        return np.concatenate([file[name].ravel() for name in sorted(file)])


@pytest.mark.parametrize("module", NAMES)
def test_the_names_are_there(module):
    home = importlib.import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(home, name)] == []


@pytest.mark.parametrize("name", ["finished", "half_done"])
def test_a_work_folder_goes_on_under_the_same_command_to_the_same_end(name, stored):
    expected = results_in(stored / "finished")
    weights = weights_in(stored / "finished")
    assert main(["run", *SIZES, f"--workdir={stored / name}"]) == 0
    found = results_in(stored / name)
    assert found.keys() >= expected.keys()
    assert found["backend"] == "mujoco"
    np.testing.assert_allclose(weights_in(stored / name), weights, rtol=1e-2, atol=2e-3)
    for part, key in (("prediction", "mse"), ("transfer", "reward"), ("fidelity", "reward")):
        for method, entry in expected[part].items():
            assert found[part][method][key] == pytest.approx(entry[key], rel=0.03)


def test_a_sweep_is_finished_and_its_policy_exports(stored, capsys):
    assert main([*SWEEP, f"--workdir={stored / 'sweep'}"]) == 0
    assert "0 are left to run" in capsys.readouterr().out
    assert main(["export", f"--workdir={stored / 'finished'}", f"--out={stored / 'bundle'}"]) == 0
    assert "too little data" in capsys.readouterr().out


def test_transitions_and_a_policy_serve_the_python_api(stored):
    robot = world("r5_force").robot
    data = load_transitions(stored / "transitions.npz", robot)
    save_transitions(stored / "again.npz", data, robot)
    config = wt_jax.load_config("r5_force", {"budget": "smoke", "backend": "mujoco"})
    problem = wt_jax.Problem(config, stored / "new", stored / "again.npz", stored / "finished")
    assert problem.policy.agent.spec == load_policy(stored / "finished/policy").agent.spec
    assert problem.evaluate(problem.source)["mse"] > 0.1
