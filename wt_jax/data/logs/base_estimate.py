"""Where an estimator of the base's velocity and height meets the logs, at their own rate."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from wt_jax.data.logs.signals import Quantity, Signals
from wt_jax.data.logs.states import Sampler, base_samplers
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError

_NEEDED: tuple[Quantity, ...] = ("dq", "quat", "gyro", "accel")
_BLOCK = 60_000  # rows given at once, besides the margins; this bounds the memory
_MARGIN = 1_000


class SensorReadings(NamedTuple):
    """A stretch of kept steps with no gap, with a row for each new state of the log."""

    time: Array  # [T] s
    q: Array  # [T, J] rad
    dq: Array  # [T, J] rad/s
    quat: Array  # [T, 4] w x y z, from the IMU's frame to the world's
    gyro: Array  # [T, 3] rad/s in the IMU's frame
    accel: Array  # [T, 3] m/s² in the IMU's frame: +9.81 upward at rest
    foot_force: Array | None  # [T, feet] in the sensor's own unit, in the description's order
    torque: Array | None  # [T, J] N m


class BaseEstimate(Protocol):
    @property
    def lin_vel(self) -> Array:
        """[T, 3] m/s in the base's frame."""

    @property
    def height(self) -> Array:
        """[T] m."""


BaseEstimator = Callable[[SensorReadings], BaseEstimate]


def fill_base(
    obs: Array,
    time: Array,
    kept: Array,
    signals: Signals,
    joints: Sampler,
    robot: Robot,
    estimator: BaseEstimator,
) -> tuple[list[str], list[str]]:
    """Fills in `obs` [K + 1, D] at both ends of the steps `kept`. Gives notes and warnings."""
    groups = robot.layout.groups
    if not robot.layout.floating or not len(kept):
        return [], []
    lacking = [key for key in ("lin_vel", "height") if np.isnan(obs[:, groups[key]]).all()]
    if not lacking:
        return [], []
    samplers = base_samplers(signals, joints, robot)
    if absent := [key for key in _NEEDED if key not in samplers]:
        return [f"the base's motion cannot be smoothed without {', '.join(absent)}"], []
    estimates = np.full((len(time), 4), np.nan, np.float32)
    try:
        for steps in np.split(kept, 1 + np.flatnonzero(np.diff(kept) > 1)):
            edges = slice(steps[0], steps[-1] + 2)
            estimates[edges] = _estimate(time[edges], samplers, estimator)
    except UserError as error:
        return [], [f"the base's motion was not estimated: {str(error).rstrip('.')}"]
    for key, values in (("lin_vel", estimates[:, :3]), ("height", estimates[:, 3:])):
        if key in lacking:
            obs[:, groups[key]] = values
    return [f"estimated from the robot's own sensors: {', '.join(lacking)}"], []


def _estimate(time: Array, samplers: dict[Quantity, Sampler], estimator: BaseEstimator) -> Array:
    """[len(time), 4] the velocity and the height."""
    stamps = samplers["q"].stamps
    first = max(np.searchsorted(stamps, time[0], "right") - 1, 0)
    stamps = stamps[first : np.searchsorted(stamps, time[-1]) + 1]
    parts = []
    for start in range(0, len(stamps), _BLOCK):
        lead = min(start, _MARGIN)
        found = estimator(_readings(stamps[start - lead : start + _BLOCK + _MARGIN], samplers))
        parts.append(np.column_stack([found.lin_vel, found.height])[lead:][:_BLOCK])
    return np.stack([np.interp(time, stamps, column) for column in np.concatenate(parts).T], -1)


def _readings(time: Array, samplers: dict[Quantity, Sampler]) -> SensorReadings:
    values: dict[str, Array] = dict.fromkeys(SensorReadings._fields)
    values |= {key: sampler.at(time) for key, sampler in samplers.items() if key in values}
    values["quat"] /= np.linalg.norm(values["quat"], axis=-1, keepdims=True)
    return SensorReadings(**values | {"time": time})
