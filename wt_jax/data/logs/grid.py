"""The control steps' boundaries, and what happens between them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wt_jax.data.logs.signals import Signal
from wt_jax.types import Array

SLACK = 1e-5  # s; times this close are the same time
_WINDOW = 15  # command changes over which their jitter is averaged
_JITTER = 0.26  # of a control step; a change this near a boundary belongs on it


class Grid(NamedTuple):
    time: Array  # [K + 1] the boundaries of K steps
    aligned: bool  # whether the commands change on them

    def snap(self, moments: Array, dt: float) -> Array:
        """The times of command changes, with those that keep the beat moved onto it."""
        if not self.aligned or len(self.time) < 2:
            return moments
        nearest = self.time[np.searchsorted((self.time[1:] + self.time[:-1]) / 2, moments)]
        return np.where(
            _isolated(moments, dt) & (np.abs(moments - nearest) <= _JITTER * dt), nearest, moments
        )


def make_grid(start: float, end: float, moments: Array, dt: float) -> Grid:
    """Steps within [start, end] that follow the command changes at `moments` if those come at the control rate."""
    time = _follow(moments, start, end, dt)
    if time is None:
        return Grid(start + dt * np.arange(int((end - start + SLACK) / dt) + 1), False)
    return Grid(time[(time >= start - SLACK) & (time <= end + SLACK)], True)


def mean_between(signal: Signal, time: Array, parts: int) -> Array:
    """[K, parts, J] the mean of a signal that holds each value, over equal parts of every step."""
    edges = np.interp(np.arange((len(time) - 1) * parts + 1) / parts, np.arange(len(time)), time)
    first = np.maximum(np.searchsorted(signal.time, edges[:-1] + SLACK, "right") - 1, 0)
    last = np.maximum(np.searchsorted(signal.time, edges[1:] - SLACK, "right") - 1, 0)
    means, mixed = signal.values[first], np.flatnonzero(first != last)
    first, last, begin, end = first[mixed], last[mixed], edges[mixed], edges[mixed + 1]
    lengths = np.diff(signal.time)
    for joint, values in enumerate(signal.values.T if len(mixed) else ()):
        area = np.concatenate([[0], np.cumsum(values[:-1] * lengths)])
        until_end = area[last] + values[last] * (end - signal.time[last])
        until_begin = area[first] + values[first] * (begin - signal.time[first])
        means[mixed, joint] = (until_end - until_begin) / (end - begin)
    return means.reshape(len(time) - 1, parts, signal.values.shape[1])


def overlaps(time: Array, starts: Array, ends: Array) -> Array:
    """[K] whether each step meets one of the sorted, disjoint intervals."""
    return np.searchsorted(starts, time[1:] - SLACK) > np.searchsorted(
        ends, time[:-1] + SLACK, "right"
    )


def gaps(time: Array, stamps: Array, longest: float, hold: float = 0.0) -> Array:
    """[K] whether each step meets a silence longer than `longest`. A value is good for `hold` after its stamp."""
    padded = np.concatenate([[-np.inf], stamps, [np.inf]])
    silent = np.flatnonzero(np.diff(padded) > longest + SLACK)
    return overlaps(time, padded[silent] + hold, padded[silent + 1])


def _isolated(moments: Array, dt: float) -> Array:
    """Which changes are not part of a faster stream, such as the ramp on which a robot stands up."""
    apart = np.diff(moments, prepend=-np.inf, append=np.inf) > 0.55 * dt
    return apart[:-1] & apart[1:]


def _follow(moments: Array, start: float, end: float, dt: float) -> Array | None:
    """Boundaries that follow the drift of the changes and not their jitter; None if the changes keep no beat."""
    beats = moments[_isolated(moments, dt)]
    if len(beats) < max(1, 0.5 * len(np.unique(moments // dt))):
        return None
    count = np.concatenate([[0], np.cumsum(np.round(np.diff(beats) / dt))])
    phase = beats - beats[0] - count * dt
    smooth = ndimage.uniform_filter1d(
        ndimage.median_filter(phase, _WINDOW, mode="mirror"), _WINDOW, mode="nearest"
    )
    stretch = np.abs(np.diff(smooth)) / (np.diff(count) * dt)
    if np.percentile(np.abs(phase - smooth), 80) > 0.2 * dt or (
        len(stretch) and np.percentile(stretch, 75) > 0.02
    ):
        return None
    steps = np.arange(
        np.floor((start - beats[0]) / dt) - 2, count[-1] + np.ceil((end - beats[-1]) / dt) + 2
    )
    return beats[0] + steps * dt + np.interp(steps, count, smooth)
