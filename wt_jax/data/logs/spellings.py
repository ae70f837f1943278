"""The names under which tables hold each quantity."""

import re

TIME = ("time", "t", "timestamp", "stamp")
# One column for each joint, as STEM_FR_hip, FR_hip_STEM or STEM_0.
JOINT_STEMS: dict[str, tuple[str, ...]] = {
    "q": ("q", "pos", "position", "positions"),
    "dq": ("dq", "vel", "velocity", "velocities"),
    "target": ("q_des", "target", "q_target", "q_cmd"),
    "action": ("action", "actions"),
    "kp": ("kp",),
    "kd": ("kd",),
    "dq_target": ("dq_des", "dq_target"),
    "feedforward": ("tau_ff", "feedforward"),
    "torque": ("tau_est", "torque", "effort"),
    "ctrl": (),
}
# The columns of each vector. Any may also be numbered, as QUANTITY_0.
VECTORS: dict[str, tuple[tuple[str, ...], ...]] = {
    "quat": (
        ("quat_w", "quat_x", "quat_y", "quat_z"),
        ("quaternion_w", "quaternion_x", "quaternion_y", "quaternion_z"),
        ("qw", "qx", "qy", "qz"),
    ),
    "rpy": (("roll", "pitch", "yaw"),),
    **{
        stem: ((f"{stem}_x", f"{stem}_y", f"{stem}_z"),)
        for stem in ("gravity", "gyro", "world_gyro", "accel", "lin_vel", "world_lin_vel")
    },
    "height": (("height",),),
    "goal": (("cmd_vx", "cmd_vy", "cmd_wz"),),
}
# What MuJoCo, Isaac Lab and Isaac Gym call their arrays.
SIMULATOR_STEMS: dict[str, tuple[str, ...]] = {
    "q": ("joint_pos", "dof_pos", "qpos"),
    "dq": ("joint_vel", "dof_vel", "qvel"),
    "target": ("joint_pos_target", "dof_pos_target"),
    "ctrl": ("ctrl",),
    "kp": ("joint_stiffness",),
    "kd": ("joint_damping",),
    "dq_target": ("joint_vel_target",),
    "feedforward": ("joint_effort_target",),
    "torque": ("applied_torque", "torques", "actuator_force"),
    "quat": ("root_quat_w", "root_link_quat_w"),
    "gravity": ("projected_gravity_b", "projected_gravity"),
    "gyro": ("root_ang_vel_b", "base_ang_vel"),
    "world_gyro": ("root_ang_vel_w",),
    "lin_vel": ("root_lin_vel_b", "base_lin_vel"),
    "world_lin_vel": ("root_lin_vel_w",),
    "accel": ("acc", "accelerometer", "lin_acc_b"),
    "goal": ("velocity_commands",),
}
# How many numbers a free joint puts before the other joints' in MuJoCo's arrays, and what they are.
FREE_JOINT_SIZES = {"qpos": 7, "qvel": 6}
FREE_JOINT_PARTS = {
    "height": ("qpos", range(2, 3)),
    "quat": ("qpos", range(3, 7)),
    "world_lin_vel": ("qvel", range(3)),
    "gyro": ("qvel", range(3, 6)),
}
# The paths of Unitree's messages, as PlotJuggler and other exporters write them. {i} is the SDK's.
UNITREE_PATHS = {
    "q": "lowstate/motor_state[{i}]/q",
    "dq": "lowstate/motor_state[{i}]/dq",
    "torque": "lowstate/motor_state[{i}]/tau_est",
    "target": "lowcmd/motor_cmd[{i}]/q",
    "kp": "lowcmd/motor_cmd[{i}]/kp",
    "kd": "lowcmd/motor_cmd[{i}]/kd",
    "dq_target": "lowcmd/motor_cmd[{i}]/dq",
    "feedforward": "lowcmd/motor_cmd[{i}]/tau",
    "quat": "lowstate/imu_state/quaternion[{i}]",
    "rpy": "lowstate/imu_state/rpy[{i}]",
    "gyro": "lowstate/imu_state/gyroscope[{i}]",
    "accel": "lowstate/imu_state/accelerometer[{i}]",
    "foot_force": "lowstate/foot_force[{i}]",
}
STICKS = (("ly", 1), ("lx", -1), ("rx", -1))  # forward, sideways, yaw rate; with their signs
_UNITREE_ENDINGS = {
    "lowstate_": re.compile(r"(?:^|_)((?:motor_state|imu_state)_.+|(?<=state_)foot_force_\d+)$"),
    "lowcmd_": re.compile(r"(?:^|_)(motor_cmd_.+)$"),
    "": re.compile(r"_(wirelesscontroller_..)$"),
}


def without_namespace(name: str) -> str:
    """The plain name that a field of Unitree's has on its usual topic. Other names stay."""
    for topic, ending in _UNITREE_ENDINGS.items():
        if match := ending.search(name):
            return topic + match[1]
    return name
