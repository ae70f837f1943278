"""The main job on the engines that are compiled. These are long, so their file's name is first."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import command, loop_parts, study, world

from wt_jax.policy.store import load_policy
from wt_jax.report.page import write_report
from wt_jax.sim.physics import SCOPE
from wt_jax.sim.randomization import Ranges
from wt_jax.training import recipe
from wt_jax.training.loop import CHUNK, Loop, LoopState, Schedule, as_inputs, compiled_chunk
from wt_jax.types import Model

STAGES = ("load", "estimate", "calibrate", "fit", "select", "tune", "judge", "publish")


@pytest.fixture
def programs_with_physics(monkeypatch):
    """The names of the programs that are made while a test runs, if the physics is in them."""
    from jax._src import compiler

    names = []
    compile_once = compiler.compile_or_get_cached

    def noting(backend, module, *rest, **options):
        if SCOPE in module.operation.get_asm(enable_debug_info=True):
            names.append(str(module.operation.attributes["sym_name"]))
        return compile_once(backend, module, *rest, **options)

    monkeypatch.setattr(compiler, "compile_or_get_cached", noting)
    return names


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("r5_force", "tree"),
        pytest.param("go2_payload", "mjx", marks=pytest.mark.slow),
        pytest.param("r5_force", "mjx", marks=pytest.mark.slow),
        pytest.param("go2_payload", "tree", marks=pytest.mark.slow),
    ],
)
def test_the_main_job_compiles_little_and_a_second_seed_nothing(
    name, backend, programs_with_physics, tmp_path, capsys, caplog
):
    flags = (f"--config={name}", f"--backend={backend}", "--config.ppo.steps=6000")
    results = command("run", tmp_path / "first", *flags)
    assert programs_with_physics.count('"jit_run_chunk"') == 1
    assert len(programs_with_physics) <= 7
    assert set(results["seconds"]) == {*STAGES, "total"}
    assert len(results["curves"]["world_translation"]["ppo/reward"]) > CHUNK
    facts = [results[key] for key in ("format", "config", "seed", "backend", "device")]
    assert facts == [1, name, 0, backend, "cpu"]
    errors = results["prediction"]
    assert errors["world_translation"]["mse"] < 0.5 * errors["raw_sim"]["mse"]
    assert set(results["fidelity"]) == {"source", "translated", "target"}
    assert set(results["transfer"]) == {"no_adaptation", "world_translation"}
    assert not results["verdict"]["use"]
    printed = capsys.readouterr().out
    assert "too little data" in printed
    assert "too few trials" in printed
    assert len(printed.strip().splitlines()) <= 15
    assert load_policy(tmp_path / "first/policy").agent.spec == study(name).policy.agent.spec
    assert (tmp_path / "first/report.html").read_text().count("data:image/png") == 4

    with jax.log_compiles():
        other = command("run", tmp_path / "second", *flags, "--seed=1")
    assert [line for line in caplog.messages if "Finished XLA compilation" in line] == []
    assert other["transfer"] != results["transfer"]

    write_report(tmp_path / "page.html", results | {"config": "<script>x", "logs": ["<b>walk.csv"]})
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "&lt;b&gt;walk.csv" in page


@pytest.mark.slow
@pytest.mark.usefixtures("quick_mjx")
def test_a_walkers_loop_on_mjx_does_what_it_does_on_the_c_engine():
    sizes = {"ppo__envs": 8, "fit__collect": 16, "fit__steps_per_iteration": 2}
    own = study("go2_payload", **sizes)
    fitting, tuning = loop_parts(own)
    key = jax.random.key(0)
    states = (fitting.init(key), tuning.init(key))

    def first_iterations(world):
        replay = dataclasses.replace(fitting.collect, dynamics=world.dynamics(world.source))
        parts = (own.data, own.policy, tuning.env.task, Model(world.source), Ranges())
        on_engine = (fitting._replace(collect=replay), recipe.tuning(world, *parts))
        loop = Loop(jax.random.key_data(key), on_engine)
        state = LoopState(states, True)
        found = {}
        for part in range(2):
            state, metrics = compiled_chunk()(*as_inputs((state, loop, Schedule(part, 1))))
            found |= {name: float(values[0]) for name, values in metrics[part].items()}
        return found, state.parts[0].buffer.steps.next_obs[:16]

    on_c, replayed_on_c = first_iterations(own.world)
    on_mjx, replayed = first_iterations(world("go2_payload", backend="mjx", **sizes))
    assert np.median(np.abs(replayed - replayed_on_c)) < 1e-3
    for name in ("model/loss", "ppo/reward", "ppo/value_loss"):
        assert on_mjx[name] == pytest.approx(on_c[name], rel=0.1)
