"""A unit's URDF, from the maker's figures."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pybullet as pb

from stand_in.designs import Solid
from stand_in.units import Unit

ORIGIN = (0, 0, 0)


def matrix(quat: Iterable[float]) -> np.ndarray:
    return np.reshape(pb.getMatrixFromQuaternion(quat), (3, 3))


def describe(unit: Unit, loaded: bool) -> str:
    """The root is a token link, so that Bullet's base pose is not that of the principal axes."""
    design = unit.design
    links = design.sheet["links"]
    soles = [
        Solid(sphere["link"], f'sphere radius="{sphere["radius"]}"', sphere["pos"])
        for sphere in design.sheet["foot_spheres"]
    ]
    parts = [
        _link("root", 0.001, ORIGIN, 1e-6 * np.eye(3)),
        _weld("mount", "root", links[0]["name"], ORIGIN),
    ]
    for link in links:
        axes = matrix(np.roll(link["inertia_quat"], -1))
        inertia = axes * link["inertia"] @ axes.T
        solids = [solid for solid in (*soles, *design.solids) if solid.link == link["name"]]
        parts.append(_link(link["name"], link["mass"], link["com"], inertia, solids))
        if link["joint"]["type"] == "hinge":
            parts.append(_hinge(link))
    if loaded:
        parts.append(_link("load", unit.load, ORIGIN, np.diag(design.load_inertia)))
        parts.append(_weld("strap", design.load_link, "load", unit.load_at))
    # A part a line, as Bullet breaks a long line in the middle of a word.
    return "\n".join([f'<robot name="{design.name}">', *parts, "</robot>"])


def _words(values: Iterable[float]) -> str:
    return " ".join(map(str, values))


def _link(
    name: str, mass: float, com: Iterable[float], inertia: np.ndarray, solids: Iterable[Solid] = ()
) -> str:
    moments = " ".join(
        f'i{"xyz"[row]}{"xyz"[column]}="{inertia[row, column]}"'
        for row in range(3)
        for column in range(row, 3)
    )
    collisions = "".join(
        f'<collision><origin xyz="{_words(solid.pos)}"/>'
        f"<geometry><{solid.geometry}/></geometry></collision>"
        for solid in solids
    )
    return (
        f'<link name="{name}"><inertial><origin xyz="{_words(com)}"/><mass value="{mass}"/>'
        f"<inertia {moments}/></inertial>{collisions}</link>"
    )


def _weld(name: str, parent: str, child: str, pos: Iterable[float]) -> str:
    return (
        f'<joint name="{name}" type="fixed"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{_words(pos)}"/></joint>'
    )


def _hinge(link: dict[str, Any]) -> str:
    joint = link["joint"]
    lower, upper = joint["range"]
    angles = pb.getEulerFromQuaternion(np.roll(link["quat"], -1))
    return (
        f'<joint name="{joint["name"]}" type="revolute">'
        f'<parent link="{link["parent"]}"/><child link="{link["name"]}"/>'
        f'<origin xyz="{_words(link["pos"])}" rpy="{_words(angles)}"/>'
        f'<axis xyz="{_words(joint["axis"])}"/>'
        f'<limit lower="{lower}" upper="{upper}" effort="1000" velocity="100"/></joint>'
    )
