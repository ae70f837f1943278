"""The verdict on a policy: a gain in its trials, and no loss beyond their own noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wt_jax.evaluation.trials import TrialRuns
from wt_jax.tasks.standards import ERRORS
from wt_jax.types import Array, Check

DEVIATIONS = 2.5  # standard errors by which a difference must stand out
LEAST_GAIN = 0.05  # share of the tracking error
SLACK = 0.1  # share of a tracking error that may be lost in another trial
MOST_HEIGHT_CHANGE = 0.025  # m
MOST_GROWTH = {"power": 1.3, "jerk": 1.5, "torque": 1.25}
Trials = dict[str, TrialRuns]


class Change(NamedTuple):
    """Of a root mean square error, over the runs in which both policies were measured."""

    before: float
    after: float
    noise: float  # the standard error of the difference


def improvement_checks(before: Trials, after: Trials, height: float | None = None) -> list[Check]:
    """`height` is the one that fine-tuning rewarded."""
    before = {name: runs for name, runs in before.items() if runs.is_judged}
    losses = [
        *_tracking_losses(before, after),
        *_more_falls(before, after),
        *_height_losses(before, after, height),
        *_effort_losses(before, after),
    ]
    nothing_lost = Check("losses", True, "No trial that counts got worse beyond its noise.")
    return [_gain_check(before, after), *(losses or [nothing_lost])]


def error_ratio(before: Trials, after: Trials) -> float:
    """New over old in the usual trials, as a geometric mean over the kinds of error."""
    ratios = [change.after / change.before for change in _usual_changes(before, after).values()]
    return float(np.nan_to_num(np.exp(np.mean(np.log(ratios))), nan=np.inf))


def _gain_check(before: Trials, after: Trials) -> Check:
    changes = _usual_changes(before, after)
    clear = any(old - new > DEVIATIONS * noise for old, new, noise in changes.values())
    gained = clear and error_ratio(before, after) < 1 - LEAST_GAIN
    figures = (
        f"{ERRORS[name].words} {c.before:.3g} to {c.after:.3g}" for name, c in changes.items()
    )
    heading = "It tracks better" if gained else "It does not track clearly better"
    return Check("gain", gained, f"{heading} in the usual trials: {', '.join(figures)}.")


def _usual_changes(before: Trials, after: Trials) -> dict[str, Change]:
    usual = [name for name, runs in before.items() if runs.is_usual]

    def pooled(trials: Trials, error: str) -> Array:
        return np.concatenate([trials[name].squared_errors[error] for name in usual])

    errors = before[usual[0]].squared_errors
    return {error: _change(pooled(before, error), pooled(after, error)) for error in errors}


def _change(before: Array, after: Array) -> Change:
    both = np.isfinite(before + after)
    if both.sum() < 2:
        return Change(np.nan, np.nan, np.nan)
    old = np.sqrt(before[both].mean())
    new = np.sqrt(after[both].mean())
    noise = (after - before)[both].std(ddof=1) / np.sqrt(both.sum()) / (old + new + 1e-12)
    return Change(float(old), float(new), float(noise))


def _tracking_losses(before: Trials, after: Trials) -> Iterator[Check]:
    """Over the runs in which neither fell. A fall cuts short the errors that a recovery adds."""
    for name, runs in before.items():
        stood = ~(runs.fell | after[name].fell)
        for error, squares in runs.squared_errors.items():
            old, new, noise = _change(squares[stood], after[name].squared_errors[error][stood])
            words, _, negligible = ERRORS[error]
            if new > negligible and new - old > max(DEVIATIONS * noise, SLACK * old):
                text = (
                    f"In the trial '{name}' its {words} rose from {old:.3g} to {new:.3g}, "
                    "over the runs in which neither policy fell."
                )
                yield Check(f"{name} {error}", False, text)


def _more_falls(before: Trials, after: Trials) -> Iterator[Check]:
    """McNemar's test: by chance, as many runs would change from a fall as to one."""
    falls = {f"the trial '{name}'": (runs.fell, after[name].fell) for name, runs in before.items()}
    old, new = map(np.concatenate, zip(*falls.values(), strict=True))
    falls["all trials"] = old, new
    for where, (old, new) in falls.items():
        if int(new.sum()) - int(old.sum()) > (DEVIATIONS - 0.5) * np.sqrt((old != new).sum()):
            text = f"In {where} it fell in {new.sum()} of {len(new)} runs, against {old.sum()}."
            yield Check("falls", False, text)


def _height_losses(before: Trials, after: Trials, rewarded: float | None) -> Iterator[Check]:
    """In the first trial, whose commands both policies follow if they follow any."""
    name = next(iter(before))
    old = before[name].score
    new = after[name].score
    if "height" in old:
        low, high = sorted([old["height"], rewarded or old["height"]])
        if not low - MOST_HEIGHT_CHANGE <= new["height"] <= high + MOST_HEIGHT_CHANGE:
            text = f"Its height changed from {old['height']:.3f} to {new['height']:.3f} m."
            yield Check("height", False, text)


def _effort_losses(before: Trials, after: Trials) -> Iterator[Check]:
    """In the first trial, over the runs in which both walked. Ignoring a command costs no power."""
    name = next(iter(before))
    for measure, most in MOST_GROWTH.items():
        pairs = np.stack([before[name].efforts[measure], after[name].efforts[measure]], -1)
        pairs = pairs[np.isfinite(pairs).all(-1)]
        old, new = pairs.mean(0) if len(pairs) else (0.0, 0.0)
        if new > most * old:
            yield Check(measure, False, f"Its {measure} rose from {old:.3g} to {new:.3g}.")
