"""A logger's mistakes, as changes to a table with the stand-in's column names."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

Mistake = Callable[[pd.DataFrame], pd.DataFrame]

STATES = r"_(q|dq|tau_est)$"
TARGETS = r"_q_des$"
IMU = r"^(quat|gyro|accel)_"
QUAT = [f"quat_{axis}" for axis in "xyzw"]
GYRO = [f"gyro_{axis}" for axis in "xyz"]
ACCEL = [f"accel_{axis}" for axis in "xyz"]
KNEE = r"^(RL_calf|left_knee)_joint"
HIP = r"^(FR_hip|right_hip_roll)_joint"
LEGS = {"FR_": "FL_", "left_hip": "right_hip", "left_knee": "right_knee", "left_ank": "right_ank"}


def changed(columns: str, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Mistake:
    return lambda log: log.assign(**change(log.filter(regex=columns)))


def scaled(columns: str, factor: float) -> Mistake:
    return changed(columns, lambda part: factor * part)


def late(columns: str, rows: int = 10) -> Mistake:
    return changed(columns, lambda part: part.shift(rows).fillna(part))


def stuck(columns: str) -> Mistake:
    return changed(columns, lambda part: 0 * part + part.iloc[0])


def swapped(pairs: dict[str, str], columns: str = "") -> Mistake:
    both = pairs | {second: first for first, second in pairs.items()}

    def other(name: str) -> str:
        swap = re.sub(f"^({'|'.join(both)})", lambda start: both[start[0]], name)
        return swap if re.search(columns, name) else name

    return lambda log: log.rename(columns=other)


def _with(log: pd.DataFrame, columns: list[str], values: np.ndarray) -> pd.DataFrame:
    return log.assign(**dict(zip(columns, values.T, strict=True)))


def _orientation(log: pd.DataFrame) -> Rotation:
    return Rotation.from_quat(np.array(log[QUAT]))


def imu_turned(axis: str, degrees: float) -> Mistake:
    turn = Rotation.from_euler(axis, degrees, degrees=True)

    def mistake(log: pd.DataFrame) -> pd.DataFrame:
        log = _with(log, QUAT, (_orientation(log) * turn).as_quat())
        log = _with(log, GYRO, log[GYRO].to_numpy() @ turn.as_matrix())
        return _with(log, ACCEL, log[ACCEL].to_numpy() @ turn.as_matrix())

    return mistake


def state_as_target(log: pd.DataFrame) -> pd.DataFrame:
    return log.assign(**log.filter(regex="_q$").add_suffix("_des"))


def carried(log: pd.DataFrame) -> pd.DataFrame:
    """The legs move as before, under a base that is held still."""
    still = scaled(f"{IMU}|^foot_force", 0)(log)
    return still.assign(quat_w=1.0, accel_z=9.81)


def carried_at_the_end(log: pd.DataFrame) -> pd.DataFrame:
    rows = 2 * len(log) // 3
    return pd.concat([log[:rows], carried(log[rows:])])


def without_gravity(log: pd.DataFrame) -> pd.DataFrame:
    up = _orientation(log).apply([0, 0, 9.81], inverse=True)
    return _with(log, ACCEL, log[ACCEL].to_numpy() - up)


MISTAKES: dict[str, Mistake] = {
    "imu_turned": imu_turned("z", 90),
    "quaternion_inverted": scaled("^quat_[xyz]", -1),
    "gyro_in_degrees": scaled("^gyro_", 180 / np.pi),
    "imu_late": late(IMU),
    "targets_late": late(TARGETS),
    "torque_sign": scaled("_tau_est$", -1),
    "legs_swapped": swapped(LEGS),
    "one_speed_scaled": scaled(f"{KNEE}_dq", 2),
    "commands_scaled": scaled("^cmd_v", 2),
    "state_as_target": state_as_target,
    "carried": carried,
    "imu_upside_down": imu_turned("x", 180),
    "imu_askew": imu_turned("z", 25),
    "quaternion_order": lambda log: _with(log, QUAT, np.roll(log[QUAT].to_numpy(), 1, -1)),
    "gyro_in_world": lambda log: _with(log, GYRO, _orientation(log).apply(np.array(log[GYRO]))),
    "gyro_axes_swapped": swapped({"gyro_x": "gyro_y"}),
    "accel_in_g": scaled("^accel_", 1 / 9.80665),
    "accel_without_gravity": without_gravity,
    "speeds_in_rpm": scaled("_dq$", 30 / np.pi),
    "speeds_late": late("_dq$"),
    "joints_late": late(STATES),
    "torques_late": late("_tau_est$"),
    "targets_swapped": swapped(LEGS, TARGETS),
    "joint_reversed": scaled(f"{HIP}_(q|dq|q_des|tau_est)$", -1),
    "encoder_stuck": stuck(f"{KNEE}_d?q$"),
    "targets_doubled": changed(TARGETS, lambda part: 2 * part - part.mean()),
    "command_reversed": scaled("^cmd_wz", -1),
    "clock_slow": scaled("^time$", 0.8),
    "carried_at_the_end": carried_at_the_end,
}
