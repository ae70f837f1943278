import dataclasses
import shutil
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import loop_parts, study
from jax.tree_util import Partial

from wt_jax.errors import Stopped, TrainingError
from wt_jax.learning.collect import Replay, fill, renew
from wt_jax.training import checkpoints, driver
from wt_jax.training.loop import CHUNK, compiled_chunk
from wt_jax.training.trainer import Trainer

SIZES = {"fit__steps": 60, "fit__steps_per_iteration": 4, "ppo__steps": 2048, "ppo__envs": 8}


def stricter(weights, standing):
    """A review that shows in the result."""
    return standing._replace(multipliers={name: 4 * x for name, x in standing.multipliers.items()})


def drive(folder, poison=1.0, reviewer=stricter, **changes):
    """The translator's weights and curves, and then those of the policy that was tuned with it."""
    own = study("r5_force", **SIZES, **changes)
    fitting, tuning = loop_parts(own)
    target = fitting.dataset.target
    target = target._replace(next_obs=target.next_obs * np.float32(poison))
    fitting = fitting._replace(dataset=fitting.dataset._replace(target=target))
    trainer = Trainer(own.world, {"test": fitting}, tuning)
    fitted = trainer.fit("test", folder / "checkpoints/fit")
    model = tuning.env.model._replace(corrector=fitting.corrector(fitted[0]))
    tuning = tuning._replace(env=dataclasses.replace(tuning.env, model=model))
    return *fitted, *trainer.tune("test", tuning, reviewer, folder / "checkpoints/tuned")


def assert_same(run, other):
    jax.tree.map(np.testing.assert_array_equal, run, other)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    programs = compiled_chunk()._cache_size()
    return folder, drive(folder), compiled_chunk()._cache_size() - programs


def test_the_translator_and_the_policy_learn_in_one_program(finished):
    folder, (_, fitted, _, tuned), programs = finished
    assert programs == 1
    assert np.isfinite(fitted["model/loss"]).tolist() == [True] * 15
    assert np.isfinite(tuned["ppo/reward"]).tolist() == [True] * 16
    assert list((folder / "tensorboard" / "tuned").glob("events.*"))


def test_seeds_domains_and_numbers_share_the_program_and_still_take_effect(finished, tmp_path):
    def moved(run):
        original = study("r5_force").policy.weights.params
        changes = jax.tree.map(np.subtract, run[2][-1].params, original)
        return max(np.abs(leaf).max() for leaf in jax.tree.leaves(changes))

    programs = compiled_chunk()._cache_size()
    changes = {"ppo__learning_rate": 1e-7, "translator__cycle": 5.0, "hidden__scale": 2.0}
    other = drive(tmp_path, seed=1, source__kp=0.9, **changes)
    assert compiled_chunk()._cache_size() == programs
    assert moved(other) < 0.01 * moved(finished[1])


def test_a_review_sets_the_next_rounds_multipliers_or_ends_the_training(finished, tmp_path):
    assert finished[1][3]["multiplier/jerk"].tolist() == [1] * CHUNK + [4] * 6
    for _ in range(2):  # and the same once more, from its checkpoint
        tuned = drive(tmp_path, reviewer=lambda *_: None)[3]
        assert np.isfinite(tuned["ppo/reward"]).tolist() == [True] * CHUNK + [False] * 6


def test_a_damaged_checkpoint_gives_way_to_the_one_before(finished, tmp_path, capsys):
    folder, whole, _ = finished
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "checkpoints/tuned/16").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:10])
    assert_same(drive(tmp_path), whole)
    assert "going back" in capsys.readouterr().err


def test_a_signal_saves_and_a_loss_that_is_not_finite_spoils_nothing(
    finished, tmp_path, monkeypatch
):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return compiled_chunk()(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(driver, "compiled_chunk", lambda: interrupted)
        drive(tmp_path)
    assert checkpoints.iterations(tmp_path / "checkpoints/fit") == [CHUNK]

    with pytest.raises(TrainingError, match="not finite"):
        drive(tmp_path, poison=np.nan)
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
