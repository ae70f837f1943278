"""Poses to frames: `python -m wt_jax.report.draw FOLDER`.

It is a process of its own because MuJoCo chooses its OpenGL on import, and a wrong one can crash.
"""

import sys
from pathlib import Path

import mujoco
import numpy as np

WIDTH, HEIGHT = 320, 256
GHOST = (1.0, 0.6, 0.1, 0.45)


def draw(folder: Path) -> None:
    """Reads `scene.mjb` and `poses.npy` [frames, panels, robots, nq]. A second robot is a ghost.

    Writes `frames.npy` [frames, panels, height, width, 3].
    """
    model, poses = (
        mujoco.MjModel.from_binary_path(str(folder / "scene.mjb")),
        np.load(folder / "poses.npy"),
    )
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    data.qpos[:] = poses[0, 0, 0]
    mujoco.mj_kinematics(model, data)
    bodies = data.xipos[1:].copy()
    size = max(float(np.linalg.norm(np.ptp(bodies, axis=0))), 0.3)
    camera.distance, camera.elevation, camera.azimuth = 2.0 * size + 0.2, -14, 130
    camera.lookat = (bodies.min(0) + bodies.max(0)) / 2 + [0, 0, 0.15 * size]  # under the caption
    azimuth = np.radians(camera.azimuth)
    aside = 0.6 * size * np.array([np.sin(azimuth), -np.cos(azimuth)])  # to the camera's right
    frames = np.empty((*poses.shape[:2], HEIGHT, WIDTH, 3), np.uint8)
    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer:
        for index in np.ndindex(poses.shape[:2]):
            pose, *ghosts = poses[index]
            data.qpos[:] = pose
            mujoco.mj_fwdPosition(model, data)
            if model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:
                camera.lookat[:2] = data.qpos[:2] + len(ghosts) * aside / 2
            renderer.update_scene(data, camera)
            for ghost in ghosts:
                data.qpos[:] = ghost
                data.qpos[:2] += aside
                _add_ghost(model, data, renderer.scene)
            frames[index] = renderer.render()
    np.save(folder / "frames.npy", frames)


def _add_ghost(model: mujoco.MjModel, data: mujoco.MjData, scene: mujoco.MjvScene) -> None:
    mujoco.mj_kinematics(model, data)
    first = scene.ngeom
    moving = mujoco.mjtCatBit.mjCAT_DYNAMIC
    mujoco.mjv_addGeoms(model, data, mujoco.MjvOption(), mujoco.MjvPerturb(), moving, scene)
    for geom in scene.geoms[first : scene.ngeom]:
        geom.rgba = GHOST
        geom.matid = -1


if __name__ == "__main__":
    draw(Path(sys.argv[1]))
