"""The base's estimated motion and the fitted sensor errors, against the stand-in robot's truth.

    python experiments/base_motion.py FOLDER --go2=BUNDLE --g1=BUNDLE [--units 0 3 4] [--hour]

Logs that FOLDER lacks are recorded into it. The estimator never sees their true columns.
`--hour` gives the cost of an hour of logs instead, made by repeating the first unit's.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stand_in.designs import G1, GO2, Design
from stand_in.units import draw_unit
from wt_jax import load_config
from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.records import SensorErrors
from wt_jax.estimation.sensor_errors import fit_sensor_errors
from wt_jax.estimation.smoother import estimate
from wt_jax.sim.robot import Robot, load_robot


class Scenario(NamedTuple):
    design: Design
    world: str
    minutes: int


SCENARIOS = {
    "go2": Scenario(GO2, "flat", 3),
    "go2_bumps": Scenario(GO2, "bumps", 1),
    "g1": Scenario(G1, "flat", 1),
}
TRUTH = ["lin_vel_x", "lin_vel_y", "lin_vel_z", "height"]
FITTED = {
    "gyro_bias": "gyro bias, mrad/s",
    "accel_bias": "accelerometer bias, mm/s²",
    "imu_tilt": "IMU tilt, mrad",
    "encoder_offset": "leg encoders, mrad",
}


def recordings(folder: Path, bundle: Path, scenario: Scenario, unit: int) -> list[pd.DataFrame]:
    if not folder.exists():
        flags = [f"--unit={unit}", f"--world={scenario.world}", f"--minutes={scenario.minutes}"]
        command = [sys.executable, "-m", "stand_in", "record", str(bundle), str(folder), "--truth"]
        subprocess.run([*command, *flags], check=True, stdout=sys.stderr)
    return [pd.read_csv(path) for path in sorted(folder.glob("*.csv"))]


def sensor_log(table: pd.DataFrame, robot: Robot, feet: list[str]) -> SensorLog:
    def by_joint(signal: str) -> np.ndarray:
        return table[[f"{joint}_{signal}" for joint in robot.layout.joints]].to_numpy()

    def by_axis(signal: str, axes: str = "xyz") -> np.ndarray:
        return table[[f"{signal}_{axis}" for axis in axes]].to_numpy()

    sensors = [f"foot_force_{foot}" for foot in feet]
    return SensorLog(
        time=table["time"].to_numpy(),
        q=by_joint("q"),
        dq=by_joint("dq"),
        quat=by_axis("quat", "wxyz"),
        gyro=by_axis("gyro"),
        accel=by_axis("accel"),
        foot_force=table[sensors].to_numpy() if sensors[0] in table else None,
        torque=by_joint("tau_est"),
    )


def true_errors(design: Design, number: int, robot: Robot) -> SensorErrors:
    unit = draw_unit(design, number)
    order = [design.joints.index(joint) for joint in robot.layout.joints]
    return SensorErrors.zero(len(order))._replace(
        gyro_bias=unit.gyro_bias,
        accel_bias=unit.accel_bias,
        imu_tilt=unit.imu_tilt,
        encoder_offset=unit.encoder[order],
    )


def rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values), 0))


def estimator_inputs(tables: list[pd.DataFrame], design: Design) -> tuple[Robot, list[SensorLog]]:
    config = load_config(f"{design.name}_flat", {})
    robot = load_robot(config)
    feet = [foot[0].split("_")[0] for foot in config.robot.feet]
    return robot, [sensor_log(table, robot, feet) for table in tables]


def cost_of_an_hour(table: pd.DataFrame, design: Design) -> dict[str, float]:
    """The peak is that of the process so far, with the log in it as float32."""
    robot, (log,) = estimator_inputs([table], design)
    rows = np.arange(round(3600 / log.dt))
    repeated = rows % len(log.time)
    signals: dict[str, Any] = {
        name: x.astype(np.float32)[repeated] for name, x in log.signals().items()
    }
    signals["time"] = rows * log.dt
    hour = log._replace(**signals)
    started = time.process_time()
    estimate(robot, hour, robot.imu, errors=fit_sensor_errors(robot, [hour], robot.imu))
    return {
        "CPU seconds": time.process_time() - started,
        "peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def measure(tables: list[pd.DataFrame], scenario: Scenario, unit: int) -> dict[str, float]:
    robot, logs = estimator_inputs(tables, scenario.design)
    truth = pd.concat([table[TRUTH] for table in tables]).to_numpy()

    def mistakes(logs: list[SensorLog], errors: SensorErrors | None) -> np.ndarray:
        """[T, 4] in the velocity and the height."""
        motions = [estimate(robot, log, robot.imu, errors=errors) for log in logs]
        return np.vstack([np.c_[motion.lin_vel, motion.height] for motion in motions]) - truth

    errors = fit_sensor_errors(robot, logs, robot.imu)
    fitted = mistakes(logs, errors)
    unfitted = mistakes(logs, None)
    row = {
        "velocity, mm/s": rms(fitted[:, :3]).max(),
        "velocity with no fit, mm/s": rms(unfitted[:, :3]).max(),
    }
    if scenario.design.has_foot_sensors:
        blind = [log._replace(foot_force=None) for log in logs]
        by_torque = mistakes(blind, fit_sensor_errors(robot, blind, robot.imu))
        row["velocity with no foot force, mm/s"] = rms(by_torque[:, :3]).max()
    if scenario.world == "flat":  # On bumps the true height is not that over the ground.
        row["height, mm"] = rms(fitted[:, 3])
        row["height with no fit, mm"] = rms(unfitted[:, 3])
    true = true_errors(scenario.design, unit, robot)
    for name, label in FITTED.items():
        shown = np.unique(robot.points.joint) if name == "encoder_offset" else slice(None)
        row[f"{label}: true"] = rms(getattr(true, name)[shown])
        row[f"{label}: left"] = rms((getattr(errors, name) - getattr(true, name))[shown])
    return {label: 1000 * float(value) for label, value in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--go2", type=Path, required=True, help="a Go2's bundle")
    parser.add_argument("--g1", type=Path, required=True, help="a G1's bundle")
    parser.add_argument("--units", type=int, nargs="+", default=[0, 3, 4])
    parser.add_argument("--hour", action="store_true")
    args = parser.parse_args()
    results = {}
    for name, scenario in SCENARIOS.items():
        if args.hour and scenario.world != "flat":
            continue
        bundle = getattr(args, scenario.design.name)
        for unit in args.units[:1] if args.hour else args.units:
            tables = recordings(args.folder / f"{name}_unit{unit}_truth", bundle, scenario, unit)
            if args.hour:
                results[name, unit] = cost_of_an_hour(tables[-1], scenario.design)
            else:
                results[name, unit] = measure(tables, scenario, unit)
    print(pd.DataFrame(results).round(1).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
