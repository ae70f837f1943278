"""A tracking policy's clip, as Unitree's controller plays it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import pybullet as pb
from onnx import numpy_helper

from stand_in.urdf import ORIGIN, matrix

USUAL_RATE = 60  # Hz
WAIST = {12: (0, 0, 1), 13: (1, 0, 0), 14: (0, 1, 0)}  # a G1's motors, with their axes
Quat = tuple[float, ...]  # x y z w


class Frame(NamedTuple):
    position: np.ndarray
    quat: Quat
    q: np.ndarray  # in the SDK's order, like the next
    dq: np.ndarray


class Reference:
    """`order` is the motor of each of the policy's joints."""

    def __init__(
        self, network: Path, folder: Path, order: list[int], deploy: dict[str, Any]
    ) -> None:
        self._turn: Quat = (0, 0, 0, 1)
        files = [*folder.glob("*.csv"), *folder.glob("*.npz")]
        if len(files) > 1:
            raise ValueError(f"{folder} holds several clips")
        if files and files[0].suffix == ".csv":
            self._read_csv(files[0], len(order), deploy["observations"])
            return
        tables = dict(np.load(files[0])) if files else _tables_inside(network)
        self.rate = np.ravel(tables.get("fps", 1 / deploy["step_dt"]))[0]
        self._positions = tables["body_pos_w"][:, 0]
        self._quats = tables["body_quat_w"][:, 0, [1, 2, 3, 0]]
        self._q = tables["joint_pos"][:, np.argsort(order)]
        self._dq = tables["joint_vel"][:, np.argsort(order)]

    def _read_csv(self, path: Path, joints: int, terms: dict[str, Any]) -> None:
        rows = np.loadtxt(path, delimiter=",", encoding="utf-8-sig")
        if rows.shape[1] != 7 + joints:
            raise ValueError(f"{path.name} has {rows.shape[1]} columns, and needs {7 + joints}")
        given = [(term.get("params") or {}).get("fps") for term in terms.values()]
        named = re.findall(r"(\d+) ?(?:hz|fps)", path.name.lower())
        self.rate = float(next(filter(None, [*given, *named]), USUAL_RATE))
        self._positions, self._quats, self._q = np.split(rows, [3, 7], 1)
        speeds = (self._q[1:] - self._q[:-1]) * self.rate
        self._dq = np.vstack([speeds, speeds[-1]])

    @property
    def seconds(self) -> float:
        return (len(self._q) - 1) / self.rate

    def start(self, quat: Quat, q: np.ndarray) -> None:
        """Turns the clip to the heading of the robot's torso."""
        robots, clips = (pb.getEulerFromQuaternion(x)[2] for x in (torso(quat, q), self._quats[0]))
        self._turn = pb.getQuaternionFromEuler([0, 0, robots - clips])

    def at(self, time: float) -> Frame:
        """The position is from where the clip starts, and from the floor."""
        place = np.clip(time, 0, self.seconds) * self.rate
        index = min(int(place), len(self._q) - 2)
        weights = np.array([index + 1 - place, place - index])
        pair = slice(index, index + 2)
        quat = pb.getQuaternionSlerp(*self._quats[pair].tolist(), weights[1])
        position = weights @ self._positions[pair] - [*self._positions[0, :2], 0]
        position, quat = pb.multiplyTransforms(ORIGIN, self._turn, position, quat)
        return Frame(np.array(position), quat, weights @ self._q[pair], weights @ self._dq[pair])


def torso(quat: Quat, q: np.ndarray) -> Quat:
    for motor, axis in WAIST.items() if len(q) > max(WAIST) else ():
        _, quat = pb.multiplyTransforms(
            ORIGIN, quat, ORIGIN, pb.getQuaternionFromAxisAngle(axis, q[motor])
        )
    return quat


def torso_error(quat: Quat, q: np.ndarray, wanted: Frame) -> np.ndarray:
    """The rotation of the clip's torso in the robot's."""
    return matrix(torso(quat, q)).T @ matrix(torso(wanted.quat, wanted.q))


def _tables_inside(network: Path) -> dict[str, np.ndarray]:
    """Each is gathered from at the input `time_step`."""
    graph = onnx.load(network).graph
    stored = {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"
    }
    gathers = [node for node in graph.node if node.op_type == "Gather" and node.input[0] in stored]
    if not gathers:
        raise ValueError("the policy tracks a clip, and the bundle holds none")
    return {node.output[0]: numpy_helper.to_array(stored[node.input[0]]) for node in gathers}
