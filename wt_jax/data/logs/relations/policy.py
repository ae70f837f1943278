"""The logged targets against those that the policy computes from the logged states."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from wt_jax.data.logs.grid import isolated
from wt_jax.data.logs.relations import repairs
from wt_jax.data.logs.relations.excerpt import Excerpt
from wt_jax.data.logs.relations.repairs import COMMANDS, IMU, JOINTS, STATES, Misfits, Repair
from wt_jax.policy.mismatch import LIMIT, Decisions, replay, window_length
from wt_jax.policy.observations import ZERO_BELOW, with_other_phase_rule

GOALS = repairs.Channels("the velocity commands", ("goal",))
OTHER_GOALS = repairs.discarded(
    "the velocity commands are not those that the policy was given, and were not used", "goal"
)
NAMES = ("forward", "sideways", "yaw rate")
LEAST_COMMAND = 0.1
USUAL = 0.03
CLOSE = LIMIT / 3


def misfit(excerpt: Excerpt) -> Misfits:
    """The RMS difference over the RMS motion of the targets."""
    share = _share(excerpt)
    return {} if share is None else {"the targets": share}


def holds(excerpt: Excerpt, within: float = USUAL) -> bool:
    """If so, the log has the policy's inputs and outputs as the policy did."""
    return max(misfit(excerpt).values(), default=np.inf) < within


def policy_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    """A lag here is how much older the state that the policy read is than its logged answer."""
    share = misfit(excerpt)["the targets"]
    # A lively policy may fail its check for no more than the time that it takes to answer.
    allowed = 0 if share > LIMIT else repairs.SOUND_LAG
    yield from repairs.fitted_lag(excerpt, misfit, COMMANDS, allowed)
    for channels in (repairs.SENSORS, IMU, STATES):
        yield from repairs.fitted_lag(excerpt, misfit, channels)
    yield from repairs.fitted_heading(excerpt, misfit)
    yield from _command_repairs(excerpt)
    if share < CLOSE:
        return
    for turn in repairs.mountings(excerpt):
        yield repairs.turned(IMU, turn)
    for channels in (JOINTS, COMMANDS):
        yield from repairs.joint_mistakes(excerpt, channels)


def last_resort(excerpt: Excerpt) -> Repair | None:
    """The policy may be the right one, and have had inputs that the log does not show."""
    if _fits_other_phase_rule(excerpt):
        mistake = (
            "the robot's controller has the other rule for gait_phase at rest; in the policy's "
            f"description, set that term's zero_below to {ZERO_BELOW} if it is 0, and else to 0"
        )
        return Repair(mistake, lambda signals: signals, exact=False)
    return OTHER_GOALS if holds(excerpt.after(OTHER_GOALS.apply), CLOSE) else None


def _fits_other_phase_rule(excerpt: Excerpt) -> bool:
    assert excerpt.actor
    other = excerpt.actor._replace(spec=with_other_phase_rule(excerpt.actor.spec))
    return holds(dataclasses.replace(excerpt, actor=other), min(CLOSE, _share(excerpt) or 0))


@functools.lru_cache(4)
def _share(excerpt: Excerpt) -> float | None:
    if excerpt.actor is None or not excerpt.robot.layout.floating:
        return None
    replayed = replay(excerpt.robot, excerpt.actor, _decisions(excerpt))
    return replayed.mismatch.share if replayed else None


def _decisions(excerpt: Excerpt) -> Decisions:
    """The first changes of the targets in each window, unless they are too fast for a policy's."""
    assert excerpt.actor
    time, target = excerpt.signals["target"]
    length = window_length(excerpt.actor.spec)
    dt = excerpt.robot.control_dt
    rows = np.searchsorted(time, excerpt.time[:, :1] + dt / 2) + np.arange(length)
    rows = rows[rows[:, -1] < len(time)]
    is_brisk = np.ptp(time[rows], axis=1) < 3 * length * dt
    rows = rows[isolated(time, dt)[rows].all(1) & is_brisk]
    if not len(rows):
        return Decisions(rows, rows, rows)
    goal = np.full((*rows.shape, 3), np.nan)
    if "goal" in excerpt.signals:
        # The joystick's message may be stamped just after the targets that it caused.
        goal = excerpt.signals["goal"].held(time[rows] + dt / 10)
    return Decisions(excerpt.obs(time[rows]), goal, target[rows])


def _command_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    """Compares the logged commands with those that explain the targets."""
    assert excerpt.actor
    decisions = _decisions(excerpt)
    free = replay(excerpt.robot, excerpt.actor, decisions._replace(goal=decisions.goal * np.nan))
    if free is None or np.isnan(decisions.goal).any():
        return
    logged = decisions.goal[:, -1]
    ranges = np.array(excerpt.actor.spec.command_ranges or [(-np.inf, np.inf)] * 3)
    is_clamped = (free.goal < ranges[:, 0] + 0.02) | (free.goal > ranges[:, 1] - 0.02)
    tells = (np.abs(free.goal) > LEAST_COMMAND) & ~is_clamped
    if tells.any() and not logged.any() and not _fits_other_phase_rule(excerpt):
        yield OTHER_GOALS
    ratios = logged / np.where(tells, free.goal, 1)
    factors = np.array(
        [np.median(r[t]) if t.any() else 1 for r, t in zip(ratios.T, tells.T, strict=True)]
    )
    factors = np.where(np.abs(factors - 1) > 0.1, repairs.usual_factor(factors), 1)
    if (factors != 1).any() and (np.abs(factors) > 0.01).all():
        yield repairs.scaled(GOALS, factors, NAMES)
    for order in repairs.swaps(3):
        yield repairs.reordered(GOALS, order, NAMES)
