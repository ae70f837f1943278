"""One substep, as MuJoCo's `implicitfast` integrator takes it."""

import jax
import jax.numpy as jnp

from wt_jax.sim.algebra import cross, dot, keep, matvec, transpose
from wt_jax.sim.engines.tree import solver
from wt_jax.sim.engines.tree.contacts import find_contacts, joint_constraints
from wt_jax.sim.engines.tree.kinematics import Coordinates, link_dynamics, move_links
from wt_jax.sim.engines.tree.model import Parameters, TreeModel
from wt_jax.sim.engines.tree.solver import Piece, Rows, System
from wt_jax.types import Array


def substep(
    tree: TreeModel,
    parameters: Parameters,
    state: Coordinates,
    guess: Rows,
    motor_torque: Array,
    wrench: Array,
    iterations: int,
) -> tuple[Coordinates, Rows]:
    """The next coordinates, and the accelerations that the next substep's solver starts from.

    The constraints' forces f are found first. Then, with the dampers and the motors' kd as B,

        (M + h B) a = torque - bias + J' f        v += h a        q += h v
    """
    hinges = tree.hinges
    links = move_links(tree, state)
    limited = jnp.clip(motor_torque, *hinges.torque_limits)
    spring = hinges.stiffness * (hinges.rest_angle - state.q)
    system = System(
        dynamics=link_dynamics(tree, parameters, links, wrench),
        axes=links.axes,
        armature=parameters.armature,
        torque=keep(limited + spring - parameters.damping * state.dq),
        contacts=find_contacts(tree, parameters, state, links) if tree.spheres else None,
        joints=joint_constraints(tree, parameters, state),
    )
    solution = solver.solve_constraints(tree, system, guess, iterations)

    # A motor at its limit does not answer to speed.
    damping = parameters.damping + jnp.where(limited == motor_torque, parameters.kd, 0.0)
    no_slope = jax.tree.map(jnp.zeros_like, solution.reaction)
    implicit = Piece(no_slope._replace(joints=keep(tree.timestep * damping)), solution.reaction)
    base, acceleration = solver.accelerate(tree, system, implicit)
    base_turning = matvec(transpose(links.rotation[..., :1, :]), base[:3])

    h = tree.timestep
    velocity = keep(state.velocity + h * base[3:])
    spin = keep(state.spin + h * base_turning)
    dq = keep(state.dq + h * acceleration.joints)
    position = state.position + h * velocity
    quat = _turn(state.quat, h * spin)
    return Coordinates(position, quat, state.q + h * dq, velocity, spin, dq), solution.acceleration


def _turn(quat: Array, rotation_vector: Array) -> Array:
    """quat * exp(rotation_vector / 2), with the sine and cosine as series: the angle is small."""
    half = rotation_vector / 2
    square = dot(half, half)
    real = keep(1 - square / 2 + square**2 / 24)
    imaginary = keep(half * (1 - square / 6 + square**2 / 120))
    w = quat[0] * real - dot(quat[1:], imaginary)
    xyz = quat[0] * imaginary + real * quat[1:] + cross(quat[1:], imaginary)
    turned = keep(jnp.concatenate([w[None], xyz]))
    return turned / keep(jnp.sqrt(dot(turned, turned)))
