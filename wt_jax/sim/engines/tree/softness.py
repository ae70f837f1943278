"""MuJoCo's soft constraints, from a model's `solref` and `solimp`.

A constraint that is violated by r, at velocity v, pulls its acceleration a toward a reference:

    force = D (a_ref - a)        a_ref = -b v - k d(r) r        D = d(r) / ((1 - d(r)) w)

where d is the impedance, and w the inverse of the inertia that the constraint acts on.
"""

from typing import NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from wt_jax.types import Array, f32


class Softness(NamedTuple):
    """Each [constraints, 1]."""

    stiffness: Array  # k
    damping: Array  # b
    least: Array  # d(0)
    most: Array  # d(width)
    width: Array
    midpoint: Array
    power: Array

    def impedance(self, violation: Array) -> Array:
        """Rises from `least` to `most` along two power laws that meet at the midpoint."""
        x = jnp.minimum(jnp.abs(violation) / self.width, 1)
        power = 2 if (self.power == 2).all() else self.power  # a square is far cheaper
        below = x**power / self.midpoint ** (power - 1)
        above = 1 - (1 - x) ** power / (1 - self.midpoint) ** (power - 1)
        return self.least + (self.most - self.least) * jnp.where(x < self.midpoint, below, above)


def weight(impedance: Array, inverse_inertia: Array) -> Array:
    """D."""
    return impedance / ((1 - impedance) * inverse_inertia)


def read_softness(model: mujoco.MjModel, solref: Array, solimp: Array) -> Softness:
    """A positive `solref` is a time constant and a damping ratio, and a negative one -k and -b."""
    least, most, midpoint = np.clip(solimp.T[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    width = np.maximum(solimp[:, 2], 1e-12)
    power = np.maximum(solimp[:, 4], 1)
    direct = solref[:, 0] <= 0
    time_constant = np.maximum(solref[:, 0], 2 * model.opt.timestep)
    ratio = np.where(direct, 1, solref[:, 1])
    stiffness = np.where(direct, -solref[:, 0], 1 / (time_constant * ratio) ** 2) / most**2
    damping = np.where(direct, -solref[:, 1], 2 / time_constant) / most
    columns = (stiffness, damping, least, most, width, midpoint, power)
    return Softness(*(f32(column)[:, None] for column in columns))
