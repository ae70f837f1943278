"""The control steps' boundaries, and what happens between them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wt_jax.data.logs.signals import Signal
from wt_jax.types import Array

SLACK = 1e-5  # s; times this close are the same time
_WINDOW = 15  # command changes over which their jitter is averaged
_OUTSIDE = 10.0  # s; commands this far from any state have no say in the steps
_JITTER = 0.26  # of a control step; a change this near a boundary belongs on it


class StepGrid(NamedTuple):
    time: Array  # [K + 1] the boundaries of K steps
    aligned: bool  # whether the commands change on them

    def nearest(self, moments: Array, dt: float) -> Array:
        """`moments`, with those near a boundary moved onto it if the commands keep the beat."""
        if not self.aligned or len(self.time) < 2:
            return moments
        nearest = self.time[np.searchsorted((self.time[1:] + self.time[:-1]) / 2, moments)]
        return np.where(np.abs(moments - nearest) <= _JITTER * dt, nearest, moments)

    def snap(self, moments: Array, dt: float) -> Array:
        """The times of command changes, with those that keep the beat moved onto it."""
        return np.where(isolated(moments, dt), self.nearest(moments, dt), moments)


def make_grid(start: float, end: float, moments: Array, restarts: Array, dt: float) -> StepGrid:
    """Steps within [start, end], which follow the changes at `moments` if those keep the beat.

    At each of the `restarts` the beat may begin again with another phase.
    """
    moments = moments[(moments > start - _OUTSIDE) & (moments < end + _OUTSIDE)]
    time = _follow(moments, restarts, start, end, dt)
    if time is None:
        return StepGrid(start + dt * np.arange(int((end - start + SLACK) / dt) + 1), False)
    return StepGrid(time[(time >= start - SLACK) & (time <= end + SLACK)], True)


def mean_between(signal: Signal, time: Array, parts: int) -> Array:
    """[K, parts, J] the mean of a signal that holds each value, over equal parts of each step."""
    edges = np.interp(np.arange((len(time) - 1) * parts + 1) / parts, np.arange(len(time)), time)
    first = np.maximum(np.searchsorted(signal.time, edges[:-1] + SLACK, "right") - 1, 0)
    last = np.maximum(np.searchsorted(signal.time, edges[1:] - SLACK, "right") - 1, 0)
    means = signal.values[first]
    mixed = np.flatnonzero(first != last)
    first = first[mixed]
    last = last[mixed]
    begin = edges[mixed]
    end = edges[mixed + 1]
    lengths = np.diff(signal.time)
    for joint, values in enumerate(signal.values.T if len(mixed) else ()):
        area = np.concatenate([[0], np.cumsum(values[:-1] * lengths)])
        until_end = area[last] + values[last] * (end - signal.time[last])
        until_begin = area[first] + values[first] * (begin - signal.time[first])
        means[mixed, joint] = (until_end - until_begin) / (end - begin)
    return means.reshape(len(time) - 1, parts, signal.values.shape[1])


def overlaps(time: Array, starts: Array, ends: Array) -> Array:
    """[K] whether each step meets one of the sorted, disjoint intervals."""
    begun = np.searchsorted(starts, time[1:] - SLACK)
    return begun > np.searchsorted(ends, time[:-1] + SLACK, "right")


def gaps(time: Array, stamps: Array, longest: float, hold: float = 0.0) -> Array:
    """[K] whether each step meets a silence longer than `longest`. A value is good for `hold`."""
    padded = np.concatenate([[-np.inf], stamps, [np.inf]])
    silent = np.flatnonzero(np.diff(padded) > longest + SLACK)
    return overlaps(time, padded[silent] + hold, padded[silent + 1])


def isolated(moments: Array, dt: float) -> Array:
    """Which changes are not part of a faster stream, such as the ramp of a stand-up."""
    apart = np.diff(moments, prepend=-np.inf, append=np.inf) > 0.55 * dt
    return apart[:-1] & apart[1:]


def _follow(moments: Array, restarts: Array, start: float, end: float, dt: float) -> Array | None:
    """Boundaries that follow the changes' drift and not their jitter; None if there is no beat."""
    beats = moments[isolated(moments, dt)]
    if len(beats) < max(1, 0.5 * len(np.unique(moments // dt))):
        return None
    count = np.concatenate([[0], np.cumsum(np.round(np.diff(beats) / dt))])
    phase = beats - beats[0] - count * dt
    runs = np.split(phase, np.unique(np.searchsorted(beats, restarts)))
    smooth = np.concatenate([_smoothed(run) for run in runs if len(run)])
    stretch = np.abs(np.diff(smooth)) / (np.diff(count) * dt)
    jitters = np.percentile(np.abs(phase - smooth), 80) > 0.2 * dt
    drifts = len(stretch) and np.percentile(stretch, 75) > 0.02
    if jitters or drifts:
        return None
    first = np.floor((start - beats[0]) / dt) - 2
    last = count[-1] + np.ceil((end - beats[-1]) / dt) + 2
    steps = np.arange(first, last)
    return beats[0] + steps * dt + np.interp(steps, count, smooth)


def _smoothed(phase: Array) -> Array:
    robust = ndimage.median_filter(phase, _WINDOW, mode="mirror")
    return ndimage.uniform_filter1d(robust, _WINDOW, mode="nearest")
