"""What a walker's sensors read during the kept steps of a log, at the log's own rate."""

import numpy as np

from wt_jax.data.logs.signals import CHUNK, Quantity
from wt_jax.data.logs.states import Sampler
from wt_jax.data.sensors import SensorLog, SensorRun
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, f32

_NEEDED: tuple[Quantity, ...] = ("dq", "quat", "gyro", "accel")


def sensor_runs(
    time: Array, kept: Array, samplers: dict[Quantity, Sampler], robot: Robot
) -> tuple[list[SensorRun], list[str]]:
    """One for each unbroken run of the steps `kept`, whose edges are at `time`; and notes."""
    if not robot.layout.floating or not len(kept):
        return [], []
    if absent := [key for key in _NEEDED if key not in samplers]:
        return [], [f"the base's motion cannot be smoothed without {', '.join(absent)}"]
    runs = []
    for rows in np.split(np.arange(len(kept)), 1 + np.flatnonzero(np.diff(kept) > 1)):
        edges = time[kept[rows[0]] : kept[rows[-1]] + 2]
        runs.append(SensorRun(int(rows[0]), edges, _readings(edges, samplers)))
    return runs, []


def _readings(edges: Array, samplers: dict[Quantity, Sampler]) -> SensorLog:
    """With a row for each new state of the log."""
    stamps = samplers["q"].stamps
    first = max(np.searchsorted(stamps, edges[0], "right") - 1, 0)
    time = stamps[first : np.searchsorted(stamps, edges[-1]) + 1]
    values = {key: _sampled(own, time) for key, own in samplers.items() if key in SensorLog._fields}
    values["quat"] = values["quat"] / np.linalg.norm(values["quat"], axis=-1, keepdims=True)
    return SensorLog(time, **values)  # type: ignore[misc]


def _sampled(sampler: Sampler, time: Array) -> Array:
    """The log's own rows where it can be, and else in chunks, to spare memory."""
    first = np.searchsorted(sampler.signal.time, time[0])
    own = sampler.signal.rows(slice(first, first + len(time)))
    if len(sampler.fresh) == len(sampler.signal.time) and np.array_equal(own.time, time):
        return own.values
    parts = np.split(time, range(CHUNK, len(time), CHUNK))
    return np.concatenate([f32(sampler.at(part)) for part in parts])
