"""Bags: the reader against bytes packed by hand, and the writer against rosbags' own decoder."""

import contextlib
import sqlite3
import struct

import logs_motion as motion
import numpy as np
import pytest
from logs_motion import GOAL, assert_motion, times
from rosbags.highlevel import AnyReader

from wt_jax.data.logs import bag, read_logs, signals, write_bag
from wt_jax.types import UserError

GO2, G1 = motion.robot_of(), motion.robot_of("g1_flat")
JUNK = 7  # in every field that should not be read


def cdr(*fields):
    """Packs (struct codes, values) pairs. Native `struct` alignment is CDR's."""
    values = [value for codes, given in fields for value in (given or [JUNK] * len(codes))]
    return b"\0\1\0\0" + struct.pack("@" + "".join(codes for codes, _ in fields), *values)


def motors(robot, count, tail, *columns, mode=1):
    rows = motion.ordered(robot, np.array(columns), robot.sdk_joints).T.tolist()
    rows += [[JUNK] * len(columns)] * (count - len(rows))
    return [field for row in rows for field in (("B" + "f" * len(row), [mode, *row]), (tail, None))]


def low_state(robot, t):
    t = np.array([t])
    imu = ("f" * 7, [*motion.quat(t)[0], *motion.gyro(t)[0]])
    joints = (motion.q(robot, t)[0], motion.dq(robot, t)[0])
    if robot is G1:
        head = [("IIBBI", [JUNK, JUNK, 0, JUNK, JUNK]), imu, ("ffffffh", None)]
        return cdr(*head, *motors(robot, 35, "ffhhfIIIIIII", *joints), ("B" * 40 + "IIIII", None))
    tail = "BBBBiHbbbb" + "H" * 15 + "h" * 8 + "I" + "B" * 41 + "fbbffHHHHII"
    return cdr(
        ("BBBBIIIIH", None),
        imu,
        ("ffffffb", None),
        *motors(robot, 20, "fffffbIII", *joints),
        (tail, None),
    )


def low_cmd(robot, t, mode=1):
    fields = (
        motion.target(robot, [t])[0],
        0 * robot.kp,
        0 * robot.kp,
        robot.kp + np.arange(len(robot.kp)),
        robot.kd,
    )
    if robot is G1:
        return cdr(("BB", [0, JUNK]), *motors(robot, 35, "I", *fields, mode=mode), ("IIIII", None))
    return cdr(
        ("BBBBIIIIH", None), *motors(robot, 20, "III", *fields, mode=mode), ("B" * 59 + "II", None)
    )


def topics_of(robot):
    package = "unitree_hg" if robot is G1 else "unitree_go"
    sticks = cdr(("ffffH", [0.2, 0.5, -0.3, JUNK, JUNK])) + b"\0\0"
    return {
        ("/lowstate", f"{package}/msg/LowState"): [
            (t, low_state(robot, t)) for t in times(0.4, 250)
        ],
        ("/lf/lowstate", f"{package}/msg/LowState"): [
            (t, low_state(robot, 9)) for t in times(0.4, 20)
        ],
        ("/lowcmd", f"{package}/msg/LowCmd"): [
            (t, low_cmd(robot, t, int(t < 0.299))) for t in times(0.4, 250)
        ],
        ("/wirelesscontroller", "unitree_go/msg/WirelessController"): [(0.1, sticks)],
        ("/rosout", "rcl_interfaces/msg/Log"): [(0.2, b"unrelated")],
    }


def humble_bag(path, topics):
    """The tables that ROS 2 Humble writes, which hold no message definitions."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT NOT NULL);
            INSERT INTO schema VALUES(3, 'humble');
            CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format, offered_qos_profiles);
            CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data);
        """)
        for number, (topic, messages) in enumerate(topics.items(), 1):
            database.execute("INSERT INTO topics VALUES(?, ?, ?, 'cdr', '')", (number, *topic))
            rows = [(number, 1_750_000_000 * 10**9 + round(t * 1e9), data) for t, data in messages]
            database.executemany("INSERT INTO messages VALUES(NULL, ?, ?, ?)", rows)
    return path


