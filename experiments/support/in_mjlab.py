"""The part of exports.py that runs in mjlab's environment, on the files in one folder."""

import runpy
import sys
from pathlib import Path

import mujoco
import numpy as np
import torch
from mjlab.entity import EntityArticulationInfoCfg, EntityCfg
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.envs.mdp.actions import JointPositionActionCfg
from mjlab.scene import SceneCfg
from mjlab.sim import MujocoCfg, SimulationCfg
from mjlab.terrains import TerrainEntityCfg


def make_env(folder: Path, count: int, timestep: float) -> ManagerBasedRlEnv:
    identified = runpy.run_path(str(folder / "identified.py"))
    robot = EntityCfg(
        spec_fn=lambda: mujoco.MjSpec.from_file(str(folder / "robot.xml")),
        articulation=EntityArticulationInfoCfg(actuators=identified["ACTUATORS"]),
    )
    targets = JointPositionActionCfg(
        entity_name="robot", actuator_names=(".*",), use_default_offset=False
    )
    config = ManagerBasedRlEnvCfg(
        decimation=1,
        scene=SceneCfg(num_envs=count, terrain=TerrainEntityCfg(), entities={"robot": robot}),
        actions={"targets": targets},
        events=identified["EVENTS"],
        sim=SimulationCfg(mujoco=MujocoCfg(timestep=timestep)),
        episode_length_s=10.0,
        seed=0,
    )
    return ManagerBasedRlEnv(config, "cpu")


def main(folder: Path) -> None:
    stretches = np.load(folder / "stretches.npz")
    qpos, qvel, targets = (torch.tensor(stretches[key]) for key in ("qpos", "qvel", "targets"))
    env = make_env(folder, len(qpos), float(stretches["timestep"]))
    env.reset()
    for step, target in enumerate(targets.unbind(1), -int(stretches["lead"])):
        if step <= 0:
            env.sim.data.qpos[:] = qpos
            env.sim.data.qvel[:] = qvel
        env.step(target)
    np.save(folder / "angles.npy", env.scene["robot"].data.joint_pos.numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
