"""The main job on MJX. It is by far the longest test, and its file's name makes it start first."""

import jax
from helpers import command

from wt_jax.loop import CHUNK
from wt_jax.ppo.store import load_policy
from wt_jax.runs.report import write_report

WALKING = {"reward", "falls_per_1000", "lin_vel_rmse", "yaw_rate_rmse"}


def test_the_main_job_on_mjx_leaves_results_a_report_and_a_policy(tmp_path, capsys, caplog):
    with jax.log_compiles():
        results = command("run", tmp_path, "--config=go2_payload", "--backend=mjx", "--config.ppo.steps=6000")
    assert len(results["curves"]["world_translation"]["ppo/reward"]) > CHUNK
    assert caplog.text.count("Finished XLA compilation of jit(run_chunk)") == 1
    assert {key: results[key] for key in ("format", "config", "seed", "backend", "device")} == {
        "format": 1, "config": "go2_payload", "seed": 0, "backend": "mjx", "device": "cpu",
    }  # fmt: skip
    assert results["prediction"]["world_translation"]["mse"] < results["prediction"]["raw_sim"]["mse"]
    assert set(results["fidelity"]) == {"source", "translated", "target"}
    assert all(set(results["transfer"][name]) >= WALKING for name in ("no_adaptation", "world_translation"))
    assert not results["verdict"]["use"]
    assert "too little data" in capsys.readouterr().out
    assert load_policy(tmp_path / "policy").agent.spec.joints[0] == "FL_hip_joint"
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 4

    write_report(tmp_path / "report.html", results | {"config": "<script>x", "logs": ["<b>walk.csv"]})
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "&lt;b&gt;walk.csv" in page
