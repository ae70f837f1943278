"""The main job on four virtual devices, and on MJX in two processes on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers import command

FLAGS = (
    "--config=r5_force",
    "--config.fit.steps=4",
    "--config.fit.steps_per_iteration=2",
    "--config.data.minutes=0.1",
)


@pytest.mark.slow
@pytest.mark.parametrize(("processes", "devices", "backend"), [(1, 4, "tree"), (2, 1, "mjx")])
def test_the_result_is_that_of_one_device(processes, devices, backend, tmp_path):
    flags = (*FLAGS, f"--backend={backend}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--num_processes=2"]
    own_flags = [[*shared, f"--process_id={i}"] for i in range(2)] if processes > 1 else [[]]
    words = [sys.executable, "-m", "wt_jax", "run", "--budget=smoke", f"--workdir={tmp_path}/many"]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    started = [subprocess.Popen([*words, *flags, *own], env=env) for own in own_flags]
    try:
        assert [process.wait(900) for process in started] == [0] * processes
    finally:
        for process in started:
            process.kill()

    found = json.loads((tmp_path / "many/results.json").read_text())["curves"]["world_translation"]
    expected = command("run", tmp_path / "one", *flags)["curves"]["world_translation"]
    for name in ("model/loss", "ppo/reward", "ppo/kl"):
        np.testing.assert_allclose(np.float32(found[name]), np.float32(expected[name]), rtol=0.02)
