"""What changed from the original policy to a new one in their trials, each with its noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wt_jax.evaluation.trials import TrialRuns, Trials
from wt_jax.tasks.standards import ERRORS
from wt_jax.types import Array

DEVIATIONS = 2.0  # standard errors to each end of an interval, which then holds 95%
# The margins, within which a change must be shown to lie.
LEAST_GAIN = 0.05  # share of the tracking errors in the usual trials
MORE_ERROR = 0.1  # share of a tracking error in any trial, beside half of one that is negligible
MORE_FALLS = 0.01  # share of all runs
MORE_FALLS_IN_A_TRIAL = 0.05  # share of its runs
MORE_EFFORT = {"power": 0.1, "jerk": 0.3, "torque": 0.15}
HEIGHT_CHANGE = 0.015  # m
FOLLOWED = 2 / 3  # the share of a command from which it counts as carried out


class Change(NamedTuple):
    """The larger, the worse."""

    name: str
    words: str
    size: float
    noise: float  # the standard error of `size`
    margin: float
    unit: str = "%"  # or "m". A share is of the original's value, or for falls of the runs.
    trial: str | None = None  # where it is one of many that are told only if they fail

    @property
    def low(self) -> float:
        return self.size - DEVIATIONS * self.noise

    @property
    def high(self) -> float:
        return self.size + DEVIATIONS * self.noise

    @property
    def beyond_chance(self) -> float:
        """`size`, less what luck may have added to a count of falls or to one of many trials."""
        return self.size - self.noise * (self.trial is not None or self.name == "falls")

    @property
    def is_safe(self) -> bool:
        return self.high <= self.margin

    @property
    def excess(self) -> float:
        """Of `size` over the margin, in margins."""
        return float(
            np.nan_to_num(max(self.size - self.margin, 0.0) / abs(self.margin), nan=np.inf)
        )


def changes(before: Trials, after: Trials) -> list[Change]:
    """The gain comes first. A loss that no pair of runs could show is left out."""
    pairs = {name: (runs, after[name]) for name, runs in before.items() if runs.plan.is_judged}
    usual = [pair for pair in pairs.values() if pair[0].plan.is_usual]
    gain, *each_error = _usual_tracking(usual)
    losses = [
        *each_error,
        _falls(list(pairs.values()), "Its falls in all trials", MORE_FALLS),
        *_gait(*usual[0]),
        *(change for name, pair in pairs.items() for change in _in_trial(name, *pair)),
    ]
    return [gain, *(loss for loss in losses if np.isfinite(loss.high))]


def _usual_tracking(pairs: list[tuple[TrialRuns, TrialRuns]]) -> Iterator[Change]:
    """The geometric mean of the kinds of error, and then each kind."""
    names = list(pairs[0][0].squared_errors)
    old, new = (
        np.array([np.concatenate([runs.squared_errors[name] for runs in side]) for name in names])
        for side in zip(*pairs, strict=True)
    )
    words = "Its tracking error in the usual trials"
    yield Change("gain", words, *_growth(old, new, root=2), -LEAST_GAIN)
    for name, own_old, own_new in zip(names, old, new, strict=True):
        words = f"Its {ERRORS[name].words} there"
        yield Change(name, words, *_growth(own_old, own_new, root=2), _margin(name, own_old))


def _in_trial(trial: str, before: TrialRuns, after: TrialRuns) -> Iterator[Change]:
    """Tracking is compared where neither fell. A fall cuts short the errors of a recovery."""
    stood = ~(before.fell | after.fell)
    for name, squares in () if before.plan.only_falls else before.squared_errors.items():
        words = f"In the trial '{trial}' its {ERRORS[name].words}"
        growth = _growth(squares[stood], after.squared_errors[name][stood], root=2)
        yield Change(f"{trial} {name}", words, *growth, _margin(name, squares[stood]), trial=trial)
    falls = _falls([(before, after)], f"In the trial '{trial}' its falls", MORE_FALLS_IN_A_TRIAL)
    yield falls._replace(name=f"{trial} falls", trial=trial)


def _falls(pairs: list[tuple[TrialRuns, TrialRuns]], words: str, margin: float) -> Change:
    """As in McNemar's test, only runs that differ count. One is added, since none proves little."""
    old, new = (np.concatenate([runs.fell for runs in side]) for side in zip(*pairs, strict=True))
    noise = np.sqrt((old != new).sum() + 1) / len(old)
    words = f"{words}, {new.sum()} for {old.sum()} of {len(old)} runs,"
    return Change("falls", words, float(new.mean() - old.mean()), float(noise), margin)


def _gait(before: TrialRuns, after: TrialRuns) -> Iterator[Change]:
    """Where both carried the command out, or else came nearest. Ignoring one costs no power."""
    stood = ~(before.fell | after.fell)
    followed = np.minimum(before.gait["followed"], after.gait["followed"])
    nearest = np.quantile(followed[stood], 0.75) if stood.any() else FOLLOWED
    walked = stood & (followed >= min(FOLLOWED, nearest))
    for name, margin in MORE_EFFORT.items():
        growth = _growth(before.gait[name][walked], after.gait[name][walked], root=1)
        yield Change(name, f"Where both followed the command, its {name}", *growth, margin)
    if "height" in before.gait and walked.sum() > 1:
        rise = (after.gait["height"] - before.gait["height"])[walked]
        words = f"Its height, {'up' if rise.mean() > 0 else 'down'},"
        size = abs(float(rise.mean()))
        yield Change("height", words, size, _standard_error(rise), HEIGHT_CHANGE, "m")


def _growth(old: Array, new: Array, root: int) -> tuple[float, float]:
    """By what share the `root` of the mean over runs [..., runs] grew, and its standard error.

    Of several rows it is the geometric mean.
    """
    old, new = np.atleast_2d(old, new)
    measured = np.isfinite(old + new).all(0)
    if measured.sum() < 2:
        return np.nan, np.nan
    old = old[:, measured] + 1e-12
    new = new[:, measured] + 1e-12
    ratio = float(np.exp(np.log(new.mean(1) / old.mean(1)).mean() / root))
    pulls = new / new.mean(1, keepdims=True) - old / old.mean(1, keepdims=True)
    return ratio - 1, ratio * _standard_error(pulls.mean(0)) / root


def _margin(error: str, squares: Array) -> float:
    measured = squares[np.isfinite(squares)]
    old = np.sqrt(measured.sum() / max(len(measured), 1))
    return float(MORE_ERROR + ERRORS[error].negligible / 2 / (old + 1e-12))


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
