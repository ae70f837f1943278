"""Bags packed byte by byte, with no help from the writer or the decoder under test."""

import contextlib
import sqlite3
import struct

import logs_motion as motion
import numpy as np
from logs_motion import times

JUNK = 7  # in every field that should not be read
STATE = ("/lowstate", "unitree_go/msg/LowState")
COMMAND = ("/lowcmd", "unitree_go/msg/LowCmd")
JOYSTICK = ("/wirelesscontroller", "unitree_go/msg/WirelessController")
ACCEL = (0.5, -1.5, 9.5)
FOOT_FORCE = {"FR": 11, "FL": 22, "RR": 33, "RL": 44}  # in the SDK's order


def cdr(*fields):
    """Packs (struct codes, values) pairs. Native `struct` alignment is CDR's."""
    values = [value for codes, given in fields for value in (given or [JUNK] * len(codes))]
    return b"\0\1\0\0" + struct.pack("@" + "".join(codes for codes, _ in fields), *values)


def string(text):
    data = text.encode() + b"\0"
    return "I" + "B" * len(data), [len(data), *data]


def doubles(values):
    return "I" + "d" * len(values), [len(values), *values]


def motors(robot, count, tail, *columns, mode=1):
    rows = motion.ordered(robot, np.array(columns), robot.sdk_joints).T.tolist()
    rows += [[JUNK] * len(columns)] * (count - len(rows))
    return [
        field for row in rows for field in (("B" + "f" * len(row), [int(mode), *row]), (tail, None))
    ]


def low_state(robot, t, sticks=(0, 0, 0), machine=5):
    """The torque is 3 q. `sticks` is (lx, rx, ly)."""
    t = np.array([t])
    imu = ("f" * 10, [*motion.quat(t)[0], *motion.gyro(t)[0], *ACCEL])
    q = motion.q(robot, t)[0]
    joints = (q, motion.dq(robot, t)[0], JUNK + 0 * q, 3 * q)
    lx, rx, ly = sticks
    remote = ("B" * 40, list(struct.pack("<4x5f16x", lx, rx, 0.7, 0.7, ly)))
    if len(q) == 29:
        head = [("IIBBI", [JUNK, JUNK, 0, machine, JUNK]), imu, ("fffh", None)]
        return cdr(*head, *motors(robot, 35, "hhfIIIIIII", *joints), remote, ("IIIII", None))
    head = [("BBBBIIIIH", None), imu, ("fffb", None)]
    battery = ("BBBBiHbbbb" + "H" * 15, None)
    feet = ("hhhh", list(FOOT_FORCE.values()))
    tail = [battery, feet, ("hhhhI", None), remote, ("BfbbffHHHHII", None)]
    return cdr(*head, *motors(robot, 20, "fffbIII", *joints), *tail)


def low_cmd(robot, t, mode=1, shift=0.0):
    zeros = 0 * robot.kp
    kp = robot.kp + np.arange(len(robot.kp))
    fields = (motion.target(robot, [t])[0] + shift, zeros, zeros, kp, robot.kd)
    if len(kp) == 29:
        return cdr(("BB", [0, JUNK]), *motors(robot, 35, "I", *fields, mode=mode), ("IIIII", None))
    body = motors(robot, 20, "III", *fields, mode=mode)
    return cdr(("BBBBIIIIH", None), *body, ("B" * 59 + "II", None))


def go2_topics(robot, seconds=0.4, sticks=(0, 0, 0)):
    return {
        STATE: [(t, low_state(robot, t, sticks)) for t in times(seconds, 100)],
        COMMAND: [(t, low_cmd(robot, t)) for t in times(seconds, 50)],
    }


def joint_state(names, position, velocity=(), effort=()):
    header = [("iI", None), string("")]
    listed = [("I", [len(names)]), *map(string, names)]
    return cdr(*header, *listed, *(doubles(values) for values in (position, velocity, effort)))


def imu(t):
    t = np.array([t])
    covariance = ("d" * 9, None)
    orientation = ("dddd", np.roll(motion.quat(t)[0], -1).tolist())
    gyro = ("ddd", motion.gyro(t)[0].tolist())
    header = [("iI", None), string("imu")]
    return cdr(*header, orientation, covariance, gyro, covariance, ("ddd", ACCEL), covariance)


def standard_topics(robot, names, seconds=0.4):
    """`sensor_msgs` topics. `names` are the model's joints, which the messages list backwards."""

    def state(t):
        q = motion.q(robot, [t])[0, ::-1]
        return joint_state(names[::-1], q, motion.dq(robot, [t])[0, ::-1], 3 * q)

    def command(t):
        target = motion.ordered(robot, motion.target(robot, [t])[0], robot.sdk_joints)
        return cdr(("II", [0, 0]), doubles(target))

    fast = times(seconds, 100)
    twist = cdr(("dddddd", [*motion.GOAL[:2], JUNK, JUNK, JUNK, motion.GOAL[2]]))
    return {
        ("/joint_states", "sensor_msgs/msg/JointState"): [(t, state(t)) for t in fast],
        ("/imu/data", "sensor_msgs/msg/Imu"): [(t, imu(t)) for t in fast],
        ("/cmd_vel", "geometry_msgs/msg/Twist"): [(0, twist)],
        ("/legs/commands", "std_msgs/msg/Float64MultiArray"): [
            (t, command(t)) for t in times(seconds, 50)
        ],
    }


def _received(topics, clock):
    """(topic's number, stamp in ns, bytes) in the order of arrival. `clock` gives the stamps."""
    numbered = enumerate(topics.values(), 1)
    rows = sorted((t, number, data) for number, messages in numbered for t, data in messages)
    return [(n, 1_750_000_000 * 10**9 + round(clock(t) * 1e9), data) for t, n, data in rows]


def humble_bag(path, topics, clock=float):
    """The tables that ROS 2 Humble writes, which hold no message definitions."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            PRAGMA synchronous = OFF;
            CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT NOT NULL);
            INSERT INTO schema VALUES(3, 'humble');
            CREATE TABLE topics(
                id INTEGER PRIMARY KEY, name, type, serialization_format, offered_qos_profiles);
            CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data);
        """)
        for number, topic in enumerate(topics, 1):
            database.execute("INSERT INTO topics VALUES(?, ?, ?, 'cdr', '')", (number, *topic))
        database.executemany("INSERT INTO messages VALUES(NULL, ?, ?, ?)", _received(topics, clock))
    return path


def mcap_bag(path, topics, clock=float, compression="", compress=bytes):
    """An MCAP file with no summary, and 20 records to a chunk."""

    def record(opcode, body):
        return struct.pack("<BQ", opcode, len(body)) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode()

    records = []
    for number, (name, kind) in enumerate(topics, 1):
        short = struct.pack("<H", number)
        records.append(record(3, short + text(kind) + text("ros2msg") + text("")))
        records.append(record(4, short + short + text(name) + text("cdr") + text("")))
    for number, stamp, data in _received(topics, clock):
        records.append(record(5, struct.pack("<HIQQ", number, 0, stamp, stamp) + data))
    parts = [record(1, text("ros2") + text(""))]
    for start in range(0, len(records), 20):
        plain = b"".join(records[start : start + 20])
        packed = compress(plain)
        head = struct.pack("<QQQI", 0, 0, len(plain), 0) + text(compression)
        parts.append(record(6, head + struct.pack("<Q", len(packed)) + packed))
    magic = b"\x89MCAP0\r\n"
    path.write_bytes(b"".join([magic, *parts, record(15, bytes(4)), record(2, bytes(20)), magic]))
    return path
