"""Equalities and tendons: which joints they tie together, and which of them outlive welding."""

from typing import NamedTuple

import mujoco
import numpy as np

from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.sim.models.reading import ModelFile
from wt_jax.sim.models.tree import joint_names, joints_between
from wt_jax.types import UserError

TENDON_FORCES = (
    "stiffness",
    "stiffnesspoly",
    "damping",
    "dampingpoly",
    "frictionloss",
    "armature",
    "limited",
)


class Coupling(NamedTuple):
    kind: str
    element: mujoco.MjsEquality | mujoco.MjsTendon
    joints: set[int]  # those that it acts on; none if it exerts no force


def find_couplings(file: ModelFile) -> list[Coupling]:
    model = file.original
    equalities = [
        Coupling("equality", equality, _equality_joints(model, equality.id))
        for equality in file.spec.equalities
    ]
    tendons = [
        Coupling("tendon", tendon, _tendon_joints(model, tendon.id))
        if _pulls(model, tendon.id)
        else Coupling("tendon", tendon, set())
        for tendon in file.spec.tendons
    ]
    return equalities + tendons


def prune_couplings(file: ModelFile, moving: set[int], changes: ModelChanges) -> None:
    """Keeps those among the `moving` joints, and drops those that no longer act."""
    dropped = []
    for kind, element, joints in find_couplings(file):
        driven = listing(joint_names(file.original, joints & moving))
        welded = listing(joint_names(file.original, joints - moving))
        if not driven:
            dropped.append(f"{kind} {element.name}".strip())
            file.spec.delete(element)
        elif welded:
            raise UserError(
                f"robot.joints: in {file.name}, {driven} and {welded} are coupled ({kind}), "
                f"so welding {welded} would jam the rest. List all of them or none; a linkage "
                "with ball or slide joints can only be welded whole."
            )
        elif len(joints) > 1:
            changes.warn(
                f"The joints {driven} are coupled ({kind}), yet each gets a motor of its own. "
                "If one motor drives them on the robot, the simulated ones are too strong."
            )
    if dropped:
        changes.note(f"What acts on no moving joint is removed: {listing(dropped)}.")


def _equality_joints(model: mujoco.MjModel, equality: int) -> set[int]:
    if not model.eq_active0[equality]:
        return set()
    kind = mujoco.mjtEq(model.eq_type[equality])
    ends = [int(end) for end in (model.eq_obj1id[equality], model.eq_obj2id[equality]) if end >= 0]
    if kind == mujoco.mjtEq.mjEQ_JOINT:
        return set(ends)
    if kind == mujoco.mjtEq.mjEQ_TENDON:
        return set().union(*(_tendon_joints(model, end) for end in ends))
    if kind not in (mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD):
        return set()
    if model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE:
        ends = model.site_bodyid[ends].tolist()
    # A weld to a mocap body is a handle for dragging the robot about in a viewer.
    is_handle = (model.body_mocapid[ends] >= 0).any()
    return set() if is_handle else joints_between(model, ends)


def _tendon_joints(model: mujoco.MjModel, tendon: int) -> set[int]:
    path = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    kinds = model.wrap_type[path]
    objects = model.wrap_objid[path]
    if kinds[0] == mujoco.mjtWrap.mjWRAP_JOINT:
        return set(objects.tolist())
    sites = objects[kinds == mujoco.mjtWrap.mjWRAP_SITE]
    return joints_between(model, model.site_bodyid[sites].tolist())


def _pulls(model: mujoco.MjModel, tendon: int) -> bool:
    """Whether it exerts a force once the file's actuators are gone."""
    is_tendon = (model.eq_type == mujoco.mjtEq.mjEQ_TENDON) & model.eq_active0.astype(bool)
    is_tied = tendon in (*model.eq_obj1id[is_tendon], *model.eq_obj2id[is_tendon])
    return is_tied or any(getattr(model, f"tendon_{name}")[tendon].any() for name in TENDON_FORCES)
