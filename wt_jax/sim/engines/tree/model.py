"""A compiled MJCF as a tree of links: the base, and one link for each hinge.

A body without a joint joins the link that carries it. A body with several hinges is a chain of
links, of which only the last has mass. A link's origin is on its hinge, which turns about its z.
"""

import copy
import itertools
from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.sim.algebra import IDENTITY, dot, matmul, matvec, outer, sum_into
from wt_jax.sim.domain import ModelFields
from wt_jax.sim.engines.tree.softness import Softness, read_softness
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, f32


class Frame(NamedTuple):
    """A place and an orientation in a link. Link -1 is the base, and link j is that of hinge j."""

    link: int
    pos: Array
    rotation: Rotation

    def then(self, pos: Array, rotation: Rotation | None = None) -> "Frame":
        turned = self.rotation if rotation is None else self.rotation * rotation
        return Frame(self.link, self.pos + self.rotation.apply(np.array(pos)), turned)


class Level(NamedTuple):
    """The links at one depth, which are computed side by side."""

    joints: slice  # their hinges, in the tree's order; empty for the base
    parents: tuple[int, ...]  # the place of each one's parent in the level above
    spheres: slice  # those on this level
    carriers: tuple[int, ...]  # the place of each of those spheres' links in this level

    @property
    def links(self) -> slice:
        return slice(self.joints.start + 1, self.joints.stop + 1) if self.parents else slice(0, 1)

    @property
    def size(self) -> int:
        return max(len(self.parents), 1)


class Hinges(NamedTuple):
    """Each [..., J, 1], in the tree's order."""

    pos: Array  # of the link in its parent
    rotation: Array  # of the link in its parent, at the angle `reference`
    reference: Array
    stiffness: Array
    rest_angle: Array  # of the spring
    limits: Array  # [2, J, 1], less the margin
    torque_limits: Array  # [2, J, 1]
    inverse_weight: Array
    friction_softness: Softness
    limit_softness: Softness


class Spheres(NamedTuple):
    """Each [..., S, 1]."""

    links: tuple[int, ...]
    pos: Array  # in the link
    radius: Array
    margin: Array
    inverse_weight: Array
    softness: Softness


class Bodies(NamedTuple):
    """Where MuJoCo's bodies lie in their links. Each [..., B, 1]."""

    links: tuple[int, ...]
    pos: Array
    rotation: Array
    principal_axes: Array


class TreeModel(NamedTuple):
    """What all simulations share. Link 0 is the base, and link j + 1 turns on hinge j."""

    levels: tuple[Level, ...]
    order: Array  # the model's index of each of the tree's hinges
    hinges: Hinges
    bodies: Bodies
    spheres: Spheres | None
    ground: Array | None
    floating: bool
    compensated: bool  # for gravity
    load_body: int
    gravity: Array
    timestep: float
    impedance_ratio: float


class Parameters(NamedTuple):
    """What differs between simulations. Each [..., links or hinges, N]."""

    mass: Array
    centre: Array  # of mass, in the link
    inertia: Array  # about that centre, in the link's axes
    compensated_mass: Array  # whose weight the controller carries
    compensated_moment: Array  # that mass times its centre
    load_centre: Array  # where the wrench acts, in the load body's link
    armature: Array
    damping: Array
    friction_loss: Array
    kp: Array
    kd: Array
    friction: Array  # [1, N] of the ground


def build_tree(robot: Robot) -> TreeModel:
    model = robot.model
    body_frames, hinge_frames = _frames(model)
    by_depth = [[-1]]
    while children := _children(hinge_frames, by_depth[-1]):
        by_depth.append(children)
    links = list(itertools.chain(*by_depth))
    order = np.array(links[1:])
    geoms = np.flatnonzero(model.geom_contype).tolist()
    geoms.sort(key=lambda geom: links.index(body_frames[model.geom_bodyid[geom]].link))
    sphere_frames = [body_frames[model.geom_bodyid[g]].then(model.geom_pos[g]) for g in geoms]
    return TreeModel(
        levels=_levels(by_depth, hinge_frames, sphere_frames),
        order=order,
        hinges=_hinges(model, [hinge_frames[hinge] for hinge in order], order),
        bodies=_bodies(model, body_frames, links),
        spheres=_spheres(model, geoms, sphere_frames, links) if geoms else None,
        ground=robot.ground,
        floating=robot.layout.floating,
        compensated=bool(model.body_gravcomp.any()),
        load_body=robot.load_body,
        gravity=f32(model.opt.gravity)[:, None, None],
        timestep=float(model.opt.timestep),
        impedance_ratio=float(model.opt.impratio),
    )


def link_parameters(tree: TreeModel, fields: ModelFields) -> Parameters:
    """`fields` has MuJoCo's bodies and joints, with the batch first.

    Bodies of one link add up by the parallel-axis theorem: I = sum(I_b + m_b (r.r - r r')), where r
    runs from the link's centre of mass to the body's.
    """
    bodies = tree.bodies

    def by_link(values: Array) -> Array:
        return sum_into(values, bodies.links, len(tree.order) + 1)

    def by_hinge(values: Array) -> Array:
        return values.T[-len(tree.order) :][tree.order]

    body_mass = fields.body_mass.T
    body_centre = bodies.pos + matvec(bodies.rotation, fields.body_ipos.T)
    mass = by_link(body_mass)
    centre = by_link(body_mass * body_centre) / jnp.maximum(mass, 1e-12)
    offset = body_centre - centre[:, np.array(bodies.links)]
    axes = bodies.principal_axes
    own_inertia = matmul(axes * fields.body_inertia.T, axes.swapaxes(0, 1))
    shift = body_mass * (dot(offset, offset) * IDENTITY - outer(offset, offset))
    compensated = body_mass * fields.body_gravcomp.T
    return Parameters(
        mass=mass,
        centre=centre,
        inertia=by_link(own_inertia + shift),
        compensated_mass=by_link(compensated),
        compensated_moment=by_link(compensated * body_centre),
        load_centre=body_centre[:, tree.load_body, None],
        armature=by_hinge(fields.dof_armature),
        damping=by_hinge(fields.dof_damping),
        friction_loss=by_hinge(fields.dof_frictionloss),
        kp=by_hinge(fields.kp),
        kd=by_hinge(fields.kd),
        friction=jnp.maximum(fields.friction[None], mujoco.mjMINMU),
    )


