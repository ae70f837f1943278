"""Signals, a full disk, sizes that cannot fit, and files from other versions."""

import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import QUICK_FLAGS, command

from wt_jax.cli.main import main
from wt_jax.training import checkpoints
from wt_jax.types import TrainingError, UserError

FLAGS = (
    "--config=r5_force",
    "--backend=mujoco",
    "--methods=source_only",
    "--config.ppo.steps=100000",
)
DIE_WHILE_SAVING = """
import os, signal, sys
from wt_jax.cli.main import main
def die(event, paths):
    if event == "os.rename" and "checkpoints" in str(paths):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die)
main(sys.argv[1:])
"""
SIGNAL_WHILE_IMPORTING = """
import signal, sys
from wt_jax.cli.main import main
def interrupt(event, arguments):
    if event == "import" and arguments[0] == "jax":
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException:
            if not swallowed:
                raise
sys.addaudithook(interrupt)
sys.exit(main(["run", "--config=nowhere"]))
"""


def saved(folder):
    return checkpoints.iterations(folder / "checkpoints" / "source_only-tuned")


def figures(results):
    return results | {"seconds": None}


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_end(tmp_path):
    flags = (*FLAGS, "--config.ppo.steps=12000")
    words = [sys.executable, "-m", "wt_jax", "run", *QUICK_FLAGS, *flags]
    with subprocess.Popen([*words, f"--workdir={tmp_path / 'killed'}"]) as process:
        while not saved(tmp_path / "killed"):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert saved(tmp_path / "killed") == [10]
    resumed, whole = (command("run", tmp_path / name, *flags) for name in ("killed", "whole"))
    assert figures(resumed) == figures(whole)


@pytest.mark.slow
def test_a_run_that_is_stopped_in_every_way_ends_as_an_unbroken_one(tmp_path):
    folder = tmp_path / "broken"
    words = ["run", "--budget=smoke", f"--workdir={folder}", *FLAGS]

    def stop(number, when):
        with subprocess.Popen(
            [sys.executable, "-m", "wt_jax", *words], stderr=subprocess.PIPE, text=True
        ) as process:
            while not when():
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(number)
            printed = process.stderr.read()
        assert "Traceback" not in printed
        return process.returncode

    assert stop(signal.SIGKILL, (folder / "config.toml").exists) == -signal.SIGKILL
    for number in (signal.SIGINT, signal.SIGTERM):
        before = saved(folder)
        assert stop(number, lambda before=before: saved(folder) != before) == 128 + number
    before = saved(folder)
    assert (
        subprocess.run([sys.executable, "-c", DIE_WHILE_SAVING, *words]).returncode
        == -signal.SIGKILL
    )
    assert saved(folder) == before
    assert len(list((folder / "checkpoints" / "source_only-tuned").iterdir())) > len(
        before
    )  # the half-written one
    assert not (folder / "results.json").exists()
    resumed, whole = (command("run", own, *FLAGS) for own in (folder, tmp_path / "whole"))
    assert figures(resumed) == figures(whole)


def test_a_full_disk_is_named_and_the_checkpoint_before_is_kept(tmp_path):
    first, second = (
        {"x": np.random.default_rng(seed).random(50_000, np.float32)} for seed in range(2)
    )
    checkpoints.save(tmp_path, 1, first, {})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(TrainingError, match="disk full"):
            checkpoints.save(tmp_path, 2, second, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    np.testing.assert_array_equal(checkpoints.restore(tmp_path).state(first)["x"], first["x"])


@pytest.mark.parametrize("key", ["ppo.envs", "data.minutes", "score.envs", "fit.width"])
def test_a_size_that_cannot_fit_is_refused_with_advice(key, tmp_path, capsys):
    assert (
        main(
            [
                "run",
                "--config=go2_payload",
                f"--workdir={tmp_path / 'work'}",
                f"--config.{key}={10**10}",
            ]
        )
        == 2
    )
    assert key in capsys.readouterr().err.partition("GB. Lower")[2]
    assert not (tmp_path / "work").exists()


def test_a_newer_checkpoint_is_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(checkpoints, "FORMAT", 3)
        checkpoints.save(tmp_path, 1, {"x": np.ones(1)}, {})
    with pytest.raises(UserError, match="checkpoint format 3"):
        checkpoints.restore(tmp_path)


def test_newer_results_are_refused_by_name(tmp_path, capsys):
    command("score", tmp_path, "--config=r5_force")
    (tmp_path / "results.json").write_text('{"format": 2}')
    assert main(["score", *QUICK_FLAGS, "--config=r5_force", f"--workdir={tmp_path}"]) == 2
    assert "results format 2" in capsys.readouterr().err


@pytest.mark.parametrize("swallowed", [False, True])
def test_sigterm_while_the_program_starts_gives_143(swallowed):
    """Even where the exception is dropped, as some imports and every finaliser drop it."""
    script = f"swallowed = {swallowed}" + SIGNAL_WHILE_IMPORTING
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 143
