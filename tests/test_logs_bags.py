"""Bags: the reader against bytes packed by hand, and the writer against rosbags' own decoder."""

import dataclasses
import types

import logs_bags as packed
import logs_motion as motion
import lz4.frame
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs_bags import COMMAND, JOYSTICK, JUNK, STATE, humble_bag, low_cmd, low_state, mcap_bag
from logs_motion import DT, GOAL, assert_motion, sensor_readings, times
from rosbags.highlevel import AnyReader

from wt_jax.data.logs import bag, limits, read_logs, write_bag
from wt_jax.data.logs.mcap import zstd
from wt_jax.types import UserError, take

GO2 = motion.robot_of()
G1 = motion.robot_of("g1_flat")
WALK = packed.go2_topics(GO2, 1.0)
STORAGES = pytest.mark.parametrize(
    ("write", "name"), [(humble_bag, "walk.db3"), (mcap_bag, "walk.mcap")], ids=["sqlite", "mcap"]
)


def topics_of(robot):
    package = "unitree_hg" if robot is G1 else "unitree_go"
    state = f"{package}/msg/LowState"
    fast = times(0.4, 250)
    sticks = packed.cdr(("ffffH", [0.2, 0.5, -0.3, JUNK, JUNK])) + b"\0\0"
    return {
        ("/lowstate", state): [(t, low_state(robot, t)) for t in fast],
        ("/lf/lowstate", state): [(t, low_state(robot, 9)) for t in times(0.4, 20)],
        ("/lowcmd", f"{package}/msg/LowCmd"): [(t, low_cmd(robot, t, t < 0.299)) for t in fast],
        JOYSTICK: [(0.1, sticks)],
        ("/rosout", "rcl_interfaces/msg/Log"): [(0.2, b"unrelated")],
    }


def said(report):
    return "\n".join(report.lines())


@pytest.mark.parametrize("robot", [GO2, G1], ids=["go2", "g1"])
def test_a_bag_without_definitions(tmp_path, monkeypatch, robot):
    monkeypatch.setattr(bag, "BATCH", 30)
    found, report = read_logs([humble_bag(tmp_path / "walk_0.db3", topics_of(robot))], robot)
    assert_motion(robot, found, atol=1e-6)
    np.testing.assert_array_equal(found.step, np.arange(1, 15))
    assert dict(report.recordings[0].dropped)["motors off"] == 5
    np.testing.assert_array_equal(found.command.kp[0], robot.kp + np.arange(len(robot.kp)))
    np.testing.assert_array_equal(found.command.kd[0], robot.kd)
    np.testing.assert_allclose(found.goal, [(np.nan,) * 3] * 4 + [GOAL] * 10)


@pytest.mark.parametrize(
    ("machine", "named"), [(0, None), (5, None), (2, "deprecated"), (14, "wrists"), (99, "unknown")]
)
def test_a_g1_of_another_revision_is_named(tmp_path, machine, named):
    states = [(t, low_state(G1, t, machine=machine)) for t in times(0.4, 250)]
    topics = topics_of(G1) | {("/lowstate", "unitree_hg/msg/LowState"): states}
    _, report = read_logs([humble_bag(tmp_path / "walk_0.db3", topics)], G1)
    warnings = [line for line in report.lines() if "mode_machine" in line]
    assert len(warnings) == bool(named)
    assert all(named in line and f"(mode_machine {machine})" in line for line in warnings)


@pytest.mark.parametrize(("robot", "storage"), [(GO2, "mcap"), (GO2, "sqlite"), (G1, "mcap")])
def test_written_bags_are_standard_and_read_back(tmp_path, robot, storage):
    run = motion.bag_run(robot, times(0.2, 200), times(0.2, 50))
    force = np.tile([10, 20, 30, 40], (len(run.time), 1))
    run = dataclasses.replace(run, accel=2 * run.gyro, torque=3 * run.q, foot_force=force)
    write_bag(tmp_path / "bag", robot, run, storage)
    with AnyReader([tmp_path / "bag"]) as reader:
        last = {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}
    state = last["/lowstate"]
    sticks = last["/wirelesscontroller"]
    for entries, field, values in (
        (state.motor_state, "dq", run.dq),
        (state.motor_state, "tau_est", run.torque),
        (last["/lowcmd"].motor_cmd, "kd", run.kd),
    ):
        written = [getattr(motor, field) for motor in entries[: len(robot.kp)]]
        wanted = motion.ordered(robot, values[-1], robot.sdk_joints)
        np.testing.assert_allclose(written, wanted, rtol=1e-6)
    angles = [0, motion.pitch(0.2), motion.yaw(0.2)]
    np.testing.assert_allclose(state.imu_state.rpy, angles, atol=1e-6)
    np.testing.assert_allclose(state.imu_state.accelerometer, run.accel[-1], atol=1e-6)
    assert (sticks.ly, -sticks.lx, -sticks.rx) == pytest.approx(GOAL)
    if robot is GO2:
        by_leg = dict(zip(motion.legs_of(), force[0], strict=True))
        assert state.foot_force.tolist() == [by_leg[leg] for leg in packed.FOOT_FORCE]
    assert_motion(robot, read_logs([tmp_path], robot)[0], atol=1e-6)
    with pytest.raises(UserError, match="exists already"):
        write_bag(tmp_path / "bag", robot, run, storage)


