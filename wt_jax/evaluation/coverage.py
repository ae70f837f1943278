"""Whether a walker's logs can say anything about the task and about this policy."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from wt_jax.evaluation.motion import logged_motion
from wt_jax.evaluation.verdict import Check
from wt_jax.learning.target import TargetData
from wt_jax.policy.mismatch import action_mismatch
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World
from wt_jax.types import Transitions

MOTIONS = ("forward", "backward", "to the left", "to the right", "turning left", "turning right")
MOVING = 0.2  # the share of a command's range from which the robot counts as moving that way
LEAST_SECONDS = 2.0  # of a motion, for it to be covered
LEAST_MOTIONS = 3  # of the six, or all that the policy can be told


def coverage_check(world: World, data: TargetData, policy: Policy) -> Check:
    """By what the robot did, and not by what it was told."""
    robot = world.robot
    second = round(1 / robot.control_dt)
    velocity = uniform_filter1d(logged_motion(robot, data.transitions).velocity, second, axis=0)
    task = world.env(policy.agent.spec, world.source).task
    limits = np.array(task.command_ranges)[:, ::-1].ravel()  # type: ignore[attr-defined]
    shares = np.repeat(velocity, 2, axis=1) / np.where(limits == 0, np.inf, limits)
    seconds = (shares > MOVING).sum(0) * robot.control_dt
    possible = [name for name, limit in zip(MOTIONS, limits, strict=True) if limit]
    lacking = [name for name in possible if seconds[MOTIONS.index(name)] < LEAST_SECONDS]
    if not lacking:
        return Check("coverage", True, "The logs have the robot moving and turning each way.")
    covered = len(possible) - len(lacking) >= min(LEAST_MOTIONS, len(possible))
    heading = "The logs cover most of the task" if covered else "The logs do not cover the task"
    text = f"{heading}: they have next to no walking {', '.join(lacking)}. Record some of each."
    return Check("coverage", covered, text)


def authorship_checks(world: World, transitions: Transitions, policy: Policy) -> list[Check]:
    """None if the logs cannot tell."""
    found = action_mismatch(world.robot, policy, transitions)
    if found is None:
        return []
    remedy = f"{found.warning} Or record new logs with this policy."
    agreement = f"This policy's joint targets are within {found.error:.3f} rad of the logged ones."
    return [Check("authorship", not found.warning, remedy if found.warning else agreement)]
