"""Reading an MJCF or URDF file, with its meshes."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from wt_jax.config.bundled import bundled_folder
from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.types import UserError

MESH_FORMATS = (".stl", ".obj", ".msh")


@dataclasses.dataclass(frozen=True)
class ModelFile:
    """A file's spec, which loading goes on to edit, and the model that it was before that."""

    name: str
    is_urdf: bool
    spec: mujoco.MjSpec
    original: mujoco.MjModel  # with every body of the file, none fused into its parent
    lost_meshes: dict[str, str]  # by body: the file of a colliding mesh that could not be read
    # The spec's elements, by their ids in `original`.
    bodies: list[mujoco.MjsBody]
    joints: list[mujoco.MjsJoint]
    geoms: list[mujoco.MjsGeom]


def read_model(name: str, changes: ModelChanges) -> ModelFile:
    path = _find(name)
    is_urdf = _is_urdf(path)
    lost_meshes = {}
    try:
        spec = _parse(path)
        try:
            original = _compile_unfused(spec)
        except ValueError:
            spec = _parse(path)
            lost_meshes = _resolve_meshes(spec, path, changes)
            _mend_inertias(spec, changes)
            original = _compile_unfused(spec)
        original.names.decode()
    except UnicodeDecodeError as error:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise cannot_load(name, error) from error
    return ModelFile(
        name=name,
        is_urdf=is_urdf,
        spec=spec,
        original=original,
        lost_meshes=lost_meshes,
        bodies=_by_id(spec.bodies),
        joints=_by_id(spec.joints),
        geoms=_by_id(spec.geoms),
    )


def cannot_load(name: str, error: ValueError) -> UserError:
    cause = " ".join(str(error).split())
    if "could not find decoder" in cause:
        cause += ". It goes by a file's ending, so name a model .xml or .urdf."
    return UserError(f"MuJoCo cannot load {name}: {cause}")


def _find(name: str) -> Path:
    for path in (Path(name), bundled_folder("envs") / name):
        if path.is_file():
            return path.resolve()
    raise UserError(
        f"robot.mjcf: there is no file {name}. Give its path from the robot's description."
    )


def _is_urdf(path: Path) -> bool:
    if path.suffix == ".xacro":
        raise UserError(f"{path} is a Xacro template. Expand it to a URDF with `xacro` first.")
    try:
        text = re.sub(rb"<!--.*?(-->|\Z)", b"", path.read_bytes(), flags=re.DOTALL)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    root = re.search(rb"<(\w+)", text)
    return root is not None and root[1] == b"robot"


def _parse(path: Path) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_file(str(path))
    spec.compiler.discardvisual = False  # it would take every geom that loading stops colliding
    return spec


def _compile_unfused(spec: mujoco.MjSpec) -> mujoco.MjModel:
    fuses = spec.compiler.fusestatic
    spec.compiler.fusestatic = False
    model = spec.compile()
    spec.compiler.fusestatic = fuses
    return model


def _by_id(elements: list[Any]) -> list[Any]:
    return sorted(elements, key=lambda element: element.id)


def _mend_inertias(spec: mujoco.MjSpec, changes: ModelChanges) -> None:
    """No solid has one principal moment above the sum of the others, yet many URDFs say so."""
    mended = []
    for body in spec.bodies:
        if np.isnan(body.fullinertia[0]):
            continue
        tensor = np.array(body.fullinertia)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
        moments, axes = np.linalg.eigh(tensor)
        excess = moments[2] - moments[1] - moments[0]
        if excess > 0 and moments[0] >= 0:
            moments[:2] += 0.501 * excess  # a little over half, against rounding
            tensor = axes @ np.diag(moments) @ axes.T
            body.fullinertia = tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
            mended.append(body.name)
    if mended:
        changes.warn(
            f"No solid has the inertias of {listing(mended)}. "
            "The two smaller moments of each are raised until they add up to the largest."
        )


def _resolve_meshes(spec: mujoco.MjSpec, path: Path, changes: ModelChanges) -> dict[str, str]:
    """Finds the meshes of ROS packages, and drops unreadable ones that give no body its mass."""
    unreadable = {}
    for mesh in spec.meshes:
        if not mesh.file:
            continue
        found = _find_mesh(mesh.file, path.parent, spec.meshdir)
        if found and found.suffix.lower() in MESH_FORMATS:
            mesh.file = str(found)
            spec.strippath = False
            continue
        unreadable[mesh.name or Path(mesh.file).stem] = mesh.file
        spec.delete(mesh)
    lost_meshes = {}
    for geom in spec.geoms:
        if geom.meshname not in unreadable:
            continue
        file = unreadable[geom.meshname]
        if _gives_mass(spec, geom):
            raise UserError(
                f"The mesh {file} of {path} is missing, or is not STL or OBJ, and the mass of "
                f"'{geom.parent.name}' comes from it. Supply it, or give that body an inertial."
            )
        if geom.contype or geom.conaffinity:
            lost_meshes[geom.parent.name] = file
        spec.delete(geom)
    if unreadable:
        files = listing(dict.fromkeys(unreadable.values()))
        changes.note(f"Meshes that are missing, or are not STL or OBJ, are left out: {files}.")
    return lost_meshes


def _find_mesh(file: str, folder: Path, meshdir: str) -> Path | None:
    places = [
        folder / meshdir / file.removeprefix("file://"),
        folder / meshdir / Path(file).name,
    ]
    if file.startswith("package://"):
        package, _, inside = file.removeprefix("package://").partition("/")
        roots = (folder, *folder.parents)
        places = [root / part / inside for root in roots for part in (package, "")] + places
    return next((place for place in places if place.is_file()), None)


def _gives_mass(spec: mujoco.MjSpec, geom: mujoco.MjsGeom) -> bool:
    always = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    is_inferred = always or not geom.parent.explicitinertial
    is_massless = geom.mass == 0 or (geom.density == 0 and not geom.mass > 0)
    return is_inferred and not is_massless and geom.parent.parent is not None
