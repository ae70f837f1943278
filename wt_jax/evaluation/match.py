"""Closed-loop error against held-out recordings: each one's own policy under its commands.

A good one-step error does not show this. A corrector can help every step and spoil the closed loop.
"""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from wt_jax.data.splits import STRETCH, earlier_rows, follows
from wt_jax.evaluation.motion import (
    PlayedStep,
    logged_achievement,
    logged_motion,
    played_step,
    summarise,
)
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.tasks.rollout import play
from wt_jax.tasks.standards import LIMITS, Limit
from wt_jax.tasks.world import World
from wt_jax.types import Array, Check, Model, take, where

LEAD_IN = 100  # control steps under the logged commands, before a window is compared
LEAST_REPEATS = 2  # of each window, from different starts
STUMBLES = 0.1  # the share of the windows that is left out of the commands' comparison
Match = dict[str, float]  # how far a simulator is from the recordings, by the names of `LIMITS`


def held_out_windows(data: TargetData) -> Array:
    """[windows, STRETCH] unbroken held-out rows whose commands are known."""
    transitions = data.transitions
    good = data.held & np.isfinite(transitions.goal).all(-1)
    runs = np.split(
        np.arange(len(good)), np.flatnonzero(~(good & follows(transitions) & np.roll(good, 1)))
    )
    whole = [run[: len(run) // STRETCH * STRETCH] for run in runs]
    return np.concatenate(whole).reshape(-1, STRETCH)


def match(world: World, data: TargetData, policies: Sequence[Policy], model: Model) -> Match:
    """Empty if there is no policy to drive, or no held-out window with known commands."""
    count = world.config.score.envs
    windows = held_out_windows(data)
    if not (policies and len(windows)):
        return {}
    windows = windows[:: -(-len(windows) // max(count // LEAST_REPEATS, 1))]
    which = np.arange(count) % len(windows)
    played = _driven(world, data, policies, model, windows[which, -1])
    stood = ~played.failed.any(0)
    played = take(played, slice(LEAD_IN, None))

    task = world.task(policies[0].agent.spec)
    rows = take(data.transitions, windows.T.ravel())
    logged = (logged_motion(world.robot, rows), logged_achievement(task, world.robot, rows))
    motion, achieved = jax.tree.map(lambda x: x.reshape(STRETCH, -1, *x.shape[1:]), logged)
    every = np.ones_like(played.failed)
    ours = summarise(world.robot, played.motion, every & stood) | {"falls": 1 - stood.mean()}
    theirs = summarise(world.robot, take(motion, np.s_[:, which]), every)
    falls_a_run = data.provenance.falls / len(data.held) * (LEAD_IN + STRETCH)
    theirs["falls"] = -np.expm1(-falls_a_run)
    means = played.achieved.mean(0)
    misses = [
        means[stood & (which == index)].mean(0) - achieved[:, index].mean(0)
        for index in np.unique(which[stood])
    ]
    squares = np.square(misses).reshape(-1, 3)

    def difference(name: str, limit: Limit) -> float:
        if limit.axes:
            return _usual_miss(squares[:, limit.axes].sum(-1))
        scale = max(theirs[name], limit.least_scale) if limit.least_scale else 1.0
        return float(abs(ours[name] - theirs[name]) / scale)

    return {name: difference(name, limit) for name, limit in task.standards.limits.items()}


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


def _usual_miss(squares: Array) -> float:
    """The root mean square without the worst windows. No simulator repeats a chance stumble."""
    usual = np.sort(squares)[: len(squares) - round(STUMBLES * len(squares))]
    return float(np.sqrt(usual.mean())) if len(usual) else np.nan


def distance(found: Match) -> float:
    """The root mean square of the differences, each over its limit."""
    shares = [difference / LIMITS[name].most for name, difference in found.items()]
    return float(np.nan_to_num(np.sqrt(np.mean(np.square(shares))), nan=np.inf))


def match_checks(found: Match) -> list[Check]:
    checks = []
    for name, difference in found.items():
        most, words, unit, *_ = LIMITS[name]
        text = f"Its {words} is {difference:.2g} {unit} from the data's; the limit is {most:g}."
        checks.append(Check(name, difference <= most, text))
    return checks
