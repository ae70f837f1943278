"""Whether a robot holds its default pose under its PD motors, in plain MuJoCo."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from wt_jax.config.schema import DomainConfig
from wt_jax.sim.models.plain import set_gains, silence_warnings
from wt_jax.types import Array

SECONDS = 3.0
MOST_TILT = np.radians(10)
MOST_SAG = 0.2  # rad at any joint
MOST_SPEED = 0.5  # rad/s at any joint, in the last tenth of the time
LEAST_HEIGHT = 0.75  # share of the height at the start


class Stance(NamedTuple):
    height: float  # m, of a free base: where it settles, or where it starts if it does not stand
    sag: float  # rad, of the joint that ends farthest from the pose
    fault: str  # empty if the robot stands


def try_standing(model: mujoco.MjModel, pose: Array, kp: Array, kd: Array) -> Stance:
    """`model` is one that loading made, on a flat floor. Arrays follow the order of its joints."""
    model = copy.copy(model)
    set_gains(model, kp, kd)
    model.geom_friction[:, 0] = DomainConfig().friction
    floating = model.nq > len(pose)
    data = _placed(model, pose, floating)
    start_height = data.qpos[2] if floating else 0.0
    silence_warnings()
    speeds = []
    for _ in range(round(SECONDS / model.opt.timestep)):
        mujoco.mj_step(model, data)
        speeds.append(np.abs(data.qvel[-len(pose) :]).max())
    errors = np.abs(data.qpos[-len(pose) :] - pose)
    worst = model.actuator(int(errors.argmax())).name
    height = data.qpos[2] if floating else 0.0
    tilt = 2 * np.arcsin(np.linalg.norm(data.qpos[4:6]).clip(max=1)) if floating else 0.0
    faults = {
        "the simulation diverges": data.warning.number.any(),
        "it tips over": tilt > MOST_TILT,
        "it sinks": height < LEAST_HEIGHT * start_height,
        f"{worst} gives way by {errors.max():.2f} rad": errors.max() > MOST_SAG,
        "it does not come to rest": max(speeds[-len(speeds) // 10 :]) > MOST_SPEED,
    }
    fault = next((fault for fault, is_found in faults.items() if is_found), "")
    return Stance(float(start_height if fault else height), float(errors.max()), fault)


def _placed(model: mujoco.MjModel, pose: Array, floating: bool) -> mujoco.MjData:
    """Upright in `pose`, with the lowest foot on the ground."""
    data = mujoco.MjData(model)
    data.qpos[-len(pose) :] = pose
    data.ctrl[:] = pose
    if floating:
        data.qpos[:7] = (0, 0, 0, 1, 0, 0, 0)
        mujoco.mj_kinematics(model, data)
        feet = model.geom_contype > 0
        data.qpos[2] = -(data.geom_xpos[feet, 2] - model.geom_size[feet, 0]).min()
    return data
