"""The robot's state at the boundaries of the control steps."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.grid import gaps
from wt_jax.data.logs.mapping import Mapping
from wt_jax.data.logs.signals import Quantity, Signal, Signals, changes, usual_interval
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError

DOWN = np.array([0.0, 0.0, -1.0])


class States(NamedTuple):
    obs: Array  # [K + 1, D]; NaN in channels that the log lacks
    missing: Array  # [K] whether the step meets a gap
    turn: Rotation | None  # [K + 1] from the body to the world
    notes: list[str]


class Sampler(NamedTuple):
    """Interpolates between a signal's fresh rows. A repeated row is an old reading under a new time."""

    signal: Signal
    fresh: Array  # row indices
    period: float  # between fresh rows
    unit: bool = False  # rows are quaternions, whose sign is free

    def at(self, time: Array) -> Array:
        place = np.interp(time, self.signal.time[self.fresh], np.arange(len(self.fresh)))
        index = place.astype(int)
        before, after = (
            self.signal.values[self.fresh[np.minimum(i, len(self.fresh) - 1)]]
            for i in (index, index + 1)
        )
        if self.unit:
            after = np.where((before * after).sum(-1, keepdims=True) < 0, -after, after)
        return before + (place - index)[:, None] * (after - before)

    def around(self, time: Array) -> tuple[Array, Array, Array]:
        """The values a row before and a row after `time`, and the time between them. One-sided beside a gap."""
        stamps = self.signal.time[self.fresh]
        sides = []
        for moved in (time - self.period, time + self.period):
            index = np.clip(np.searchsorted(stamps, moved), 1, len(stamps) - 1)
            in_gap = stamps[index] - stamps[index - 1] > 5 * self.period
            sides.append(np.clip(np.where(in_gap, time, moved), stamps[0], stamps[-1]))
        return self.at(sides[0]), self.at(sides[1]), np.maximum(sides[1] - sides[0], 1e-9)[:, None]


def joint_sampler(signals: Signals) -> Sampler:
    """A row is fresh when any joint's angle or speed is new."""
    q, dq = signals["q"], signals.get("dq")
    new = changes(q.values)
    if dq is not None and np.array_equal(dq.time, q.time):
        new |= changes(dq.values)
    return Sampler(q, np.flatnonzero(new), usual_interval(q.time[new]))


def sample_states(
    signals: Signals, joints: Sampler, time: Array, robot: Robot, mapping: Mapping, name: str
) -> States:
    dt, notes = robot.control_dt, []
    samplers = _samplers(signals, joints, robot)
    missing = gaps(time, joints.signal.time[joints.fresh], max(dt, 1.6 * joints.period))
    for sampler in samplers.values():
        missing |= gaps(time, sampler.signal.time, max(dt, 1.6 * sampler.signal.period))
    parts: dict[str, Array] = {key: sampler.at(time) for key, sampler in samplers.items()}
    turn = _rotation(parts["quat"]) if "quat" in parts else None
    for key, frame in (("gyro", mapping.gyro_frame), ("lin_vel", mapping.lin_vel_frame)):
        if key in parts and frame == "world":
            if turn is None:
                raise UserError(
                    f"{name} gives {key} in the world's frame. Add a quaternion, or roll, pitch and yaw."
                )
            parts[key] = turn.apply(parts[key], inverse=True)
    if turn is not None:
        parts["gravity"] = turn.apply(DOWN, inverse=True)
    elif "gravity" in parts:
        parts["gravity"] /= np.maximum(
            np.linalg.norm(parts["gravity"], axis=-1, keepdims=True), 1e-9
        )
    # At the control rate, a difference would give away the next observation.
    if "dq" not in parts and joints.period < 0.55 * dt:
        before, after, span = joints.around(time)
        parts["dq"] = (after - before) / span
        notes.append("dq is not logged, and was derived from q by central differences")
    if "gyro" not in parts and "quat" in samplers and samplers["quat"].period < 0.55 * dt:
        before, after, span = samplers["quat"].around(time)
        parts["gyro"] = (_rotation(before).inv() * _rotation(after)).as_rotvec() / span
        notes.append(
            "gyro is not logged, and was derived from the orientation by central differences"
        )
    obs = np.full((len(time), robot.layout.size), np.nan, np.float32)
    for group, channels in robot.layout.groups.items():
        obs[:, channels] = parts.get(group, np.nan)
    return States(obs, missing, turn, notes)


def _samplers(signals: Signals, joints: Sampler, robot: Robot) -> dict[Quantity, Sampler]:
    found: dict[Quantity, Sampler] = {"q": joints}
    signals = {key: signal for key, signal in signals.items() if key != "quat"} | _orientation(
        signals
    )
    base: tuple[Quantity, ...] = (
        "quat" if "quat" in signals else "gravity",
        "gyro",
        "lin_vel",
        "height",
    )
    for key in ("dq", *(base if robot.layout.floating else ())):
        # Loggers fill what they cannot measure with zeros.
        if key in signals and signals[key].values.any():
            signal = signals[key]
            if key == "dq" and np.array_equal(signal.time, joints.signal.time):
                found[key] = joints._replace(signal=signal)
            else:
                fresh = _fresh(signal, robot.control_dt)
                found[key] = Sampler(
                    signal, fresh, usual_interval(signal.time[fresh]), key == "quat"
                )
    return found


def _fresh(signal: Signal, dt: float) -> Array:
    """The new rows, and all rows of a value that lasts: an IMU at rest may truly be constant."""
    new = changes(signal.values)
    lasts = np.diff(signal.time[new], append=signal.time[-1]) > 2.5 * dt
    return np.flatnonzero(new | lasts[np.cumsum(new) - 1])


def _orientation(signals: Signals) -> Signals:
    """The usable quaternions, from whichever form the log has."""
    if (
        "quat" in signals
        and (usable := np.linalg.norm(signals["quat"].values, axis=-1) > 0.5).any()
    ):
        return {"quat": signals["quat"].rows(usable)}
    if "rpy" in signals:
        quats = Rotation.from_euler("xyz", signals["rpy"].values).as_quat(scalar_first=True)
        return {"quat": Signal(signals["rpy"].time, quats.astype(np.float32))}
    return {}


def _rotation(quat: Array) -> Rotation:
    return Rotation.from_quat(quat, scalar_first=True)
