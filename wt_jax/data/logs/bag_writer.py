"""A simulated run as a ROS 2 bag of Unitree's messages, written without ROS."""

import dataclasses
import heapq
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.feet import foot_places
from wt_jax.data.logs.messages import MessageLayout, message_layout, typestore
from wt_jax.data.logs.signals import CHUNK
from wt_jax.data.logs.spellings import STICKS
from wt_jax.data.logs.unitree import JOYSTICK, PACKAGES, motor_indices
from wt_jax.files import staged
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError

_EPOCH = 1_700_000_000 * 10**9  # ns; where the bag's time zero lies
_PLUGINS = {"mcap": StoragePlugin.MCAP, "sqlite": StoragePlugin.SQLITE3}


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
    accel: Array | None = None  # [T, 3] specific force in the IMU's frame
    foot_force: Array | None = None  # [T, F] as the description's feet; only a Go2 has the field
    torque: Array | None = None  # [T, J]


Encoder = Callable[[MessageLayout, Array, Robot, BagRun, slice], None]


def write_bag(path: Path, robot: Robot, run: BagRun, storage: Literal["mcap", "sqlite"]) -> None:
    """Makes the folder `path`, as `ros2 bag record` would. Fields that `run` lacks are zero."""
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name, or move it away.")
    package = PACKAGES.get(len(robot.sdk_joints))
    if package is None:
        raise UserError(
            "Bags are written with Unitree's messages, for 12 joints (Go2) or 29 (G1). "
            "Use tables for this robot."
        )
    topics = (
        ("/lowstate", f"{package}/msg/LowState", run.time, _encode_state),
        ("/lowcmd", f"{package}/msg/LowCmd", run.command_time, _encode_command),
        ("/wirelesscontroller", JOYSTICK, run.command_time, _encode_sticks),
    )
    plugin = _PLUGINS[storage]
    with staged(path) as draft, Writer(draft, version=8, storage_plugin=plugin) as writer:
        streams = []
        for name, kind, time, encode in topics:
            connection = writer.add_connection(name, kind, typestore=typestore())
            streams.append(_encoded(connection, time, encode, run, robot))
        for stamp, connection, payload in heapq.merge(*streams, key=lambda item: item[0]):
            writer.write(connection, stamp, payload)


def _encoded(
    connection: Any, time: Array, encode: Encoder, run: BagRun, robot: Robot
) -> Iterator[tuple[int, Any, bytes]]:
    layout = message_layout(connection.msgtype)
    for start in range(0, len(time), CHUNK):
        rows = slice(start, start + CHUNK)
        stamps = _EPOCH + np.round(np.asarray(time[rows], float) * 1e9).astype(np.int64)
        payloads = layout.blank(len(stamps))
        if "head" in layout.fields:
            layout.put(payloads, "head", (0xFE, 0xEF))
        encode(layout, payloads, robot, run, rows)
        for stamp, payload in zip(stamps.tolist(), payloads, strict=True):
            yield stamp, connection, payload.tobytes()


def _encode_state(
    state: MessageLayout, payloads: Array, robot: Robot, run: BagRun, rows: slice
) -> None:
    motors = motor_indices(robot)
    turn = Rotation.from_quat(np.array(run.quat[rows], float), scalar_first=True)
    state.put(payloads, "motor_state.mode", 1, motors)
    state.put(payloads, "motor_state.q", run.q[rows], motors)
    state.put(payloads, "motor_state.dq", run.dq[rows], motors)
    state.put(payloads, "imu_state.quaternion", run.quat[rows])
    state.put(payloads, "imu_state.gyroscope", run.gyro[rows])
    state.put(payloads, "imu_state.rpy", turn.as_euler("xyz", suppress_warnings=True))
    state.put(payloads, "tick", np.round((run.time[rows, None] - run.time[0]) * 1000))
    if run.torque is not None:
        state.put(payloads, "motor_state.tau_est", run.torque[rows], motors)
    if run.accel is not None:
        state.put(payloads, "imu_state.accelerometer", run.accel[rows])
    if run.foot_force is not None and "foot_force" in state.fields:
        force = np.clip(np.round(run.foot_force[rows]), -(2**15), 2**15 - 1)  # an int16
        state.put(payloads, "foot_force", force, foot_places(robot, robot.sdk_joints))


def _encode_command(
    command: MessageLayout, payloads: Array, robot: Robot, run: BagRun, rows: slice
) -> None:
    motors = motor_indices(robot)
    command.put(payloads, "motor_cmd.mode", 1, motors)
    command.put(payloads, "motor_cmd.q", run.target[rows], motors)
    command.put(payloads, "motor_cmd.kp", run.kp[rows], motors)
    command.put(payloads, "motor_cmd.kd", run.kd[rows], motors)


def _encode_sticks(
    sticks: MessageLayout, payloads: Array, _: Robot, run: BagRun, rows: slice
) -> None:
    for index, (axis, sign) in enumerate(STICKS):
        sticks.put(payloads, axis, sign * run.velocity_command[rows, index, None])
