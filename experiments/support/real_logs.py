"""The SO-101 recordings of isaac-sim2real/sage, whose cells hold lists, as plain tables."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from wt_jax import load_config
from wt_jax.cli.main import main
from wt_jax.sim.robot import Robot, load_robot


def so101_robot(folder: Path) -> Robot:
    with tempfile.TemporaryDirectory() as scratch:
        config = f"{scratch}/so101.toml"
        main(["describe", str(folder / "so101.xml"), f"--out={config}"])
        return load_robot(load_config(config))


def so101_tables(folder: Path, robot: Robot) -> list[pd.DataFrame]:
    tables = []
    for path in sorted(folder.glob("motions/*/state_motor.csv.gz")):
        state = pd.read_csv(path)
        control = pd.read_csv(path.with_name("control.csv.gz"))
        cells = {
            "q": state.positions,
            "dq": state.velocities,
            "tau_est": state.torques,
            "q_des": control.positions,
        }
        table = pd.DataFrame({"time": state.timestamp / 1e6})
        for quantity, column in cells.items():
            names = [f"{joint}_{quantity}" for joint in robot.layout.joints]
            table[names] = np.array(list(map(json.loads, column)))
        tables.append(table)
    return tables
