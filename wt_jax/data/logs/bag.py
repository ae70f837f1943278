"""ROS 2 bags of Unitree's `/lowstate`, `/lowcmd` and `/wirelesscontroller`, read and written without ROS."""

import dataclasses
import heapq
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.mapping import in_model_order
from wt_jax.data.logs.messages import HEADER, Message, message, typestore
from wt_jax.data.logs.signals import CHUNK, Collector, Quantity, Signals, check_size
from wt_jax.files import staged
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError

_PACKAGES = {12: "unitree_go", 29: "unitree_hg"}  # by the number of joints
_EPOCH = 1_700_000_000 * 10**9  # ns; where a written bag's time zero lies
_STICKS = (("ly", 1), ("lx", -1), ("rx", -1))  # forward, sideways, yaw rate


@dataclasses.dataclass(frozen=True)
class BagRun:
    """T states and C commands, with times in seconds and joints in the model's order."""

    time: Array  # [T]
    q: Array  # [T, J]
    dq: Array  # [T, J]
    quat: Array  # [T, 4] w x y z
    gyro: Array  # [T, 3] in the body's frame
    command_time: Array  # [C]
    target: Array  # [C, J]
    kp: Array  # [C, J]
    kd: Array  # [C, J]
    velocity_command: Array  # [C, 3]


class _Topic(NamedTuple):
    name: str
    message: Message
    decode: Callable[[Message, Array, Array], dict[Quantity, Array]]  # (message, payloads, motors)
    encode: Callable[
        [Message, Array, Array, BagRun, slice], None
    ]  # fills the payloads from those rows of the run


def read_bag(path: Path, robot: Robot) -> Signals:
    """`path` is a bag's folder, or one `.mcap` or `.db3` file. Times are those of receipt."""
    topics, collector = _topics(robot), Collector()
    for topic, time, payloads in _chunks(path, topics):
        matrix = _matrix(payloads, topic, path)
        if "mode_pr" in topic.message.fields and topic.message.get(matrix, "mode_pr").any():
            raise UserError(
                f"{path} drives the ankles and waist by motor (mode_pr = 1). Record with mode_pr = 0."
            )
        for quantity, values in topic.decode(topic.message, matrix, _motors(robot)).items():
            collector.add(quantity, time, values)
    signals = collector.finish()
    for quantity, signal in signals.items():
        if (np.diff(signal.time) < 0).any():
            signals[quantity] = signal.rows(np.argsort(signal.time, kind="stable"))
    return signals


def write_bag(path: Path, robot: Robot, run: BagRun, storage: Literal["mcap", "sqlite"]) -> None:
    """Makes the folder `path`, as `ros2 bag record` would. Fields that `run` lacks, such as checksums, are zero."""
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name, or move it away.")
    topics = _topics(robot)
    plugin = {"mcap": StoragePlugin.MCAP, "sqlite": StoragePlugin.SQLITE3}[storage]
    with staged(path) as draft, Writer(draft, version=8, storage_plugin=plugin) as writer:
        streams = [
            _encoded(
                topic,
                time,
                run,
                robot,
                writer.add_connection(topic.name, topic.message.name, typestore=typestore()),
            )
            for topic, time in zip(
                topics, (run.time, run.command_time, run.command_time), strict=True
            )
        ]
        for stamp, connection, payload in heapq.merge(*streams, key=lambda item: item[0]):
            writer.write(connection, stamp, payload)


def _topics(robot: Robot) -> tuple[_Topic, ...]:
    if len(robot.sdk_joints) not in _PACKAGES:
        raise UserError(
            "Bags hold Unitree's messages, for 12 joints (Go2) or 29 (G1). Use tables for this robot."
        )
    package = _PACKAGES[len(robot.sdk_joints)]
    return (
        _Topic("/lowstate", message(f"{package}/msg/LowState"), _decode_state, _encode_state),
        _Topic("/lowcmd", message(f"{package}/msg/LowCmd"), _decode_command, _encode_command),
        _Topic(
            "/wirelesscontroller",
            message("unitree_go/msg/WirelessController"),
            _decode_sticks,
            _encode_sticks,
        ),
    )


def _motors(robot: Robot) -> Array:
    """The SDK's index of each of the model's joints."""
    return in_model_order(np.arange(len(robot.sdk_joints)), robot.sdk_joints, robot)


def _chunks(path: Path, topics: tuple[_Topic, ...]) -> Iterator[tuple[_Topic, Array, list[bytes]]]:
    try:
        with Reader(path) as reader:
            chosen = _choose(reader, topics, path)
            if not chosen:
                return
            pending: dict[str, tuple[list[int], list[bytes]]] = {name: ([], []) for name in chosen}
            connections = [c for c in reader.connections if c.topic in chosen]
            start = reader.start_time
            for connection, stamp, payload in reader.messages(connections):
                stamps, payloads = pending[connection.topic]
                stamps.append(stamp - start)
                payloads.append(payload)
                if len(stamps) == CHUNK:
                    yield chosen[connection.topic], np.array(stamps) / 1e9, payloads
                    pending[connection.topic] = ([], [])
            yield from (
                (chosen[name], np.array(t) / 1e9, rest)
                for name, (t, rest) in pending.items()
                if rest
            )
    except UserError:
        raise
    except (
        Exception
    ) as error:  # a damaged bag fails in whichever of rosbags' back ends meets the damage
        raise UserError(
            f"{path} is damaged or not a ROS 2 bag ({str(error).rstrip('.')}). "
            "Copy it again, or mend it with `ros2 bag reindex` or `mcap recover`."
        ) from error


