"""Where the feet and the IMU are, for all rows of a log at once.

Vectors are along the world's axes, and places are measured from the base's origin.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.records import GRAVITY
from wt_jax.sim.kinematics import ChainLink, chain_to_base
from wt_jax.sim.robot import ImuMount, Robot

UP = np.array([0.0, 0.0, 1.0])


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

    def base_spin(self, gyro: np.ndarray, dq: np.ndarray) -> np.ndarray:
        """[T, 3] the base's angular velocity, from that of the last frame in its own axes."""
        return apply(self.rotation, gyro) - np.einsum("tn,tni->ti", dq[:, self.joints], self.axes)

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


def find_posture(robot: Robot, log: SensorLog, mount: ImuMount | None) -> Posture:
    imu = imu_pose(robot, mount, log.q)
    rotation = _matrix(log.quat) @ imu.rotation.mT
    imu = imu.turned(rotation)
    acceleration = apply(imu.rotation, log.accel) - GRAVITY
    feet = np.split(np.array(robot.point_names), np.cumsum(robot.foot_sizes)[:-1])
    soles = [_sole(robot, spheres, log.q, rotation) for spheres in feet]
    return Posture(rotation, imu.base_spin(log.gyro, log.dq), imu, acceleration, soles)


def imu_pose(robot: Robot, mount: ImuMount | None, q: np.ndarray) -> ChainPose:
    """In the base's frame, which is also the IMU's if there is no `mount`."""
    if mount is None:
        return _follow([], q, np.eye(3))
    chain = chain_to_base(robot.model, robot.layout.joints, robot.model.body(mount.body).id)
    return _follow([ChainLink(pos=np.array(mount.pos), quat=mount.quat), *chain], q, np.eye(3))


def _matrix(quat: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(quat, scalar_first=True).as_matrix()


def _follow(chain: list[ChainLink], q: np.ndarray, base: np.ndarray) -> ChainPose:
    rotation = np.broadcast_to(base, (len(q), 3, 3))
    pos = np.zeros((len(q), 3))
    joints: list[int] = []
    hinges = sum(bool(link.axis.any()) for link in chain)
    axes, anchors = np.zeros((2, len(q), hinges, 3))
    for link in reversed(chain):
        pos = pos + apply(rotation, link.pos)
        rotation = rotation @ _matrix(link.quat)
        if link.axis.any():
            anchor = pos + apply(rotation, link.anchor)
            anchors[:, len(joints)] = anchor
            axes[:, len(joints)] = apply(rotation, link.axis)
            joints.append(link.joint)
            rotation = rotation @ Rotation.from_rotvec(q[:, [link.joint]] * link.axis).as_matrix()
            pos = anchor - apply(rotation, link.anchor)
    return ChainPose(rotation, pos, joints, axes, anchors)


def _sole(robot: Robot, names: np.ndarray, q: np.ndarray, base: np.ndarray) -> Sole:
    spheres = [robot.model.geom(name) for name in names]
    poses = {
        body: _follow(chain_to_base(robot.model, robot.layout.joints, body), q, base)
        for body in {sphere.bodyid[0] for sphere in spheres}
    }
    joints = sorted({joint for pose in poses.values() for joint in pose.joints})
    points = np.zeros((len(q), len(spheres), 3))
    jacobian = np.zeros((len(q), len(spheres), len(joints), 3))
    for index, sphere in enumerate(spheres):
        pose = poses[sphere.bodyid[0]]
        points[:, index] = pose.pos + apply(pose.rotation, sphere.pos) - sphere.size[0] * UP
        jacobian[:, index, np.searchsorted(joints, pose.joints)] = pose.jacobian(points[:, index])
    return Sole(joints, points, jacobian)
