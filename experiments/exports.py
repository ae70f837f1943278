"""A walker's exported models against the calibrated simulator that they were made from.

    python experiments/exports.py WORKDIR [--mjlab PYTHON]

WORKDIR is of a run on logs. Each model starts from held-out states and follows the logged targets
for 200 ms. PYTHON is that of an environment with mjlab, which needs a MuJoCo of its own.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from wt_jax import Problem, load_config
from wt_jax.data.splits import windows
from wt_jax.identified.export import read_identified
from wt_jax.identified.mjcf import as_mjcf
from wt_jax.identified.record import IdentifiedRobot
from wt_jax.identified.trainers import as_module
from wt_jax.learning.replay import Cases, simulate_stretches
from wt_jax.sim.models.changes import ModelChanges
from wt_jax.sim.models.feet import foot_geoms
from wt_jax.sim.models.reading import read_model
from wt_jax.sim.models.tree import posed
from wt_jax.tasks.world import World
from wt_jax.types import Array, Model, State, take

STEPS = 10
STRETCHES = 64
IN_MJLAB = Path(__file__).with_name("support") / "in_mjlab.py"


def in_mujoco(world: World, robot: IdentifiedRobot, start: State, targets: Array) -> Array:
    """[stretches, J] the last angles. `targets` begin with those before `start`."""
    spec = mujoco.MjSpec.from_string(as_mjcf(robot, world.config)[0])
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], conaffinity=1)
    model = spec.compile()
    motors = [model.actuator(name).id for name in robot.joints]
    angles = []
    for qpos, qvel, own in zip(start.qpos, start.qvel, targets, strict=True):
        data = mujoco.MjData(model)
        for step, target in enumerate(own, -start.previous.shape[1]):
            if step <= 0:
                data.qpos, data.qvel = qpos, qvel
            data.ctrl[motors] = target
            mujoco.mj_step(model, data)
        angles.append(data.qpos[7:].copy())
    return np.array(angles)


def in_mjlab(
    python: str, world: World, robot: IdentifiedRobot, start: State, targets: Array
) -> Array:
    """The same, with the exported module on the maker's model."""
    config = world.config.robot
    file = read_model(config.mjcf, ModelChanges())
    for foot in foot_geoms(file, config.feet, posed(file.original, config.angles())):
        for geom in (file.geoms[index] for index in foot):
            geom.contype = geom.priority = 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "robot.xml").write_text(file.spec.to_xml())
        (folder / "identified.py").write_text(as_module(robot, "mjlab", []))
        stretches = {"qpos": start.qpos, "qvel": start.qvel, "targets": targets}
        timing = {"lead": start.previous.shape[1], "timestep": robot.physics_dt}
        np.savez(folder / "stretches.npz", **stretches, **timing)
        subprocess.run([python, IN_MJLAB, folder], check=True, stdout=subprocess.DEVNULL)
        return np.load(folder / "angles.npy")


def without_ranges(record: Any) -> Any:
    if isinstance(record, list | tuple):
        return list(map(without_ranges, record))
    if not isinstance(record, dict):
        return record
    fixed = {"range": (record["value"],) * 2} if "range" in record else {}
    return {key: without_ranges(value) for key, value in record.items()} | fixed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--mjlab")
    flags = parser.parse_args()
    problem = Problem(load_config(str(flags.workdir / "config.toml")), flags.workdir)
    world = problem.world
    calibrated = Model(world.domain(problem.calibrate()[0].domain))
    held_out = problem._calibrated.data.held_out
    cases: Cases = take(held_out, windows(held_out.data, STEPS, STRETCHES))
    start = take(cases.state, 0)
    targets = np.concatenate([start.previous, *cases.data.command.target], 1)

    def ours(model: Model) -> Array:
        return simulate_stretches(world, model, cases)[0][-1, :, world.robot.layout.groups["q"]]

    robot = read_identified(flags.workdir)
    found = {"the raw simulator": ours(problem.source.model)}
    found["MJCF in MuJoCo"] = in_mujoco(world, robot, start, targets)
    if flags.mjlab:
        fitted = IdentifiedRobot.model_validate(without_ranges(robot.model_dump()))
        found["mjlab, at the fitted values"] = in_mjlab(flags.mjlab, world, fitted, start, targets)
        found["mjlab, over its ranges"] = in_mjlab(flags.mjlab, world, robot, start, targets)
    errors = {name: np.sqrt(np.mean((q - ours(calibrated)) ** 2)) for name, q in found.items()}
    print("| | RMS from the calibrated simulator, mrad | of the gap |\n| --- | --- | --- |")
    for name, error in errors.items():
        print(f"| {name} | {1000 * error:.1f} | {error / errors['the raw simulator']:.0%} |")


if __name__ == "__main__":
    main()
