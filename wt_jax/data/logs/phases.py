"""When the commands were not the policy's: a passive robot, a stand-up, or a second publisher."""

from typing import NamedTuple

import numpy as np

from wt_jax.data.logs.grid import isolated
from wt_jax.data.logs.signals import CHUNK, Signal
from wt_jax.types import Array

_RUN = 5  # changes in a row that make a beat, a ramp or a clash
_REVERSALS = 3  # of one joint's target in a stand-up, which goes through a few poses
_STILL = 1e-5  # rad
_CLASH = 0.25  # s; a second publisher counts as gone after this long


class Spans(NamedTuple):
    """Sorted, disjoint intervals of time."""

    starts: Array
    ends: Array

    def contain(self, moments: Array) -> Array:
        begun = np.searchsorted(self.starts, moments, "right")
        return begun > np.searchsorted(self.ends, moments, "right")


def spans_where(time: Array, holds: Array) -> Spans:
    """`holds[i]` is true from `time[i]` to the next time, or for ever."""
    edges = np.diff(holds.astype(np.int8), prepend=0, append=0)
    time = np.append(time, np.inf)
    return Spans(time[edges > 0], time[edges < 0])


def stand_ups(target: Signal, kp: Signal, kd: Signal, dt: float, floating: bool) -> Spans:
    """Where a controller moves to a pose and holds it, before or between the runs of a policy.

    Each setting of the gains is judged up to the policy's first beat in it. That lead-in is a
    stand-up if its targets only ramp or hold, and a policy runs somewhere in the recording or
    the robot was passive just before. `target` holds only changes.
    """
    starts = np.union1d(kp.time, kd.time)
    powered = kp.held(starts).any(-1)
    starts[0] = min(starts[0], target.time[0])
    ends = np.append(starts[1:], np.inf)
    beats = np.append(target.time[_on_beat(target, dt, floating)], np.inf)
    has_policy = len(beats) > 1
    lead_ends = np.minimum(beats[np.searchsorted(beats, starts)], ends)
    first = np.searchsorted(target.time, starts)
    last = np.searchsorted(target.time, lead_ends)
    moves = last - first >= _RUN
    follows_passive = np.append(False, ~powered[:-1])
    found = powered & (moves | (lead_ends == ends))
    found &= has_policy | (floating & follows_passive & moves)
    for index in np.flatnonzero(found & moves):
        found[index] = _is_ramp(target.values[first[index] : last[index]])
    return Spans(starts[found], lead_ends[found])


def clashes(target: Signal, dt: float) -> Spans:
    """Where the targets jump away and back again within a control step, time after time."""
    starts = range(0, len(target.time) - 2, CHUNK)
    parts = [at + _spikes(target.rows(slice(at, at + CHUNK + 2)), dt) for at in starts]
    spikes = np.concatenate([np.zeros(0, int), *parts])
    groups = np.split(spikes, 1 + np.flatnonzero(np.diff(target.time[spikes]) > _CLASH))
    # Noise on the targets makes a spike now and then too.
    groups = [g for g in groups if len(g) >= _RUN and len(g) > 0.03 * (g[-1] - g[0])]
    return Spans(
        np.array([target.time[group[0] - 1] for group in groups]),
        np.array([target.time[group[-1] + 1] + dt for group in groups]),
    )


def _on_beat(target: Signal, dt: float, floating: bool) -> Array:
    """Which changes belong to a run at the control rate. A walker's policy is never a ramp."""
    candidates = np.flatnonzero(isolated(target.time, dt))
    if floating and len(candidates) > 2:
        steps = np.diff(target.values[candidates], axis=0)
        bends = np.abs(np.diff(steps, axis=0)).max(-1)
        straight = bends < 0.002 * np.abs(steps[1:]).max(-1) + 0.1 * _STILL
        on_a_line = np.convolve(straight, np.ones(3)) > 0
        candidates = candidates[~on_a_line]
    run = np.cumsum(np.diff(target.time[candidates], prepend=-np.inf) > 2.5 * dt)
    on_beat = np.zeros(len(target.time), bool)
    on_beat[candidates] = np.bincount(run)[run] >= _RUN
    return on_beat


def _is_ramp(targets: Array) -> bool:
    for joint in targets.T:
        steps = np.diff(joint)
        rises = steps[np.abs(steps) > _STILL] > 0
        if (rises[1:] != rises[:-1]).sum() > _REVERSALS:
            return False
    return True


def _spikes(target: Signal, dt: float) -> Array:
    """The indices of values that lie far from both neighbours, which lie near each other."""
    steps = np.diff(target.values, axis=0)
    lengths = np.linalg.norm(steps, axis=-1)
    across = np.linalg.norm(steps[1:] + steps[:-1], axis=-1)
    returns = across < 0.5 * np.minimum(lengths[1:], lengths[:-1])
    is_quick = target.time[2:] - target.time[:-2] < 1.5 * dt
    is_broad = (np.abs(steps[1:]) > 0.01).mean(-1) >= 0.5
    return 1 + np.flatnonzero(returns & is_quick & is_broad)
