"""A logger's mistakes, made in logs of the stand-in robot and judged against the unspoilt logs."""

import json

import numpy as np
import pandas as pd
import pytest
from policy_files import as_policy, random_actor
from support import log_mistakes
from support.log_mistakes import MISTAKES
from support.log_outcomes import import_tables, outcome, save_tables

from wt_jax.cli.main import main
from wt_jax.config.load import load_config, with_files
from wt_jax.data.logs.importer import Importer
from wt_jax.policy.formats.bundle import write_bundle
from wt_jax.policy.network import Network
from wt_jax.policy.observations import with_other_phase_rule
from wt_jax.report.import_plot import import_figure
from wt_jax.targets.logged import logged_recordings, read_target_logs
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World
from wt_jax.types import Term

pytest.importorskip("pybullet", reason="needs the `stand-in` extra")

WORLD = World(load_config("go2", {"budget": "smoke"}))
LEFT_OUT = {
    "state_as_target": "equal the measured angles",
    "carried": "do not carry the robot from 0 s",
    "encoder_stuck": "never changes at RL_calf",
    "targets_doubled": "PD law",
    "clock_slow": "clock",
    "carried_at_the_end": "do not carry the robot from 7 s",
}
MENDED = {
    "imu_turned": "IMU are turned by 90°",
    "imu_late": "IMU 20 ms late",
    "targets_late": "targets 20 ms late",
    "one_speed_scaled": "speeds of RL_calf multiplied by 2",
    "joint_reversed": "of FR_hip with the wrong sign",
    "legs_swapped": "FL_hip under FR_hip",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("relations")


def walked(folder, actor, seconds, seed):
    from stand_in.recording import columns, drive
    from stand_in.robot import StandIn
    from stand_in.trials import WORLDS

    write_bundle(folder, WORLD.robot, actor, Network.of(actor).run)
    robot = StandIn(folder, 20, seed, WORLDS["flat"])
    return pd.DataFrame(columns(robot, drive(robot, seconds)[0], truth=False))


@pytest.fixture(scope="module")
def actors():
    """The shipped policy, and one so like it that it passes for it where it is not given."""
    agent, weights, _ = find_policy(WORLD, "go2")
    actor = agent.to_actor(weights)
    kernel, bias = actor.layers[-1]
    return actor, actor._replace(layers=(*actor.layers[:-1], (0.93 * kernel, bias)))


@pytest.fixture(scope="module")
def walk(home, actors):
    return walked(home / "first", actors[0], 10.5, 0)


@pytest.fixture(scope="module")
def other_walk(home, actors):
    return walked(home / "second", actors[1], 4, 1)


@pytest.fixture(scope="module")
def importer(actors):
    return Importer(WORLD.robot, None, 53, [as_policy(actors[0])])


@pytest.fixture(scope="module")
def clean(importer, walk):
    return import_tables(importer, [walk])[0]


def judged(importer, table, clean):
    return outcome(WORLD.robot, import_tables(importer, [table])[0], clean)


def test_a_sound_log_passes_every_relation(clean):
    assert len(clean.report.checked) == 13
    assert clean.report.mended == () and clean.report.fault is None


@pytest.mark.parametrize("kind", MISTAKES)
def test_a_mistake_is_undone_or_its_recording_left_out(importer, walk, clean, kind):
    found = judged(importer, MISTAKES[kind](walk), clean)
    assert found.word == ("left out" if kind in LEFT_OUT else "mended"), found
    assert (LEFT_OUT | MENDED).get(kind, "") in found.said
    assert found.difference < (0.05 if kind.endswith("late") else 1e-5)


def test_several_mistakes_are_undone_one_by_one(importer, walk, clean):
    for kind in ("gyro_in_degrees", "torque_sign", "legs_swapped"):
        walk = MISTAKES[kind](walk)
    found = judged(importer, walk, clean)
    assert found.word == "mended" and found.difference < 1e-5


def test_without_the_policy_only_what_the_sensors_prove_is_mended(walk, clean):
    importer = Importer(WORLD.robot, None, 53, ())
    assert judged(importer, walk, clean).word == "untouched"
    assert judged(importer, MISTAKES["imu_upside_down"](walk), clean).word == "mended"
    assert "IMU are turned" in judged(importer, MISTAKES["imu_turned"](walk), clean).said
    found = judged(importer, log_mistakes.late(log_mistakes.TARGETS, 25)(walk), clean)
    assert found.word == "left out" and "targets are late" in found.said


def test_a_spare_sensor_that_reads_noise_costs_only_itself(importer, walk, clean):
    rng = np.random.default_rng(0)
    noise = log_mistakes.changed("tau_est|force", lambda x: 0 * x + rng.normal(size=x.shape))
    found = import_tables(importer, [noise(walk)])[0]
    assert found.report.auxiliary == ("accel",) and found.report.mended == ()
    assert sum("were not used" in warning for warning in found.report.warnings) == 2
    np.testing.assert_array_equal(found.transitions.obs, clean.transitions.obs)


def test_commands_that_came_another_way_than_the_logged_one_are_not_used(importer, walk):
    found = import_tables(importer, [log_mistakes.scaled("^cmd_", 0)(walk)])[0]
    assert np.isnan(found.transitions.goal).all()
    assert "velocity commands are not those" in found.report.warnings[-1]


def test_a_slower_log_of_a_slower_controller_is_kept(importer, walk):
    found = import_tables(importer, [log_mistakes.late(log_mistakes.TARGETS, 3)(walk)[3::5]])[0]
    assert found.report.kept > 500


def test_a_controller_with_the_other_rule_for_the_phase_at_rest_is_named(tmp_path):
    terms = (Term("velocity_commands", (1.0,) * 3), Term("gait_phase", (1.0,) * 2, period=0.5))
    actor = random_actor("go2_payload", gain=0.3, kp=(60.0,) * 12, kd=(2.0,) * 12, terms=terms)
    table = walked(tmp_path, actor, 1, 0)  # The joystick rests for the first second.
    other = actor._replace(spec=with_other_phase_rule(actor.spec))
    reports = [
        import_tables(Importer(WORLD.robot, None, 53, [as_policy(own)]), [table])[0].report
        for own in (actor, other)
    ]
    assert reports[0].fault is None and "zero_below" in reports[1].fault


def test_each_recording_is_driven_by_its_own_author(home, walk, other_walk, tmp_path):
    tables = [other_walk, walk, MISTAKES["imu_turned"](other_walk[:-100])]
    policies = [find_policy(WORLD, str(home / name)) for name in ("first", "second")]
    flags = ["--config=go2", f"--policy={home / 'first'}", f"--logged_by={home / 'second'}"]
    folder = save_tables(tmp_path / "logs", tables)
    stored = tmp_path / "all.npz"
    assert main(["import-logs", str(folder), *flags, f"--out={stored}"]) == 0
    for path in (folder, stored):
        world = World(with_files(WORLD.config, path, None))
        recordings = logged_recordings(world, read_target_logs(world, policies))
        assert recordings.provenance.authors.tolist() == [1, 0, 1]
        assert any("made by policy 1 of --logged_by" in line for line in recordings.report)


def test_logs_of_an_unknown_policy_are_refused(home, actors, walk, tmp_path, capsys):
    kernel, bias = actors[0].layers[-1]
    stranger = actors[0]._replace(layers=(*actors[0].layers[:-1], (0.3 * kernel, bias)))
    write_bundle(tmp_path / "bundle", WORLD.robot, stranger, Network.of(stranger).run)
    words = ["import-logs", str(save_tables(tmp_path / "logs", [walk])), "--config=go2"]
    words += [f"--policy={tmp_path / 'bundle'}", f"--out={tmp_path / 'o.npz'}"]
    assert main(words) == 2
    assert "--logged_by" in capsys.readouterr().err and not (tmp_path / "o.npz").exists()


def test_assess_and_the_plot_set_a_faulty_recording_apart(home, walk, other_walk, tmp_path):
    mixed = save_tables(tmp_path / "mixed", [walk, MISTAKES["carried"](other_walk)])
    alone = save_tables(tmp_path / "alone", [walk])
    words = ["assess", str(mixed), f"--before={alone}", "--config=go2"]
    assert main([*words, f"--policy={home / 'first'}", f"--out={tmp_path / 'o.json'}"]) == 0
    found = json.loads((tmp_path / "o.json").read_text())
    for name in ("seconds", "lin_vel_rmse", "power"):
        assert found[name] == found["before"][name]
    report = read_target_logs(World(with_files(WORLD.config, mixed, None)), ()).report
    assert "  walk_01.npz: left out" in report.lines()
    legend = import_figure(report).axes[0].get_legend()
    assert "left out" in [text.get_text() for text in legend.get_texts()]
