"""Guessing from a model alone which parts are the robot's joints, feet, tip and trunk."""

import re
from typing import NamedTuple

import mujoco
import numpy as np

from wt_jax.sim.models.couplings import find_couplings
from wt_jax.sim.models.feet import check_shape_was_read, sole_of, world_spheres
from wt_jax.sim.models.motors import actuators_of
from wt_jax.sim.models.reading import ModelFile
from wt_jax.sim.models.tree import FREE, HINGE, joints_above, lineage
from wt_jax.types import UserError

UNEVEN_FEET = 0.25  # how far a foot may be above the lowest, as a share of the base's height
TIP_NAMES = re.compile(
    r"tip|tcp|tool|attachment|flange|grasp|gripper|pinch|hand|effector|(^|_)eef?(_|$)",
    re.IGNORECASE,
)
IMU_NAMES = re.compile(r"(^|[_\W])imu", re.IGNORECASE)


class Place(NamedTuple):
    name: str
    body: int
    is_site: bool


class Leg(NamedTuple):
    foot: tuple[str, ...]  # as `robot.feet` names it
    geoms: list[int]
    joints: set[int]  # those that move this foot and no other


def find_base(file: ModelFile) -> int:
    """The child of the world that has the most named hinges under it."""
    model = file.original
    hinges = _named_hinges(model)
    if not hinges:
        raise UserError(f"{file.name} has no hinge with a name. Name the joints that have motors.")
    return int(np.bincount(model.body_rootid[model.jnt_bodyid[hinges]]).argmax())


def find_legs(file: ModelFile, base: int, data: mujoco.MjData) -> list[Leg]:
    """The limbs that reach the ground in the pose of `data`. An arm has none."""
    model = file.original
    is_free = (model.jnt_type[model.jnt_bodyid == base] == FREE).any()
    if not is_free and not file.is_urdf:
        return []
    limbs = _limb_ends(model, base)
    soles = {end: sole for end in limbs if (sole := sole_of(model, end, data))}
    hanging = [end for end in limbs if end not in soles and data.xpos[end, 2] < data.xpos[base, 2]]
    if len(hanging) > 1:  # or a walker whose feet could not be read would pass for an arm
        for end in hanging:
            check_shape_was_read(file, end)
    depths = {end: data.xpos[base, 2] - _bottom(model, sole, data) for end, sole in soles.items()}
    least = (1 - UNEVEN_FEET) * max([0.0, *depths.values()])
    ends = [end for end in soles if depths[end] > least]
    chains = [joints_above(model, end) for end in ends]
    owns = [chain.difference(*chains[:i], *chains[i + 1 :]) for i, chain in enumerate(chains)]
    # Fingers share most of their joints, and legs few.
    are_legs = all(2 * len(own) >= len(chain) for own, chain in zip(owns, chains, strict=True))
    if is_free and not ends:
        raise UserError(
            f"{file.name} has a free base, but no limb with a shape reaches below it. "
            "Give it a keyframe in which it stands, with the base's z axis up."
        )
    if not is_free and (len(ends) < 2 or not are_legs):
        return []
    return [
        Leg(_foot_names(model, soles[end], data), soles[end], own)
        for end, own in zip(ends, owns, strict=True)
    ]


def find_tip(model: mujoco.MjModel, base: int) -> tuple[str, int]:
    """A site or body far along the arm, by choice one named like a tool; and its body."""
    hinges = set(_named_hinges(model))
    coupled = set(model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT])
    places = _named_places(model, base)
    longest = max((len(joints_above(model, body) & hinges) for _, body, _ in places), default=0)

    def merit(place: Place) -> tuple[int, ...]:
        name, body, is_site = place
        above = joints_above(model, body)
        is_named = bool(TIP_NAMES.search(name)) and 2 * len(above) > longest
        is_off_the_fingers = above <= hinges - coupled
        depth = len(lineage(model, body))
        return is_off_the_fingers, is_named, is_named and is_site, len(above), is_site, depth

    if not longest:
        raise UserError("The arm has no site or body with a name. Name its last link.")
    return max(places, key=merit)[:2]


