"""Whether a robot tracks better in one set of logs than in another, under the commands of both."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from wt_jax.data.splits import follows
from wt_jax.evaluation.changes import LEAST_GAIN, MORE_ERROR
from wt_jax.tasks.standards import ERRORS
from wt_jax.types import Array, Metrics, Results, Transitions

BLOCK = 100  # control steps, at most, whose errors count as one sample
LEAST_BLOCKS = 8  # of each set, under common commands
DRAWS = 2000
LEVEL = 0.025  # the chance beyond each end of an interval


class Tracked(NamedTuple):
    """One set of logs."""

    data: Transitions
    squared_errors: Metrics  # by step
    commands: Array  # [steps, axes] whole numbers that are equal under like commands, or NaN
    falls: int | None


class Blocks(NamedTuple):
    commands: list[tuple[float, ...]]
    steps: Array
    sums: Array  # [blocks, errors] of the squares


def compare(before: Tracked, after: Tracked, control_dt: float) -> Results:
    """Each command counts for the time that the shorter set has of it. The intervals come from
    drawing the commands anew, and each one's blocks of steps."""
    names = [
        name
        for name in before.squared_errors
        if all(np.isfinite(one.squared_errors[name]).any() for one in (before, after))
    ]
    if not names:
        reason = "Only a walker's logs with their commands show how well it tracked."
        return {"verdict": "too little data", "reasons": [reason]}
    old, new = _blocks(before, names), _blocks(after, names)
    common = sorted(set(old.commands) & set(new.commands))
    members = [np.array([[own == one for one in common] for own in x.commands]) for x in (old, new)]
    if not common or min(own.sum() for own in members) < LEAST_BLOCKS:
        reason = "The two sets have too few commands in common. Drive the same course in both."
        return {"verdict": "too little data", "reasons": [reason]}
    steps = np.minimum(old.steps @ members[0], new.steps @ members[1])
    random = np.random.default_rng(0)
    weights = steps * _luck(random, len(common))
    means = [
        (weights[..., None] * _drawn_means(blocks, own, random)).sum(1)
        for blocks, own in zip((old, new), members, strict=True)
    ]
    ratios = np.sqrt(means[1] / np.maximum(means[0], 1e-12))
    each = dict(zip(names, map(_interval, ratios.T), strict=True))
    overall = _interval(np.exp(np.log(np.maximum(ratios, 1e-12)).mean(-1)))
    reasons = [
        f"The {ERRORS[name].words} is {ratio:.2f} of what it was ({low:.2f} to {high:.2f})."
        for name, (ratio, low, high) in each.items()
    ]
    if before.falls or after.falls:
        reasons.append(f"It fell {after.falls} times, and {before.falls} times before.")
    seconds = float(steps.sum() * control_dt)
    reasons.append(f"That is on {seconds:.0f} s of commands that both sets hold.")
    verdict = _verdict(overall, list(each.values()), before, after)
    return {"verdict": verdict, "reasons": reasons, "ratios": each, "seconds": seconds}


def _verdict(overall: Array, each: list[Array], before: Tracked, after: Tracked) -> str:
    _, lows, highs = np.transpose(each)
    may_fall_more = _fall_rate(after) > _fall_rate(before)
    if _falls_more(before, after) or overall[1] > 1 + LEAST_GAIN or lows.max() > 1 + MORE_ERROR:
        return "worse"
    if overall[2] < 1 - LEAST_GAIN and highs.max() < 1 + MORE_ERROR and not may_fall_more:
        return "better"
    return "too little data"


def _blocks(tracked: Tracked, names: list[str]) -> Blocks:
    errors = np.stack([tracked.squared_errors[name] for name in names], -1)
    known = np.isfinite(errors).all(-1) & np.isfinite(tracked.commands).all(-1)
    goes_on = follows(tracked.data) & (tracked.commands == np.roll(tracked.commands, 1, 0)).all(-1)
    runs = np.split(np.arange(len(known)), np.flatnonzero(~goes_on))
    blocks = [
        block
        for run in runs
        if len(rows := run[known[run]])
        for block in np.array_split(rows, -(-len(rows) // BLOCK))
    ]
    return Blocks(
        [tuple(tracked.commands[block[0]].tolist()) for block in blocks],
        np.array([len(block) for block in blocks]),
        np.array([errors[block].sum(0) for block in blocks]),
    )


def _drawn_means(blocks: Blocks, members: Array, random: np.random.Generator) -> Array:
    """[draws, commands, errors] mean squares. `members` is [blocks, commands]."""
    luck = _luck(random, len(members))
    sums = np.stack([luck * own @ members for own in blocks.sums.T], -1)
    return sums / (luck * blocks.steps @ members)[..., None]


def _luck(random: np.random.Generator, count: int) -> Array:
    """[draws, count] the weights of a Bayesian bootstrap. The first draw is the data itself."""
    return np.vstack([np.ones(count), random.exponential(size=(DRAWS, count))])


def _interval(draws: Array) -> Array:
    return np.array([draws[0], *np.quantile(draws[1:], [LEVEL, 1 - LEVEL])])


def _fall_rate(tracked: Tracked) -> float:
    return (tracked.falls or 0) / len(tracked.data.step)


def _falls_more(before: Tracked, after: Tracked) -> bool:
    """Beyond chance, for the time that each set lasts."""
    old, new = before.falls or 0, after.falls or 0
    share = len(after.data.step) / (len(after.data.step) + len(before.data.step))
    return bool(new and stats.binomtest(new, old + new, share, "greater").pvalue < LEVEL)
