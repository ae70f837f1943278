"""The few spheres that stand in for a shape's underside.

Everything is in the geom's own frame, where `down` is the unit vector towards the ground.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from wt_jax.types import Array

CORNER_RADIUS = 0.005  # m, of the spheres at the corners of a flat sole
TOE_RADIUS = 0.01  # m, of the sphere in the lowest point of a rounded mesh
LEVEL = np.radians(30)  # a capsule or a facet that slopes less than this lies on the ground
FLATNESS = 0.002  # m that a vertex of a sole may be above its plane
LEAST_SOLE = 0.03  # m across; anything smaller is a point foot
CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=2)))
Z = np.array([0.0, 0.0, 1.0])


class SoleSpheres(NamedTuple):
    centres: Array  # [N, 3]
    radius: float


def underside(model: mujoco.MjModel, geom: int, down: Array) -> SoleSpheres:
    kind = shape_name(model, geom)
    if kind != "mesh":
        return PRIMITIVES[kind](model.geom_size[geom], down)
    mesh = model.geom_dataid[geom]
    first = model.mesh_vertadr[mesh]
    return _mesh(model.mesh_vert[first : first + model.mesh_vertnum[mesh]].astype(float), down)


def shape_name(model: mujoco.MjModel, geom: int) -> str:
    return mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()


def is_solid(model: mujoco.MjModel, geom: int) -> bool:
    return shape_name(model, geom) in (*PRIMITIVES, "mesh")


def _sphere(size: Array, down: Array) -> SoleSpheres:
    return SoleSpheres(np.zeros((1, 3)), size[0])


def _capsule(size: Array, down: Array) -> SoleSpheres:
    is_lying = abs(down[2]) < np.sin(LEVEL)
    ends = (-1, 1) if is_lying else (np.sign(down[2]),)
    return SoleSpheres(np.outer(ends, size[1] * Z), size[0])


def _cylinder(size: Array, down: Array) -> SoleSpheres:
    radius, half_length = size[:2]
    if abs(down[2]) < np.sin(LEVEL):
        is_wheel = half_length <= radius
        return _sphere(size, down) if is_wheel else _capsule(size, down)
    corner = min(CORNER_RADIUS, radius / 2, half_length)
    rim = CORNERS * (radius - corner) / np.sqrt(2)
    return SoleSpheres(np.insert(rim, 2, np.sign(down[2]) * (half_length - corner), axis=1), corner)


def _ellipsoid(size: Array, down: Array) -> SoleSpheres:
    lowest = size**2 * down / np.linalg.norm(size * down)
    return SoleSpheres(lowest[None] - size.min() * down, size.min())


def _box(size: Array, down: Array) -> SoleSpheres:
    radius = min(CORNER_RADIUS, size.min() / 2)
    axis = np.abs(down).argmax()
    face = np.insert(CORNERS, axis, np.sign(down[axis]), axis=1)
    return SoleSpheres(face * (size - radius), radius)


def _mesh(vertices: Array, down: Array) -> SoleSpheres:
    """The corners of the convex hull's flat sole, or else its lowest point."""
    hull = ConvexHull(vertices, qhull_options="QJ")
    first, second, third = vertices[hull.simplices].swapaxes(0, 1)
    areas = np.linalg.norm(np.cross(second - first, third - first), axis=-1)
    areas *= hull.equations[:, :3] @ down > np.cos(LEVEL)
    normal = hull.equations[areas.argmax(), :3]
    outline = vertices[hull.vertices]
    depth = outline @ normal
    sole = outline[depth > depth.max() - FLATNESS]
    if not areas.any() or np.linalg.norm(np.ptp(sole, axis=0)) < LEAST_SOLE:
        lowest = outline[(outline @ down).argmax()]
        return SoleSpheres(lowest[None] - TOE_RADIUS * down, TOE_RADIUS)
    sole = sole + np.outer(depth.max() - sole @ normal, normal)
    return SoleSpheres(sole[_corners(sole)] - CORNER_RADIUS * normal, CORNER_RADIUS)


def _corners(sole: Array) -> Array:
    """The indices of up to four of the coplanar points `sole`, spread as widely as may be."""
    centred = sole - sole.mean(0)
    flat = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    flat /= np.maximum(np.ptp(flat, axis=0), LEAST_SOLE)
    angles = np.linspace(0, np.pi / 2, 8, endpoint=False)[:, None] + np.arange(4) * np.pi / 2
    quadrangles = (np.stack([np.cos(angles), np.sin(angles)], -1) @ flat.T).argmax(-1)
    diagonals = flat[quadrangles[:, 2:]] - flat[quadrangles[:, :2]]
    return np.unique(quadrangles[np.abs(np.linalg.det(diagonals)).argmax()])


PRIMITIVES: dict[str, Callable[[Array, Array], SoleSpheres]] = {
    "sphere": _sphere,
    "capsule": _capsule,
    "cylinder": _cylinder,
    "ellipsoid": _ellipsoid,
    "box": _box,
}
