"""Uneven ground for MJX, at the price of a floor.

MJX tests each sphere against every prism of a height field near it, even where the field is flat.
Here a sphere touches the plane of the triangle below its centre, as in the tree engine.
"""

import contextlib
import io

import jax
import jax.numpy as jnp
import mujoco

from wt_jax.sim import terrain
from wt_jax.sim.models.contacts import GROUND
from wt_jax.types import Array

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints when its optional Warp is absent
    from mujoco import mjx


def make_ground_a_plane(model: mujoco.MjModel) -> None:
    """MJX then makes one contact for each sphere."""
    ground = model.geom(GROUND).id
    model.geom_type[ground] = mujoco.mjtGeom.mjGEOM_PLANE
    model.geom_dataid[ground] = -1


def step_on(ground: Array, model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """`mjx.step`, with each contact moved from the model's plane to `ground`."""
    data = mjx.fwd_position(model, data)
    contact = data._impl.contact
    spheres = contact.geom[:, 1]
    centre = data.geom_xpos[spheres]
    radius = model.geom_size[spheres, 0]

    height, slope_x, slope_y = terrain.plane_at(ground, centre[:, 0], centre[:, 1])
    normal = _unit(jnp.stack([-slope_x, -slope_y, jnp.ones_like(height)], -1))
    distance = (centre[:, 2] - height) * normal[:, 2] - radius
    point = centre - normal * (radius + distance / 2)[:, None]
    contact = contact.replace(dist=distance, pos=point, frame=jax.vmap(_frame)(normal))

    data = mjx.make_constraint(model, data.tree_replace({"_impl.contact": contact}))
    data = mjx.fwd_velocity(model, data)
    data = mjx.fwd_actuation(model, data)
    data = mjx.fwd_acceleration(model, data)
    return mjx.implicit(model, mjx.solve(model, data))


def _frame(normal: Array) -> Array:
    """The normal, and MuJoCo's two tangents."""
    guide = jnp.where(jnp.abs(normal[1]) < 0.5, jnp.eye(3)[1], jnp.eye(3)[2])
    tangent = _unit(guide - guide @ normal * normal)
    return jnp.stack([normal, tangent, jnp.cross(normal, tangent)])


def _unit(vectors: Array) -> Array:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)
