"""Which joints move: the base is freed or fixed, and the joints that are not listed are welded."""

import mujoco
import numpy as np

from wt_jax.config.checking import choices
from wt_jax.config.robot import RobotConfig
from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.sim.models.couplings import prune_couplings
from wt_jax.sim.models.reading import ModelFile
from wt_jax.sim.models.tree import FREE, HINGE, joint_names, joints_above
from wt_jax.types import UserError


def listed_joints(file: ModelFile, description: RobotConfig) -> set[int]:
    model = file.original
    ids = {joint.name: index for index, joint in enumerate(file.joints) if joint.name}
    hinges = [name for name, index in ids.items() if model.jnt_type[index] == HINGE]
    for name in description.joints:
        if name not in ids:
            advice = choices(name, hinges) if hinges else "Give its hinges names."
            raise UserError(f"robot.joints: {file.name} has no hinge '{name}'. {advice}")
        if name not in hinges:
            kind = mujoco.mjtJoint(model.jnt_type[ids[name]]).name.removeprefix("mjJNT_").lower()
            raise UserError(
                f"robot.joints: '{name}' is a {kind} joint, and only hinges can be driven. "
                "Leave it out of the list: slide and ball joints are then welded."
            )
    return {ids[name] for name in description.joints}


def set_joints(
    file: ModelFile,
    description: RobotConfig,
    fixed_base: bool,
    ends: list[int],
    changes: ModelChanges,
) -> bool:
    """Returns whether the base floats. `ends` are the bodies of the feet and of the tip."""
    model = file.original
    listed = listed_joints(file, description)
    roots = set(model.body_rootid[model.jnt_bodyid[sorted(listed)]].tolist())
    own = set(np.flatnonzero(np.isin(model.body_rootid[model.jnt_bodyid], list(roots))).tolist())
    free = {joint for joint in own if model.jnt_type[joint] == FREE}
    floating = not fixed_base and bool(free or (file.is_urdf and description.feet))
    if floating and len(roots) > 1:
        raise UserError(f"robot.joints belong to {len(roots)} robots of {file.name}. List one's.")
    if floating and not description.feet:
        raise UserError(
            "A robot with a free base needs robot.feet. List them, or set sim.fixed_base = true."
        )
    prune_couplings(file, listed | free if floating else listed, changes)
    _weld(file, own - listed - free, ends, changes)
    if floating and not free:
        base = file.bodies[min(roots)]
        base.add_freejoint()
        changes.note(f"The base, {base.name}, gets a free joint.")
    if free and not floating:
        for joint in free:
            file.spec.delete(file.joints[joint])
        changes.note("The base is fixed in the air.")
    return floating


def remove_other_bodies(file: ModelFile, kept: list[int], changes: ModelChanges) -> None:
    """Removes each child of the world that holds none of the bodies `kept`."""
    model = file.original
    others = sorted(set(model.body_rootid[1:]) - set(model.body_rootid[kept]))
    for body in others:
        file.spec.delete(file.bodies[body])
    for watcher in (*file.spec.cameras, *file.spec.lights):
        if watcher.targetbody and file.spec.body(watcher.targetbody) is None:
            file.spec.delete(watcher)
    if others:
        names = listing(model.body(body).name for body in others)
        changes.note(f"Bodies that are no part of the robot are removed: {names}.")


def _weld(file: ModelFile, joints: set[int], ends: list[int], changes: ModelChanges) -> None:
    model = file.original
    for joint in joints:
        file.spec.delete(file.joints[joint])
    carrying = joints & set().union(*(joints_above(model, body) for body in ends))
    if others := listing(joint_names(model, joints - carrying)):
        changes.note(f"Joints that are not listed are welded as the file draws them: {others}.")
    if names := listing(joint_names(model, carrying)):
        changes.warn(
            f"Joints that carry a foot or the tip are not in robot.joints, and are welded: {names}."
        )
