"""Feet, named by geom or by body, as the spheres that meet the ground."""

import mujoco
import numpy as np

from wt_jax.config.checking import choices
from wt_jax.sim.models import shapes
from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.sim.models.reading import ModelFile
from wt_jax.sim.models.tree import lineage
from wt_jax.types import Array, UserError

ROLL = np.radians(25)  # a body's foot is whatever touches first when it rolls this far any way
NEARLY_FIRST = 0.001  # m
PAIR_FIELDS = ("solref", "solimp", "margin", "gap", "adhesion")
CONTACT_FIELDS = (*PAIR_FIELDS, "condim", "friction", "priority")


Foot = tuple[str, ...]  # the names of its spheres


def foot_geoms(
    file: ModelFile, feet: tuple[tuple[str, ...], ...], data: mujoco.MjData
) -> list[list[int]]:
    """The geoms of each foot. `data` holds the pose that the robot stands in."""
    found = [[geom for name in foot for geom in _named(file, name, data)] for foot in feet]
    every = [geom for foot in found for geom in foot]
    if len(set(every)) < len(every):
        raise UserError("robot.feet names a geom twice, itself or through its body. Name it once.")
    return found


def make_feet(
    file: ModelFile,
    feet: tuple[tuple[str, ...], ...],
    geoms: list[list[int]],
    data: mujoco.MjData,
    changes: ModelChanges,
) -> tuple[Foot, ...]:
    made: list[Foot] = []
    for names, members in zip(feet, geoms, strict=True):
        spheres: list[mujoco.MjsGeom] = []
        for geom in members:
            spheres += _as_spheres(file, geom, data, spheres)
        for index, sphere in enumerate(spheres):
            sphere.name = sphere.name or f"wt_foot{len(made)}_{index}"
        made.append(tuple(sphere.name for sphere in spheres))
        kinds = [shapes.shape_name(file.original, geom) for geom in members]
        if set(kinds) != {"sphere"}:
            count = "one sphere" if len(spheres) == 1 else f"{len(spheres)} spheres"
            changes.note(f"The foot {names[0]} ({listing(kinds)}) becomes {count}.")
    return tuple(made)


def sole_of(model: mujoco.MjModel, body: int, data: mujoco.MjData) -> list[int]:
    """Of the geoms of `body` and of what is welded below it, those that it stands on."""
    geoms = _contact_geoms(model, body)
    if not geoms:
        return []
    around = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    rolled = np.stack([np.cos(around), np.sin(around), 0 * around], -1) * np.sin(ROLL)
    directions = np.vstack([-shapes.Z, rolled - np.cos(ROLL) * shapes.Z])
    spheres = [world_spheres(model, geom, data) for geom in geoms]
    reach = np.array([(centres @ directions.T).max(0) + radius for centres, radius in spheres])
    touches = (reach > reach.max(0) - NEARLY_FIRST).any(-1)
    sole = np.array(geoms)[touches].tolist()
    # Three spheres or more are a maker's own outline of the sole.
    outline = [geom for geom in sole if shapes.shape_name(model, geom) == "sphere"]
    return outline if len(outline) >= 3 else sole


def check_shape_was_read(file: ModelFile, foot: int) -> None:
    for part in _welded_below(file.original, foot):
        name = file.original.body(part).name
        if mesh := file.lost_meshes.get(name):
            raise UserError(
                f"robot.feet: the shape of '{name}' is the mesh {mesh}, which is missing or is "
                "not STL or OBJ. Supply it, or name the foot's geoms."
            )


def world_spheres(model: mujoco.MjModel, geom: int, data: mujoco.MjData) -> shapes.SoleSpheres:
    rotation = data.geom_xmat[geom].reshape(3, 3)
    centres, radius = shapes.underside(model, geom, -rotation[2])
    return shapes.SoleSpheres(data.geom_xpos[geom] + centres @ rotation.T, radius)


