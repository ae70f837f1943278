"""What Unitree's `LowState`, `LowCmd` and `WirelessController` messages mean."""

import numpy as np

from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.feet import foot_places
from wt_jax.data.logs.mapping import in_model_order
from wt_jax.data.logs.mcap import BagTopic
from wt_jax.data.logs.messages import HEADER, MessageLayout, message_layout
from wt_jax.data.logs.signals import Quantity, UnreadableLog
from wt_jax.data.logs.spellings import STICKS
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

PACKAGES = {12: "unitree_go", 29: "unitree_hg"}  # by the number of joints
JOYSTICK = "unitree_go/msg/WirelessController"
_REMOTE_BYTES = {"lx": 4, "rx": 8, "ly": 20}  # where each float32 starts in `wireless_remote`
_COMMAND_FIELDS: dict[Quantity, str] = {
    "target": "q",
    "kp": "kp",
    "kd": "kd",
    "dq_target": "dq",
    "feedforward": "tau",
}
_REVISION_1_0 = 5  # the G1's `mode_machine`; a simulator may leave it at 0
_OTHER_G1S = {
    2: "the deprecated g1_29dof, with a heavier torso and weaker hip roll motors",
    4: "revision 1.0 with 23 joints",
    6: "revision 1.0 with a locked waist",
    **dict.fromkeys((10, 11, 12), "a later revision with other hip pitch gears"),
    **dict.fromkeys((13, 14), "a later revision with other wrists"),
    **dict.fromkeys((15, 16), "a later revision with other hip pitch gears and wrists"),
}


def motor_indices(robot: Robot) -> Array:
    """The SDK's index of each of the model's joints."""
    return in_model_order(np.arange(len(robot.sdk_joints)), robot.sdk_joints, robot)


def decode_state(
    topic: BagTopic, payloads: list[bytes], names: ColumnNames
) -> dict[Quantity, Array]:
    state, matrix = _matrix(topic, payloads)
    motors = motor_indices(names.robot)
    found: dict[Quantity, Array] = {
        "q": state.get(matrix, "motor_state.q", motors),
        "dq": state.get(matrix, "motor_state.dq", motors),
        "torque": state.get(matrix, "motor_state.tau_est", motors),
        "quat": state.get(matrix, "imu_state.quaternion"),
        "gyro": state.get(matrix, "imu_state.gyroscope"),
        "accel": state.get(matrix, "imu_state.accelerometer"),
        "goal": _remote_sticks(state.get(matrix, "wireless_remote")),
    }
    feet = foot_places(names.robot, names.robot.sdk_joints)
    if "foot_force" in state.fields and len(feet) == 4:
        found["foot_force"] = state.get(matrix, "foot_force", feet)
    return found


def other_revisions(topic: BagTopic, payloads: list[bytes]) -> set[str]:
    """A warning for each G1 among these messages that is not the bundled one."""
    if topic.type != "unitree_hg/msg/LowState":
        return set()
    state, matrix = _matrix(topic, payloads)
    machines = set(np.unique(state.get(matrix, "mode_machine")).tolist()) - {0, _REVISION_1_0}
    return {
        f"this G1 is {_OTHER_G1S.get(machine, 'of an unknown revision')} (mode_machine {machine}), "
        f"and the bundled model is revision 1.0 with 29 joints (mode_machine {_REVISION_1_0}); "
        "check that robot.mjcf and the motors' figures are this robot's"
        for machine in machines
    }


def decode_command(
    topic: BagTopic, payloads: list[bytes], names: ColumnNames
) -> dict[Quantity, Array]:
    command, matrix = _matrix(topic, payloads)
    motors = motor_indices(names.robot)
    enabled = command.get(matrix, "motor_cmd.mode", motors) != 0
    return {
        quantity: np.where(enabled, command.get(matrix, f"motor_cmd.{field}", motors), 0)
        for quantity, field in _COMMAND_FIELDS.items()
    }


def decode_sticks(topic: BagTopic, payloads: list[bytes], _: ColumnNames) -> dict[Quantity, Array]:
    sticks, matrix = _matrix(topic, payloads)
    return {"goal": np.hstack([sign * sticks.get(matrix, axis) for axis, sign in STICKS])}


def _remote_sticks(remote: Array) -> Array:
    """NaN where the bytes are not the position of a stick."""
    floats = remote.view("<f4")
    goal = np.stack([sign * floats[:, _REMOTE_BYTES[axis] // 4] for axis, sign in STICKS], -1)
    return np.where(np.abs(goal) <= 1.01, goal, np.nan)


def _matrix(topic: BagTopic, payloads: list[bytes]) -> tuple[MessageLayout, Array]:
    """The messages' layout, and their bytes with a row for each."""
    layout = message_layout(topic.type)
    sizes = set(map(len, payloads))
    for size in sizes:
        if not layout.size <= size < layout.size + 4:  # senders may pad to four bytes
            raise UnreadableLog(
                f"a message of {topic.name} has {size} bytes, where {topic.type} has "
                f"{layout.size}. The bag is damaged or uses other definitions; "
                "export it as a table."
            )
    if sizes != {layout.size}:
        payloads = [payload[: layout.size] for payload in payloads]
    matrix = np.frombuffer(b"".join(payloads), np.uint8).reshape(-1, layout.size)
    if (matrix[:, :2] != list(HEADER[:2])).any():
        raise UnreadableLog(
            f"{topic.name} is damaged or not little-endian CDR. Export it as a table."
        )
    if "mode_pr" in layout.fields and layout.get(matrix, "mode_pr").any():
        raise UnreadableLog(
            "the ankles and waist are driven by motor (mode_pr = 1). Record with mode_pr = 0."
        )
    return layout, matrix
