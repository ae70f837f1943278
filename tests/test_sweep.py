import csv
import json
import os
import sys

import pytest

from wt_jax.cli.main import main
from wt_jax.sweep.plan import plan

# Stand-ins for Slurm. The array runs after sbatch has answered, and its last task's node fails.
SBATCH = """#!/bin/bash
grep -q -- --partition=fast "$1" && grep -q -- --array=0-2 "$1" && cp "$1" "$0.script" || exit 1
(
    for task in 0 1; do
        SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash "$0.script"
    done
    touch "$(dirname "$0")/ended"
) > "$0.log" 2>&1 &
echo Submitted batch job 7
"""
SACCT = """#!/bin/bash
echo 'JobID|State|NodeList'
[ ! -e "$(dirname "$0")/ended" ] || printf '7_%s|%s|here\\n' 0 COMPLETED 1 COMPLETED 2 NODE_FAIL
"""
SRUN = f'#!/bin/bash\nwhile [ "$1" != "{sys.executable}" ]; do shift; done\nexec "$@"\n'
COMMON = (
    "sweep",
    "--config=r5_force",
    "--budget=smoke",
    "--backend=mujoco",
    "--methods=source_only",
)


def rows(folder):
    with (folder / "sweep.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_grid_and_a_list_multiply():
    trials = plan(
        ["ppo.clip=0.1,0.2", "hidden.force=[1,2,3],[0,0,0]"],
        ["backend=mjx", "policy='my dir'"],
        ["0", "5"],
    )
    assert len({trial.name for trial in trials}) == 16
    assert trials[-1] == ({"policy": "my dir", "ppo.clip": 0.2, "hidden.force": [0, 0, 0]}, 5)


@pytest.mark.slow
def test_a_sweep_survives_failed_trials_and_resumes(tmp_path, capsys):
    words = [*COMMON, f"--workdir={tmp_path}", "--seeds=0,1"]
    assert main([*words, "--grid=ppo.learning_rate=1e30,1e-4,-1"]) == 1
    assert "4 of the trials failed" in capsys.readouterr().err
    broken, _, first, second, wrong, _ = rows(tmp_path)
    assert "not finite" in broken["failure"]
    assert "greater than 0" in wrong["failure"]
    results = json.loads((tmp_path / second["folder"] / "results.json").read_text())
    assert (results["seed"], second["failure"]) == (1, "")
    assert (
        float(second["transfer.source_only.reward"]) == results["transfer"]["source_only"]["reward"]
    )
    assert first["transfer.source_only.reward"] != second["transfer.source_only.reward"]
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert main([*words, "--grid=ppo.learning_rate=1e-4"]) == 0
    assert "0 are left to run" in capsys.readouterr().out


@pytest.mark.slow
def test_a_sweep_goes_through_slurms_commands(tmp_path, monkeypatch):
    job = pytest.importorskip("submitit").SlurmJob
    monkeypatch.setattr(job, "_results_timeout_s", 1)  # a real cluster is asked more patiently
    monkeypatch.setattr(job.watcher, "_delay_s", 1)
    for name, text in {"sbatch": SBATCH, "srun": SRUN, "sacct": SACCT}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    trials = ("--trial=policy=nowhere", "--trial=policy=r5", "--trial=ppo.clip=0.1")
    assert (
        main([*COMMON, f"--workdir={tmp_path / 'sweep'}", "--slurm=partition=fast", *trials]) == 1
    )
    failed, done, lost = rows(tmp_path / "sweep")
    assert "ended without a result" in lost["failure"]
    assert "is none of these" in failed["failure"]
    assert float(done["transfer.source_only.reward"]) > 0