def test_steps_without_commands_are_cut(tmp_path):
    topics = WALK | {COMMAND: WALK[COMMAND][10:20] + WALK[COMMAND][30:40]}
    found, _ = read_logs([mcap_bag(tmp_path / "a.mcap", topics)], GO2)
    assert_motion(GO2, found)
    assert found.step.tolist() == [*range(11, 20), *range(31, 40)]


def test_the_joystick_is_read_from_the_state_where_its_topic_is_missing(tmp_path):
    topics = packed.go2_topics(GO2, sticks=(0.2, -0.3, 0.5))
    found, report = read_logs([mcap_bag(tmp_path / "a.mcap", topics)], GO2)
    np.testing.assert_allclose(found.goal, [GOAL] * 19)
    assert "wireless_remote" in said(report)
    untouched, _ = read_logs([mcap_bag(tmp_path / "b.mcap", WALK)], GO2)
    assert np.isnan(untouched.goal).all()


@STORAGES
@pytest.mark.parametrize("leap", [-0.3, 1e8])
def test_a_bag_is_cut_where_its_clock_steps(tmp_path, write, name, leap):
    path = write(tmp_path / name, WALK, lambda t: t + leap * (t > 0.599))
    found, report = read_logs([path], GO2)
    assert report.names == (name, f"{name}#1") and "the clock stepped" in said(report)
    assert_motion(GO2, take(found, found.recording == 0))
    assert_motion(GO2, take(found, found.recording == 1), start=0.6)
    assert len(found.step) == 28 + 19


@pytest.mark.parametrize("rate", [25, 50, 250])
def test_two_publishers_are_never_averaged(tmp_path, rate):
    foreign = [(t + 0.007, low_cmd(GO2, 0, shift=0.3)) for t in times(1, rate)]
    always = mcap_bag(tmp_path / "a.mcap", WALK | {COMMAND: WALK[COMMAND] + foreign})
    with pytest.raises(UserError, match="two publishers sent commands"):
        read_logs([always], GO2)
    at_first = WALK[COMMAND] + [message for message in foreign if message[0] < 0.4]
    found, report = read_logs([mcap_bag(tmp_path / "b.mcap", WALK | {COMMAND: at_first})], GO2)
    assert_motion(GO2, found)
    assert len(found.step) >= 26 and "two publishers" in dict(report.recordings[0].dropped)


def test_the_states_own_namespace_wins_unless_the_mapping_chooses(tmp_path):
    busier = [(t, low_cmd(GO2, t, shift=0.1)) for t in times(1, 100)]
    mcap_bag(tmp_path / "a.mcap", {("/other/lowcmd", COMMAND[1]): busier} | WALK)
    own, report = read_logs([tmp_path], GO2)
    assert_motion(GO2, own)
    assert "read: /lowstate, /lowcmd" in said(report) and "not read: /other/lowcmd" in said(report)
    (tmp_path / "mapping.toml").write_text('topics.command = "/other/lowcmd"')
    other, _ = read_logs([tmp_path], GO2)
    np.testing.assert_allclose(other.command.target - own.command.target, 0.1, atol=1e-6)
    (tmp_path / "mapping.toml").write_text('topics.command = "/othr/lowcmd"')
    with pytest.raises(UserError, match="Did you mean '/other/lowcmd'"):
        read_logs([tmp_path], GO2)


@STORAGES
def test_a_cut_bag_is_read_as_far_as_it_goes_and_a_ruined_one_is_skipped(tmp_path, write, name):
    path = write(tmp_path / name, WALK)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2])
    (tmp_path / f"ruined_{name}").write_bytes(data[:40])
    found, report = read_logs([tmp_path], GO2)
    assert_motion(GO2, found)
    assert 15 < len(found.step) < 26 and f"{name} is damaged" in report.recordings[0].warnings[0]
    assert report.skipped[0].name == f"ruined_{name}" and "damaged" in report.skipped[0].warnings[0]


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    packing=st.sampled_from([("", bytes), ("zstd", zstd.compress), ("lz4", lz4.frame.compress)]),
    share=st.floats(0.3, 1.0),
)
def test_any_start_of_an_mcap_file_gives_the_start_of_the_motion(tmp_path_factory, packing, share):
    path = mcap_bag(tmp_path_factory.mktemp("cut") / "a.mcap", WALK, float, *packing)
    data = path.read_bytes()
    path.write_bytes(data[: round(share * len(data))])
    found, _ = read_logs([path], GO2)
    assert_motion(GO2, found)
    assert len(found.step) > 50 * share - 12


