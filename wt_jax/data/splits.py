"""Choosing rows of transitions: unbroken stretches, and those to hold out."""

import numpy as np

from wt_jax.types import Array, Transitions, UserError


def follows(data: Transitions) -> Array:
    """[N] whether a transition starts where the one before it ended."""
    return np.r_[False, (np.diff(data.recording) == 0) & (np.diff(data.step) == 1)]


def hold_out(data: Transitions, share: float, seed: int) -> Array:
    """[N] which transitions to hold out: whole recordings, or the end of a lone one."""
    names = np.unique(data.recording)
    count = len(data.step)
    if count < 20:
        raise UserError(f"There are only {count} usable transitions. Record for longer.")
    if len(names) == 1:
        return np.arange(count) >= count - max(2, round(share * count))
    chosen = int(np.clip(round(share * len(names)), 1, len(names) - 1))
    return np.isin(data.recording, np.random.default_rng(seed).permutation(names)[:chosen])


def windows(data: Transitions, length: int, count: int) -> Array:
    """[length, at most count] the rows of unbroken stretches, spread evenly over the data."""
    breaks = np.cumsum(~follows(data))
    starts = np.flatnonzero(breaks[: max(len(breaks) - length + 1, 0)] == breaks[length - 1 :])
    chosen = starts[np.linspace(0, len(starts) - 1, min(count, len(starts))).astype(int)]
    return chosen + np.arange(length)[:, None]
