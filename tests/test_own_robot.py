"""A robot that the project does not ship, from two files outside the checkout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import command, smoke

from wt_jax.cli.main import main
from wt_jax.policy.store import load_policy
from wt_jax.sim.robot import load_robot

SAMPLES = Path(__file__).parents[1] / "docs" / "samples"


@pytest.fixture
def config(tmp_path):
    for name in ("hexapod.xml", "hexapod.toml"):
        shutil.copy(SAMPLES / name, tmp_path)
    return tmp_path / "hexapod.toml"


@pytest.mark.slow
def test_it_runs_the_main_job_from_no_policy(config, tmp_path):
    results = command("run", tmp_path / "work", f"--config={config}")
    assert (
        results["prediction"]["world_translation"]["mse"]
        < 0.5 * results["prediction"]["raw_sim"]["mse"]
    )
    assert results["transfer"]["world_translation"]["reward"] > 0
    assert load_policy(tmp_path / "work/pretrained/policy").weights.actor_stats.mean.any()
    assert load_policy(tmp_path / "work" / "policy").agent.spec.joints[-1] == "right_lift2"


def test_the_torque_limits_of_its_own_motors_are_kept(config):
    model = load_robot(smoke(str(config))).model
    np.testing.assert_array_equal(model.actuator_forcerange, [[-6, 6]] * 12)
    assert model.actuator_forcelimited.all()
    assert not model.actuator_ctrllimited.any()


def test_a_description_that_does_not_fit_is_refused_before_any_work(config, tmp_path, capsys):
    config.write_text(config.read_text().replace("left_foot0", "left_toe0"))
    assert main(["run", f"--config={config}", f"--workdir={tmp_path / 'work'}"]) == 2
    assert "Did you mean 'left_foot0'" in capsys.readouterr().err
    assert not (tmp_path / "work").exists()