def ground_contacts(model: mujoco.MjModel) -> dict[int, mujoco.MjContact]:
    """By geom, the contact that MuJoCo makes with the ground, with both geoms' settings mixed."""
    flat = copy.copy(model)
    ground = flat.geom("wt_ground")
    ground.type = mujoco.mjtGeom.mjGEOM_PLANE
    ground.rbound = 0
    flat.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE
    data = mujoco.MjData(flat)
    data.qpos[2] = -1e3
    mujoco.mj_kinematics(flat, data)
    mujoco.mj_collision(flat, data)
    return {int(contact.geom[1]): copy.copy(contact) for contact in data.contact}


def _frames(model: mujoco.MjModel) -> tuple[list[Frame], list[Frame]]:
    """Each body's frame in its link, and each hinge's in the link that it hangs from."""
    base = Frame(-1, np.zeros(3), Rotation.identity())
    bodies = [base]
    hinges: list[Frame] = []
    for body in range(1, model.nbody):
        parent = bodies[model.body_parentid[body]]
        frame = parent.then(model.body_pos[body], _rotation(model.body_quat[body]))
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
                frame = base
                continue
            z_to_axis = Rotation.align_vectors(np.array(model.jnt_axis[joint]), [0, 0, 1])[0]
            hinges.append(frame.then(model.jnt_pos[joint], z_to_axis))
            frame = Frame(len(hinges) - 1, np.zeros(3), z_to_axis.inv())
            frame = frame.then(-model.jnt_pos[joint])
        bodies.append(frame)
    return bodies, hinges


def _children(hinges: list[Frame], parents: list[int]) -> list[int]:
    return [j for parent in parents for j, frame in enumerate(hinges) if frame.link == parent]


def _levels(
    by_depth: list[list[int]], hinges: list[Frame], spheres: list[Frame]
) -> tuple[Level, ...]:
    levels: list[Level] = []
    joints = on_level = slice(0, 0)
    for above, links in itertools.pairwise([[], *by_depth]):
        parents = tuple(above.index(hinges[link].link) for link in links if above)
        carriers = tuple(links.index(frame.link) for frame in spheres if frame.link in links)
        joints = slice(joints.stop, joints.stop + len(parents))
        on_level = slice(on_level.stop, on_level.stop + len(carriers))
        levels.append(Level(joints, parents, on_level, carriers))
    return tuple(levels)


def _hinges(model: mujoco.MjModel, frames: list[Frame], order: Array) -> Hinges:
    def of(values: Array) -> Array:
        """Hinges come after the free joint, whether in joints, positions or velocities."""
        return values[-len(order) :][order]

    unlimited = [-1e9, 1e9]
    limits = model.jnt_range + model.jnt_margin[:, None] * [1, -1]
    limits = np.where(model.jnt_limited[:, None], limits, unlimited)
    torques = np.where(model.actuator_forcelimited[:, None], model.actuator_forcerange, unlimited)
    return Hinges(
        pos=_columns([frame.pos for frame in frames]),
        rotation=_columns([frame.rotation.as_matrix() for frame in frames]),
        reference=_columns(of(model.qpos0)),
        stiffness=_columns(of(model.jnt_stiffness)),
        rest_angle=_columns(of(model.qpos_spring)),
        limits=_columns(of(limits)),
        torque_limits=_columns(of(torques)),
        inverse_weight=_columns(of(model.dof_invweight0)),
        friction_softness=read_softness(model, of(model.dof_solref), of(model.dof_solimp)),
        limit_softness=read_softness(model, of(model.jnt_solref), of(model.jnt_solimp)),
    )


def _bodies(model: mujoco.MjModel, frames: list[Frame], links: list[int]) -> Bodies:
    rotations = Rotation.concatenate([frame.rotation for frame in frames])
    return Bodies(
        links=tuple(links.index(frame.link) for frame in frames),
        pos=_columns([frame.pos for frame in frames]),
        rotation=_columns(rotations.as_matrix()),
        principal_axes=_columns((rotations * _rotation(model.body_iquat)).as_matrix()),
    )


def _spheres(
    model: mujoco.MjModel, geoms: list[int], frames: list[Frame], links: list[int]
) -> Spheres:
    by_geom = ground_contacts(model)
    contacts = [by_geom[geom] for geom in geoms]
    solref = np.array([contact.solref for contact in contacts])
    solimp = np.array([contact.solimp for contact in contacts])
    return Spheres(
        links=tuple(links.index(frame.link) for frame in frames),
        pos=_columns([frame.pos for frame in frames]),
        radius=_columns(model.geom_size[geoms, 0]),
        margin=_columns([contact.includemargin for contact in contacts]),
        inverse_weight=_columns(model.body_invweight0[model.geom_bodyid[geoms], 0]),
        softness=read_softness(model, solref, solimp),
    )


def _rotation(quat: Array) -> Rotation:
    return Rotation.from_quat(np.array(quat), scalar_first=True)


def _columns(rows: Array) -> Array:
    """[count, ...] as [..., count, 1]."""
    return np.moveaxis(f32(rows), 0, -1)[..., None]
