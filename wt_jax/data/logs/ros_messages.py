"""What ROS's standard messages mean, for robots that are not Unitree's."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.mapping import in_model_order, plain, short
from wt_jax.data.logs.mcap import BagTopic
from wt_jax.data.logs.signals import Quantity, UnreadableLog
from wt_jax.types import Array

JOINT_STATE = "sensor_msgs/msg/JointState"
ARRAY = "std_msgs/msg/Float64MultiArray"
IMU = "sensor_msgs/msg/Imu"
TWISTS = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")

Decoded = dict[Quantity, Array]


def decode_joint_state(topic: BagTopic, payloads: list[bytes], names: ColumnNames) -> Decoded:
    return _over_joints(topic, payloads, names, ("q", "dq", "torque"))


def decode_joint_command(topic: BagTopic, payloads: list[bytes], names: ColumnNames) -> Decoded:
    return _over_joints(topic, payloads, names, ("target", "dq_target", "feedforward"))


def decode_array_command(topic: BagTopic, payloads: list[bytes], names: ColumnNames) -> Decoded:
    order = _listed_order(topic, names, "target")
    rows = [message.data for message in _messages(topic, payloads)]
    for row in rows:
        if len(row) != len(order):
            raise UnreadableLog(
                f"{topic.name} has {len(row)} values, and the robot has {len(order)} joints. "
                "Check topics.command in the mapping file."
            )
    return {"target": in_model_order(np.transpose(rows), order, names.robot).T}


def decode_imu(topic: BagTopic, payloads: list[bytes], _: ColumnNames) -> Decoded:
    fields: dict[Quantity, tuple[str, str]] = {
        "quat": ("orientation", "wxyz"),
        "gyro": ("angular_velocity", "xyz"),
        "accel": ("linear_acceleration", "xyz"),
    }
    found = {key: np.full((len(payloads), len(axes)), np.nan) for key, (_, axes) in fields.items()}
    for row, message in enumerate(_messages(topic, payloads)):
        for quantity, (field, axes) in fields.items():
            if getattr(message, f"{field}_covariance")[0] != -1:  # ROS's mark for "not measured"
                vector = getattr(message, field)
                found[quantity][row] = [getattr(vector, axis) for axis in axes]
    return found


def decode_twist(topic: BagTopic, payloads: list[bytes], _: ColumnNames) -> Decoded:
    twists = [getattr(message, "twist", message) for message in _messages(topic, payloads)]
    return {"goal": np.array([(each.linear.x, each.linear.y, each.angular.z) for each in twists])}


def _over_joints(
    topic: BagTopic, payloads: list[bytes], names: ColumnNames, quantities: tuple[Quantity, ...]
) -> Decoded:
    """The positions, velocities and efforts. NaN in messages about other joints, as a gripper's."""
    shape = (len(payloads), len(names.robot.layout.joints))
    found = {quantity: np.full(shape, np.nan) for quantity in quantities}
    places_of = functools.cache(lambda listed: _places(listed, names))
    fewest_missing = list(names.robot.layout.joints)
    for row, message in enumerate(_messages(topic, payloads)):
        listed = tuple(message.name) or _listed_order(topic, names, quantities[0])
        places, missing = places_of(listed)
        fewest_missing = min(fewest_missing, missing, key=len)
        fields = (message.position, message.velocity, message.effort)
        for quantity, values in zip(quantities, fields, strict=True):
            if not missing and len(values) == len(listed):
                found[quantity][row] = values[places]
    # A few last messages may all be about other joints.
    if fewest_missing and len(payloads) >= 10:
        raise UnreadableLog(
            f"{topic.name} lacks the joint {fewest_missing[0]}; it has {', '.join(listed[:6])}. "
            "In a mapping file, list its names for the joints in columns.q, with the key 'joints'."
        )
    return found


def _places(listed: tuple[str, ...], names: ColumnNames) -> tuple[list[int], list[str]]:
    """Where each of the model's joints is among a message's, and the joints that are not."""
    index = {plain(name): place for place, name in enumerate(listed)}
    joints = names.robot.layout.joints
    renamed = names.mapped_joint_names("q") or joints
    places = []
    missing = []
    for joint, other in zip(joints, renamed, strict=True):
        spellings = [plain(name) for name in (other, joint, short(joint), f"{joint}_joint")]
        known = [index[spelling] for spelling in spellings if spelling in index]
        if known:
            places.append(known[0])
        else:
            missing.append(joint)
    return places, missing


def _listed_order(topic: BagTopic, names: ColumnNames, quantity: Quantity) -> tuple[str, ...]:
    order = names.joint_order(quantity)
    if order is None:
        raise UnreadableLog(
            f"{topic.name} does not name its joints. "
            'In a mapping file, set joints = "sdk", "model" or a list of the joints.'
        )
    return order


def _messages(topic: BagTopic, payloads: list[bytes]) -> Iterator[Any]:
    for payload in payloads:
        try:
            yield _typestore().deserialize_cdr(payload, topic.type)
        except Exception as error:  # rosbags' generated decoders fail in many ways
            raise UnreadableLog(
                f"a message of {topic.name} is damaged or not a {topic.type}. Copy the bag again."
            ) from error


@functools.cache
def _typestore() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)  # these messages are the same in every release
