"""The verdict on a policy. It must be convinced: of a gain, and that no loss passes its margin."""

from collections.abc import Iterable

import numpy as np

from wt_jax.evaluation.changes import Change, changes
from wt_jax.evaluation.trials import Trials, count_runs
from wt_jax.types import Check

MOST_RUNS = 4  # as a multiple of the least
FALLS_WEIGHT = 2.0  # in a policy's cost: 1% more runs that fall are as bad as 2% more error
EXCESS_WEIGHT = 1.0  # a loss of 1.5 times its margin is as bad as 65% more error


def cost(found: list[Change]) -> float:
    """What ranks candidates: the lower, the better. The original's is about zero."""
    gain, *losses = found
    falls = next(loss.size for loss in losses if loss.name == "falls")
    excess = sum(loss._replace(size=loss.beyond_chance).excess for loss in losses)
    total = np.log1p(gain.size) + FALLS_WEIGHT * falls + EXCESS_WEIGHT * excess
    return float(np.nan_to_num(total, nan=np.inf))


def confirm(growing: Iterable[tuple[Trials, Trials]], least_runs: int) -> tuple[Trials, Trials]:
    """The first of the ever longer trials that settle the verdict, for it or against.

    They are looked at only when they have doubled, since each look is a chance to pass by luck.
    """
    look_at = least_runs
    for before, after in growing:
        runs = count_runs(before)
        if runs < look_at:
            continue
        look_at = 2 * runs
        doubts = [change for change in changes(before, after) if not change.is_safe]
        is_lost = not all(doubt.size - doubt.noise < doubt.margin for doubt in doubts)
        if not doubts or is_lost or runs >= MOST_RUNS * least_runs:
            break
    return before, after


def improvement_checks(before: Trials, after: Trials) -> list[Check]:
    found = changes(before, after)
    past_margins = [change for change in found if change.excess]
    # Trials end once a loss is past its margin, which leaves others in doubt for want of runs.
    blamed = past_margins or [change for change in found if not change.is_safe]
    told = [change for change in found if not change.trial or change in blamed]
    checks = [Check(change.name, change.is_safe, _sentence(change)) for change in told]
    if not any(change.trial for change in told):
        checks.append(Check("losses", True, "No single trial got worse beyond its margin."))
    return checks


def _sentence(change: Change) -> str:
    if not np.isfinite(change.high):
        return f"{change.words} could not be measured: too few runs stayed up."
    size, low, high, margin = (
        f"{1000 * x:+z.0f} mm" if change.unit == "m" else f"{x:+z.0%}"
        for x in (change.size, change.low, change.high, change.margin)
    )
    return f"{change.words} changed by {size} ({low} to {high}); the limit is {margin}."
