"""MuJoCo's constraint problem, by Newton's method with no dense matrix.

The accelerations a minimise a convex cost whose gradient is

    M a + bias - torque + J' f(J a)

where the constraints' reactions f are piecewise linear. On one piece f = W J a + c, and Newton's
Hessian is M + J' W J. In a tree, a contact's share of it adds to one link's inertia and a joint's
share to its armature. So each Newton step is one pass of Featherstone's articulated-body algorithm.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.sim.algebra import dot, keep, matvec, outer, select, sum_into, total
from wt_jax.sim.engines.tree.contacts import Contacts, JointConstraints
from wt_jax.sim.engines.tree.model import TreeModel
from wt_jax.types import Array

BIAS_ROW = np.eye(7, dtype=np.float32)[6, :, None, None]


class System(NamedTuple):
    """One substep's equations of motion."""

    dynamics: Array  # [7, 6, links, N] see `kinematics.link_dynamics`
    axes: Array  # [6, J, N]
    armature: Array
    torque: Array  # of motors, dampers and springs
    contacts: Contacts | None
    joints: JointConstraints


class Rows(NamedTuple):
    """A number for each constraint."""

    edges: Array  # [4, S, N]; None without spheres
    joints: Array  # [J, N]


class Piece(NamedTuple):
    """The reactions as slope * acceleration + offset. A reaction is minus a constraint's force."""

    slope: Rows
    offset: Rows

    def at(self, acceleration: Rows) -> Rows:
        return jax.tree.map(lambda w, a, c: w * a + c, self.slope, acceleration, self.offset)


class Iterate(NamedTuple):
    """Accelerations, and the reactions under which the robot would have just those."""

    acceleration: Rows
    reaction: Rows


def solve_constraints(tree: TreeModel, system: System, guess: Rows, iterations: int) -> Iterate:
    """From the accelerations `guess`, in a fixed count of steps, so no simulation waits."""

    def newton_step(_: Array, current: Iterate) -> Iterate:
        piece = keep(linearise(system, current))
        acceleration = accelerate(tree, system, piece)[1]
        return Iterate(acceleration, piece.at(acceleration))

    start = Iterate(guess, jax.tree.map(jnp.zeros_like, guess))
    return jax.lax.fori_loop(0, iterations, newton_step, start)


def linearise(system: System, current: Iterate) -> Piece:
    """The piece on which `current` lies: the edges that push, and the joints that stick or stop."""
    acceleration = current.acceleration
    joints = system.joints
    friction = joints.friction_weight * (acceleration.joints - joints.friction_reference)
    sticks = jnp.abs(friction) < joints.friction_loss
    # A step that reverses a sliding joint has jumped over the narrow piece on which it sticks.
    # Trying that piece next keeps whole steps from cycling, so they need no line search.
    last = current.reaction.joints
    sticks |= (friction * last < 0) & (jnp.abs(last) > 0.99 * joints.friction_loss)
    sliding = jnp.where(friction > 0, joints.friction_loss, -joints.friction_loss)
    sticking = -joints.friction_weight * joints.friction_reference
    stops = joints.limit_direction * (acceleration.joints - joints.limit_reference) < 0
    limit_slope = jnp.where(stops, joints.limit_weight, 0.0)
    joint_slope = jnp.where(sticks, joints.friction_weight, 0.0) + limit_slope
    joint_offset = jnp.where(sticks, sticking, sliding) - limit_slope * joints.limit_reference
    if system.contacts is None:
        return Piece(Rows(None, joint_slope), Rows(None, joint_offset))
    contacts = system.contacts
    edge_slope = jnp.where(acceleration.edges < contacts.reference, contacts.weight, 0.0)
    return Piece(
        Rows(edge_slope, joint_slope), Rows(-edge_slope * contacts.reference, joint_offset)
    )


def accelerate(tree: TreeModel, system: System, piece: Piece) -> tuple[Array, Rows]:
    """The base's acceleration and the constraints', under reactions that are linear in them.

    From the leaves inward, each link hands its parent what is left of its inertia I and its bias
    force p once its hinge gives way. Then accelerations A follow from the base outward:

        U = I S        d = S.U + armature        u = S.p - torque
        I_parent += I - U U' / d                 p_parent += p - U u / d
        qacc = -(u + U.A_parent) / d             A = A_parent + S qacc

    p rides as the seventh row of I, and u as that of U.
    """
    armature = system.armature + piece.slope.joints
    torque = system.torque - piece.offset.joints
    gains = []
    handed_up = 0.0
    for depth, level in reversed(list(enumerate(tree.levels))):
        articulated = system.dynamics[..., level.links, :] + handed_up
        if level.carriers:
            touching = _contact_dynamics(system, piece, level.spheres)
            articulated += sum_into(touching, level.carriers, level.size)
        articulated = keep(articulated)
        if depth == 0:
            break
        axis = system.axes[:, level.joints]
        along = keep(matvec(articulated, axis) - BIAS_ROW * torque[level.joints])
        inverse = keep(1 / (dot(axis, along[:6]) + armature[level.joints]))
        gains.append(keep(along * inverse))
        left = articulated - outer(gains[-1], along[:6])
        handed_up = sum_into(left, level.parents, tree.levels[depth - 1].size)

    base = -_solve(articulated) if tree.floating else jnp.zeros_like(articulated[0])
    base = acceleration = keep(base)
    qacc = []
    at_spheres = []
    for level in tree.levels:
        if level.parents:
            gain = gains.pop()
            inherited = select(acceleration, level.parents)
            qacc.append(keep(-gain[6] - dot(gain[:6], inherited)))
            acceleration = keep(inherited + system.axes[:, level.joints] * qacc[-1])
        if level.carriers:
            assert system.contacts
            edges = system.contacts.edges[..., level.spheres, :]
            at_spheres.append(keep(dot(edges, keep(select(acceleration, level.carriers)))))
    edges = jnp.concatenate(at_spheres, -2) if at_spheres else None
    return base, keep(Rows(edges, jnp.concatenate(qacc)))


def _contact_dynamics(system: System, piece: Piece, spheres: slice) -> Array:
    """What edges e add to their links' inertia and bias force: sum of (W e, c) e'."""
    assert system.contacts
    edges = system.contacts.edges[..., spheres, :]
    slope = piece.slope.edges[:, spheres]
    offset = piece.offset.edges[:, spheres]
    weighted = keep(jnp.concatenate([slope * edges, offset[None]]))
    return total(outer(weighted[:, i], edges[:, i]) for i in range(len(slope)))


def _solve(augmented: Array) -> Array:
    """x in I x = p, by Gauss-Jordan elimination. I is positive definite, so it needs no pivots."""
    for k in range(6):
        pivot = augmented[0]
        factors = keep(augmented[1:, k] * keep(1 / pivot[k]))
        is_pivot = np.arange(6)[:, None, None] == k
        eliminated = augmented[1:] - outer(factors, pivot)
        augmented = keep(jnp.where(is_pivot, factors[:, None], eliminated))
    return augmented[0]
