"""Makes release_2.zip. Run it with commit d639cee installed: `python make_release_2.py ZIP`."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

SIZES = [
    "--config=r5_force",
    "--budget=smoke",
    "--backend=mujoco",
    "--config.data.minutes=0.02",
    "--config.data.recording_steps=30",
    "--config.fit.width=8",
    "--config.fit.steps=60",
    "--config.fit.steps_per_iteration=4",
    "--config.translator.gan_width=4",
]
SWEEP = ["sweep", *SIZES, "--methods=calibrated", "--seeds=3"]
FROM_LOGS = [
    "--config=go2",
    "--budget=smoke",
    "--backend=mujoco",
    "--policy=bundle",
    "--target_logs=transitions.npz",
    "--methods=calibrated",
    "--config.networks.critic=[8]",
]
STEP = np.float32([[0.3, -0.2]]), None, np.float32([[0.1, 0.4]])


def make():
    import wt_jax
    from wt_jax.cli.main import main
    from wt_jax.training import checkpoints

    save = checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with mock.patch.object(checkpoints, "save", save_and_stop):
        assert main(["run", *SIZES, "--workdir=half_done"]) == 130
    shutil.copytree("half_done", "finished")
    assert main(["run", *SIZES, "--workdir=finished"]) == 0
    assert main([*SWEEP, "--workdir=sweep"]) == 0

    go2 = ["--config=go2_payload_proprio", "--config.data.minutes=0.15"]
    assert main(["export", *go2, "--out=bundle"]) == 0
    assert main(["rehearse", *go2, "--policy=bundle", "--out=bags"]) == 0
    assert main(["import-logs", "bags", *go2, "--policy=bundle", "--out=transitions.npz"]) == 0
    assert main(["run", *FROM_LOGS, "--workdir=from_logs"]) == 0

    obs, noise = np.random.default_rng(0).normal(size=(2, 300, 2))
    sizes = {"fit.steps": 200, "fit.width": 8, "translator.latent": 2, "translator.gan_width": 4}
    translate = wt_jax.fit_translator((obs, None, noise), (obs, None, noise + 1), sizes)
    translate.save("translator")
    Path("translated.json").write_text(json.dumps(np.asarray(translate(*STEP)).tolist()))

    # What no later command reads is left out, to keep the archive small.
    unread = ("tensorboard", "bags", "f*/checkpoints", "sweep/*/checkpoints", "sweep/*/policies")
    for folder in [folder for pattern in unread for folder in Path().rglob(pattern)]:
        shutil.rmtree(folder)
    for file in (*Path().rglob("report.html"), *Path().rglob("*.png")):
        file.unlink()


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
        shutil.make_archive(str(archive.with_suffix("")), "zip", scratch)
