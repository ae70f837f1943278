"""Questions about the tree of a compiled model. Bodies, joints and geoms go by their ids."""

import mujoco
import numpy as np

FREE = int(mujoco.mjtJoint.mjJNT_FREE)
HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)


def lineage(model: mujoco.MjModel, body: int) -> list[int]:
    """`body` and its ancestors, without the world."""
    bodies = []
    while body:
        bodies.append(int(body))
        body = model.body_parentid[body]
    return bodies


def joints_above(model: mujoco.MjModel, body: int) -> set[int]:
    """The joints that move `body`."""
    return set(np.flatnonzero(np.isin(model.jnt_bodyid, lineage(model, body))).tolist())


def joints_between(model: mujoco.MjModel, bodies: list[int]) -> set[int]:
    """The joints that move some of `bodies` relative to others."""
    chains = [joints_above(model, body) for body in bodies]
    return set.union(*chains) - set.intersection(*chains)


def joint_names(model: mujoco.MjModel, joints: set[int]) -> list[str]:
    return [model.joint(joint).name for joint in sorted(joints)]


def posed(model: mujoco.MjModel, angles: dict[str, float]) -> mujoco.MjData:
    """The kinematics with the named joints at `angles`, and a free base upright at the origin."""
    data = mujoco.MjData(model)
    for address in model.jnt_qposadr[model.jnt_type == FREE]:
        data.qpos[address : address + 7] = (0, 0, 0, 1, 0, 0, 0)
    for name, angle in angles.items():
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    return data
