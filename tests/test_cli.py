"""Mistakes on the command line: one message, exit 2, nothing compiled and nothing overwritten."""

import subprocess
import sys

import filelock
import pytest
from helpers import smoke

from wt_jax.cli.main import main
from wt_jax.cli.table import COMMANDS
from wt_jax.runs import workdir


@pytest.fixture(autouse=True)
def nothing_slow(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wt_jax.runs.problem.load", lambda *_: pytest.fail("the work began"))


def refused(capsys, *words):
    assert main(list(words)) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert len(printed.err.splitlines()) == 1
    return printed.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run", "--config is missing"),
        ("run go2_payload", "is not a flag"),
        ("run --config=go2_paylod", "Did you mean 'go2_payload'"),
        ("run --config=go2_payload --sede=1", "Did you mean 'seed'"),
        ("run --config=go2_payload --seed=one", "--seed=one"),
        ("run --config=go2_payload --budget=huge", "no budget 'huge'"),
        ("run --config=go2_payload --backend=bullet", "no backend 'bullet'"),
        ("run --config=go2_payload --seeds=0,1", "--seeds is a flag of `wt-jax sweep`"),
        ("sweep --config=go2_payload --grid=ppo.clip", "not a setting"),
        ("sweep --config=go2_payload --grid=ppo.clipp=0.1,0.2", "Did you mean 'clip'"),
        ("render --workdir=nowhere", "not a work folder"),
        ("render --config=go2_payload", "holds no fine-tuned policy"),
        ("run --config=go2_payload --config.ppo.lerning_rate=1", "Did you mean 'learning_rate'"),
        (
            "run --config=go2_payload --config.ppo.learning_rate=-1",
            "ppo.learning_rate: Input should be greater than 0",
        ),
        ("run --config=go2_payload --config.ppo.envs=30", "multiple of minibatches"),
        ("run --config=go2_payload --methods=residul", "Did you mean 'residual'"),
        ("run --config=go2_payload --policy=nowhere", "is none of these"),
        ("run --config=go2_payload --policy=g1", "another robot"),
        ("run --config=go2_rig", "--target_logs"),
        ("run --config=go2_rig --target_logs=absent.csv", "absent.csv"),
        ("pretrain --config=go2_rig", "no [task]"),
        ("export --workdir=nowhere --out=bundle", "holds no policy"),
        ("import-logs logs --config=go2_rig", "--out is missing"),
        ("assess --config=go2", "No logs were given"),
        ("export --config=go2_flat --methods=calibrated --out=bundle", "Give --workdir too"),
        ("run --config=go2_flat --config.calibration.fixed=['payloda']", "Did you mean 'payload'"),
        ("run --config=go2_flat --config.task.rewards.heigth=1", "Did you mean 'height'"),
        ("run --config=go2_flat --config.ppo.steps=1e18", "ppo.steps"),
        ("run --config=go2_flat --config.translator.latent=10000000000", "translator.latent"),
        ("run --config=go2_flat --config.sim.substeps=2000000000", "sim.substeps"),
        ("run --config=go2_flat --config.robust.enabled=false", "is gone"),
        ("gap --config=go2_flat --strict", "is a flag of"),
    ],
)
def test_a_mistake_is_named(words, message, capsys, tmp_path):
    assert message in refused(capsys, *words.split())
    assert not list(tmp_path.iterdir())


def test_a_damaged_log_is_named(capsys, tmp_path):
    (tmp_path / "walk.csv.gz").write_bytes(b"\x1f\x8b\x08 cut short")
    assert "walk.csv.gz" in refused(capsys, "run", "--config=go2_rig", "--target_logs=walk.csv.gz")


def test_a_folder_of_another_run_or_of_other_files_or_in_use_is_left_alone(capsys, tmp_path):
    folder, command = (
        tmp_path / "work",
        ("run", "--budget=smoke", "--backend=mujoco", "--workdir=work"),
    )
    with workdir.claim(folder, smoke("go2_flat"), {"policy": "another"}):
        before = {path: path.read_bytes() for path in folder.iterdir() if path.name != workdir.LOCK}
    assert "its name is 'go2_flat', not 'go2_payload'" in refused(
        capsys, *command, "--config=go2_payload"
    )
    assert "its seed is 0, not 1" in refused(capsys, *command, "--config=go2_flat", "--seed=1")
    assert "contents of the policy" in refused(capsys, *command, "--config=go2_flat")
    assert "not a work folder" in refused(capsys, "run", "--config=go2_flat", "--workdir=.")
    assert before == {path: path.read_bytes() for path in before}
    (folder / "inputs.json").unlink()
    with filelock.FileLock(folder / workdir.LOCK):
        assert "Another run is using" in refused(capsys, *command, "--config=go2_flat")


def test_list_and_help_name_what_there_is(capsys):
    assert main(["list"]) == main(["--help"]) == 0
    printed = capsys.readouterr().out
    assert all(
        name in printed
        for name in ("go2_payload", "g1_uneven", "r5_force", "import-logs", "--target_logs")
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name, capsys):
    assert main([name, "--help"]) == 0
    assert f"Example:\n  wt-jax {name}" in capsys.readouterr().out


def test_help_and_list_import_no_jax():
    script = "import sys; from wt_jax.cli.main import main; main(['list']); main(['--version']); "
    subprocess.run([sys.executable, "-c", script + "sys.exit('jax' in sys.modules)"], check=True)


def test_a_flag_that_is_not_used_is_named(capsys):
    assert main(["gap", "--config=go2_rig", "--out=file"]) == 2
    assert "does not use --out" in capsys.readouterr().err


def test_a_line_break_cannot_reach_a_slurm_script(capsys):
    words = ("sweep", "--config=r5_free", "--slurm=comment=a\nrm x")
    assert "line break" in refused(capsys, *words)


def test_importing_prints_nothing():
    done = subprocess.run(
        [sys.executable, "-c", "import wt_jax.runs.problem"], capture_output=True, check=True
    )
    assert done.stdout + done.stderr == b""
