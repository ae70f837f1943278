"""Whole commands, at smoke size."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import command

from wt_jax.cli.main import main
from wt_jax.config.load import load_config
from wt_jax.training import checkpoints

SCRIPT = Path(__file__).parents[1] / "experiments" / "run.py"


@pytest.mark.slow
def test_a_killed_run_resumes_on_another_count_of_devices(tmp_path):
    flags = ["--config=r5_force", "--config.ppo.steps=60000", "--config.translator.calibrate=false"]
    words = [sys.executable, SCRIPT, "--budget=smoke", f"--workdir={tmp_path / 'killed'}", *flags]
    with subprocess.Popen(words, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}) as process:
        while not (tmp_path / "killed" / "checkpoints" / "world_translation" / "10").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "killed" / "results.json").exists()
    first = checkpoints_of(tmp_path / "killed", "10")
    curves = command("run", tmp_path / "killed", *flags)["curves"]["world_translation"]
    np.testing.assert_allclose(
        np.float32(curves["ppo/reward"][:10]), first["curves-ppo-reward"][:10], rtol=1e-5
    )
    assert None not in curves["ppo/reward"][10:]


def checkpoints_of(folder, iteration):
    return checkpoints._checkpointer().restore(
        folder / "checkpoints" / "world_translation" / iteration
    )


@pytest.mark.slow
def test_evaluate_measures_every_predictor(tmp_path):
    results = command(
        "evaluate", tmp_path, "--config=r5_force", "--config.evaluation.rollouts=true"
    )
    methods = {
        "raw_sim",
        "direct",
        "residual",
        "rssm",
        "calibrated",
        "world_translation",
        "world_translation_paper",
        "world_translation_uncalibrated",
    }
    assert set(results["prediction"]) == methods
    for entry in results["prediction"].values():
        assert entry["mse"] > 0
        assert entry["mse_at_source_states"] > 0
        assert len(entry["rollout"]["diverged"]) == 50
    assert 0.75 < results["hidden_strength"] < 4
    assert {"hidden_r2", "hidden_r2_from_transitions", "domain_accuracy", "cycle_error"} <= set(
        results["latent"]
    )


def test_real_logs_are_calibrated_and_then_translated(shared, tmp_path):
    logs, out = shared / "real_logs" / "go2_chirp", tmp_path / "fitted.toml"
    sizes = (
        "--config.calibration.transitions=256",
        "--config.calibration.iterations=6",
        "--config.verdict.rivals=false",
        "--config.translator.calibrate=false",
    )
    first = command(
        "calibrate",
        tmp_path / "first",
        "--config=go2_rig",
        f"--target_logs={logs}",
        f"--out={out}",
        *sizes,
    )
    assert first["prediction"]["calibrated"]["mse"] < 0.5 * first["prediction"]["raw_sim"]["mse"]
    assert 0.003 < load_config(str(out)).source.delay < 0.008
    second = command("run", tmp_path / "second", f"--config={out}")
    assert second["prediction"]["raw_sim"]["mse"] == pytest.approx(
        first["prediction"]["calibrated"]["mse"], rel=1e-3
    )
    assert "world_translation" in second["prediction"]
    assert "transfer" not in second


@pytest.mark.slow
def test_imported_bags_get_a_verdict_with_rivals(tmp_path, capsys):
    config, before, bags = "--config=go2_payload_proprio", tmp_path / "before", tmp_path / "bags"
    assert main(["export", config, f"--out={before}"]) == 0
    assert (
        main(
            ["rehearse", config, f"--policy={before}", f"--out={bags}", "--config.data.minutes=1.5"]
        )
        == 0
    )
    assert (
        main(
            [
                "import-logs",
                str(bags),
                config,
                f"--policy={before}",
                f"--out={tmp_path / 'logs.npz'}",
            ]
        )
        == 0
    )
    flags = (config, f"--policy={before}", f"--target_logs={tmp_path / 'logs.npz'}")
    assert command("gap", tmp_path / "work", *flags)["gap"]["mse"] > 0.05
    results = command("run", tmp_path / "work", *flags)
    assert {"calibrated", "residual"} <= {check["name"] for check in results["verdict"]["checks"]}
    assert "target" not in results["fidelity"]
    assert main(["export", f"--workdir={tmp_path / 'work'}", f"--out={tmp_path / 'after'}"]) == 0
    assert ("verdict was not to use" in capsys.readouterr().out) != results["verdict"]["use"]
    assert (tmp_path / "after/params/deploy.yaml").read_text() == (
        before / "params/deploy.yaml"
    ).read_text()
    assert (tmp_path / "after/exported/policy.onnx").read_bytes() != (
        before / "exported/policy.onnx"
    ).read_bytes()
