import dataclasses
import shutil
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import main_loop, study
from jax.tree_util import Partial

from wt_jax.errors import Stopped, TrainingError
from wt_jax.learning.collect import Replay, fill, renew
from wt_jax.training import checkpoints, driver
from wt_jax.training.loop import CHUNK, compiled_chunk

SIZES = {"fit__steps": 60, "fit__steps_per_iteration": 4, "ppo__steps": 2048, "ppo__envs": 8}


def drive(folder, loop=None, **changes):
    own = study("r5_force", **SIZES, **changes)
    return driver.drive(own.world, loop or main_loop(own), folder, "test")


def saved(folder):
    return checkpoints.iterations(driver.checkpoint_folder(folder, "test"))


def assert_same(run, other):
    jax.tree.map(np.testing.assert_array_equal, run, other)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    return folder, drive(folder)


def test_the_translator_and_the_policy_learn_in_one_loop(finished):
    folder, run = finished
    fitted, tuned = (np.isfinite(run.curves[name]) for name in ("model/loss", "ppo/reward"))
    assert len(fitted) > 2 * CHUNK
    assert (fitted.sum(), tuned.sum()) == (15, 16)
    assert (fitted & tuned).any()
    assert list((folder / "tensorboard" / "test").glob("events.*"))


def test_seeds_domains_and_numbers_share_the_program_and_still_take_effect(finished, tmp_path):
    def moved(run):
        ppo = run.state.ppo
        changes = jax.tree.map(np.subtract, ppo.learner.weights.params, ppo.original.params)
        return max(np.abs(leaf).max() for leaf in jax.tree.leaves(changes))

    programs = compiled_chunk()._cache_size()
    changes = {"ppo__learning_rate": 1e-7, "translator__cycle": 5.0, "hidden__scale": 2.0}
    other = drive(tmp_path, seed=1, source__kp=0.9, **changes)
    assert compiled_chunk()._cache_size() == programs
    assert moved(other) < 0.01 * moved(finished[1])


def test_a_damaged_checkpoint_gives_way_to_the_one_before(finished, tmp_path, capsys):
    folder, whole = finished
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "checkpoints" / "test" / str(saved(folder)[0])).rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:10])
    assert_same(drive(tmp_path), whole)
    assert "going back" in capsys.readouterr().err


def test_a_signal_saves_and_a_loss_that_is_not_finite_spoils_nothing(
    finished, tmp_path, monkeypatch
):
    def interrupted(state, loop):
        signal.raise_signal(signal.SIGTERM)
        return compiled_chunk()(state, loop)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(driver, "compiled_chunk", lambda: interrupted)
        drive(tmp_path)
    assert saved(tmp_path) == [CHUNK]

    loop = main_loop(study("r5_force", **SIZES))
    dataset = loop.fitting.dataset
    target = dataset.target._replace(next_obs=dataset.target.next_obs * np.nan)
    poisoned = loop.fitting._replace(dataset=dataset._replace(target=target))
    with pytest.raises(TrainingError, match="not finite"):
        drive(tmp_path, dataclasses.replace(loop, fitting=poisoned))
    assert_same(drive(tmp_path), finished[1])


def test_replay_starts_from_the_targets_states_and_keeps_diverged_steps_out():
    own = study("r5_force")
    data = own.data.train
    size = len(data.step)
    replay = Replay(own.world.robot, own.world.dynamics(own.world.source), own.world.config.hidden)
    buffer = fill(replay, data, size, jax.random.key(0))
    np.testing.assert_array_equal(buffer.steps.obs, np.tile(data.obs, (2, 1)))

    def first_blows_up(state, command, wrench):
        return replay.dynamics(state, command, wrench.at[0].set(jnp.nan))

    broken = dataclasses.replace(replay, dynamics=Partial(first_blows_up))
    renewed = jax.jit(renew, static_argnums=5)(broken, data, size, buffer, 5, 3, jax.random.key(1))
    changed = (renewed.steps.next_obs != buffer.steps.next_obs).any(-1)
    assert np.flatnonzero(changed).tolist() == [6, 7]
