"""Makes the bundle `checkpoints/g1_squat`: a G1 squats, and then waves.

    python experiments/squat.py NEW_FOLDER

Its policy is one linear layer, which is designed and not trained. It aims at the clip's angles, and
balances with the ankles.
"""

import dataclasses
import sys
from pathlib import Path

import mujoco
import numpy as np
from scipy import optimize

from wt_jax import load_config
from wt_jax.files import new_folder
from wt_jax.policy.controller import new_spec
from wt_jax.policy.formats.bundle import write
from wt_jax.policy.formats.description import DEPLOY
from wt_jax.policy.formats.plain_yaml import dump_table, load_table
from wt_jax.sim.robot import Robot, load_robot
from wt_jax.types import Actor, Array, PolicySpec, f32

RATE = 50  # Hz
SECONDS = 6.0
TERMS = ("motion_command", "motion_anchor_ori_b", "base_ang_vel")
SIDES = ("left", "right")
STIFFNESS = {"hip": 200.0, "knee": 250.0, "ankle": 150.0}  # over the robot's own
ARM_DAMPING = 2.0
LEAN_GAIN = 1.0  # rad of the ankle's target, for each that the torso leans too far
SPIN_GAIN = 0.15  # the same, for each rad/s


def main(out: Path) -> None:
    robot = load_robot(load_config("g1"))
    frames = [_frame(robot, time) for time in np.arange(SECONDS * RATE + 1) / RATE]
    with new_folder(out) as draft:
        write(draft, robot, _policy(robot))
        table = load_table(draft / DEPLOY)
        table["observations"]["motion_command"]["params"] = {"fps": RATE}
        (draft / DEPLOY).write_text(dump_table(table | {"commands": {}}))
        np.savetxt(draft / DEPLOY.with_name("squat_and_wave.csv"), frames, "%.4f", ",")


def _frame(robot: Robot, time: float) -> Array:
    """The feet stay flat and in place, with the centre of mass over them."""
    squat = _bump(time, 0.3, 3.0)
    raised = min(2 * _bump(time, 2.6, 5.8), 1.0)
    pose = dict(zip(robot.layout.joints, robot.default_pose.tolist(), strict=True))
    pose["right_shoulder_pitch_joint"] -= 1.5 * raised
    pose["right_shoulder_roll_joint"] -= 0.4 * raised
    pose["right_elbow_joint"] -= 0.9 * raised
    pose["right_shoulder_yaw_joint"] += 0.5 * raised * np.sin(2 * np.pi * time)
    model = robot.model
    data = mujoco.MjData(model)
    soles = [model.geom(name).id for name in robot.point_names]
    lean = 0.25 * squat
    knee = 0.3 + 0.8 * squat

    def centre_of_mass_ahead(ankle: float) -> float:
        for side in SIDES:
            pose[f"{side}_hip_pitch_joint"] = -lean - knee - ankle
            pose[f"{side}_knee_joint"] = knee
            pose[f"{side}_ankle_pitch_joint"] = ankle
        data.qpos[:] = [0, 0, 0, np.cos(lean / 2), 0, np.sin(lean / 2), 0, *pose.values()]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        return data.subtree_com[0, 0] - data.geom_xpos[soles, 0].mean()

    centre_of_mass_ahead(optimize.brentq(centre_of_mass_ahead, -0.85, 0.3))
    position = [0, 0, robot.points.radius[0]] - data.geom_xpos[soles].mean(0)
    return np.r_[position, np.roll(data.qpos[3:7], -1), [pose[name] for name in robot.sdk_joints]]


def _bump(time: float, start: float, end: float) -> float:
    return float(np.sin(np.pi * np.clip((time - start) / (end - start), 0, 1)) ** 2)


def _policy(robot: Robot) -> Actor:
    spec = _spec(robot)
    count = len(spec.joints)
    kernel = np.zeros((spec.input_size, count))
    kernel[:count] = np.eye(count)
    kernel[count : 2 * count] = np.diag(np.divide(spec.kd, spec.kp))
    turn, gyro = 2 * count, 2 * count + 6
    for side in SIDES:
        ankle = spec.joints.index(f"{side}_ankle_pitch_joint")
        kernel[turn + 4, ankle] = LEAN_GAIN  # the clip's forward axis, seen upward
        kernel[gyro + 1, ankle] = SPIN_GAIN
    layer = (
        f32(kernel / spec.action_scale),
        f32(-np.divide(spec.action_offset, spec.action_scale)),
    )
    ones = np.ones(spec.input_size, np.float32)
    return Actor(spec, 0 * ones, ones, (layer,))


def _spec(robot: Robot) -> PolicySpec:
    spec = new_spec(robot, TERMS, ())
    kp = [
        next((gain for part, gain in STIFFNESS.items() if part in name), own)
        for name, own in zip(spec.joints, spec.kp, strict=True)
    ]
    kd = [ARM_DAMPING if own == 10 else own for own in spec.kd]
    return dataclasses.replace(spec, kp=tuple(kp), kd=tuple(kd), input_clip=None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
