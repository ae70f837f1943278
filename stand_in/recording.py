"""Logs of the robot under a wandering joystick, as CSV files at 500 Hz."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stand_in.errors import StandInError
from stand_in.robot import LogRow, StandIn

SECONDS_A_FILE = 30
RESTING = 0.125  # the share of commands that are zero


def record(robot: StandIn, out: Path, minutes: float, truth: bool) -> Iterator[dict[str, float]]:
    """Writes recordings of 30 s or of one clip, or until a fall, and yields a summary of each."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise StandInError(f"{out} is in use. Give a new or empty folder to record in.")
    out.mkdir(parents=True, exist_ok=True)
    total = round(60 * minutes, 6)
    each = robot.controller.clip.seconds if robot.controller.clip else SECONDS_A_FILE
    for number, start in enumerate(np.arange(0, total, each)):
        log, up = drive(robot, min(each, total - start))
        _write(out / f"walk_{number:02}.csv", columns(robot, log, truth))
        yield {"recording": number, "seconds": round(robot.time, 2), "fell": not up}


def drive(robot: StandIn, seconds: float) -> tuple[list[LogRow], bool]:
    """The log, and whether the robot stayed up. After 1 s the joystick moves every 2 to 5 s."""
    robot.reset()
    log: list[LogRow] = []
    command = np.zeros(3)
    change_at = 1.0
    while robot.time < seconds:
        if robot.time >= change_at:
            least, greatest = robot.controller.joystick
            command = robot.rng.uniform(least, greatest, 3)
            command = command * (robot.rng.random() > RESTING)
            change_at += robot.rng.uniform(2, 5)
        if not robot.step(command, log=log):
            return log, False
    return log, True


def columns(robot: StandIn, log: list[LogRow], truth: bool) -> dict[str, np.ndarray]:
    design = robot.design
    table = {"time": np.array([row.time for row in log])}

    def add(names: list[str], values: list[np.ndarray] | list[tuple[float, ...]]) -> None:
        table.update(zip(names, np.transpose(values), strict=True))

    by_joint = {
        "q": [row.sensed.q for row in log],
        "dq": [row.sensed.dq for row in log],
        "q_des": [row.target for row in log],
        "kp": [robot.controller.kp] * len(log),
        "kd": [robot.controller.kd] * len(log),
        "tau_est": [row.torque for row in log],
    }
    for signal, values in by_joint.items():
        add([f"{joint}_{signal}" for joint in design.joints], values)
    add([f"quat_{axis}" for axis in "xyzw"], [row.sensed.quat for row in log])
    add([f"gyro_{axis}" for axis in "xyz"], [row.sensed.gyro for row in log])
    add([f"accel_{axis}" for axis in "xyz"], [row.accel for row in log])
    if design.has_foot_sensors:
        add([f"foot_force_{foot}" for foot in design.feet], [row.foot_force for row in log])
    if not robot.controller.clip:
        add(["cmd_vx", "cmd_vy", "cmd_wz"], [row.command for row in log])
    if truth:
        add([f"lin_vel_{axis}" for axis in "xyz"], [row.truth.lin_vel for row in log])
        table["height"] = np.array([row.truth.position[2] for row in log])
    return table


def _write(path: Path, table: dict[str, np.ndarray]) -> None:
    """Through another name, so that an interruption leaves no half of a recording."""
    partial = path.with_name(f".{path.stem}.partial")
    values = np.column_stack(list(table.values()))
    try:
        np.savetxt(partial, values, "%.5f", ",", header=",".join(table), comments="")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