def test_a_folder_of_compressed_splits_is_one_recording(tmp_path):
    (tmp_path / "metadata.yaml").write_text("rosbag2_bagfile_information:")
    for number, half in ((2, lambda t: t < 0.499), (10, lambda t: t > 0.499)):
        topics = {topic: [m for m in messages if half(m[0])] for topic, messages in WALK.items()}
        path = humble_bag(tmp_path / f"walk_{number}.db3", topics)
        path.with_suffix(".db3.zstd").write_bytes(zstd.compress(path.read_bytes()))
        path.unlink()
    found, _ = read_logs([tmp_path], GO2)
    assert_motion(GO2, found)
    assert len(found.step) == 49


@pytest.mark.parametrize("config", ["go2_payload", "r5_free"])
def test_standard_messages_are_read_through_the_mapping(tmp_path, config):
    robot = motion.robot_of(config)
    names = [f"axis{robot.sdk_joints.index(joint)}" for joint in robot.layout.joints]
    mcap_bag(tmp_path / "a.mcap", packed.standard_topics(robot, names))
    with pytest.raises(UserError, match=r"topics\.command"):
        read_logs([tmp_path], robot)
    mapping = 'joints = "sdk"\nkp = 31\ntopics.command = "/legs/commands"\n'
    (tmp_path / "mapping.toml").write_text(mapping)
    with pytest.raises(UserError, match="lacks the joint"):
        read_logs([tmp_path], robot)
    (tmp_path / "mapping.toml").write_text(mapping + 'columns.q = "axis{i}"')
    found, report = read_logs([tmp_path], robot)
    assert_motion(robot, found, atol=1e-6)
    assert len(found.step) == 19 and (found.command.kp == 31).all()
    assert report.recordings[0].auxiliary == ("torque", "accel")
    np.testing.assert_allclose(found.goal, [GOAL] * 19)


def test_an_estimator_gets_the_sensors_at_their_own_rate(tmp_path):
    (readings,) = sensor_readings(mcap_bag(tmp_path / "a.mcap", WALK), GO2)
    t = readings.time
    np.testing.assert_allclose(np.diff(t), 0.01, atol=1e-9)
    np.testing.assert_allclose(readings.torque, 3 * motion.q(GO2, t), atol=1e-5)
    np.testing.assert_allclose(readings.quat, motion.quat(t), atol=1e-6)
    np.testing.assert_allclose(readings.accel, [packed.ACCEL] * len(t))
    assert readings.foot_force[5].tolist() == [packed.FOOT_FORCE[leg] for leg in motion.legs_of()]


def test_estimates_fill_the_base_and_stay_marked_as_unmeasured(tmp_path, monkeypatch):
    def estimator(readings):
        assert np.diff(readings.time).max() < 0.011
        return types.SimpleNamespace(lin_vel=2 * readings.gyro, height=readings.time)

    monkeypatch.setattr("wt_jax.data.sensors.BLOCK", 17)
    monkeypatch.setattr("wt_jax.data.sensors.MARGIN", 3)
    path = mcap_bag(tmp_path / "a.mcap", WALK | {STATE: WALK[STATE][:40] + WALK[STATE][50:]})
    found, _ = read_logs([path], GO2, base_estimator=estimator)
    np.testing.assert_allclose(found.obs[:, 30:33], 2 * motion.gyro(found.step * DT), atol=1e-5)
    np.testing.assert_allclose(found.next_obs[:, 33], (found.step + 1) * DT, atol=1e-6)
    assert not found.measured[:, 30:].any()


def test_bags_that_do_not_fit_are_refused(tmp_path, monkeypatch):
    whole = humble_bag(tmp_path / "whole.db3", WALK)
    with pytest.raises(UserError, match="no unitree_hg/msg/LowState"):
        read_logs([whole], G1)
    with pytest.raises(UserError, match=r"built-in gait .* publishes no commands"):
        read_logs([humble_bag(tmp_path / "a.db3", {STATE: WALK[STATE]})], GO2)
    with pytest.raises(UserError, match="/lowcmd has 5 bytes"):
        read_logs([humble_bag(tmp_path / "b.db3", WALK | {COMMAND: [(0.5, b"short")]})], GO2)
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with pytest.raises(UserError, match="limit of 100 rows"):
        read_logs([whole], GO2)
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 10_000)
    with pytest.raises(UserError, match="limit of 10,000 bytes in one chunk"):
        read_logs([mcap_bag(tmp_path / "c.mcap", WALK, float, "zstd", zstd.compress)], GO2)
