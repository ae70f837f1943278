"""How a robot did, from its logs alone."""

import numpy as np

from wt_jax.evaluation.motion import logged_motion, mean, summarise
from wt_jax.rows import map_rows
from wt_jax.sim.robot import Robot
from wt_jax.tasks.task import Task
from wt_jax.tasks.tracking import Tracking
from wt_jax.types import Results, Transitions


def assess(robot: Robot, data: Transitions, falls: int | None, task: Task | None = None) -> Results:
    """Tracking is over every step whose command is known. What the logs cannot show is NaN."""
    moved = logged_motion(robot, data)
    found: Results = {"seconds": len(data.step) * robot.control_dt}
    if not robot.layout.floating:
        return found | summarise(robot, moved, np.isfinite(moved.power))
    if isinstance(task, Tracking):
        errors = map_rows(Tracking.logged_errors, (task,), data.obs, data.goal, busy=False)
    else:
        squares = np.square(moved.velocity - data.goal)
        errors = {"lin_vel_rmse": squares[:, :2].sum(-1), "yaw_rate_rmse": squares[:, 2]}
    found |= {name: mean(own, np.isfinite(own)) ** 0.5 for name, own in errors.items()}
    found["falls"] = falls
    height = mean(moved.height, np.isfinite(moved.height))
    return found | summarise(robot, moved, np.isfinite(moved.power)) | {"height": height}
