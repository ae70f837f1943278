import dataclasses
import shutil
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import study

from wt_jax.evaluation.prediction import Simulator
from wt_jax.learning.collect import Replay, fill, renew
from wt_jax.runs import methods
from wt_jax.training import checkpoints, driver
from wt_jax.training.loop import CHUNK
from wt_jax.training.stopping import Stopped
from wt_jax.types import TrainingError

SIZES = {"fit__steps": 60, "fit__steps_per_iteration": 4, "ppo__steps": 2048, "ppo__envs": 8}


def make():
    own = study("r5_force", **SIZES)
    program, given = methods.prepare(
        own, Simulator(own.world.source), methods.LEARNERS["world_translation"], True
    )
    return program.shared(), given


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, (loop, given) = tmp_path_factory.mktemp("loop"), make()
    return loop, given, folder, driver.drive(loop, given, folder, "test")


def test_the_whole_loop_is_compiled_once(finished):
    loop, _, folder, state = finished
    assert loop.iterations > 2 * CHUNK
    assert loop.run_chunk._cache_size() == 1
    fitted, tuned = (np.isfinite(state.curves[name]) for name in ("model/loss", "ppo/reward"))
    assert (fitted.sum(), tuned.sum()) == (15, 16)
    assert (fitted & tuned).any()
    assert list((folder / "tensorboard" / "test").glob("events.*"))


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_the_result_is_the_same(
    finished, tmp_path
):
    loop, given, folder, whole = finished
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "checkpoints" / "test" / str(loop.iterations)).rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:10])
    assert (
        0
        < checkpoints.restore(tmp_path / "checkpoints" / "test", whole).iteration
        < loop.iterations
    )
    jax.tree.map(np.testing.assert_array_equal, driver.drive(loop, given, tmp_path, "test"), whole)


def test_a_loss_that_is_not_finite_stops_the_run_and_the_last_good_checkpoint_stays(
    finished, tmp_path
):
    loop, given, _, whole = finished
    checkpoints.save(
        tmp_path / "checkpoints" / "test", CHUNK, loop.run_chunk(loop.init(given), given)
    )
    target = given.dataset.target
    poisoned = given._replace(
        dataset=given.dataset._replace(target=target._replace(next_obs=target.next_obs * jnp.nan))
    )
    with pytest.raises(TrainingError, match="not finite"):
        driver.drive(loop, poisoned, tmp_path, "test")
    jax.tree.map(np.testing.assert_array_equal, driver.drive(loop, given, tmp_path, "test"), whole)


def test_replay_starts_from_the_targets_states_and_keeps_diverged_steps_out():
    own = study("r5_force")
    data, key = jax.device_put(own.train), jax.random.key(0)
    replay = Replay(own.world.robot, own.world.dynamics(own.world.source), own.config.hidden)
    buffer = jax.jit(lambda: fill(replay, data, key))()
    np.testing.assert_array_equal(buffer.steps.obs, np.tile(data.obs, (2, 1)))
    broken = dataclasses.replace(
        replay, dynamics=lambda s, c, w: replay.dynamics(s, c, w.at[0].set(jnp.nan))
    )
    renewed = jax.jit(lambda: renew(broken, data, buffer, 5, 3, jax.random.key(1)))()
    assert np.flatnonzero((renewed.steps.next_obs != buffer.steps.next_obs).any(-1)).tolist() == [
        6,
        7,
    ]


def test_a_signal_saves_the_chunk_that_is_running_and_stops(finished, tmp_path, monkeypatch):
    loop, given, _, whole = finished
    run_chunk = loop.run_chunk

    def interrupted(state, given):
        if state.iteration == CHUNK:
            signal.raise_signal(signal.SIGTERM)
        return run_chunk(state, given)

    monkeypatch.setitem(vars(loop), "run_chunk", interrupted)
    with pytest.raises(Stopped):
        driver.drive(loop, given, tmp_path, "test")
    assert checkpoints.restore(tmp_path / "checkpoints" / "test", whole).iteration == 2 * CHUNK
