"""Unitree's ROS 2 messages. All have a fixed size, so many are handled as one matrix of bytes."""

import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from wt_jax.types import Array

HEADER = b"\x00\x01\x00\x00"  # little-endian CDR
_GO_HEAD = """uint8[2] head, uint8 level_flag, uint8 frame_reserve, uint32[2] sn,
    uint32[2] version, uint16 bandwidth"""
_IMU = "float32[4] quaternion, float32[3] gyroscope, float32[3] accelerometer, float32[3] rpy"
_MOTOR_STATE = "uint8 mode, float32 q, float32 dq, float32 ddq, float32 tau_est"
_MOTOR_CMD = "uint8 mode, float32 q, float32 dq, float32 tau, float32 kp, float32 kd"
_DEFINITIONS = {
    "unitree_go/msg/LowState": f"""
        {_GO_HEAD}, IMUState imu_state, MotorState[20] motor_state, BmsState bms_state,
        int16[4] foot_force, int16[4] foot_force_est, uint32 tick, uint8[40] wireless_remote,
        uint8 bit_flag, float32 adc_reel, int8 temperature_ntc1, int8 temperature_ntc2,
        float32 power_v, float32 power_a, uint16[4] fan_frequency, uint32 reserve, uint32 crc
    """,
    "unitree_go/msg/LowCmd": f"""
        {_GO_HEAD}, MotorCmd[20] motor_cmd, BmsCmd bms_cmd, uint8[40] wireless_remote,
        uint8[12] led, uint8[2] fan, uint8 gpio, uint32 reserve, uint32 crc
    """,
    "unitree_go/msg/MotorState": f"""
        {_MOTOR_STATE}, float32 q_raw, float32 dq_raw, float32 ddq_raw, int8 temperature,
        uint32 lost, uint32[2] reserve
    """,
    "unitree_go/msg/MotorCmd": f"{_MOTOR_CMD}, uint32[3] reserve",
    "unitree_go/msg/IMUState": f"{_IMU}, int8 temperature",
    "unitree_go/msg/BmsState": """
        uint8 version_high, uint8 version_low, uint8 status, uint8 soc, int32 current,
        uint16 cycle, int8[2] bq_ntc, int8[2] mcu_ntc, uint16[15] cell_vol
    """,
    "unitree_go/msg/BmsCmd": "uint8 off, uint8[3] reserve",
    "unitree_go/msg/WirelessController": """
        float32 lx, float32 ly, float32 rx, float32 ry, uint16 keys
    """,
    "unitree_hg/msg/LowState": """
        uint32[2] version, uint8 mode_pr, uint8 mode_machine, uint32 tick, IMUState imu_state,
        MotorState[35] motor_state, uint8[40] wireless_remote, uint32[4] reserve, uint32 crc
    """,
    "unitree_hg/msg/LowCmd": """
        uint8 mode_pr, uint8 mode_machine, MotorCmd[35] motor_cmd, uint32[4] reserve, uint32 crc
    """,
    "unitree_hg/msg/MotorState": f"""
        {_MOTOR_STATE}, int16[2] temperature, float32 vol, uint32[2] sensor, uint32 motorstate,
        uint32[4] reserve
    """,
    "unitree_hg/msg/MotorCmd": f"{_MOTOR_CMD}, uint32 reserve",
    "unitree_hg/msg/IMUState": f"{_IMU}, int16 temperature",
}


@dataclasses.dataclass(frozen=True)
class MessageLayout:
    """Where each field lies in a serialised message. `motor_state.q` has a place for each motor."""

    name: str
    size: int
    fields: dict[str, tuple[np.dtype, Array]]  # the type, and the bytes' indices [count, itemsize]

    def get(self, payloads: Array, field: str, index: Any = slice(None)) -> Array:
        kind, places = self.fields[field]
        return payloads.take(places[index].ravel(), axis=1).view(kind)

    def put(self, payloads: Array, field: str, values: Array, index: Any = slice(None)) -> None:
        kind, places = self.fields[field]
        values = np.broadcast_to(values, (len(payloads), len(places[index])))
        payloads[:, places[index].ravel()] = np.ascontiguousarray(values, kind).view(np.uint8)

    def blank(self, count: int) -> Array:
        payloads = np.zeros((count, self.size), np.uint8)
        payloads[:, : len(HEADER)] = list(HEADER)
        return payloads


@functools.cache
def typestore() -> Typestore:
    store = get_typestore(Stores.EMPTY)
    for name, fields in _DEFINITIONS.items():
        definition = "\n".join(field.strip() for field in fields.split(","))
        store.register(get_types_from_msg(definition, name))
    return store


@functools.cache
def message_layout(name: str) -> MessageLayout:
    """CDR puts each number at a multiple of its size after the header, with no other padding."""
    end = 0
    starts = collections.defaultdict(list)
    for field, kind in _leaves((Nodetype.NAME, name), ""):
        end += -end % kind.itemsize
        starts[field, kind].append(len(HEADER) + end)
        end += kind.itemsize
    fields = {
        field: (kind, np.add.outer(at, np.arange(kind.itemsize)))
        for (field, kind), at in starts.items()
    }
    return MessageLayout(name, len(HEADER) + end, fields)


def _leaves(node: Any, path: str) -> Iterator[tuple[str, np.dtype]]:
    kind, detail = node
    if kind == Nodetype.BASE:
        yield path, np.dtype(detail[0]).newbyteorder("<")
    elif kind == Nodetype.ARRAY:
        yield from list(_leaves(detail[0], path)) * detail[1]
    else:
        for name, child in typestore().fielddefs[detail][1]:
            yield from _leaves(child, f"{path}.{name}".lstrip("."))
