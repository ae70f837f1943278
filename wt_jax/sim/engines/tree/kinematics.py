"""Where the links are, how they move, and the forces that they need when no joint accelerates."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.sim.algebra import (
    IDENTITY,
    cross,
    dot,
    keep,
    matmul,
    matvec,
    outer,
    select,
    skew,
    spatial,
    transpose,
)
from wt_jax.sim.engines.tree.model import Parameters, TreeModel
from wt_jax.types import Array


class Coordinates(NamedTuple):
    """MuJoCo's `qpos` and `qvel` in parts: the base's [3 or 4, 1, N], and the hinges' [J, N]."""

    position: Array
    quat: Array
    q: Array
    velocity: Array  # in the world's axes
    spin: Array  # in the base's axes
    dq: Array


class Links(NamedTuple):
    rotation: Array
    origin: Array  # from the base's
    axes: Array  # S: the spatial velocity that each hinge gives at 1 rad/s
    velocity: Array  # V


def move_links(tree: TreeModel, state: Coordinates) -> Links:
    """R = R_parent R_hinge(q),  S = (z, p x z),  V = V_parent + S dq."""
    hinges = tree.hinges
    angle = state.q - hinges.reference
    sin, cos = keep((jnp.sin(angle), jnp.cos(angle)))
    x, y, z = transpose(hinges.rotation)
    zero = np.zeros_like(x)
    turned = keep(
        np.stack([x, y, zero], 1) * cos
        + np.stack([y, -x, zero], 1) * sin
        + np.stack([zero, zero, z], 1)
    )
    rotations = [keep(_rotation_matrix(state.quat))]
    origins = [jnp.zeros_like(state.position)]
    for level in tree.levels[1:]:
        parent_rotation = select(rotations[-1], level.parents)
        parent_origin = select(origins[-1], level.parents)
        rotations.append(keep(matmul(parent_rotation, turned[..., level.joints, :])))
        origins.append(keep(parent_origin + matvec(parent_rotation, hinges.pos[:, level.joints])))
    rotation = keep(jnp.concatenate(rotations, -2))
    origin = keep(jnp.concatenate(origins, -2))
    direction = rotation[:, 2, 1:]
    axes = keep(spatial(direction, cross(origin[:, 1:], direction)))
    base_velocity = keep(spatial(matvec(rotations[0], state.spin), state.velocity))
    return Links(rotation, origin, axes, accumulate(tree, base_velocity, axes * state.dq))


def accumulate(tree: TreeModel, base: Array, by_hinge: Array) -> Array:
    """For each link, `base` plus the terms of the hinges on the way to it."""
    sums = [base]
    for level in tree.levels[1:]:
        sums.append(keep(select(sums[-1], level.parents) + by_hinge[:, level.joints]))
    return keep(jnp.concatenate(sums, -2))


def link_dynamics(tree: TreeModel, parameters: Parameters, links: Links, wrench: Array) -> Array:
    """[7, 6, links, N]: each link's spatial inertia I, and as a seventh row its bias force p.

    A link needs the force I A + p for the acceleration A that the joints' accelerations give it:

        p = I A_bias + V x* I V - applied forces        A_bias = A_bias,parent + V x S dq

    Gravity enters as an upward acceleration of the base.
    """
    mass = parameters.mass
    centre = keep(links.origin + matvec(links.rotation, parameters.centre))
    half_turned = keep(matmul(links.rotation, parameters.inertia))
    shift = mass * (dot(centre, centre) * IDENTITY - outer(centre, centre))
    rotational = keep(matmul(half_turned, transpose(links.rotation)) + shift)
    coupling = keep(skew(mass * centre))
    translational = jnp.broadcast_to(mass * IDENTITY, coupling.shape)
    upper = jnp.concatenate([rotational, coupling], 1)
    lower = jnp.concatenate([-coupling, translational], 1)
    inertia = keep(jnp.concatenate([upper, lower]))

    spin, velocity = jnp.split(links.velocity, 2)
    momentum = keep(matvec(inertia, links.velocity))
    angular_momentum, linear_momentum = jnp.split(momentum, 2)
    gyroscopic = cross(spin, angular_momentum) + cross(velocity, linear_momentum)
    carried = keep(spatial(gyroscopic, cross(spin, linear_momentum)))
    applied = keep(_applied_forces(tree, parameters, links, wrench))
    bias = keep(matvec(inertia, _bias_acceleration(tree, links)) + carried - applied)
    return keep(jnp.concatenate([inertia, bias[None]]))


def _bias_acceleration(tree: TreeModel, links: Links) -> Array:
    """V x S dq is V_parent x V, since a velocity crossed with itself is zero."""
    parents = [
        above.links.start + parent
        for above, level in zip(tree.levels, tree.levels[1:], strict=False)
        for parent in level.parents
    ]
    parent_spin, parent_velocity = jnp.split(keep(select(links.velocity, parents)), 2)
    spin, velocity = jnp.split(links.velocity[:, 1:], 2)
    linear = cross(parent_spin, velocity) + cross(parent_velocity, spin)
    by_hinge = keep(spatial(cross(parent_spin, spin), linear))
    base_spin, base_velocity = jnp.split(links.velocity[:, :1], 2)
    base = spatial(jnp.zeros(()), -tree.gravity - cross(base_spin, base_velocity))
    return accumulate(tree, keep(base), by_hinge)


def _applied_forces(tree: TreeModel, parameters: Parameters, links: Links, wrench: Array) -> Array:
    """The wrench at the load body's centre of mass, and gravity compensation."""
    loaded = tree.bodies.links[tree.load_body]
    force, torque = jnp.split(wrench, 2)
    arm = matvec(select(links.rotation, [loaded]), parameters.load_centre)
    point = keep(select(links.origin, [loaded]) + arm)
    is_loaded = np.arange(len(tree.order) + 1)[:, None] == loaded
    applied = is_loaded * keep(spatial(torque + cross(point, force), force))
    if not tree.compensated:
        return applied
    mass = parameters.compensated_mass
    moment = keep(mass * links.origin + matvec(links.rotation, parameters.compensated_moment))
    return applied - spatial(cross(moment, tree.gravity), mass * tree.gravity)


def _rotation_matrix(quat: Array) -> Array:
    turn = keep(skew(quat[1:]))
    return IDENTITY + 2 * (quat[0] * turn + matmul(turn, turn)) / dot(quat, quat)
