"""Which control steps are dropped, and why."""

from typing import NamedTuple

import numpy as np

from wt_jax.data.logs.commands import StepCommands
from wt_jax.data.logs.limp import limp_steps
from wt_jax.data.logs.report import KEPT, StepSpan
from wt_jax.sim.robot import Robot
from wt_jax.types import Array

_FALL_TIME = 1.0  # s; a fall may follow the policy's last step by this much, or bounce for as long


class Cuts(NamedTuple):
    kept: Array  # the indices of the steps
    driven: Array  # the indices of the steps that were kept, or dropped only for a fall or the clip
    timeline: tuple[StepSpan, ...]
    dropped: tuple[tuple[str, int], ...]
    falls: int | None  # None without an orientation


def cut_steps(
    obs: Array,
    missing: Array,
    elsewhere: Array,
    steps: StepCommands,
    robot: Robot,
    fall_tilt: float,
) -> Cuts:
    """The first reason that applies to a step is counted. `elsewhere` is outside the clip."""
    groups = robot.layout.groups
    faults = {"gap": missing, **steps.unusable}
    commanded = ~np.any(list(faults.values()), 0)
    q = obs[:, groups["q"]]
    limp = limp_steps(q, steps.command.target[:, 0], commanded, robot.control_dt)
    faults["motors off"] = faults["motors off"] | (limp & commanded)
    falls = None
    if robot.layout.floating and not np.isnan(obs[:, groups["gravity"]]).all():
        fallen = -obs[:, groups["gravity"]][:, 2] < np.cos(np.radians(fall_tilt))
        faults["fall"] = fallen[:-1] | fallen[1:]
        falls = _count_falls(faults["fall"], commanded & ~limp, robot.control_dt)
    interrupted = np.any([*steps.unusable.values(), limp], 0)
    faults["no previous command"] = np.append(True, interrupted[:-1])
    faults["outside the clip"] = elsewhere
    labels = [*faults, KEPT]
    reason = np.argmax([*faults.values(), np.ones(len(commanded), bool)], 0)
    counts = np.bincount(reason, minlength=len(labels)).tolist()
    dropped = tuple((label, n) for label, n in zip(faults, counts, strict=False) if n)
    starts = np.flatnonzero(np.diff(reason, prepend=-1)).tolist()
    spans = zip(starts, [*starts[1:], len(reason)], strict=True)
    timeline = tuple(StepSpan(labels[reason[start]], start, stop) for start, stop in spans)
    driven = np.flatnonzero(commanded & ~limp & ~faults["no previous command"])
    return Cuts(np.flatnonzero(reason == len(faults)), driven, timeline, dropped, falls)


def _count_falls(fallen: Array, running: Array, dt: float) -> int:
    """A robot that is carried or turned over while its motors are off has not fallen."""
    window = max(1, round(_FALL_TIME / dt))
    down = np.flatnonzero(fallen)
    starts = down[np.diff(down, prepend=-np.inf) > window]
    return sum(bool(running[max(0, start - window) : start].any()) for start in starts)
