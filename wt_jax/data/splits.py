"""Choosing rows of transitions: unbroken stretches, and those to hold out."""

import numpy as np

from wt_jax.types import Array, Transitions, UserError, take

STRETCH = 64  # control steps that are held out together


def follows(data: Transitions) -> Array:
    """[N] whether a transition starts where the one before it ended."""
    return np.r_[False, (np.diff(data.recording) == 0) & (np.diff(data.step) == 1)]


def hold_out(data: Transitions, share: float, seed: int, in_stretches: bool = False) -> Array:
    """[N] which transitions to hold out: whole recordings, or stretches from all of them."""
    names = np.unique(data.recording)
    count = len(data.step)
    if count < 20:
        raise UserError(f"There are only {count} usable transitions. Record for longer.")
    random = np.random.default_rng(seed)
    period = round(STRETCH / share)
    if in_stretches and count >= period:
        return (np.arange(count) + random.integers(period)) % period < STRETCH
    if in_stretches or len(names) == 1:
        return np.arange(count) >= count - max(2, round(share * count))
    chosen = int(np.clip(round(share * len(names)), 1, len(names) - 1))
    return np.isin(data.recording, random.permutation(names)[:chosen])


def earlier_rows(data: Transitions, rows: Array, steps: int) -> Array:
    """[..., steps] the rows that lead up to each of `rows`, and itself last.

    Where the recording began less long ago, its first row is repeated.
    """
    every = np.arange(len(data.step))
    first = np.maximum.accumulate(np.where(follows(data), 0, every))
    return np.maximum(rows[..., None] + np.arange(1 - steps, 1), first[rows, None])


def with_history(data: Transitions, rows: Array, steps: int) -> Transitions:
    """The transitions `rows`, each with the targets of `steps` control steps as its `previous`."""
    previous = data.previous[earlier_rows(data, rows, steps)]
    return take(data, rows)._replace(previous=previous.reshape(len(rows), -1, previous.shape[-1]))


def windows(data: Transitions, length: int, count: int) -> Array:
    """[length, at most count] the rows of unbroken stretches, spread evenly over the data."""
    breaks = np.cumsum(~follows(data))
    starts = np.flatnonzero(breaks[: max(len(breaks) - length + 1, 0)] == breaks[length - 1 :])
    chosen = starts[np.linspace(0, len(starts) - 1, min(count, len(starts))).astype(int)]
    return chosen + np.arange(length)[:, None]
