"""Which models the tree engine can step."""

from collections.abc import Iterator

import mujoco

from wt_jax.sim.engines.tree.model import ground_contacts


def unsupported(model: mujoco.MjModel) -> Iterator[str]:
    """The features that only a general engine has, of those that loading leaves in a model."""
    free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    losses = model.dof_armature + model.dof_damping + model.dof_frictionloss
    contacts = ground_contacts(model).values() if model.geom_contype.any() else ()
    features = {
        "equality constraints": model.neq,
        "tendons": model.ntendon,
        "flexes or plugins": model.nflex + model.nplugin,
        "springs or losses in its free joint": losses[free[model.dof_jntid]].any()
        or model.jnt_stiffness[free].any(),
        "elliptic friction cones": model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC,
        "contacts whose condim is not 3": any(contact.dim != 3 for contact in contacts),
        "a fluid around it": model.opt.density or model.opt.viscosity,
        "gravity compensation through its motors": model.jnt_actgravcomp.any(),
    }
    yield from (name for name, present in features.items() if present)
    yield from polynomials(model)


def polynomials(model: mujoco.MjModel) -> Iterator[str]:
    """Forces that are not linear in a stretch or a speed. MJX would drop them without a word."""
    if model.jnt_stiffnesspoly.any() or model.tendon_stiffnesspoly.any():
        yield "polynomial stiffness"
    if model.dof_dampingpoly.any() or model.tendon_dampingpoly.any():
        yield "polynomial damping"
