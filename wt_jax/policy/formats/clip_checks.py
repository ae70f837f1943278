"""Whether a clip is one of this robot, and one that the simulator can follow."""

import mujoco
import numpy as np

from wt_jax.policy.clips import clip_seconds, clip_table
from wt_jax.sim.limbs import ends_of_limbs, knee_bodies
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Clip

LEAST_SECONDS = 1.0
PAST_LIMIT = 0.3  # rad, by which no retargeting passes a joint's range
TOUCHING = 0.15  # as a share of the base's height in the model, from the ground to a body's origin


def check_clip(clip: Clip, robot: Robot) -> None:
    """Raises `ValueError` with the cause."""
    table = clip_table(clip)
    if not np.isfinite(table).all():
        raise ValueError(f"frame {_first(~np.isfinite(table))} holds a value that is not finite")
    if (seconds := clip_seconds(clip)) < LEAST_SECONDS:
        raise ValueError(f"it is cut short: it lasts {max(seconds, 0):.2f} s")
    is_skewed = np.abs(np.linalg.norm(table[:, 3:7], axis=-1, keepdims=True) - 1) > 0.05
    if is_skewed.any():
        raise ValueError(f"the base's quaternion in frame {_first(is_skewed)} is not of length 1")
    q = table[:, 7:][:, [clip.joints.index(name) for name in robot.layout.joints]]
    is_beyond = np.abs(q - q.clip(*robot.limits.T)) > PAST_LIMIT
    if is_beyond.mean(0).max() > 0.01:
        raise ValueError(
            f"{robot.layout.joints[is_beyond.mean(0).argmax()]} is far out of its range. Check "
            "that the clip is for this robot, in radians, and has its order of joints"
        )
    _check_only_feet_touch(np.hstack([table[:, :7], q]), clip.rate, robot)


def _check_only_feet_touch(poses: Array, rate: float, robot: Robot) -> None:
    model = robot.model
    data = mujoco.MjData(model)
    soles = [model.geom(name).id for name in robot.point_names]
    ends = {*ends_of_limbs(robot), *knee_bodies(robot), int(model.jnt_bodyid[0])}
    bodies = sorted(ends - set(model.geom_bodyid[soles]))
    lowest_sole = np.empty(len(poses))
    heights = np.empty((len(poses), len(bodies)))
    for frame, pose in enumerate(poses):
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        lowest_sole[frame] = data.geom_xpos[soles, 2].min()
        heights[frame] = data.xpos[bodies, 2]
    touches = heights - np.quantile(lowest_sole, 0.1) < TOUCHING * model.qpos0[2]
    if touches.any():
        frame = _first(touches)
        body = model.body(bodies[heights[frame].argmin()]).name
        raise ValueError(
            f"it puts {body} on the ground at {frame / rate:.1f} s. Only the feet collide in the "
            "simulator, so a policy cannot be tuned or judged where anything else bears weight"
        )


def _first(faults: Array) -> int:
    return int(faults.any(-1).argmax())
