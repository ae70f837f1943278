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
    flags = ["--config=r5_force", "--config.ppo.steps=60000", "--methods=world_translation"]
    words = [
        sys.executable,
        SCRIPT,
        "--budget=smoke",
        "--backend=mujoco",
        f"--workdir={tmp_path / 'killed'}",
        *flags,
    ]
    with subprocess.Popen(words, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}) as process:
        while not (tmp_path / "killed" / "checkpoints" / "world_translation-tuned" / "10").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "killed" / "results.json").exists()
    first = checkpoints.restore(tmp_path / "killed/checkpoints/world_translation-tuned").curves
    curves = command("run", tmp_path / "killed", *flags)["curves"]["world_translation"]
    np.testing.assert_allclose(
        np.float32(curves["ppo/reward"][:10]), first["ppo/reward"][:10], 1e-5
    )
    assert None not in curves["ppo/reward"][10:]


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
        "calibrated_residual",
        "calibrated_rssm",
        "calibrated_paper",
        "residual_rssm",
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


@pytest.mark.slow
def test_real_logs_are_calibrated_and_then_translated(shared, tmp_path):
    logs, out = shared / "real_logs" / "go2_chirp", tmp_path / "fitted.toml"
    sizes = (
        "--config.calibration.transitions=256",
        "--config.calibration.iterations=6",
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
    second = command("run", tmp_path / "second", f"--config={out}", "--methods=world_translation")
    assert second["prediction"]["raw_sim"]["mse"] == pytest.approx(
        first["prediction"]["calibrated"]["mse"], rel=1e-3
    )
    assert "world_translation" in second["prediction"]
    assert "transfer" not in second


@pytest.mark.slow
def test_fine_tuning_beats_no_adaptation_and_each_policy_is_exported_with_its_own_verdict(
    tmp_path, capsys
):
    work = tmp_path / "work"
    sizes = {
        "data.minutes": 1,
        "calibration.transitions": 256,
        "robust.trial_runs": 128,
        "ppo.steps": 120_000,
        "ppo.envs": 128,
        "score.envs": 64,
        "score.steps": 200,
    }
    flags = ["--config=r5_free", "--budget=cpu"]
    flags += [f"--config.{key}={size}" for key, size in sizes.items()]
    results = command("run", work, *flags, "--methods=calibrated", "--strict")
    before, after = (results["transfer"][name] for name in ("no_adaptation", "calibrated"))
    assert after["reward"] > before["reward"] + 0.05
    assert after["position_rmse"] < 0.8 * before["position_rmse"]

    results = command("run", work, *flags, "--methods=source_only")
    assert results["verdict"]["simulator"] == "source_only"
    assert set(results["verdicts"]) == {"calibrated", "source_only"}
    capsys.readouterr()
    export = ["export", f"--workdir={work}", "--methods=calibrated", "--strict"]
    assert main([*export, f"--out={tmp_path / 'bundle'}", "--config.robot.kp=60"]) == 0
    printed = capsys.readouterr()
    assert "keeps its own" in printed.err
    note = (tmp_path / "bundle/verdict.txt").read_text()
    assert "method 'calibrated'" in note
    assert "Try the new policy" in note
    assert note in printed.out
