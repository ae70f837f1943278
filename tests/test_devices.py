"""The loop on four virtual devices, and in two processes on loopback."""

import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
import sharded_update

from wt_jax.training import checkpoints


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return sharded_update.update(tmp_path_factory.mktemp("alone"))


def start(folder, devices, *flags):
    words = [sys.executable, sharded_update.__file__, folder, *flags]
    return subprocess.Popen(words, env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)})


@pytest.mark.slow
@pytest.mark.parametrize(("processes", "devices"), [(1, 4), (2, 1)])
def test_the_update_is_that_of_one_device_and_each_device_steps_its_own_share(
    processes, devices, alone, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = [
            f"--coordinator=127.0.0.1:{free.getsockname()[1]}",
            f"--num_processes={processes}",
        ]
    flags = [[*shared, f"--process_id={i}"] for i in range(processes)] if processes > 1 else [[]]
    started = [start(tmp_path, devices, *own) for own in flags]
    try:
        assert [process.wait(400) for process in started] == [0] * processes
    finally:
        for process in started:
            process.kill()
    expected, seen = alone
    assert seen == {"engine": [32, 64], "state": [32]}
    shares = {
        name: [size // (processes * devices) for size in sizes] for name, sizes in seen.items()
    }
    assert json.loads((tmp_path / "seen.json").read_text()) == shares
    found = checkpoints.restore(
        tmp_path / "checkpoints" / "test", expected
    )  # written by many devices, read by one
    moved = jax.tree.map(
        np.subtract, expected.ppo.learner.weights.params, expected.ppo.original.params
    )
    assert distance(
        found.ppo.learner.weights.params, expected.ppo.learner.weights.params
    ) < 0.02 * distance(moved)
    assert distance(found.model.params, expected.model.params) < 1e-4 * distance(
        expected.model.params
    )
    np.testing.assert_allclose(found.curves["model/loss"], expected.curves["model/loss"], rtol=1e-4)


def distance(tree, other=None):
    tree = tree if other is None else jax.tree.map(np.subtract, tree, other)
    return np.sqrt(sum(np.square(leaf).sum() for leaf in jax.tree.leaves(tree)))
