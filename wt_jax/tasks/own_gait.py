"""How a walking policy moves: the style that fine-tuning keeps, and what its logs cover."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Check, Transitions, f32

MOTIONS = ("forward", "backward", "to the left", "to the right", "turning left", "turning right")
MOVING = 0.2  # the share of a command's range from which the robot counts as moving that way
LEAST_SECONDS = 2.0  # of a motion, for it to be covered
LEAST_MOTIONS = 3  # of the six, or all that the policy can be told


class OwnGait(NamedTuple):
    height: Array  # m
    pose: Array  # [J]


def own_gait(robot: Robot, data: Transitions) -> OwnGait:
    groups = robot.layout.groups
    return OwnGait(
        height=f32(np.median(data.obs[:, groups["height"]])),
        pose=f32(data.obs[:, groups["q"]].mean(0)),
    )


def coverage_check(velocity: Array, command_ranges: Array, control_dt: float) -> Check:
    """By what the robot did, and not by what it was told."""
    velocity = uniform_filter1d(velocity, round(1 / control_dt), axis=0)
    limits = np.array(command_ranges)[:, ::-1].ravel()
    shares = np.repeat(velocity, 2, axis=1) / np.where(limits == 0, np.inf, limits)
    seconds = (shares > MOVING).sum(0) * control_dt
    possible = [name for name, limit in zip(MOTIONS, limits, strict=True) if limit]
    lacking = [name for name in possible if seconds[MOTIONS.index(name)] < LEAST_SECONDS]
    if not lacking:
        return Check("coverage", True, "The logs have the robot moving and turning each way.")
    covered = len(possible) - len(lacking) >= min(LEAST_MOTIONS, len(possible))
    heading = "The logs cover most of the task" if covered else "The logs do not cover the task"
    text = f"{heading}: they have next to no walking {', '.join(lacking)}. Record some of each."
    return Check("coverage", covered, text)
