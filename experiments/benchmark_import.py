"""Times the import of a long log in each format."""

import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from wt_jax.config.load import load_config
from wt_jax.data.logs import BagRun, read_logs, write_bag
from wt_jax.sim.robot import Robot, load_robot

CONFIG = flags.DEFINE_string("config", "go2_payload", "The robot.")
MINUTES = flags.DEFINE_integer("minutes", 60, "The log's length.", lower_bound=1)
FORMATS = flags.DEFINE_multi_enum(
    "format", ["csv", "mcap", "sqlite"], ["csv", "mcap", "sqlite"], "What to time."
)
RATE = 500  # Hz, of states, commands and the joystick alike


def make_run(robot: Robot, minutes: int) -> BagRun:
    """One minute of a robot that stands and sways, repeated. It passes the import's checks."""
    rng, shape = np.random.default_rng(0), (60 * RATE, len(robot.kp))
    clock = np.arange(shape[0] * minutes) / RATE
    phase = 2 * np.pi * clock[: shape[0], None] + np.arange(shape[1])
    q = robot.default_pose + 0.01 * np.sin(phase) + rng.normal(0, 1e-4, shape)
    dq = 0.02 * np.pi * np.cos(phase) + rng.normal(0, 0.1, shape)
    quat = rng.normal([1, 0, 0, 0], 1e-4, (shape[0], 4))
    # Targets that straighten the legs make their torques bear the weight.
    target = np.repeat(q[:: RATE // 50], RATE // 50, 0) - 0.15 * robot.default_pose
    minute = (q, dq, quat, rng.normal(0, 0.02, (shape[0], 3)), target)
    q, dq, quat, gyro, target = (np.tile(values, (minutes, 1)) for values in minute)
    kp, kd, goal = (
        np.broadcast_to(row, (len(clock), len(row))) for row in (robot.kp, robot.kd, [0.5, 0, 0])
    )
    torque = kp * (target - q) - kd * dq
    sensors = {"accel": gyro + np.array([0, 0, 9.81]), "foot_force": 100 * quat, "torque": torque}
    return BagRun(clock, q, dq, quat, gyro, clock, target, kp, kd, goal, **sensors)


def write_table(path: Path, robot: Robot, run: BagRun) -> None:
    names = [
        f"{joint}_{quantity}" for quantity in ("q", "dq", "q_des") for joint in robot.layout.joints
    ]
    names += [f"quat_{axis}" for axis in "wxyz"] + [f"gyro_{axis}" for axis in "xyz"]
    minute = np.hstack(
        [values[: 60 * RATE] for values in (run.q, run.dq, run.target, run.quat, run.gyro)]
    )
    rows = [",".join(f"{value:.5f}" for value in row) for row in minute.tolist()]
    with path.open("w") as file:
        file.write(",".join(["time", *names]) + "\n")
        file.writelines(
            f"{moment:.3f},{rows[i % len(rows)]}\n" for i, moment in enumerate(run.time.tolist())
        )


def write(path: Path, config: str, minutes: int, form: Any) -> None:
    robot = load_robot(load_config(config))
    if form == "csv":
        write_table(path, robot, make_run(robot, minutes))
    else:
        write_bag(path, robot, make_run(robot, minutes), form)


def measure(path: Path, config: str) -> str:
    robot = load_robot(load_config(config))
    cpu, wall = time.process_time(), time.perf_counter()
    _, report = read_logs([path], robot)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    times = f"{cpu:.1f} s of CPU, {wall:.1f} s elapsed"
    return f"{report.kept} transitions, {times}, {peak / 1e9:.2f} GB at the peak"


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs in a new process, so that the peak of memory is the call's own."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(_: list[str]) -> None:
    for form in FORMATS.value:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.csv" if form == "csv" else "bag")
            apart(write, path, CONFIG.value, MINUTES.value, form)
            size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
            print(f"{form}, {size / 1e9:.2f} GB: {apart(measure, path, CONFIG.value)}", flush=True)


if __name__ == "__main__":
    app.run(main)
