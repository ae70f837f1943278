"""The robot's state at the boundaries of the control steps."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.grid import gaps
from wt_jax.data.logs.signals import AUXILIARY, Quantity, Signal, Signals, changes, usual_interval
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError

DOWN = np.array([0.0, 0.0, -1.0])
_COARSE = 5e-4  # rad. A hobby servo's tick is 1.5e-3 or more.
_ROUNDING = 3e-6  # rad, of float32
_SAMPLE = 20_000  # rows
_CREEP = 3.5  # ticks of the encoder from one row to the next
_FASTEST = 10.0  # rad/s, just after a rest
_IN_WORLD: dict[Quantity, Quantity] = {"gyro": "world_gyro", "lin_vel": "world_lin_vel"}


class SampledStates(NamedTuple):
    obs: Array  # [K + 1, D]; NaN in channels that the log lacks
    notes: list[str]
    estimated: Array  # [D] the channels that are filled in, and must not be scored


class Sampler(NamedTuple):
    """Interpolates between a signal's fresh rows. A repeated row is an old reading."""

    signal: Signal
    fresh: Array  # row indices
    stamps: Array  # their times
    period: float  # between them
    unit: bool = False  # rows are quaternions, whose sign is free

    @classmethod
    def over(cls, signal: Signal, fresh: Array, unit: bool = False) -> "Sampler":
        stamps = signal.time if len(fresh) == len(signal.time) else signal.time[fresh]
        return cls(signal, fresh, stamps, usual_interval(stamps), unit)

    def at(self, time: Array) -> Array:
        place = np.interp(time, self.stamps, np.arange(len(self.fresh)))
        index = place.astype(int)
        before = self.signal.values[self.fresh[index]].astype(float)
        after = self.signal.values[self.fresh[np.minimum(index + 1, len(self.fresh) - 1)]]
        if self.unit:
            after = np.where((before * after).sum(-1, keepdims=True) < 0, -after, after)
        return before + (place - index)[:, None] * (after - before)

    def around(self, time: Array) -> tuple[Array, Array, Array]:
        """The values a row before and after `time`, and the time between. One-sided at a gap."""
        stamps = self.stamps
        sides = []
        for moved in (time - self.period, time + self.period):
            index = np.clip(np.searchsorted(stamps, moved), 1, len(stamps) - 1)
            in_gap = stamps[index] - stamps[index - 1] > 5 * self.period
            sides.append(np.clip(np.where(in_gap, time, moved), stamps[0], stamps[-1]))
        return self.at(sides[0]), self.at(sides[1]), np.maximum(sides[1] - sides[0], 1e-9)[:, None]


def joint_sampler(signals: Signals, robot: Robot) -> Sampler:
    """A row is fresh when any joint's angle or speed is new, or when an arm rests."""
    q = signals["q"]
    new = changes(q.values)
    if not robot.layout.floating:
        new |= _resting(q, new)
    if "dq" in signals and np.array_equal(signals["dq"].time, q.time):
        new |= changes(signals["dq"].values)
    return Sampler.over(q, np.flatnonzero(new))


def _resting(q: Signal, new: Array) -> Array:
    """[T] the repeats that are true readings, of an encoder too coarse to show any noise.

    A joint creeps into a rest or out of it. Around an old reading, it moves on both sides.
    """
    steps = np.abs(np.diff(q.values[new], axis=0))
    if not steps.any():
        return new
    largest = steps.max(-1)
    into = np.append(0, largest)
    out = np.append(largest, 0)
    creep = _CREEP * _tick(q.values[new][:_SAMPLE])
    is_rest = (np.minimum(into, out) <= creep) & (out <= _FASTEST * q.period)
    return is_rest[np.cumsum(new) - 1]


def _is_coarse(joints: Sampler) -> bool:
    """Whether the encoders' ticks are so wide that a speed made from them is only a guess."""
    angles = joints.signal.values[joints.fresh[:_SAMPLE]]
    return bool((np.diff(angles, axis=0) == 0).mean() > 0.005 and _tick(angles) >= _COARSE)


def _tick(angles: Array) -> float:
    """The spacing of the values that occur. A joint that never slows takes no step so small."""
    spacings = np.diff(np.sort(angles, axis=0), axis=0)
    spacings = spacings[spacings > _ROUNDING]
    return float(np.quantile(spacings, 0.05)) if spacings.size else 0.0


def standardise(signals: Signals, names: ColumnNames, name: str) -> None:
    """Renames what is in the world's frame, and leaves usable quaternions as the orientation."""
    orientation = _orientation(signals)
    for form in ("quat", "rpy"):
        signals.pop(form, None)
    signals |= orientation
    for key, in_world in _IN_WORLD.items():
        if key in signals and getattr(names.mapping, f"{key}_frame") == "world":
            signals[in_world] = signals.pop(key)
        is_needed = key not in signals and in_world in signals and signals[in_world].values.any()
        if is_needed and not orientation and names.robot.layout.floating:
            raise UserError(
                f"{name} gives {key} in the world's frame. "
                "Add a quaternion, or roll, pitch and yaw."
            )