@pytest.mark.parametrize("robot", [GO2, G1], ids=["go2", "g1"])
def test_a_bag_without_definitions(tmp_path, monkeypatch, robot):
    monkeypatch.setattr(bag, "CHUNK", 30)
    found, report = read_logs([humble_bag(tmp_path / "walk_0.db3", topics_of(robot))], robot)
    assert_motion(robot, found, atol=1e-6)
    np.testing.assert_array_equal(found.step, np.arange(1, 15))
    assert dict(report.recordings[0].dropped)["motors off"] == 5
    np.testing.assert_array_equal(found.command.kp[0], robot.kp + np.arange(len(robot.kp)))
    np.testing.assert_array_equal(found.command.kd[0], robot.kd)
    np.testing.assert_allclose(found.goal, [(np.nan,) * 3] * 4 + [GOAL] * 10)


@pytest.mark.parametrize(("robot", "storage"), [(GO2, "mcap"), (GO2, "sqlite"), (G1, "mcap")])
def test_written_bags_are_standard_and_read_back(tmp_path, robot, storage):
    run = motion.bag_run(robot, times(0.4, 500), times(0.4, 50))
    write_bag(tmp_path / "bag", robot, run, storage)
    with AnyReader([tmp_path / "bag"]) as reader:
        last = {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}
    state, command, sticks = last["/lowstate"], last["/lowcmd"], last["/wirelesscontroller"]
    count = len(robot.kp)
    for entries, field, values in (
        (state.motor_state, "dq", run.dq),
        (command.motor_cmd, "kd", run.kd),
    ):
        written = [getattr(motor, field) for motor in entries[:count]]
        np.testing.assert_allclose(
            written, motion.ordered(robot, values[-1], robot.sdk_joints), rtol=1e-6
        )
    np.testing.assert_allclose(
        state.imu_state.rpy, [0, motion.pitch(0.4), motion.yaw(0.4)], atol=1e-6
    )
    assert (sticks.ly, -sticks.lx, -sticks.rx) == pytest.approx(GOAL)
    assert_motion(robot, read_logs([tmp_path], robot)[0], atol=1e-6)
    with pytest.raises(UserError, match="exists already"):
        write_bag(tmp_path / "bag", robot, run, storage)


def test_steps_without_commands_are_cut(tmp_path):
    sent = times(1, 50)
    write_bag(
        tmp_path / "bag",
        GO2,
        motion.bag_run(GO2, times(1), np.r_[sent[10:20], sent[30:40]]),
        "mcap",
    )
    found, _ = read_logs([tmp_path], GO2)
    assert_motion(GO2, found)
    assert found.step.tolist() == [*range(11, 20), *range(31, 40)]


@pytest.mark.parametrize("storage", ["mcap", "sqlite"])
def test_a_damaged_bag_is_named(tmp_path, storage):
    write_bag(tmp_path / "walk", GO2, motion.bag_run(GO2, times(0.4), times(0.4, 50)), storage)
    file = next((tmp_path / "walk").glob("walk*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(UserError, match="walk is damaged"):
        read_logs([tmp_path], GO2)


def test_bags_that_do_not_fit_are_refused(tmp_path, monkeypatch):
    topics = topics_of(GO2)
    whole = humble_bag(tmp_path / "whole.db3", topics)
    with pytest.raises(UserError, match="no unitree_hg/msg/LowState"):
        read_logs([whole], G1)
    with pytest.raises(UserError, match="Record /lowcmd"):
        read_logs(
            [
                humble_bag(
                    tmp_path / "a.db3", {k: v for k, v in topics.items() if k[0] != "/lowcmd"}
                )
            ],
            GO2,
        )
    topics["/lowcmd", "unitree_go/msg/LowCmd"].append((0.5, b"short"))
    with pytest.raises(UserError, match="/lowcmd has 5 bytes"):
        read_logs([humble_bag(tmp_path / "b.db3", topics)], GO2)
    monkeypatch.setattr(signals, "MAX_ROWS", 100)
    with pytest.raises(UserError, match="limit of 100 rows"):
        read_logs([whole], GO2)
