"""The ground, and one contact between it and each foot sphere."""

import mujoco
import numpy as np

from wt_jax.sim import terrain
from wt_jax.sim.models.changes import ModelChanges
from wt_jax.types import Array

GROUND = "wt_ground"
PYRAMIDAL = int(mujoco.mjtCone.mjCONE_PYRAMIDAL)


def remove_pairs(spec: mujoco.MjSpec, changes: ModelChanges) -> None:
    """A pair collides whatever its geoms say, and with a friction of its own."""
    if spec.pairs:
        changes.note(
            f"The file's {len(spec.pairs)} contact pairs are removed. A foot keeps the softness "
            "of its pair with the floor, and takes its friction from the domain."
        )
    for element in (*spec.pairs, *spec.excludes):
        spec.delete(element)


def add_ground(
    spec: mujoco.MjSpec, spheres: list[str], heights: Array | None, changes: ModelChanges
) -> None:
    """Makes `spheres` collide with the ground, and nothing else with anything."""
    for geom in spec.geoms:
        geom.contype = int(geom.name in spheres)
        geom.conaffinity = 0
    if not spheres:
        changes.note("Nothing collides.")
        return
    changes.note(
        f"Only the feet's {len(spheres)} spheres collide, and only with a ground that is added."
    )
    ground = spec.worldbody.add_geom(name=GROUND, contype=0, conaffinity=1)
    _undo_defaults(ground)
    _give_friction([spec.geom(name) for name in spheres], ground, changes)
    if heights is None:
        ground.type = mujoco.mjtGeom.mjGEOM_PLANE
        ground.size = (0, 0, 1)
        return
    spec.add_hfield(
        name=GROUND,
        size=(terrain.HALF_WIDTH, terrain.HALF_WIDTH, heights.max(), 0.1),
        nrow=len(heights),
        ncol=len(heights),
        userdata=heights.ravel().tolist(),
    )
    ground.type = mujoco.mjtGeom.mjGEOM_HFIELD
    ground.hfieldname = GROUND


def set_friction_model(
    spec: mujoco.MjSpec, spheres: list[str], simplify: bool, changes: ModelChanges
) -> None:
    """With `simplify`, leaves what the fastest engine has: condim 3 and a pyramidal cone."""
    if not spheres:
        spec.option.cone = PYRAMIDAL  # there is no contact for it to act on
        return
    ground = spec.geom(GROUND)
    feet = [spec.geom(name) for name in spheres]
    dimension = max(_contact_dimension(foot, ground) for foot in feet)
    is_elliptic = spec.option.cone != PYRAMIDAL
    features = {
        f"an elliptic cone (impratio {spec.option.impratio:g})": is_elliptic,
        f"friction against turning (condim {dimension})": dimension > 3,
    }
    found = " and ".join(feature for feature, is_found in features.items() if is_found)
    if not found:
        return
    if not simplify:
        changes.note(
            f"The feet keep {found}, which the tree engine lacks. "
            "robot.simple_contacts = true lets it run this robot."
        )
        return
    changes.note(f"The feet get sliding friction in a pyramidal cone, in place of {found}.")
    for geom in (ground, *feet):
        geom.condim = 3
    if is_elliptic:
        spec.option.cone = PYRAMIDAL
        spec.option.impratio = 1  # in a pyramid it would also stiffen the normal force


def _undo_defaults(ground: mujoco.MjsGeom) -> None:
    """The file's defaults for geoms may say how the ground yields, but not where it is."""
    ground.pos = (0, 0, 0)
    ground.quat = (1, 0, 0, 0)
    ground.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    ground.fromto[0] = np.nan
    ground.meshname = ""


def _give_friction(
    spheres: list[mujoco.MjsGeom], ground: mujoco.MjsGeom, changes: ModelChanges
) -> None:
    frictionless = [sphere for sphere in spheres if _contact_dimension(sphere, ground) == 1]
    for sphere in frictionless:
        sphere.condim = 3
        sphere.priority = max(sphere.priority, ground.priority)
    if frictionless:
        changes.note("Feet whose contact had no friction (condim 1) get sliding friction.")


def _contact_dimension(*geoms: mujoco.MjsGeom) -> int:
    return max((geom.priority, geom.condim) for geom in geoms)[1]
