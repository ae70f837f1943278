"""Every notebook at smoke size, outside the checkout, on the package as a wheel installs it."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import jax
import nbformat
import pytest

from wt_jax import UserError, devices, notebook

ROOT = Path(__file__).parents[1]
PACKAGED = (
    "wt_jax",
    "stand_in",
    "envs",
    "checkpoints",
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "NOTICE",
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "tree").mkdir()
    for name in PACKAGED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
            ROOT / name, folder / "tree" / name
        )
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run(
        [sys.executable, "-c", build], cwd=folder / "tree", check=True, capture_output=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def python(installed, folder, *words):
    env = os.environ | {
        "PYTHONPATH": str(installed),
        "WT_JAX_SMOKE": "1",
        "MPLBACKEND": "agg",
        "IPYTHONDIR": str(folder),
    }
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def execute(installed, folder, name):
    nbformat.validate(nbformat.read(ROOT / "colab" / f"{name}.ipynb", as_version=4))
    return python(installed, folder, "-m", "IPython", ROOT / "colab" / f"{name}.ipynb")


def test_the_wheel_holds_everything(installed, tmp_path):
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {
        "wt_jax",
        "stand_in",
    }
    for name in ("wt_jax", "envs", "checkpoints"):
        home = installed / "wt_jax" / name.removeprefix("wt_jax")
        files = [path for path in (ROOT / name).rglob("*.*") if "__pycache__" not in path.parts]
        assert [path for path in files if not (home / path.relative_to(ROOT / name)).exists()] == []
    where = "from wt_jax.config.bundled import bundled_folder; print(bundled_folder('envs'))"
    assert python(installed, tmp_path, "-c", where).startswith(str(installed))


@pytest.mark.slow
def test_the_quick_start(installed, tmp_path):
    printed = execute(installed, tmp_path, "quick_start")
    work = tmp_path / "runs" / "quick_start-cpu"
    results = json.loads((work / "results.json").read_text())
    assert (
        results["prediction"]["world_translation"]["mse"]
        < 0.5 * results["prediction"]["raw_sim"]["mse"]
    )
    assert {"reward", "falls_per_1000", "lin_vel_rmse", "yaw_rate_rmse"} <= set(
        results["transfer"]["world_translation"]
    )
    assert 0 <= results["promised"]["world_translation"]["outside_data"] < 0.5
    assert (work / "policies.gif").exists() != ("no OpenGL" in printed)


@pytest.mark.slow
def test_the_method_step_by_step(installed, tmp_path):
    printed = execute(installed, tmp_path, "method")
    raw, ours = (
        float(line.split()[2].rstrip(","))
        for line in printed.splitlines()
        if line.startswith("One-step MSE")
    )
    assert ours < raw
    assert (tmp_path / "runs/method-cpu/bundle/exported/policy.onnx").exists()


@pytest.mark.slow
def test_from_a_bundle_and_its_bags_to_another_bundle(installed, tmp_path):
    printed, home = execute(installed, tmp_path, "your_robot"), tmp_path / "runs" / "example-cpu"
    results = json.loads((home / "work" / "results.json").read_text())
    assert results["gap"]["mse"] > 0.05
    assert "<actuator>" in (home / "identified.xml").read_text()
    assert "target" not in results["fidelity"]
    assert "too little data" in printed  # half a minute of logs is too little
    with zipfile.ZipFile(home / "tuned.zip") as tuned:
        assert tuned.read("params/deploy.yaml") == (home / "bundle/params/deploy.yaml").read_bytes()
        assert b"Do not put a new policy on the robot" in tuned.read("verdict.txt")


def test_the_notebooks_set_up_alike():
    firsts = {
        nbformat.read(path, as_version=4).cells[1].source
        for path in (ROOT / "colab").glob("*.ipynb")
    }
    assert len(firsts) == 1


@pytest.mark.parametrize(
    ("module", "name", "value", "remedy"),
    [
        (jax, "__version__", "0.4.1", "Restart the runtime"),
        (devices, "platform", mock.Mock(side_effect=RuntimeError("no TPU")), "choose a CPU"),
        (devices, "memory", lambda: 1e9, "Choose a larger one"),
    ],
)
def test_a_runtime_that_cannot_work_is_told_so(module, name, value, remedy, monkeypatch):
    notebook.check_runtime()
    monkeypatch.setattr(module, name, value)
    with pytest.raises(UserError, match=remedy):
        notebook.check_runtime()
