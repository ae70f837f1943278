"""Where the feet and the IMU are, for all rows of a log at once.

Vectors are along the world's axes, and places are measured from the base's origin.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.config.checking import choices
from wt_jax.estimation.records import GRAVITY, SensorLog
from wt_jax.sim.robot import ImuMount, Robot
from wt_jax.types import UserError

UP = np.array([0.0, 0.0, 1.0])


class ChainLink(NamedTuple):
    """A fixed step from the frame before, then a turn about `axis` unless that is zero."""

    pos: np.ndarray
    quat: np.ndarray
    joint: int = 0
    axis: np.ndarray = np.zeros(3)
    anchor: np.ndarray = np.zeros(3)


class ChainPose(NamedTuple):
    """The last frame of a chain, and the N joints on the way to it."""

    rotation: np.ndarray  # [T, 3, 3]
    pos: np.ndarray  # [T, 3]
    joints: list[int]
    axes: np.ndarray  # [T, N, 3]
    anchors: np.ndarray  # [T, N, 3]

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """[T, N, 3] how each joint moves `point` [T, 3] of the last frame."""
        return np.cross(self.axes, point[:, None] - self.anchors)

    def turned(self, rotation: np.ndarray) -> "ChainPose":
        return self._replace(
            rotation=rotation @ self.rotation,
            pos=apply(rotation, self.pos),
            axes=self.axes @ rotation.mT,
            anchors=self.anchors @ rotation.mT,
        )


class Sole(NamedTuple):
    """The lowest points of a foot's S spheres. A sphere rolls, so they rest and its centre not."""

    joints: list[int]  # the N that move it
    points: np.ndarray  # [T, S, 3]
    jacobian: np.ndarray  # [T, S, N, 3]


class Posture(NamedTuple):
    rotation: np.ndarray  # [T, 3, 3] the base's
    spin: np.ndarray  # [T, 3] the base's angular velocity
    imu: ChainPose
    acceleration: np.ndarray  # [T, 3] the IMU's, without gravity
    soles: list[Sole]

    def velocity(self, point: np.ndarray, jacobian: np.ndarray, dq: np.ndarray) -> np.ndarray:
        """[T, 3] of a point on a limb, less that of the base's origin."""
        return np.cross(self.spin, point) + np.einsum("tn,tni->ti", dq, jacobian)

    def foot_heights(self) -> np.ndarray:
        """[T, feet] of each foot's lowest point."""
        return np.stack([sole.points[..., 2].min(1) for sole in self.soles], 1)

    def clearances(self) -> np.ndarray:
        """[T, feet] each foot's height above the lowest."""
        heights = self.foot_heights()
        return heights - heights.min(1, keepdims=True)


def apply(rotation: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", rotation, vector)


def find_posture(
    robot: Robot, log: SensorLog, foot_sizes: Sequence[int], mount: ImuMount | None
) -> Posture:
    imu = _follow(_imu_chain(robot, mount), log.q, np.eye(3))
    rotation = _matrix(log.quat) @ imu.rotation.mT
    imu = imu.turned(rotation)
    spin = apply(imu.rotation, log.gyro) - np.einsum("tn,tni->ti", log.dq[:, imu.joints], imu.axes)
    acceleration = apply(imu.rotation, log.accel) - GRAVITY
    feet = np.split(np.arange(sum(foot_sizes)), np.cumsum(foot_sizes)[:-1])
    soles = [_sole(robot, spheres, log.q, rotation) for spheres in feet]
    return Posture(rotation, spin, imu, acceleration, soles)


def _matrix(quat: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(quat, scalar_first=True).as_matrix()


def _follow(chain: list[ChainLink], q: np.ndarray, base: np.ndarray) -> ChainPose:
    rotation = np.broadcast_to(base, (len(q), 3, 3))
    pos = np.zeros((len(q), 3))
    joints: list[int] = []
    hinges = sum(bool(link.axis.any()) for link in chain)
    axes, anchors = np.zeros((2, len(q), hinges, 3))
    for link in chain:
        pos = pos + apply(rotation, link.pos)
        rotation = rotation @ _matrix(link.quat)
        if link.axis.any():
            anchor = pos + apply(rotation, link.anchor)
            anchors[:, len(joints)] = anchor
            axes[:, len(joints)] = apply(rotation, link.axis)
            joints.append(int(link.joint))
            rotation = rotation @ _turn(link.axis, q[:, link.joint])
            pos = anchor - apply(rotation, link.anchor)
    return ChainPose(rotation, pos, joints, axes, anchors)


def _turn(axis: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """[T, 3, 3] by Rodrigues' formula."""
    skew = np.cross(np.eye(3), axis)
    angle = angle[:, None, None]
    return np.eye(3) + np.sin(angle) * skew + (1 - np.cos(angle)) * (skew @ skew)


def _sole(robot: Robot, spheres: np.ndarray, q: np.ndarray, base: np.ndarray) -> Sole:
    table = robot.points
    poses: dict[bytes, ChainPose] = {}  # Spheres on one body share their chain.
    sphere_poses = []
    for sphere in spheres:
        fields = [getattr(table, name)[::-1, sphere] for name in ChainLink._fields]
        key = b"".join(field.tobytes() for field in fields)
        if key not in poses:
            poses[key] = _follow([ChainLink(*link) for link in zip(*fields, strict=True)], q, base)
        sphere_poses.append(poses[key])
    joints = sorted({joint for pose in poses.values() for joint in pose.joints})
    points = np.zeros((len(q), len(spheres), 3))
    jacobian = np.zeros((len(q), len(spheres), len(joints), 3))
    for index, (sphere, pose) in enumerate(zip(spheres, sphere_poses, strict=True)):
        centre = pose.pos + apply(pose.rotation, table.local[sphere])
        points[:, index] = centre - table.radius[sphere] * UP
        jacobian[:, index, np.searchsorted(joints, pose.joints)] = pose.jacobian(points[:, index])
    return Sole(joints, points, jacobian)


def _imu_chain(robot: Robot, mount: ImuMount | None) -> list[ChainLink]:
    if mount is None:
        return []
    model = robot.model
    base = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE][0]
    names = [model.body(i).name for i in range(model.nbody) if model.body_rootid[i] == base]
    if mount.body not in names:
        raise UserError(
            f"The robot has no body '{mount.body}' for its IMU. {choices(mount.body, names)}"
        )
    chain = [ChainLink(np.array(mount.pos, float), np.array(mount.quat, float))]
    body = model.body(mount.body).id
    while body != base:
        links = [ChainLink(model.body_pos[body], model.body_quat[body])]
        for index in np.flatnonzero(model.jnt_bodyid == body):
            hinge = model.joint(index)
            joint = robot.layout.joints.index(hinge.name)
            links.append(ChainLink(np.zeros(3), np.eye(4)[0], joint, hinge.axis, hinge.pos))
        chain = links + chain
        body = model.body_parentid[body]
    return chain