def missing_steps(samplers: dict[Quantity, Sampler], time: Array, dt: float) -> Array:
    """[K] whether each step meets a gap."""
    joints = samplers["q"]
    missing = gaps(time, joints.stamps, max(dt, 1.6 * joints.period))
    for key, sampler in samplers.items():
        if key not in AUXILIARY:
            missing |= gaps(time, sampler.signal.time, max(dt, 1.6 * sampler.signal.period))
    return missing


def sample_states(samplers: dict[Quantity, Sampler], time: Array, robot: Robot) -> SampledStates:
    dt = robot.control_dt
    parts: dict[str, Array] = {
        key: sampler.at(time) for key, sampler in samplers.items() if key not in AUXILIARY
    }
    turn = _rotation(parts["quat"]) if "quat" in parts else None
    for key, in_world in _IN_WORLD.items():
        if in_world in parts and key not in parts and turn is not None:
            parts[key] = turn.apply(parts[in_world], inverse=True)
    if turn is not None:
        parts["gravity"] = turn.apply(DOWN, inverse=True)
    elif "gravity" in parts:
        length = np.linalg.norm(parts["gravity"], axis=-1, keepdims=True)
        parts["gravity"] /= np.maximum(length, 1e-9)
    notes = _derive_rates(parts, samplers, time, robot)
    obs = np.full((len(time), robot.layout.size), np.nan, np.float32)
    with np.errstate(over="ignore"):
        for group, channels in robot.layout.groups.items():
            obs[:, channels] = parts.get(group, np.nan)
    estimated = np.zeros(robot.layout.size, bool)
    is_derived = "dq" not in samplers and not _is_fast(samplers["q"], dt)
    is_coarse = not robot.layout.floating and _is_coarse(samplers["q"])
    estimated[robot.layout.groups["dq"]] = is_derived or is_coarse
    return SampledStates(obs, notes, estimated)


def base_samplers(signals: Signals, joints: Sampler, robot: Robot) -> dict[Quantity, Sampler]:
    """Of the measured states, and the auxiliary quantities that last as long as the joints'."""
    samplers = _samplers(signals, joints, robot)
    for key in AUXILIARY:
        if key in signals and np.ptp(signals[key].time) > 0.5 * np.ptp(joints.stamps):
            signal = signals[key]
            samplers[key] = Sampler.over(signal, np.arange(len(signal.time)))
    return samplers


def _derive_rates(
    parts: dict[str, Array], samplers: dict[Quantity, Sampler], time: Array, robot: Robot
) -> list[str]:
    """A walker's only from a fast log. An arm is fitted over windows, which need just a start."""
    dt = robot.control_dt
    notes = []
    if "dq" not in parts and (_is_fast(samplers["q"], dt) or not robot.layout.floating):
        before, after, span = samplers["q"].around(time)
        parts["dq"] = (after - before) / span
        notes.append("dq was derived from q by central differences")
    if "gyro" not in parts and "quat" in samplers and _is_fast(samplers["quat"], dt):
        before, after, span = samplers["quat"].around(time)
        parts["gyro"] = (_rotation(before).inv() * _rotation(after)).as_rotvec() / span
        notes.append("gyro was derived from the orientation by central differences")
    return notes


def _is_fast(sampler: Sampler, dt: float) -> bool:
    """At the control rate, a difference would give away the next state."""
    return sampler.period < 0.55 * dt


def _samplers(signals: Signals, joints: Sampler, robot: Robot) -> dict[Quantity, Sampler]:
    found: dict[Quantity, Sampler] = {"q": joints}
    wanted: list[Quantity] = ["dq"]
    if robot.layout.floating:
        wanted += ["quat" if "quat" in signals else "gravity", "height"]
        wanted += [key if key in signals else in_world for key, in_world in _IN_WORLD.items()]
    for key in wanted:
        # Loggers fill what they cannot measure with zeros.
        if key not in signals or not signals[key].values.any():
            continue
        signal = signals[key]
        if key == "dq" and np.array_equal(signal.time, joints.signal.time):
            found[key] = joints._replace(signal=signal)
        else:
            found[key] = Sampler.over(signal, _fresh(signal, robot.control_dt), key == "quat")
    return found


def _fresh(signal: Signal, dt: float) -> Array:
    """The new rows, and all rows of a value that lasts: an IMU at rest may truly be constant."""
    new = changes(signal.values)
    lasts = np.diff(signal.time[new], append=signal.time[-1]) > 2.5 * dt
    return np.flatnonzero(new | lasts[np.cumsum(new) - 1])


def _orientation(signals: Signals) -> Signals:
    """The usable quaternions, from whichever form the log has."""
    if "quat" in signals:
        size = np.abs(signals["quat"].values).max(-1)
        usable = (size > 0.25) & (size < 1e6)
        if usable.any():
            return {"quat": signals["quat"] if usable.all() else signals["quat"].rows(usable)}
    if "rpy" in signals:
        quats = Rotation.from_euler("xyz", signals["rpy"].values).as_quat(scalar_first=True)
        return {"quat": Signal(signals["rpy"].time, quats.astype(np.float32))}
    return {}


def _rotation(quat: Array) -> Rotation:
    return Rotation.from_quat(quat, scalar_first=True)
