import jax
import numpy as np
import pytest
from helpers import study

from wt_jax.data.splits import hold_out, windows
from wt_jax.evaluation.probes import Probe
from wt_jax.types import Corrector, Model


def test_the_target_predicts_itself_and_an_error_of_one_deviation_scores_one():
    own = study("r5_force")
    errors, cases = own.errors, own.cases
    assert errors.mse(errors.one_step(Model(own.truth.domain), cases)) < 1e-6
    assert errors.horizons(Model(own.truth.domain), cases, 20).mse.max() < 1e-4
    deviation = (own.data.train.next_obs - own.data.train.obs).std(0)
    off = Model(
        own.truth.domain, Corrector(lambda memory, step: (memory, step.next_obs + deviation))
    )
    assert errors.mse(errors.one_step(off, cases)) == pytest.approx(1, rel=1e-3)


def test_a_rollout_that_blows_up_counts_as_diverged():
    own = study("r5_force")
    exploding = Model(own.truth.domain, Corrector(lambda memory, step: (memory, 2 * step.next_obs)))
    found = own.errors.horizons(exploding, own.cases, 20)
    assert found.diverged[-1] == 1
    assert np.isfinite(found.mse).all()


def test_whole_recordings_are_held_out_and_windows_are_unbroken():
    data = study("r5_force").data.transitions
    held = hold_out(data, 0.2, seed=1)
    assert held.mean() == pytest.approx(0.2, abs=0.05)
    assert not set(data.recording[held]) & set(data.recording[~held])
    rows = windows(data, 60, 1000)
    assert rows.shape == (60, 15 * 41)
    assert (np.diff(data.step[rows], axis=0) == 1).all()


def test_a_tenth_of_the_time_is_held_out_whatever_the_recordings_lengths():
    data = study("r5_force").data.transitions
    lopsided = data._replace(recording=np.repeat([0, 1], [48, 2998]), step=np.arange(3046))
    for seed in range(5):
        assert hold_out(lopsided, 0.1, seed, in_stretches=True).mean() == pytest.approx(
            0.1, abs=0.02
        )


def test_probes_find_the_explained_share_and_the_best_accuracy():
    x, noise = np.random.default_rng(0).normal(size=(2, 8000, 1)).astype(np.float32)
    probe, held = Probe(jax.random.key(0), 300), np.arange(8000) >= 4000
    assert probe.r2(x, 2 * x + noise, held)[0] == pytest.approx(0.8, abs=0.02)
    assert probe.accuracy(x, (x + noise)[:, 0] > 0, held) == pytest.approx(0.75, abs=0.02)


def test_a_config_without_hidden_variables_has_no_hidden_effect():
    assert study("go2_flat").hidden_effect() < 1e-4