def _named(file: ModelFile, name: str, data: mujoco.MjData) -> list[int]:
    model = file.original
    solids = {
        model.geom(geom).name: geom
        for geom in range(model.ngeom)
        if model.geom_bodyid[geom] and model.geom(geom).name and shapes.is_solid(model, geom)
    }
    if name in solids:
        return [solids[name]]
    bodies = [body.name for body in file.bodies[1:] if body.name]
    if name not in bodies:
        advice = choices(name, {*solids, *bodies}) if solids or bodies else "Name its feet."
        raise UserError(f"robot.feet: {file.name} has no geom or body '{name}'. {advice}")
    body = model.body(name).id
    check_shape_was_read(file, body)
    if sole := sole_of(model, body, data):
        return sole
    raise UserError(f"robot.feet: the body '{name}' has no geom to stand on. Name one that has.")


def _welded_below(model: mujoco.MjModel, body: int) -> list[int]:
    welded = np.flatnonzero(model.body_weldid == model.body_weldid[body]).tolist()
    return [part for part in welded if body in lineage(model, part)]


def _contact_geoms(model: mujoco.MjModel, body: int) -> list[int]:
    """Those that are paired with a floor or that collide. Where there is none, all of them."""
    own = np.flatnonzero(np.isin(model.geom_bodyid, _welded_below(model, body))).tolist()
    solids = [geom for geom in own if shapes.is_solid(model, geom)]
    colliding = [
        geom
        for geom in solids
        if model.geom_contype[geom]
        or model.geom_conaffinity[geom]
        or _floor_pairs(model, geom).size
    ]
    return colliding or solids


def _floor_pairs(model: mujoco.MjModel, geom: int) -> Array:
    ends = np.stack([model.pair_geom1, model.pair_geom2])
    is_static = model.body_weldid[model.geom_bodyid[ends]] == 0
    return np.flatnonzero(((ends == geom) & is_static[::-1]).any(0))


def _as_spheres(
    file: ModelFile, geom: int, data: mujoco.MjData, present: list[mujoco.MjsGeom]
) -> list[mujoco.MjsGeom]:
    """Makes none where one is `present`, as at the end that two capsules share."""
    model = file.original
    source = file.geoms[geom]
    spheres = [source]
    if shapes.shape_name(model, geom) != "sphere":
        body = model.geom_bodyid[geom]
        centres, radius = world_spheres(model, geom, data)
        places = (centres - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
        owner = file.bodies[body]
        taken = [(*other.pos, other.size[0]) for other in present if other.parent is owner]
        spheres = [
            _add_sphere(owner, source, place, radius)
            for place in places
            if not any(np.allclose((*place, radius), other, atol=1e-6) for other in taken)
        ]
    for pair in _floor_pairs(model, geom)[:1]:
        for sphere in spheres:
            _copy_pair(model, pair, sphere)
    return spheres


def _add_sphere(
    body: mujoco.MjsBody, source: mujoco.MjsGeom, pos: Array, radius: float
) -> mujoco.MjsGeom:
    """Without mass, and with the contact settings of `source`."""
    sphere = body.add_geom(type=mujoco.mjtGeom.mjGEOM_SPHERE, size=(radius, 0, 0), pos=pos, mass=0)
    sphere.fromto[0] = np.nan  # this and the mesh may come from the file's defaults
    sphere.meshname = ""
    for field in CONTACT_FIELDS:
        setattr(sphere, field, getattr(source, field))
    return sphere


def _copy_pair(model: mujoco.MjModel, pair: int, sphere: mujoco.MjsGeom) -> None:
    """Makes the sphere's contact with any ground what the file's pair with its floor was."""
    for field in PAIR_FIELDS:
        setattr(sphere, field, getattr(model, f"pair_{field}")[pair])
    sphere.condim = model.pair_dim[pair]
    sphere.friction = model.pair_friction[pair, [0, 2, 3]]
    sphere.priority = model.geom_priority.max() + 1
