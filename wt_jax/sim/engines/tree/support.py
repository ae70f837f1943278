"""Which models the tree engine can step."""

from collections.abc import Iterator

import mujoco
import numpy as np

from wt_jax.sim.engines.tree.model import ground_contacts


def unsupported(model: mujoco.MjModel) -> Iterator[str]:
    """The features of `model` that only a general engine has."""
    free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    hinges = model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
    of_base = free[model.dof_jntid]
    losses = model.dof_armature + model.dof_damping + model.dof_frictionloss
    geoms = np.flatnonzero(model.geom_contype)
    moving_roots = np.unique(model.body_rootid[model.jnt_bodyid])
    contacts = ground_contacts(model).values() if len(geoms) else ()
    option = model.opt
    features = {
        "equality constraints": model.neq,
        "tendons": model.ntendon,
        "explicit contact pairs": model.npair,
        "flexes or plugins": model.nflex + model.nplugin,
        "slide or ball joints": not (free | hinges).all(),
        "no hinge": not hinges.any(),
        "a second robot beside a free one": free.any() and len(moving_roots) > 1,
        "springs or losses in its free joint": losses[of_base].any()
        or model.jnt_stiffness[free].any(),
        "colliding geoms other than spheres": (
            model.geom_type[geoms] != mujoco.mjtGeom.mjGEOM_SPHERE
        ).any(),
        "elliptic friction cones": len(geoms) and option.cone == mujoco.mjtCone.mjCONE_ELLIPTIC,
        "contacts whose condim is not 3": any(contact.dim != 3 for contact in contacts),
        "a no-slip solver": option.noslip_iterations,
        "a fluid around it": option.density or option.viscosity,
        "gravity compensation through its motors": model.jnt_actgravcomp.any(),
        "option flags that change the physics": option.disableflags & ~_HARMLESS
        or option.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE),
    }
    return (name for name, present in features.items() if present)


_HARMLESS = sum(
    int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}"))
    for name in ("WARMSTART", "FILTERPARENT", "SENSOR", "MIDPHASE", "EULERDAMP", "ISLAND")
)
