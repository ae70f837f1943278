"""Guessing a default pose. Poses are angles by joint name."""

import re

import mujoco
import numpy as np
from scipy.optimize import least_squares

from wt_jax.sim.models.anatomy import Leg
from wt_jax.sim.models.feet import world_spheres
from wt_jax.sim.models.tree import HINGE, joint_names, posed
from wt_jax.types import Array

HOME_NAMES = re.compile("home|stand|default|init", re.IGNORECASE)
CLEAR_OF_LIMITS = 0.02  # share of a joint's range
CROUCH = 0.2  # share of the legs' length
BIPED_CROUCH = 0.04
STAY = 0.01  # m of a foot's miss that a radian of change is worth


def keyframe_pose(model: mujoco.MjModel) -> dict[str, float] | None:
    """That of the keyframe named like a home pose, or else of the first."""
    if not model.nkey:
        return None
    key = max(range(model.nkey), key=lambda key: bool(HOME_NAMES.search(model.key(key).name)))
    return _angles(model, model.key_qpos[key])


def drawn_pose(model: mujoco.MjModel) -> dict[str, float]:
    return _angles(model, model.qpos0)


def within_limits(model: mujoco.MjModel, pose: dict[str, float]) -> dict[str, float]:
    return {name: float(np.clip(angle, *_bounds(model, name))) for name, angle in pose.items()}


def balanced(
    model: mujoco.MjModel, base: int, legs: list[Leg], pose: dict[str, float], crouch: bool
) -> dict[str, float]:
    """`pose` with the centre of mass over the middle of the feet, and lower if it is to crouch."""
    names = [name for leg in legs for name in joint_names(model, leg.joints) if name in pose]
    if len(names) < 3 * len(legs):  # too few to move a foot straight up
        return within_limits(model, pose)
    data = posed(model, pose)
    geoms = [geom for leg in legs for geom in leg.geoms]
    spheres = [world_spheres(model, geom, data).centres for geom in geoms]
    owners = np.repeat(geoms, [len(centres) for centres in spheres])
    goal = np.concatenate(spheres)
    frames = data.geom_xmat[owners].reshape(-1, 3, 3)
    local = np.einsum("pji,pj->pi", frames, goal - data.geom_xpos[owners])
    length = data.xpos[base, 2] - goal[:, 2].min()
    if crouch:
        goal[:, 2] += length * (BIPED_CROUCH if len(legs) == 2 else CROUCH)
    middle = np.append((goal.min(0) + goal.max(0))[:2] / 2, 0)
    start = np.array([pose[name] for name in names])
    held = within_limits(model, pose)

    def miss(angles: Array) -> Array:
        data = posed(model, held | dict(zip(names, angles, strict=True)))
        mujoco.mj_comPos(model, data)
        frames = data.geom_xmat[owners].reshape(-1, 3, 3)
        feet = data.geom_xpos[owners] + np.einsum("pij,pj->pi", frames, local)
        shift = data.subtree_com[base] * (1, 1, 0) - middle
        return np.append(feet - goal - shift, STAY * (angles - start))

    low, high = np.transpose([_bounds(model, name) for name in names])
    # A straight leg is a saddle, so the search starts a little towards each range's middle.
    towards = crouch * np.where(high - start < start - low, -0.2, 0.2)
    angles = least_squares(miss, np.clip(start + towards, low, high), bounds=(low, high)).x
    return held | dict(zip(names, angles.tolist(), strict=True))


def _angles(model: mujoco.MjModel, qpos: Array) -> dict[str, float]:
    hinges = [model.joint(joint) for joint in np.flatnonzero(model.jnt_type == HINGE)]
    return {joint.name: float(qpos[joint.qposadr[0]]) for joint in hinges if joint.name}


def _bounds(model: mujoco.MjModel, name: str) -> Array:
    joint = model.joint(name)
    if not joint.limited:
        return np.array([-np.inf, np.inf])
    return joint.range + CLEAR_OF_LIMITS * np.ptp(joint.range) * np.array([1, -1])
