"""A clip at any time, and the turn from a robot's torso to the clip's.

Functions with `xp` work in `numpy` and in `jax.numpy`.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wt_jax.types import Array, Clip, Layout, Metrics, PolicySpec, f32


class ClipFrames(NamedTuple):
    """Each has a row for each frame. Joints are in the model's order."""

    position: Array  # [3] of the base, in the clip's frame
    rotation: Array  # [3, 3] from the base's frame to the clip's
    heading: Array  # rad, as `sim.kinematics.heading` has it, without wraps
    torso: Array  # [3, 3] like `rotation`
    lin_vel: Array  # [3] in the base's frame, like the next
    gyro: Array
    q: Array
    dq: Array

    def at(self, steps: Array, xp: Any) -> "ClipFrames":
        """Between frames, which are control steps. Beyond its ends a clip holds still."""
        steps = xp.clip(steps, 0, len(self.q) - 1)
        before = xp.minimum(steps.astype(int), len(self.q) - 2)

        def between(rows: Array) -> Array:
            rows = xp.asarray(rows)
            share = (steps - before).reshape(steps.shape + (1,) * (rows.ndim - 1))
            return rows[before] + share * (rows[before + 1] - rows[before])

        return ClipFrames(*map(between, self))


def clip_table(clip: Clip) -> Array:
    width = 7 + len(clip.joints) * (1 + clip.has_speeds)
    return np.frombuffer(clip.frames, np.float32).reshape(-1, width)


def clip_seconds(clip: Clip) -> float:
    return (len(clip_table(clip)) - 1) / clip.rate


@functools.lru_cache(16)
def clip_frames(clip: Clip, layout: Layout, dt: float) -> ClipFrames:
    """One for each control step. Speeds that the file lacks are forward differences."""
    position, quat, q, dq = np.split(clip_table(clip), [3, 7, 7 + len(clip.joints)], -1)
    stamps = np.arange(len(q)) / clip.rate
    time = np.minimum(np.arange(int(stamps[-1] / dt + 1e-6) + 1) * dt, stamps[-1])
    order = [clip.joints.index(name) for name in layout.joints]

    def resampled(rows: Array) -> Array:
        return np.column_stack([np.interp(time, stamps, column) for column in rows.T])

    def held(differences: Array) -> Array:
        return np.vstack([differences, differences[-1:]])

    turn = Slerp(stamps, Rotation.from_quat(np.array(quat), scalar_first=True))(time)
    w, _, _, z = turn.as_quat(scalar_first=True).T
    place = resampled(position)
    angles = resampled(q)[:, order]
    speeds = dq if clip.has_speeds else held(np.diff(q, axis=0) * clip.rate)
    frames = ClipFrames(
        position=place,
        rotation=turn.as_matrix(),
        heading=np.unwrap(2 * np.arctan2(z, w)),
        torso=turn.as_matrix() @ _waist(clip, layout, angles, np),
        lin_vel=turn.apply(np.gradient(place, dt, axis=0), inverse=True),
        gyro=held((turn[:-1].inv() * turn[1:]).as_rotvec() / dt),
        q=angles,
        dq=resampled(speeds)[:, order],
    )
    return ClipFrames(*map(f32, frames))


def clip_terms(spec: PolicySpec, layout: Layout, frames: ClipFrames, heading: Array) -> Metrics:
    """What a tracker's terms read. `heading` is the base's, in the clip's frame."""
    order = np.array([layout.joints.index(name) for name in spec.joints])
    return {
        "motion_joint_pos": frames.q[:, order],
        "motion_joint_vel": frames.dq[:, order],
        "clip_torso": frames.torso,
        "heading": heading,
    }


def torso_error(
    clip: Clip, layout: Layout, obs: Array, heading: Array, wanted: Array, xp: Any
) -> Array:
    """[N, 3, 3] the rotation `wanted` of the clip's torso, as the robot's torso sees it."""
    gravity = obs[:, layout.groups["gravity"]]
    up = -gravity / xp.linalg.norm(gravity, axis=-1, keepdims=True)
    # The shortest turn from `up` to the vertical.
    sine = _cross_matrix(xp.cross(up, f32([0, 0, 1])), xp)
    tilt = np.eye(3, dtype=np.float32) + sine + sine @ sine / (1 + up[:, 2:, None] + 1e-6)
    waist = _waist(clip, layout, obs[:, layout.groups["q"]], xp)
    return (_about((0, 0, 1), heading, xp) @ tilt @ waist).swapaxes(1, 2) @ wanted


def squared_angle(rotation: Array, xp: Any) -> Array:
    cosine = (xp.trace(rotation, axis1=-2, axis2=-1) - 1) / 2
    return xp.square(xp.arccos(xp.clip(cosine, -1, 1)))


def _waist(clip: Clip, layout: Layout, q: Array, xp: Any) -> Array:
    rotation = np.eye(3, dtype=np.float32)
    for name, axis in clip.waist:
        rotation = rotation @ _about(axis, q[:, layout.joints.index(name)], xp)
    return rotation


def _about(axis: tuple[float, ...], angle: Array, xp: Any) -> Array:
    """Rodrigues' formula."""
    cross = _cross_matrix(f32(axis), np)
    angle = angle[:, None, None]
    return (
        np.eye(3, dtype=np.float32) + xp.sin(angle) * cross + (1 - xp.cos(angle)) * (cross @ cross)
    )


def _cross_matrix(vector: Array, xp: Any) -> Array:
    return xp.cross(np.eye(3, dtype=np.float32), vector[..., None, :])