def _choose(reader: Reader, topics: tuple[_Topic, ...], path: Path) -> dict[str, _Topic]:
    """For each topic, the bag's busiest of that type, and of that name in any namespace where there is one."""
    filled, chosen = [c for c in reader.connections if c.msgcount], {}
    for topic in topics:
        if fitting := [c for c in filled if c.msgtype == topic.message.name]:
            best = max(fitting, key=lambda c: (c.topic.endswith(topic.name), c.msgcount))
            check_size(f"{best.topic} in {path}", best.msgcount)
            chosen[best.topic] = topic
        elif filled and topic is not topics[-1]:
            held = ", ".join(sorted({f"{c.topic} ({c.msgtype})" for c in filled})[:8])
            raise UserError(
                f"{path} has no {topic.message.name} messages, only {held}. "
                f"Record {topic.name} too, and check that the config is for this robot."
            )
    return chosen


def _matrix(payloads: list[bytes], topic: _Topic, path: Path) -> Array:
    size = topic.message.size
    sizes = set(map(len, payloads))
    if wrong := [
        found for found in sizes if not size <= found < size + 4
    ]:  # senders may pad to four bytes
        raise UserError(
            f"{path}: a message of {topic.name} has {wrong[0]} bytes, where {topic.message.name} has {size}. "
            "The bag is damaged or uses other definitions; export it as a table."
        )
    joined = b"".join(payloads if sizes == {size} else [payload[:size] for payload in payloads])
    matrix = np.frombuffer(joined, np.uint8).reshape(-1, size)
    if (matrix[:, :2] != list(HEADER[:2])).any():
        raise UserError(
            f"{path}: {topic.name} is damaged or not little-endian CDR. Export it as a table."
        )
    return matrix


def _decode_state(state: Message, payloads: Array, motors: Array) -> dict[Quantity, Array]:
    return {
        "q": state.get(payloads, "motor_state.q", motors),
        "dq": state.get(payloads, "motor_state.dq", motors),
        "quat": state.get(payloads, "imu_state.quaternion"),
        "gyro": state.get(payloads, "imu_state.gyroscope"),
    }


def _decode_command(command: Message, payloads: Array, motors: Array) -> dict[Quantity, Array]:
    enabled = command.get(payloads, "motor_cmd.mode", motors) != 0
    fields: dict[Quantity, str] = {
        "target": "q",
        "kp": "kp",
        "kd": "kd",
        "dq_target": "dq",
        "feedforward": "tau",
    }
    return {
        key: np.where(enabled, command.get(payloads, f"motor_cmd.{f}", motors), 0)
        for key, f in fields.items()
    }


def _decode_sticks(sticks: Message, payloads: Array, _: Array) -> dict[Quantity, Array]:
    return {
        "goal": np.concatenate([sign * sticks.get(payloads, axis) for axis, sign in _STICKS], -1)
    }


def _encoded(
    topic: _Topic, time: Array, run: BagRun, robot: Robot, connection: Any
) -> Iterator[tuple[int, Any, bytes]]:
    for start in range(0, len(time), CHUNK):
        rows = slice(start, start + CHUNK)
        stamps = _EPOCH + np.round(np.asarray(time[rows], float) * 1e9).astype(np.int64)
        payloads = topic.message.blank(len(stamps))
        if "head" in topic.message.fields:
            topic.message.put(payloads, "head", (0xFE, 0xEF))
        topic.encode(topic.message, payloads, _motors(robot), run, rows)
        yield from (
            (stamp, connection, row.tobytes())
            for stamp, row in zip(stamps.tolist(), payloads, strict=True)
        )


def _encode_state(state: Message, payloads: Array, motors: Array, run: BagRun, rows: slice) -> None:
    for field, values in (("mode", 1), ("q", run.q[rows]), ("dq", run.dq[rows])):
        state.put(payloads, f"motor_state.{field}", values, motors)
    state.put(payloads, "imu_state.quaternion", run.quat[rows])
    state.put(payloads, "imu_state.gyroscope", run.gyro[rows])
    turn = Rotation.from_quat(np.array(run.quat[rows], float), scalar_first=True)
    state.put(payloads, "imu_state.rpy", turn.as_euler("xyz", suppress_warnings=True))
    state.put(payloads, "tick", np.round((run.time[rows, None] - run.time[0]) * 1000))


def _encode_command(
    command: Message, payloads: Array, motors: Array, run: BagRun, rows: slice
) -> None:
    for field, values in (
        ("mode", 1),
        ("q", run.target[rows]),
        ("kp", run.kp[rows]),
        ("kd", run.kd[rows]),
    ):
        command.put(payloads, f"motor_cmd.{field}", values, motors)


def _encode_sticks(sticks: Message, payloads: Array, _: Array, run: BagRun, rows: slice) -> None:
    for index, (axis, sign) in enumerate(_STICKS):
        sticks.put(payloads, axis, sign * run.velocity_command[rows, index, None])
