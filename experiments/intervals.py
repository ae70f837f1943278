"""How often calibration's 95% intervals hold the truth, over simulated robots with noisy sensors.

    python experiments/intervals.py FOLDER [--robots 20] [--first 0]

Every second robot is a Go2 on a flat floor, and the others are an R5 under a hidden force. Each has
its own gains, losses, load, delay and floor, and is recorded for a minute.
"""

import argparse
import collections
from pathlib import Path
from typing import Any

import numpy as np

from wt_jax import Problem, load_config
from wt_jax.calibration.parameters import unknowns, values_of
from wt_jax.sim.robot import load_robot

CONFIGS = ("go2_flat", "r5_force")


def draw_target(name: str, seed: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    robot = load_robot(load_config(name))

    def by_joint(low: float, high: float, spread: float) -> list[float]:
        own = random.normal(1, spread, len(robot.kp))
        return (random.uniform(low, high) * own).tolist()

    target = {
        "kp": by_joint(0.75, 1.05, 0.03),
        "kd": by_joint(0.8, 1.3, 0.03),
        "armature": by_joint(0.7, 2.5, 0.1),
        "damping": by_joint(0.5, 2.5, 0.1),
        "joint_friction": by_joint(0.7, 3.0, 0.1),
        "payload": random.uniform(0.03, 0.2) * float(robot.model.body_mass.sum()),
        "payload_pos": random.uniform(-0.05, 0.05, 3).tolist(),
        "delay": random.uniform(0.002, 0.02),
        "friction": random.uniform(0.4, 1.0),
        "noise": 1.0,
    }
    return {f"target.{key}": value for key, value in target.items()}


def held(folder: Path, seed: int) -> list[tuple[str, bool, float]]:
    """Of each fitted value: its kind, whether it holds the truth, and its miss in half-widths."""
    name = CONFIGS[seed % len(CONFIGS)]
    config = load_config(name, draw_target(name, seed) | {"seed": seed, "data.minutes": 1.0})
    assert config.target
    problem = Problem(config, folder / f"{name}-{seed}")
    estimates = {one.name: one for one in problem.calibrate()[0].by_joint[-1].estimates}
    robot = problem.world.robot
    every = unknowns(robot, config.source, by_joint=True)
    return [
        (unknown.key, one.low <= truth <= one.high, (one.value - truth) / (one.value - one.low))
        for unknown, truth in zip(every, values_of(robot, config.target, every), strict=True)
        if (one := estimates.get(unknown.name))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--robots", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="The first robot's seed.")
    flags = parser.parse_args()
    found = collections.defaultdict(list)
    for seed in range(flags.first, flags.first + flags.robots):
        for key, *outcome in held(flags.folder, seed):
            found[CONFIGS[seed % len(CONFIGS)], key].append(outcome)
            found["both", "all"].append(outcome)
    print("| robot | parameter | intervals | that hold the truth | median miss, in half-widths |")
    print("| --- | --- | --- | --- | --- |")
    for (name, key), outcomes in sorted(found.items()):
        holds, misses = np.transpose(outcomes)
        figures = f"{len(holds)} | {holds.mean():.0%} | {np.nanmedian(misses):+.2f}"
        print(f"| {name} | {key} | {figures} |")


if __name__ == "__main__":
    main()
