"""Joint angles in the model's terms: in radians, from its zero, and without wraps."""

import numpy as np

from wt_jax.data.logs.commands import NO_TARGET
from wt_jax.data.logs.mapping import LogMapping, short
from wt_jax.data.logs.relations.repairs import listing
from wt_jax.data.logs.signals import Quantity, Signal, Signals
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError, f32

TURN = 2 * np.pi
_ANGLES: tuple[Quantity, ...] = ("q", "target")
_SPEEDS: tuple[Quantity, ...] = ("dq", "dq_target")
_WRAP = 0.5  # rad by which a wrap's jump may differ from a turn, since the joint moves too
_SLACK = 0.3  # rad by which a joint may pass its range


def rescale(signals: Signals, mapping: LogMapping) -> None:
    """By the mapping's `angle_scale` and `angle_offset`."""
    if mapping.angle_scale is None and mapping.angle_offset is None:
        return
    scale = f32(mapping.angle_scale or 1.0)
    offset = f32(mapping.angle_offset or 0.0)
    for key in signals.keys() & {*_ANGLES, *_SPEEDS}:
        time, values = signals[key]
        signals[key] = Signal(time, scale * values + offset * (key in _ANGLES))


def check_radians(signals: Signals, name: str, robot: Robot) -> None:
    for key in (key for key in _ANGLES if key in signals):
        sample = signals[key].values[:: 1 + len(signals[key].time) // 1000]
        too_large = ((np.abs(sample) > 2 * TURN) & (np.abs(sample) < NO_TARGET)).mean(0) > 0.1
        is_limited = np.isfinite(robot.limits).all(1)
        # A joint without limits may go round and round, but not all of them at once.
        too_large &= is_limited | (too_large.mean() > 0.5)
        if not too_large.any():
            continue
        is_sound = _in_range(sample, robot).all(0) & is_limited
        if is_sound.mean() <= 0.5:
            raise UserError(
                f"In {name}, {key} is too large for radians. "
                f'In a mapping file, set units.{key} = "deg".'
            )
        raise _own_unit(name, robot, np.flatnonzero(too_large))


def unwrap(signals: Signals, robot: Robot) -> list[str]:
    """Each angle goes on past a turn, and lies in its joint's range if whole turns can do that.

    Returns notes.
    """
    changed = np.zeros(len(robot.kp), bool)
    for key in _ANGLES:
        time, values = signals[key]
        jumps = np.diff(values, axis=0, prepend=values[:1])
        wraps = np.sign(jumps) * (np.abs(np.abs(jumps) - TURN) < _WRAP)
        turns = np.cumsum(wraps, 0) if wraps.any() else np.zeros(len(robot.kp))
        measured = None if key == "q" else signals["q"].values
        turns += _turns_too_far(values - TURN * turns, robot, measured, wraps.any(0) | changed)
        if turns.any():
            signals[key] = Signal(time, (values - TURN * turns).astype(np.float32))
            changed |= np.atleast_2d(turns).any(0)
    joints = _names(robot, np.flatnonzero(changed))
    return [f"whole turns were taken out of the angles of {listing(joints)}"] * bool(joints)


def _turns_too_far(values: Array, robot: Robot, measured: Array, wrapped: Array) -> Array:
    """[J] from the middle of each range. A target goes with its measured angle."""
    sample = values[:: 1 + len(values) // 1000]
    middle = np.nan_to_num(robot.limits, posinf=0, neginf=0).mean(1)
    reference = middle if measured is None else np.median(measured, 0)
    turns = np.round((np.median(sample, 0) - reference) / TURN)
    is_mended = _in_range(sample - TURN * turns, robot).all(0) & ~_in_range(sample, robot).all(0)
    return turns * (np.abs(turns) == 1) * (is_mended | wrapped)


def _in_range(values: Array, robot: Robot) -> Array:
    low, high = robot.limits.T
    return (values > low - _SLACK) & (values < high + _SLACK)


def _own_unit(name: str, robot: Robot, joints: Array) -> UserError:
    first, *_ = names = _names(robot, joints)
    low, high = np.clip(robot.limits[joints[0]], -np.pi, np.pi)
    return UserError(
        f"In {name}, the angle of {listing(names)} is not in radians, as the other joints' are. "
        "Give its scale and offset in a mapping file. If 0 to 100 is its whole range: "
        f'angle_scale = {{ "{first}" = {(high - low) / 100:.5g} }} and '
        f'angle_offset = {{ "{first}" = {low:.5g} }}.'
    )


def _names(robot: Robot, joints: Array) -> list[str]:
    return [short(robot.layout.joints[joint]) for joint in joints]
