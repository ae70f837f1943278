"""A clip as the robot's own controller plays it. It is the check of `policy.clips`."""

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.policy.clips import clip_table
from wt_jax.types import Array, Clip


class ClipPlayer:
    """Joints are in the SDK's order. It is made as the controller takes over."""

    def __init__(self, clip: Clip, motors: tuple[str, ...], quat: Array, q: Array) -> None:
        table = clip_table(clip).astype(float)
        columns = 7 + np.array([clip.joints.index(name) for name in motors])
        self._rate = clip.rate
        self._waist = [(motors.index(name), np.array(axis)) for name, axis in clip.waist]
        self._bases = Rotation.from_quat(table[:, 3:7], scalar_first=True)
        self._angles = table[:, columns]
        differences = np.diff(self._angles, axis=0) * clip.rate
        self._speeds = table[:, columns + len(motors)] if clip.has_speeds else differences
        yaws = [turn.as_euler("ZYX")[0] for turn in (self._torso(_turn(quat), q), self._bases[0])]
        self._to_world = Rotation.from_euler("z", yaws[0] - yaws[1])

    def angles(self, time: float) -> Array:
        return self._between(self._angles, time)

    def speeds(self, time: float) -> Array:
        return self._between(self._speeds, time)

    def torso_error(self, time: float, quat: Array, q: Array) -> Rotation:
        """From the robot's torso to the clip's."""
        before, share = self._place(time, len(self._angles))
        first, second = self._bases[before], self._bases[before + 1]
        base = first * (first.inv() * second) ** share
        wanted = self._to_world * self._torso(base, self.angles(time))
        return self._torso(_turn(quat), q).inv() * wanted

    def _torso(self, base: Rotation, q: Array) -> Rotation:
        for motor, axis in self._waist:
            base = base * Rotation.from_rotvec(q[motor] * axis)
        return base

    def _between(self, rows: Array, time: float) -> Array:
        before, share = self._place(time, len(rows))
        return (1 - share) * rows[before] + share * rows[before + 1]

    def _place(self, time: float, frames: int) -> tuple[int, float]:
        frame = min(max(time * self._rate, 0), frames - 1)
        before = min(int(frame), frames - 2)
        return before, frame - before


def _turn(quat: Array) -> Rotation:
    return Rotation.from_quat(quat, scalar_first=True)
