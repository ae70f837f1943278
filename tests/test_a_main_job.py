"""The main job on MJX. These are the longest tests, and their file's name makes them start first."""

import dataclasses

import jax
import pytest
from helpers import command, study

from wt_jax.evaluation.prediction import Simulator
from wt_jax.notebook import SETTINGS
from wt_jax.ppo.store import load_policy
from wt_jax.report.page import write_report
from wt_jax.runs import methods
from wt_jax.tasks.world import World
from wt_jax.training.loop import CHUNK


@pytest.mark.usefixtures("quick_mjx")
@pytest.mark.parametrize("name", ["r5_force", pytest.param("go2_payload", marks=pytest.mark.slow)])
def test_the_main_job_on_mjx_leaves_results_a_report_and_a_policy(name, tmp_path, capsys, caplog):
    with jax.log_compiles():
        results = command(
            "run", tmp_path, f"--config={name}", "--backend=mjx", "--config.ppo.steps=6000"
        )
    assert len(results["curves"]["world_translation"]["ppo/reward"]) > CHUNK
    assert caplog.text.count("Finished XLA compilation of jit(run_chunk)") == 1
    assert {key: results[key] for key in ("format", "config", "seed", "backend", "device")} == {
        "format": 1, "config": name, "seed": 0, "backend": "mjx", "device": "cpu",
    }  # fmt: skip
    assert (
        results["prediction"]["world_translation"]["mse"] < results["prediction"]["raw_sim"]["mse"]
    )
    assert set(results["fidelity"]) == {"source", "translated", "target"}
    assert set(results["transfer"]) == {"no_adaptation", "world_translation"}
    assert not results["verdict"]["use"]
    assert "too little data" in capsys.readouterr().out
    assert load_policy(tmp_path / "policy").agent.spec == study(name).policy.agent.spec
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 4

    write_report(
        tmp_path / "report.html", results | {"config": "<script>x", "logs": ["<b>walk.csv"]}
    )
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "&lt;b&gt;walk.csv" in page


def test_the_loop_on_mjx_lowers_for_a_tpu(monkeypatch):
    own = study("go2_payload")
    program, given = methods.prepare(
        own, Simulator(own.world.source), methods.LEARNERS["world_translation"], True
    )
    state = jax.eval_shape(program.shared().init, given)
    sim = own.config.sim.model_copy(update={"jacobian": SETTINGS["tpu"]["sim.jacobian"]})
    config = program.config.model_copy(update={"backend": "mjx", "sim": sim})
    World(config).physics  # noqa: B018 (MJX puts its model on the device that there is)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    loop = dataclasses.replace(program, config=config).shared()
    lowered = jax.export.export(loop.run_chunk, platforms=["tpu"])(state, given)
    assert lowered.platforms == ("tpu",)
    assert "callback" not in lowered.mlir_module()
    assert "lapack" not in lowered.mlir_module()
