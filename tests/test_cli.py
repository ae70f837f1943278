"""Mistakes on the command line: one message, exit 2, nothing compiled and nothing overwritten."""

import subprocess
import sys

import filelock
import pytest
from helpers import smoke

from wt_jax.cli.main import main
from wt_jax.runs import study, workdir


@pytest.fixture(autouse=True)
def nothing_slow(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        study.Study, "evidence", property(lambda self: pytest.fail("the work began"))
    )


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
        ("run --config=go2_payload --backend=bullet", "'mjx', 'mujoco' or 'warp'"),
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
        ("run --config=go2_payload --policy=nowhere", "neither a checkpoint"),
        ("run --config=go2_payload --policy=g1", "another robot"),
        ("run --config=go2_rig", "--target_logs"),
        ("run --config=go2_rig --target_logs=absent.csv", "absent.csv"),
        ("pretrain --config=go2_rig", "no [task]"),
        ("export --workdir=nowhere --out=bundle", "holds no policy"),
        ("import-logs --config=go2_rig", "--out is missing"),
    ],
)
def test_a_mistake_is_named(words, message, capsys, tmp_path):
    assert message in refused(capsys, *words.split())
    assert not list(tmp_path.iterdir())


def test_a_damaged_log_is_named(capsys, tmp_path):
    (tmp_path / "walk.csv.gz").write_bytes(b"\x1f\x8b\x08 cut short")
    assert "walk.csv.gz" in refused(capsys, "run", "--config=go2_rig", "--target_logs=walk.csv.gz")


def test_a_folder_of_another_run_or_of_other_files_or_in_use_is_left_alone(capsys, tmp_path):
    folder, command = tmp_path / "work", ("run", "--budget=smoke", "--workdir=work")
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


def test_importing_prints_nothing():
    done = subprocess.run(
        [sys.executable, "-c", "import wt_jax.runs.job"], capture_output=True, check=True
    )
    assert done.stdout + done.stderr == b""
