"""What every reader gives: quantities on their own clocks, in SI units and the model's order."""

from typing import Literal, NamedTuple

import numpy as np

from wt_jax.types import Array, UserError

CHUNK = 20_000  # rows decoded at once
REORDERING = 0.05  # s; a row stamped further back than this means that the clock stepped back

Quantity = Literal[
    "q",
    "dq",
    "torque",  # the motors' own estimate
    "target",
    "action",
    "ctrl",  # MuJoCo's, which may be targets or torques
    "kp",
    "kd",
    "dq_target",
    "feedforward",
    "quat",  # w x y z
    "rpy",
    "gravity",
    "gyro",
    "world_gyro",
    "accel",  # specific force in the IMU's frame: +9.81 upward at rest
    "foot_force",  # one a foot, in the order of the description's feet and the sensor's own unit
    "lin_vel",
    "world_lin_vel",
    "height",
    "goal",
]
# A transition needs none of these, so a fault in them costs the quantity and not the log.
AUXILIARY: tuple[Quantity, ...] = ("torque", "accel", "foot_force")
# These seldom change and hold until they do, so only the ends of each run of equal rows are kept.
_SETTINGS = ("kp", "kd", "dq_target", "feedforward", "goal")
# A larger value is damage. Unitree's SDK sends 2.146e9 for "no target".
_LARGEST = {"target": 1e12, "dq_target": 1e12}


class UnreadableLog(UserError):
    """A log that gives nothing. Among other logs it is skipped and named."""


class Signal(NamedTuple):
    time: Array  # [T] s, float64
    values: Array  # [T, K] float32, finite

    @property
    def period(self) -> float:
        return usual_interval(self.time)

    def held(self, time: Array) -> Array:
        """The last value given at or before each `time`; the first value before that."""
        return self.values[np.maximum(np.searchsorted(self.time, time, "right") - 1, 0)]

    def rows(self, index: Array) -> "Signal":
        return Signal(self.time[index], self.values[index])


Signals = dict[Quantity, Signal]


class LogContents(NamedTuple):
    """What a file holds of one recording."""

    signals: Signals
    incomplete: int = 0  # rows that lack their time, or part of a quantity
    blank: tuple[Quantity, ...] = ()  # quantities that have columns, and no row of numbers
    topics: tuple[str, ...] = ()  # those read from a bag
    self_described: bool = False  # whether the format leaves nothing for a mapping to say
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class SignalBuffer:
    """Gathers signals chunk by chunk, without the rows that lack a value."""

    def __init__(self) -> None:
        # A bytearray grows in place, where joining arrays would hold a long log twice.
        self._buffers: dict[Quantity, tuple[bytearray, bytearray]] = {}

    def add(self, quantity: Quantity, time: Array, values: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.asarray(values, np.float32)
        keep = are_numbers(quantity, values) & np.isfinite(time)
        if quantity in _SETTINGS:
            new = changes(values)
            keep &= new | np.append(new[1:], True)
        # Loggers fill what they cannot measure with zeros.
        is_unproven = quantity in AUXILIARY and quantity not in self._buffers
        if not keep.any() or (is_unproven and not values[keep].any()):
            return
        times, rows = self._buffers.setdefault(quantity, (bytearray(), bytearray()))
        times.extend(time[keep].astype(float).tobytes())
        rows.extend(values[keep].tobytes())

    def finish(self) -> Signals:
        signals: Signals = {}
        for quantity, (times, rows) in self._buffers.items():
            time = np.frombuffer(times)
            signals[quantity] = Signal(time, np.frombuffer(rows, np.float32).reshape(len(time), -1))
        self._buffers.clear()
        return signals


def are_numbers(quantity: Quantity, values: Array) -> Array:
    """[T] whether each row is whole, and of a size that a robot can have."""
    return (np.abs(values) < _LARGEST.get(quantity, 1e6)).all(-1)


def changes(values: Array) -> Array:
    """[T] whether each row differs from the one before. The first does."""
    new = np.ones(len(values), bool)
    new[1:] = (values[1:] != values[:-1]).any(-1)
    return new


def usual_interval(time: Array) -> float:
    """The mean time between rows, with pauses left out."""
    intervals = np.diff(time)
    if not len(intervals):
        return 0.0
    rank = 3 * len(intervals) // 4
    return float(intervals[intervals <= 3 * np.partition(intervals, rank)[rank]].mean())
