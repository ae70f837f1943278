"""A robot that the project does not ship, from two files outside the checkout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import command, world

from wt_jax.cli.main import main
from wt_jax.ppo.store import load_policy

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
    model = world(str(config)).robot.model
    np.testing.assert_array_equal(model.actuator_forcerange, [[-6, 6]] * 12)
    assert model.actuator_forcelimited.all()
    assert not model.actuator_ctrllimited.any()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<default>", '<option solver="PGS"/><default>', "PGS"),
        (
            'name="left_foot" type="sphere"',
            'name="left_foot" type="box" size="0.02 0.02 0.02"/><geom type="sphere"',
            "no sphere 'left_foot0'",
        ),
    ],
)
def test_what_cannot_be_simulated_is_named_before_any_work(
    old, new, message, config, tmp_path, capsys
):
    model = config.with_suffix(".xml")
    model.write_text(model.read_text().replace(old, new))
    assert (
        main(["run", f"--config={config}", "--backend=mjx", f"--workdir={tmp_path / 'work'}"]) == 2
    )
    assert message in capsys.readouterr().err
    assert not (tmp_path / "work").exists()
