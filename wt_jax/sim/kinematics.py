"""Rotations, and where feet and tips are for given joint angles, with any leading axes."""

from itertools import zip_longest
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.sim.algebra import cross, dot, keep, matvec
from wt_jax.types import Array, f32

DOWN = f32([0, 0, -1])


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


class ChainLink(NamedTuple):
    """A fixed step from the parent's frame, then a turn about `axis` unless that is zero."""

    joint: int = 0
    axis: Array = np.zeros(3)
    anchor: Array = np.zeros(3)  # the joint's place in its link
    pos: Array = np.zeros(3)  # the link's frame in its parent's, at a joint angle of zero
    quat: Array = np.eye(4)[0]


class Points(NamedTuple):
    """P points, each at the end of L `ChainLink`s that run from the point to the base."""

    local: Array  # [P, 3] in the last link's frame
    radius: Array  # [P]
    joint: Array  # [L, P]
    axis: Array  # [L, P, 3]
    anchor: Array  # [L, P, 3]
    pos: Array  # [L, P, 3]
    quat: Array  # [L, P, 4]


def find_points(
    model: mujoco.MjModel, joints: tuple[str, ...], spheres: tuple[str, ...], tip: str | None
) -> Points:
    elements = [model.site(tip)] if tip else [model.geom(name) for name in spheres]
    chains = [chain_to_base(model, joints, int(element.bodyid[0])) for element in elements]
    padded = zip_longest(*chains, fillvalue=ChainLink())
    rows = [[np.hstack(link) for link in depth] for depth in padded]
    joint, *frames = np.split(f32(rows).reshape(len(rows), len(chains), 14), [1, 4, 7, 10], axis=-1)
    local = f32([element.pos for element in elements]).reshape(-1, 3)
    radius = f32([0 if tip else element.size[0] for element in elements])
    return Points(local, radius, joint[..., 0].astype(int), *frames)


def locate(points: Points, q: Array) -> Array:
    """[..., P, 3] the points in the base's frame, for joint angles [..., J]."""
    angles = jnp.reshape(q, (-1, q.shape[-1])).T  # with the batch last, loops over it vectorise
    place = _by_component(points.local)
    for joint, axis, anchor, pos, quat in zip(*points[2:], strict=True):
        if axis.any():
            angle = angles[joint] * axis.any(-1, keepdims=True)
            place = _turned(place, _by_component(axis), _by_component(anchor), angle)
        if np.any(quat[:, 0] != 1):
            frame = Rotation.from_quat(quat, scalar_first=True).as_matrix()
            place = matvec(_by_component(frame), place)
        place = place + _by_component(pos)
    place = jnp.broadcast_to(place, (3, len(points.local), angles.shape[1]))
    return place.T.reshape(*q.shape[:-1], len(points.local), 3)


def _by_component(values: Array) -> Array:
    """[P, ...] as [..., P, 1]."""
    return f32(np.moveaxis(values, 0, -1)[..., None])


def _turned(place: Array, axis: Array, anchor: Array, angle: Array) -> Array:
    """Rodrigues' formula."""
    arm = place - anchor
    along = axis * dot(axis, arm)
    across = cross(axis, arm)
    cos, sin = keep((jnp.cos(angle), jnp.sin(angle)))
    return keep(anchor + along + cos * (arm - along) + sin * across)


def chain_to_base(model: mujoco.MjModel, joints: tuple[str, ...], body: int) -> list[ChainLink]:
    """The links from `body` up to the base. A fixed base's frame is the world's."""
    chain: list[ChainLink] = []
    while body:
        own = np.flatnonzero(model.jnt_bodyid == body)
        if (model.jnt_type[own] == mujoco.mjtJoint.mjJNT_FREE).any():
            break
        links = [ChainLink(pos=model.body_pos[body], quat=model.body_quat[body])]
        links += [ChainLink() for _ in own[1:]]
        for place, joint in enumerate(own.tolist()):
            links[place] = _with_hinge(model, joints, joint, links[place])
        chain += reversed(links)
        body = model.body_parentid[body]
    return chain


def _with_hinge(
    model: mujoco.MjModel, joints: tuple[str, ...], joint: int, link: ChainLink
) -> ChainLink:
    """A hinge turns its link by the angle less `ref`. The turn by `-ref` goes into the frame."""
    hinge = model.joint(joint)
    frame = Rotation.from_quat(np.array(link.quat), scalar_first=True)
    back = Rotation.from_rotvec(-hinge.qpos0 * hinge.axis)
    pos = link.pos + frame.apply(hinge.pos - back.as_matrix() @ hinge.pos)
    quat = (frame * back).as_quat(scalar_first=True)
    return ChainLink(joints.index(hinge.name), hinge.axis, hinge.pos, pos, quat)
