"""How a robot did, from its logs alone."""

import numpy as np

from wt_jax.evaluation.comparison import Tracked
from wt_jax.evaluation.motion import logged_motion, mean, summarise
from wt_jax.rows import map_rows
from wt_jax.sim.robot import Robot
from wt_jax.tasks.tracking import Tracking
from wt_jax.types import Results, Transitions

COMMAND_CELL = (0.25, 0.25, 0.4)  # m/s and rad/s, within which commands count as alike
CLIP_CELL = 1.0  # s


def tracked(
    robot: Robot, data: Transitions, falls: int | None, tracker: Tracking | None
) -> Tracked:
    """An arm's logs do not say what it was to do."""
    if tracker:
        errors = map_rows(Tracking.logged_errors, (tracker,), data.obs, data.goal, optimize=False)
        return Tracked(data, errors, np.floor(data.goal[:, :1] / CLIP_CELL), falls)
    if not robot.layout.floating:
        return Tracked(data, {}, None, None)
    squares = np.square(logged_motion(robot, data).velocity - data.goal)
    errors = {"lin_vel_rmse": squares[:, :2].sum(-1), "yaw_rate_rmse": squares[:, 2]}
    return Tracked(data, errors, np.round(data.goal / COMMAND_CELL), falls)


def assess(robot: Robot, logs: Tracked) -> Results:
    """Tracking is over every step whose command is known. What the logs cannot show is NaN."""
    moved = logged_motion(robot, logs.data)
    found: Results = {"seconds": len(logs.data.step) * robot.control_dt}
    found |= {name: mean(own, np.isfinite(own)) ** 0.5 for name, own in logs.squared_errors.items()}
    found |= summarise(robot, moved, np.isfinite(moved.power))
    if not robot.layout.floating:
        return found
    return found | {"falls": logs.falls, "height": mean(moved.height, np.isfinite(moved.height))}
