"""A motion known in closed form, and logs of it."""

import types

import numpy as np
import pandas as pd

from wt_jax.config.load import load_config
from wt_jax.data.logs import BagRun, read_logs
from wt_jax.sim.robot import load_robot
from wt_jax.types import PolicySpec

DT = 0.02
GOAL = (0.5, -0.2, 0.3)
ISAAC = [
    f"{leg}_{part}_joint" for part in ("hip", "thigh", "calf") for leg in ("FL", "FR", "RL", "RR")
]


def robot_of(name="go2_payload"):
    return load_robot(load_config(name, {"budget": "smoke", "backend": "mujoco"}))


def legs_of(name="go2_payload"):
    """The legs in the order of the description's feet, whose names start with them."""
    feet = load_config(name, {"budget": "smoke", "backend": "mujoco"}).robot.feet
    return [(foot if isinstance(foot, str) else foot[0])[:2] for foot in feet]


def sensor_readings(path, robot):
    """All that an estimator of the base's motion is given."""
    given = []

    def estimator(readings):
        given.append(readings)
        return types.SimpleNamespace(lin_vel=readings.gyro, height=readings.time)

    read_logs([path], robot, base_estimator=estimator)
    return given


def _waves(robot, t):
    index = np.arange(len(robot.kp))
    speed = 4 + 6 * index / len(index)
    return speed * np.asarray(t)[:, None] + index, speed


def q(robot, t):
    return robot.default_pose + 0.15 * np.sin(_waves(robot, t)[0])


def dq(robot, t):
    phase, speed = _waves(robot, t)
    return 0.15 * speed * np.cos(phase)


def target(robot, t):
    """A new target every control step."""
    return q(robot, np.floor(np.asarray(t) / DT + 1e-6) * DT + 0.03)


def pitch(t):
    return 0.2 * np.sin(5 * t)


def yaw(t):
    return 0.5 + 1.5 * t


def quat(t, pitch=pitch):
    """Yaw about the vertical, then pitch."""
    (cy, sy), (cp, sp) = ((np.cos(angle / 2), np.sin(angle / 2)) for angle in (yaw(t), pitch(t)))
    return np.stack([cy * cp, -sy * sp, cy * sp, sy * cp], -1)


def gyro(t):
    return np.stack([-1.5 * np.sin(pitch(t)), np.cos(5 * t), 1.5 * np.cos(pitch(t))], -1)


def world_gyro(t):
    return np.stack(
        [-np.sin(yaw(t)) * np.cos(5 * t), np.cos(yaw(t)) * np.cos(5 * t), np.full_like(t, 1.5)], -1
    )


def gravity(t):
    return np.stack([np.sin(pitch(t)), 0 * t, -np.cos(pitch(t))], -1)


def sensed(robot, t):
    return np.concatenate([q(robot, t), dq(robot, t), gyro(t), gravity(t)], -1)[
        :, : robot.layout.sensed
    ]


def times(seconds=1.0, rate=200):
    return np.arange(round(seconds * rate) + 1) / rate


def by_joint(robot, suffix, values):
    names = [f"{joint.removesuffix('_joint')}_{suffix}" for joint in robot.layout.joints]
    return dict(zip(names, np.broadcast_to(values, (len(values), len(names))).T, strict=True))


def by_axis(stem, values):
    return {
        f"{stem}_{axis}": column
        for axis, column in zip("wxyz"[-values.shape[1] :], values.T, strict=True)
    }


def ordered(robot, values, order):
    return values[..., [robot.layout.joints.index(name) for name in order]]


def table(robot, t):
    columns = {"time": t} | by_joint(robot, "q", q(robot, t)) | by_joint(robot, "dq", dq(robot, t))
    columns |= (
        by_joint(robot, "q_des", target(robot, t))
        | by_axis("quat", quat(t))
        | by_axis("gyro", gyro(t))
    )
    return pd.DataFrame(
        columns | dict(zip(("cmd_vx", "cmd_vy", "cmd_wz"), GOAL, strict=True))
    ).round(6)


def without(frame, pattern):
    return frame.drop(columns=frame.filter(regex=pattern).columns)


def save(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def bag_run(robot, t, command_time):
    count = len(command_time)
    gains = (np.tile(gain + np.arange(len(gain)), (count, 1)) for gain in (robot.kp, robot.kd))
    states = (t, q(robot, t), dq(robot, t), quat(t), gyro(t))
    return BagRun(
        *states, command_time, target(robot, command_time), *gains, np.tile(GOAL, (count, 1))
    )


def policy_spec():
    """In Isaac Lab's joint order, with every joint's numbers its own."""
    count = np.arange(12.0)
    return PolicySpec(
        joints=tuple(ISAAC),
        kp=tuple(30 + count),
        kd=tuple(1 + count / 10),
        default_pose=(0.0,) * 12,
        action_scale=tuple(0.2 + count / 100),
        action_offset=tuple(count / 10),
        target_clip=None,
        terms=(),
        control_dt=DT,
        command_ranges=((-0.4, 0.4), (-1.0, 1.0), (-0.1, 0.1)),
        hidden_sizes=(8,),
        activation="elu",
        input_clip=None,
    )


def assert_motion(robot, found, start=0.0, atol=2e-3):
    """Step k of `found` is the motion from `start + k DT` on."""
    t = start + found.step * DT
    width = robot.layout.sensed
    assert len(t) > 0
    np.testing.assert_allclose(found.obs[:, :width], sensed(robot, t), atol=atol)
    np.testing.assert_allclose(found.next_obs[:, :width], sensed(robot, t + DT), atol=atol)
    for targets, when in ((found.command.target, t), (found.previous, t - DT)):
        np.testing.assert_allclose(
            targets, np.repeat(target(robot, when)[:, None], robot.substeps, 1), atol=2e-5
        )