def find_imu(model: mujoco.MjModel, base: int) -> str | None:
    """A site or body that is named like an IMU, by choice one that is fixed to the base."""
    places = [place for place in _named_places(model, base) if IMU_NAMES.search(place.name)]
    places.sort(key=lambda place: len(joints_above(model, place.body)))
    return places[0].name if places else None


def find_driven(file: ModelFile, base: int, ends: list[int]) -> list[int]:
    """The hinges that have motors. Those of a gripper's linkage are left to be welded."""
    model = file.original
    hinges = [
        joint
        for joint in _named_hinges(model)
        if model.body_rootid[model.jnt_bodyid[joint]] == base
    ]
    needed = set().union(*(joints_above(model, body) for body in ends))
    couplings = [joints for _, _, joints in find_couplings(file) if len(joints) > 1]
    linkage = set().union(*(joints for joints in couplings if not joints & needed))
    tied = set().union(*couplings)
    actuated = {joint for joint in hinges if actuators_of(model, joint).size}
    driven = (actuated | tied if actuated else set(hinges)) - linkage
    return [joint for joint in hinges if joint in driven]


def heaviest_trunk_body(model: mujoco.MjModel, base: int, legs: list[Leg]) -> int:
    in_legs = set().union(*(leg.joints for leg in legs))
    bodies = np.flatnonzero(model.body_rootid == base).tolist()
    trunk = [body for body in bodies if not joints_above(model, body) & in_legs]
    return first_to_bear_a_load(model, sorted(trunk, key=lambda body: -model.body_mass[body]))


def first_to_bear_a_load(model: mujoco.MjModel, bodies: list[int]) -> int:
    for body in bodies:
        if model.body(body).name and model.body_mass[body] > 0:
            return body
    raise UserError("No body that could carry a payload has both a name and a mass. Name one.")


def _named_places(model: mujoco.MjModel, base: int) -> list[Place]:
    """The robot's sites, and then its bodies."""
    sites = [model.site(site) for site in range(model.nsite)]
    places = [Place(site.name, int(site.bodyid[0]), is_site=True) for site in sites]
    places += [Place(model.body(body).name, body, is_site=False) for body in range(model.nbody)]
    return [place for place in places if place.name and model.body_rootid[place.body] == base]


def _named_hinges(model: mujoco.MjModel) -> list[int]:
    hinges = np.flatnonzero(model.jnt_type == HINGE).tolist()
    return [joint for joint in hinges if model.joint(joint).name]


def _limb_ends(model: mujoco.MjModel, base: int) -> list[int]:
    """The jointed bodies that have no other below them."""
    jointed = {int(body) for body in model.jnt_bodyid if model.body_rootid[body] == base}
    inner = {above for body in jointed for above in lineage(model, body)[1:]}
    return sorted(jointed - inner - {base})


def _bottom(model: mujoco.MjModel, geoms: list[int], data: mujoco.MjData) -> float:
    spheres = [world_spheres(model, geom, data) for geom in geoms]
    return min(centres[:, 2].min() - radius for centres, radius in spheres)


def _foot_names(model: mujoco.MjModel, sole: list[int], data: mujoco.MjData) -> tuple[str, ...]:
    """The geoms' names if they all have one, or else that of the nearest body that holds them."""
    names = tuple(model.geom(geom).name for geom in sole)
    if all(names):
        return names
    first, *others = (lineage(model, model.geom_bodyid[geom]) for geom in sole)
    link = model.body_weldid[first[0]]
    for body in first:
        holds_all = all(body in other for other in others)
        if holds_all and model.body(body).name and model.body_weldid[body] == link:
            return (model.body(body).name,)
    raise UserError("A foot has no name in the model. Name its geom or its body.")
