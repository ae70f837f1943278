"""Makes release_1.zip. Run it with commit 303370d installed: `python make_release_1.py ZIP`."""

import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

SIZES = [
    "--config=r5_force",
    "--budget=smoke",
    "--config.data.minutes=0.02",
    "--config.data.recording_steps=30",
    "--config.fit.width=8",
    "--config.fit.steps=60",
    "--config.fit.steps_per_iteration=4",
    "--config.translator.gan_width=4",
]
SWEEP = ["sweep", *SIZES, "--methods=calibrated", "--seeds=3"]


def make(root):
    from wt_jax.runs.study import Study

    from wt_jax.cli.main import main
    from wt_jax.config.load import load_config
    from wt_jax.data.store import save_transitions
    from wt_jax.runs import checkpoints

    save = checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with mock.patch.object(checkpoints, "save", save_and_stop):
        assert main(["run", *SIZES, f"--workdir={root / 'half_done'}"]) == 130
    shutil.copytree(root / "half_done", root / "finished")
    assert main(["run", *SIZES, f"--workdir={root / 'finished'}"]) == 0
    assert main([*SWEEP, f"--workdir={root / 'sweep'}"]) == 0
    sizes = {"budget": "smoke", "data.minutes": 0.02, "data.recording_steps": 30}
    study = Study.open(load_config("r5_force", sizes))
    save_transitions(root / "transitions.npz", study.evidence.transitions, study.world.robot)

    # What no later command reads is left out, to keep the archive small.
    for pattern in ("tensorboard", "policies", "finished/checkpoints/*/10", "sweep/*/checkpoints"):
        for folder in list(root.rglob(pattern)):
            shutil.rmtree(folder)
    for file in (*root.rglob("report.html"), *root.rglob("sweep.png")):
        file.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
