"""A walker's sensors at their own rate, and where an estimator of its base meets them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from wt_jax.types import Array, Layout, Transitions

BLOCK = 60_000  # rows that are estimated at once, besides the margins; this bounds the memory
MARGIN = 1_000


class SensorLog(NamedTuple):
    """One recording without gaps, at a near-uniform rate of 50 to 1000 Hz."""

    time: np.ndarray  # [T] s
    q: np.ndarray  # [T, J] rad
    dq: np.ndarray  # [T, J] rad/s
    quat: np.ndarray  # [T, 4] from the IMU's frame to the world's
    gyro: np.ndarray  # [T, 3] rad/s in the IMU's frame
    accel: np.ndarray  # [T, 3] m/s² in the IMU's frame, with gravity: +9.81 upward at rest
    foot_force: np.ndarray | None = None  # [T, feet] in any unit, with any offset
    torque: np.ndarray | None = None  # [T, J] N m
    accel_is_mean: bool = False  # over the time since the row before, and not of an instant

    @property
    def dt(self) -> float:
        """The mean period, since time stamps jitter more than sensors' clocks do."""
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)

    def rows(self, start: int, stop: int) -> "SensorLog":
        signals = self.signals().items()
        cut: dict[str, Any] = {name: np.asarray(x[start:stop], np.float64) for name, x in signals}
        return self._replace(**cut)

    def signals(self) -> dict[str, Any]:
        return {name: x for name, x in self._asdict().items() if isinstance(x, np.ndarray)}


class SensorRun(NamedTuple):
    """Consecutive transitions, and what the sensors read during them."""

    first_row: int
    edges: Array  # [transitions + 1] s, when each begins and the last ends
    log: SensorLog


class BaseEstimate(Protocol):
    @property
    def lin_vel(self) -> Array:
        """[T, 3] m/s in the base's frame."""

    @property
    def height(self) -> Array:
        """[T] m."""


BaseEstimator = Callable[[SensorLog], BaseEstimate]


def with_base(
    layout: Layout, data: Transitions, runs: list[SensorRun], estimator: BaseEstimator
) -> Transitions:
    """`data` with estimates where its base's velocity or height is unknown."""
    obs = data.obs.copy()
    next_obs = data.next_obs.copy()
    for run in runs:
        rows = slice(run.first_row, run.first_row + len(run.edges) - 1)
        ends = obs[rows, layout.sensed :], next_obs[rows, layout.sensed :]
        if np.isfinite(ends).all():
            continue
        estimates = _estimate(run, estimator)
        np.copyto(ends[0], estimates[:-1], where=np.isnan(ends[0]))
        np.copyto(ends[1], estimates[1:], where=np.isnan(ends[1]))
    return data._replace(obs=obs, next_obs=next_obs)


def _estimate(run: SensorRun, estimator: BaseEstimator) -> Array:
    """[edges, 4] the velocity and the height."""
    parts = []
    for start in range(0, len(run.log.time), BLOCK):
        lead = min(start, MARGIN)
        found = estimator(run.log.rows(start - lead, start + BLOCK + MARGIN))
        parts.append(np.column_stack([found.lin_vel, found.height])[lead:][:BLOCK])
    columns = np.concatenate(parts).T
    return np.stack([np.interp(run.edges, run.log.time, column) for column in columns], -1)
