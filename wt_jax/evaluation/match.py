"""Closed-loop error against held-out recordings: each one's own policy under its commands.

A good one-step error does not show this. A corrector can help every step and spoil the closed loop.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.data.splits import STRETCH, earlier_rows, follows
from wt_jax.evaluation.motion import (
    Motion,
    PlayedStep,
    logged_achievement,
    logged_motion,
    mean,
    played_step,
    summarise,
)
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.tasks.rewards import AS_SPEEDS
from wt_jax.tasks.rollout import play
from wt_jax.tasks.standards import DRIFT, FALLS, LIMITS, Limit
from wt_jax.tasks.world import World
from wt_jax.types import Array, Check, Model, take, where

LEAD_IN = 100  # control steps under the logged commands, before a window is compared
LEAST_REPEATS = 2  # of each window, from different starts
STOPPING = 40  # control steps under no command, after which a robot is at rest
STUMBLES = 0.1  # the share of the windows that is left out of the commands' comparison
Match = dict[str, float]  # how far a simulator is from the recordings, by the names of `LIMITS`


class Logged(NamedTuple):
    """Each is [STRETCH, runs]."""

    motion: Motion
    achieved: Array


def match(world: World, data: TargetData, policies: Sequence[Policy], model: Model) -> Match:
    """Empty if there is no policy to drive, or no held-out window with known commands."""
    goals = data.transitions.goal
    windows = _windows(data, data.held & np.isfinite(goals).all(-1))
    if not (policies and len(windows)):
        return {}
    task = world.task(policies[0].agent.spec)
    limits = task.standards.limits
    played, logged, which = _side_by_side(world, data, policies, model, windows)
    stood = ~played.failed.any(0)
    played = take(played, slice(LEAD_IN, None))

    every = np.ones_like(played.failed)
    ours = summarise(world.robot, played.motion, every & stood)
    ours["tracking"] = _tracking(played.achieved - played.asked, every & stood)
    theirs = summarise(world.robot, logged.motion, every)
    theirs["tracking"] = _tracking(logged.achieved - played.asked, every & stood)
    logged_falls = -np.expm1(-data.provenance.falls / len(data.held) * (LEAD_IN + STRETCH))
    miss = (played.achieved - logged.achieved).mean(0)
    misses = [miss[stood & (which == index)].mean(0) for index in np.unique(which[stood])]
    squares = np.square(misses).reshape(-1, miss.shape[-1])

    def difference(name: str, limit: Limit) -> float:
        if name == FALLS:  # fewer are no fault: the robot survived each window's commands
            return max(float(1 - stood.mean() - logged_falls), 0.0)
        if limit.axes:
            return _usual_miss(squares[:, limit.axes].sum(-1))
        scale = max(theirs[name], limit.least_scale) if limit.least_scale else 1.0
        return float(abs(ours[name] - theirs[name]) / scale)

    found = {name: difference(name, limit) for name, limit in limits.items() if name != DRIFT}
    return found | (_drift(world, data, policies, model) if DRIFT in limits else {})


def _drift(world: World, data: TargetData, policies: Sequence[Policy], model: Model) -> Match:
    """How much faster it wanders off under no command. Rests are rare, so all of them count."""
    rests = (data.transitions.goal == 0).all(-1)
    settled = rests[earlier_rows(data.transitions, np.arange(len(rests)), STOPPING)].all(-1)
    windows = _windows(data, settled)
    if not len(windows):
        return {}
    played, logged, _ = _side_by_side(world, data, policies, model, windows)
    ours, theirs = (
        np.linalg.norm(run.achieved[-STRETCH:].mean(0) * AS_SPEEDS, axis=-1).mean()
        for run in (played, logged)
    )
    return {DRIFT: max(float(ours - theirs), 0.0)}


def _windows(data: TargetData, good: Array) -> Array:
    """[windows, STRETCH] unbroken rows that are all `good`."""
    goes_on = good & follows(data.transitions) & np.roll(good, 1)
    runs = np.split(np.arange(len(good)), np.flatnonzero(~goes_on))
    whole = [run[: len(run) // STRETCH * STRETCH] for run in runs]
    return np.concatenate(whole).reshape(-1, STRETCH)


def _side_by_side(
    world: World, data: TargetData, policies: Sequence[Policy], model: Model, windows: Array
) -> tuple[PlayedStep, Logged, Array]:
    """Simulated runs that end in a window, that window as it was logged, and which one it is."""
    count = world.config.score.envs
    windows = windows[:: -(-len(windows) // max(count // LEAST_REPEATS, 1))]
    which = np.arange(count) % len(windows)
    task = world.task(policies[0].agent.spec)
    steps = take(data.transitions, windows.T.ravel())
    flat = Logged(logged_motion(world.robot, steps), logged_achievement(task, world.robot, steps))
    logged = jax.tree.map(lambda x: x.reshape(STRETCH, -1, *x.shape[1:])[:, which], flat)
    return _driven(world, data, policies, model, windows[which, -1]), logged, which


def _driven(
    world: World, data: TargetData, policies: Sequence[Policy], model: Model, ends: Array
) -> PlayedStep:
    """[steps, runs] each recording's own policy, under the commands that led to the rows `ends`."""
    steps = LEAD_IN + STRETCH
    commands = np.nan_to_num(data.transitions.goal[earlier_rows(data.transitions, ends, steps)])
    authors = data.provenance.authors[data.transitions.recording[ends]]
    played = None
    for author in np.unique(authors):
        agent, weights, _ = policies[author]
        env = world.env(agent.spec, *model)
        env = dataclasses.replace(env, script=env.task.script(commands))
        act = agent.act(weights, data.provenance.action_noise)
        own = play(env, act, world.key("match"), len(ends), steps, played_step, "closed loop")
        played = own if played is None else where((authors == author)[None], own, played)
    return jax.device_get(played)


def _tracking(misses: Array, counted: Array) -> float:
    return mean(np.square(misses).sum(-1), counted) ** 0.5


def _usual_miss(squares: Array) -> float:
    """The root mean square without the worst windows. No simulator repeats a chance stumble."""
    usual = np.sort(squares)[: len(squares) - round(STUMBLES * len(squares))]
    return float(np.sqrt(usual.mean())) if len(usual) else np.nan


def distance(found: Match) -> float:
    """The root mean square of the differences, each over its limit."""
    shares = [difference / LIMITS[name].most for name, difference in found.items()]
    return float(np.nan_to_num(np.sqrt(np.mean(np.square(shares))), nan=np.inf))


def weight(found: Match, other: Match) -> float:
    """Of one simulator beside another, by the inverse squares of their distances."""
    own, others = (distance(one) ** 2 + 1e-12 for one in (found, other))
    return 1 / (1 + own / others)


def is_steady(found: Match) -> bool:
    """Otherwise a new policy's gain would lie in resisting what the robot never meets."""
    return all(found.get(name, 0.0) <= LIMITS[name].most for name in (FALLS, DRIFT))


def match_checks(found: Match) -> list[Check]:
    checks = []
    for name, difference in found.items():
        most, words, unit, *_ = LIMITS[name]
        text = f"Its {words} is {difference:.2g} {unit} from the data's; the limit is {most:g}."
        checks.append(Check(name, difference <= most, text))
    return checks
