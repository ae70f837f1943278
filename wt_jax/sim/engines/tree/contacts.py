"""The constraints of one substep: spheres on the ground, dry friction in joints, and joint limits.

`softness` has the force that each one gives.
"""

from typing import NamedTuple

import jax.numpy as jnp

from wt_jax.sim import terrain
from wt_jax.sim.algebra import cross, dot, keep, matvec, select, spatial
from wt_jax.sim.engines.tree.kinematics import Coordinates, Links
from wt_jax.sim.engines.tree.model import Parameters, TreeModel
from wt_jax.sim.engines.tree.softness import weight
from wt_jax.types import Array, f32

UP = f32([0, 0, 1])[:, None, None]
FORWARD = f32([1, 0, 0])[:, None, None]
LEFT = f32([0, 1, 0])[:, None, None]
# The four edges of a friction pyramid, as steps along its two tangents.
PYRAMID = f32([[1, -1, 0, 0], [0, 0, 1, -1]])[..., None, None]


class Contacts(NamedTuple):
    """An edge pushes while its acceleration is below the reference."""

    edges: Array  # [6, 4, S, N] the spatial force of one newton on each edge
    weight: Array  # [S, N] D; zero for a sphere in the air
    reference: Array  # [4, S, N]


class JointConstraints(NamedTuple):
    """Each [J, N]. Friction acts both ways, up to its loss. A limit only pushes away."""

    friction_weight: Array
    friction_reference: Array
    friction_loss: Array
    limit_weight: Array  # zero for a joint within its range
    limit_reference: Array
    limit_direction: Array  # 1 at the lower limit, and -1 at the upper


def find_contacts(
    tree: TreeModel, parameters: Parameters, state: Coordinates, links: Links
) -> Contacts:
    """A sphere touches the plane of the ground's triangle below its centre.

    The contact lies midway between the two surfaces, and its edges are normal +- mu tangent.
    """
    spheres = tree.spheres
    assert spheres
    arm = matvec(select(links.rotation, spheres.links), spheres.pos)
    centre = keep(select(links.origin, spheres.links) + arm)
    altitude, normal, tangent, binormal = _ground_frame(tree, state.position + centre)
    distance = keep(altitude - spheres.radius)
    point = keep(centre - normal * (spheres.radius + distance / 2))

    mu = parameters.friction
    sideways = PYRAMID[0] * tangent[:, None] + PYRAMID[1] * binormal[:, None]
    directions = keep(normal[:, None] + mu * sideways)
    edges = keep(spatial(cross(point[:, None], directions), directions))

    violation = distance - spheres.margin
    impedance = keep(spheres.softness.impedance(violation))
    # MuJoCo's rule for a pyramid, which makes it as stiff as the cone that it stands for.
    inverse_inertia = spheres.inverse_weight * (1 + mu**2) * 2 * mu**2 / tree.impedance_ratio
    speed = dot(edges, keep(select(links.velocity, spheres.links)))
    spring = spheres.softness.stiffness * impedance * violation
    return Contacts(
        edges=edges,
        weight=keep(jnp.where(violation < 0, weight(impedance, inverse_inertia), 0.0)),
        reference=keep(-spheres.softness.damping * speed - spring),
    )


def joint_constraints(
    tree: TreeModel, parameters: Parameters, state: Coordinates
) -> JointConstraints:
    hinges = tree.hinges
    friction = hinges.friction_softness
    limit = hinges.limit_softness
    above_low = state.q - hinges.limits[0]
    below_high = hinges.limits[1] - state.q
    direction = jnp.where(above_low < below_high, 1.0, -1.0)
    violation = jnp.minimum(jnp.minimum(above_low, below_high), 0.0)
    impedance = keep(limit.impedance(violation))
    spring = limit.stiffness * impedance * violation
    return JointConstraints(
        friction_weight=weight(friction.least, hinges.inverse_weight),
        friction_reference=keep(-friction.damping * state.dq),
        friction_loss=parameters.friction_loss,
        limit_weight=keep(jnp.where(violation < 0, weight(impedance, hinges.inverse_weight), 0.0)),
        limit_reference=keep(-limit.damping * state.dq - direction * spring),
        limit_direction=keep(direction),
    )


def _ground_frame(tree: TreeModel, points: Array) -> tuple[Array, Array, Array, Array]:
    """How far `points` are from the ground, then its normal and MuJoCo's two tangents there."""
    if tree.ground is None:
        return points[2], UP, LEFT, -FORWARD
    height, slope_x, slope_y = keep(terrain.plane_at(tree.ground, points[0], points[1]))
    normal = UP - slope_x * FORWARD - slope_y * LEFT
    normal = keep(normal / jnp.sqrt(1 + slope_x**2 + slope_y**2))
    guide = jnp.where(jnp.abs(normal[1]) < 0.5, LEFT, UP)
    tangent = keep(guide - dot(guide, normal) * normal)
    tangent = keep(tangent / jnp.sqrt(dot(tangent, tangent)))
    return (points[2] - height) * normal[2], normal, tangent, keep(cross(normal, tangent))
