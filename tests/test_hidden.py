"""Hidden variables, read backward from targets whose own are known."""

import jax
import numpy as np
import pytest
from helpers import command, problem, smoke, study

from wt_jax import Problem
from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.hidden import Identification, lasting_part, read_hidden
from wt_jax.config.schema import HiddenConfig
from wt_jax.learning.ground import read_relief
from wt_jax.sim.domain import draw_wrenches
from wt_jax.training.trainer import Trainer


@pytest.mark.parametrize(("size", "redraw"), [(2.0, 0.5), (1.0, 0.1), (0.0, 0.5)])
def test_what_lasts_is_told_from_a_contacts_error_and_a_sensors_noise(size, redraw):
    hidden = HiddenConfig(force=(size, size, size), redraw=redraw)
    wrenches = np.asarray(draw_wrenches(hidden, jax.random.key(0), 40_000))[:, :3]
    white, sensed = np.random.default_rng(0).normal(size=(2, 40_000, 3))
    found = lasting_part((wrenches + white + sensed - np.roll(sensed, 1, 0)).reshape(-1, 40, 3))
    # The noise alone has a deviation of 1.7.
    assert found.deviations == pytest.approx(np.full(3, size), rel=0.15, abs=0.6 * (not size))
    assert not size or found.correlation == pytest.approx(1 - redraw, abs=0.05)


@pytest.mark.slow
def test_an_arms_wrench_is_found_and_reported_though_the_source_is_told_nothing(tmp_path):
    told_nothing = problem("r5_force", hidden__read=True)._loaded.world
    assert not told_nothing.config.hidden.has_wrench
    sizes = ("--config.calibration.transitions=1024", "--config.calibration.iterations=6")
    flags = ("--config=r5_force", "--config.hidden.read=true", "--config.data.minutes=2", *sizes)
    found = command("calibrate", tmp_path, *flags)["hidden"]
    assert found["force"] == pytest.approx([18] * 3, rel=0.25)
    assert found["duration"] == pytest.approx(0.04, rel=0.3)
    assert "What no sensor shows" in (tmp_path / "report.html").read_text()
    assert command("calibrate", tmp_path, *flags)["hidden"] == found


@pytest.mark.parametrize("name", ["world_translation_uncalibrated", "residual"])
def test_a_corrector_allows_for_the_duration_that_was_read(tmp_path, monkeypatch, name):
    def read(world, data):
        hidden = HiddenConfig(force=(7, 7, 7), redraw=0.25)
        return [Identification(hidden, Calibration(world.config.source, []))]

    def fit(trainer, *_):
        learner = trainer._fittings[0].fitter.learner
        raise LookupError(float(learner.stretches.correlation))

    monkeypatch.setattr("wt_jax.runs.stages.calibrate.read_hidden", read)
    monkeypatch.setattr(Trainer, "fit", fit)
    with pytest.raises(LookupError, match=r"0\.75"):
        Problem(smoke("r5_force", hidden__read=True), tmp_path).train_translator(name)


@pytest.mark.slow
def test_nothing_is_found_where_nothing_is_hidden():
    own = study("r5_free", calibration__transitions=512, calibration__iterations=8)
    assert not read_hidden(own.world, own.data)[-1].hidden.has_wrench


def test_a_wrench_that_makes_the_simulator_move_unlike_the_data_is_dropped(tmp_path, monkeypatch):
    config = smoke("r5_free", hidden__read=True, data__minutes=2.0, data__recording_steps=250)
    exact = Calibration(config.target, [])
    readings = [Identification(HiddenConfig(force=(x, x, x)), exact) for x in (0, 30)]
    monkeypatch.setattr("wt_jax.runs.stages.calibrate.read_hidden", lambda *_: readings)
    assert not Problem(config, tmp_path).world.config.hidden.has_wrench


@pytest.mark.parametrize("relief", [0.0, 0.04])
def test_the_grounds_relief_is_read_from_the_standing_feet(relief):
    own = study("go2_flat", hidden__terrain=relief, data__minutes=1.5)
    obs = own.data.train.obs
    resting = np.tile(obs[50], (2 * len(obs), 1))  # a long rest must not outweigh the steps
    for group in ("dq", "gyro", "lin_vel"):
        resting[:, own.world.robot.layout.groups[group]] = 0
    found = read_relief(own.world.robot, np.concatenate([obs, resting]))
    assert found == pytest.approx(relief, rel=0.3, abs=0.005)
