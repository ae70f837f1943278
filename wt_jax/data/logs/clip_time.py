"""Where in its clip a tracking policy was at each step of a recording.

No message holds the clip's time, or the turn that starts the clip at the robot's heading. Short
windows are fitted one by one, and those that agree make a run of the clip. A run lasts as long as
the policy, at those times and under that turn, gives the logged targets.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wt_jax.policy.clips import clip_seconds
from wt_jax.policy.mismatch import LIMIT, STEPS, Decisions, motion_of, replay, window_length
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array

HOP = 10  # steps between two windows that are fitted
AGREEING = 0.5  # steps, within which two windows begin the clip at the same moment
LEAST_WINDOWS = 3  # that agree
LEAST_STEPS = 40  # of a run
BLIPS = 2  # windows in a row that may fail within a run


class LoggedSteps(NamedTuple):
    obs: Array  # [K, D]
    heading: Array  # [K] rad, in the IMU's own world
    target: Array  # [K, J]


class ClipRun(NamedTuple):
    begun: float  # the step at which the clip's time was zero
    turn: float  # rad, from the IMU's world to the clip's frame

    def goals(self, logged: LoggedSteps, dt: float) -> Array:
        time = (np.arange(len(logged.obs)) - self.begun) * dt
        heading = logged.heading + self.turn
        return np.column_stack([time, np.cos(heading), np.sin(heading)])


def clip_goals(robot: Robot, actor: Actor, logged: LoggedSteps) -> Array:
    """[K, 3] as `Transitions.goal`. NaN wherever the policy was not tracking its clip."""
    goals = np.full((len(logged.obs), 3), np.nan, np.float32)
    every = [run.goals(logged, robot.control_dt) for run in _runs(robot, actor, logged)]
    explained = [(_explained(robot, actor, logged, own), own) for own in every]
    # A clip that repeats itself fits in several places, and best where it explains most.
    for steps, own in sorted(explained, key=lambda pair: -pair[0].sum()):
        unclaimed = steps & np.isnan(goals[:, 0])
        steps = ndimage.binary_opening(unclaimed, np.ones(LEAST_STEPS))
        goals[steps] = own[steps]
    return goals


def _runs(robot: Robot, actor: Actor, logged: LoggedSteps) -> list[ClipRun]:
    """The latest to begin come first."""
    ends = np.arange(window_length(actor.spec) - 1, len(logged.obs), HOP)
    unknown = np.full((len(logged.obs), 3), np.nan)
    fits, fitted = _replayed(robot, actor, logged, unknown, ends)
    ends = ends[fits]
    time, cosine, sine = fitted[fits].T
    begun = ends - time / robot.control_dt
    turns = (cosine + 1j * sine) * np.exp(-1j * logged.heading[ends])
    runs = []
    left = np.ones(len(ends), bool)
    agree = np.abs(begun[:, None] - begun) < AGREEING
    while (counts := (agree & left).sum(1) * left).max(initial=0) >= LEAST_WINDOWS:
        own = agree[counts.argmax()] & left
        turn = np.arctan2(np.median(turns[own].imag), np.median(turns[own].real))
        runs.append(ClipRun(float(np.median(begun[own])), float(turn)))
        left &= np.abs(begun - runs[-1].begun) > 3 * AGREEING
    return sorted(runs, reverse=True)


def _explained(robot: Robot, actor: Actor, logged: LoggedSteps, goals: Array) -> Array:
    """[K] whether the policy gives a step's targets under `goals`."""
    assert actor.spec.clip
    slack = robot.control_dt / 2
    within = (goals[:, 0] > -slack) & (goals[:, 0] < clip_seconds(actor.spec.clip) - slack)
    length = window_length(actor.spec)
    ends = np.flatnonzero(within)[length - 1 :][::-STEPS][::-1]
    fits, _ = _replayed(robot, actor, logged, goals, ends)
    fits = ndimage.median_filter(fits, 2 * BLIPS + 1, mode="nearest")
    steps = np.zeros(len(goals), bool)
    steps[ends[fits, None] - np.arange(STEPS)] = True
    return steps


def _replayed(
    robot: Robot, actor: Actor, logged: LoggedSteps, goals: Array, ends: Array
) -> tuple[Array, Array]:
    """For the windows that end at `ends`: whether the policy fits, and the goal that fits best."""
    rows = ends[:, None] + np.arange(1 - window_length(actor.spec), 1)
    found = replay(robot, actor, Decisions(logged.obs[rows], goals[rows], logged.target[rows]))
    if found is None:
        return np.zeros(len(ends), bool), np.zeros((len(ends), 3))
    return found.errors < LIMIT * motion_of(logged.target), found.goal
