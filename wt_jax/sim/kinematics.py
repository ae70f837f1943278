"""Rotations, and where feet and tips are for given joint angles, with any leading axes."""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from wt_jax.types import Array, f32

DOWN = f32([0, 0, -1])
SAME_FRAME = np.array([0.0, 0, 0, 1, 0, 0, 0])  # a position and a quaternion


def rotate(quat: Array, vector: Array) -> Array:
    """`vector` turned by the unit quaternion `quat` (w x y z)."""
    twist = 2 * jnp.cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * twist + jnp.cross(quat[..., 1:], twist)


def unrotate(quat: Array, vector: Array) -> Array:
    return rotate(quat * f32([1, -1, -1, -1]), vector)


def heading(quat: Array) -> Array:
    """The turn about the vertical that is left when the tilt is taken out of `quat`."""
    return 2 * jnp.arctan2(quat[..., 3], quat[..., 0])


def orientation(gravity: Array, yaw: Array) -> Array:
    """The quaternion with `heading` `yaw` of a body that sees the unit vector `gravity`."""
    tilt = jnp.stack([1 - gravity[..., 2], -gravity[..., 1], gravity[..., 0]], -1)
    norm = jnp.maximum(jnp.linalg.norm(tilt, axis=-1, keepdims=True), 1e-9)
    w, x, y = jnp.moveaxis(tilt / norm, -1, 0)
    c = jnp.cos(yaw / 2)
    s = jnp.sin(yaw / 2)
    return jnp.stack([c * w, c * x - s * y, c * y + s * x, s * w], -1)


class Points(NamedTuple):
    """P points, each at the end of a chain of L links."""

    local: Array  # [P, 3] in the last link's frame
    radius: Array  # [P]
    joint: Array  # [L, P] index of the joint that turns each link, from the point to the base
    axis: Array  # [L, P, 3]; zero for a link that does not turn
    anchor: Array  # [L, P, 3] the joint's place in its link
    pos: Array  # [L, P, 3] the link's frame in its parent's, at a joint angle of zero
    quat: Array  # [L, P, 4]


def find_points(
    model: mujoco.MjModel, joints: tuple[str, ...], spheres: list[str], tip: str | None
) -> Points:
    elements = [model.site(tip)] if tip else [model.geom(name) for name in spheres]
    chains = [_chain(model, joints, int(element.bodyid[0])) for element in elements]
    depth = max(map(len, chains), default=0)
    padded = [chain + [_fixed_link(SAME_FRAME)] * (depth - len(chain)) for chain in chains]
    links = np.array(padded, np.float32).reshape(len(chains), depth, 14).swapaxes(0, 1)
    joint, axis, anchor, pos, quat = np.split(links, [1, 4, 7, 10], axis=-1)
    local = np.array([element.pos for element in elements], np.float32).reshape(-1, 3)
    radius = np.array([0.0 if tip else element.size[0] for element in elements], np.float32)
    return Points(local, radius, joint[..., 0].astype(int), axis, anchor, pos, quat)


def locate(points: Points, q: Array) -> Array:
    """[..., P, 3] the points in the base's frame, for joint angles [..., J]."""
    place = points.local
    for joint, axis, anchor, pos, quat in zip(*points[2:], strict=True):
        half = q[..., joint, None] * np.any(axis, axis=-1, keepdims=True) / 2
        turn = jnp.concatenate([jnp.cos(half), jnp.sin(half) * axis], -1)
        place = anchor + rotate(turn, place - anchor)
        place = pos + (place if np.all(quat[:, 0] == 1) else rotate(quat, place))
    return place


def _fixed_link(frame: Array) -> Array:
    return np.concatenate([np.zeros(7), frame])


def _hinge_link(model: mujoco.MjModel, joint: int, index: int, frame: Array) -> Array:
    """A hinge turns its link by the angle less `ref`. The turn by `-ref` goes into the frame."""
    axis = model.jnt_axis[joint]
    anchor = model.jnt_pos[joint]
    back = np.empty(4)
    mujoco.mju_axisAngle2Quat(back, axis, -model.qpos0[model.jnt_qposadr[joint]])
    turned = np.empty(3)
    mujoco.mju_rotVecQuat(turned, anchor, back)
    pos = np.empty(3)
    mujoco.mju_rotVecQuat(pos, anchor - turned, frame[3:])
    quat = np.empty(4)
    mujoco.mju_mulQuat(quat, frame[3:], back)
    return np.concatenate([[index], axis, anchor, frame[:3] + pos, quat])


def _chain(model: mujoco.MjModel, joints: tuple[str, ...], body: int) -> list[Array]:
    """The links from `body` up to the base. A fixed base's frame is the world's."""
    chain = []
    while body:
        own = np.flatnonzero(model.jnt_bodyid == body)
        if (model.jnt_type[own] == mujoco.mjtJoint.mjJNT_FREE).any():
            break
        frame = np.concatenate([model.body_pos[body], model.body_quat[body]])
        for joint in reversed(own):
            index = joints.index(model.joint(joint).name)
            chain.append(_hinge_link(model, joint, index, frame if joint == own[0] else SAME_FRAME))
        if not own.size:
            chain.append(_fixed_link(frame))
        body = model.body_parentid[body]
    return chain
