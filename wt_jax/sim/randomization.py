"""Domain randomisation. Each episode draws a domain: most near one robot, some far from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax.sim import course
from wt_jax.sim.domain import batch_domain
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Domain, Key, f32

FACTORS = ("kp", "kd", "armature", "damping", "joint_friction", "mass", "friction")
GROUNDS = (course.FLAT, course.FLAT, course.BUMPS, course.SLOPES)  # of the wide draws


class Ranges(NamedTuple):
    """Each is (low, high), as in `config.schema.RandomizationConfig`."""

    kp: Array = (1.0, 1.0)
    kd: Array = (1.0, 1.0)
    armature: Array = (1.0, 1.0)
    damping: Array = (1.0, 1.0)
    joint_friction: Array = (1.0, 1.0)
    mass: Array = (1.0, 1.0)
    friction: Array = (1.0, 1.0)
    payload: Array = (0.0, 0.0)
    payload_pos: Array = (0.0, 0.0)
    delay: Array = (0.0, 0.0)

    def including(self, other: "Ranges") -> "Ranges":
        return Ranges(*((min(*a, *b), max(*a, *b)) for a, b in zip(self, other, strict=True)))


# By how much an identified robot differs from one day to the next.
NEAR = Ranges(
    kp=(0.95, 1.05),
    kd=(0.95, 1.05),
    friction=(0.8, 1.2),
    payload=(-0.03, 0.03),
    delay=(-0.003, 0.003),
)


class Draw(NamedTuple):
    domain: Domain
    ground: Array  # a kind of ground of `sim.course`


@struct.dataclass
class Randomizer:
    robot: Robot
    near: Ranges
    wide: Ranges = Ranges()
    wide_share: Array = 0.0  # of the episodes

    def draw(self, key: Key, centre: Domain, count: int) -> Draw:
        """One factor serves all of a robot's joints, as a flat battery or a wrong gain would."""
        kind_key, ground_key, values_key, place_key = jax.random.split(key, 4)
        is_wide = jax.random.bernoulli(kind_key, self.wide_share, (count,))
        near, wide = (jnp.array(ranges).T[..., None] for ranges in (self.near, self.wide))
        low, high = jnp.where(is_wide, wide, near)
        shares = jax.random.uniform(values_key, low.shape)
        drawn = Ranges(*low + shares * (high - low))
        # Even in its logarithm, since a gait is decided at the slippery end.
        grip = Ranges._fields.index("friction")
        drawn = drawn._replace(friction=low[grip] * (high[grip] / low[grip]) ** shares[grip])
        axis = Ranges._fields.index("payload_pos")
        shift = jax.random.uniform(place_key, (3, count), minval=low[axis], maxval=high[axis]).T

        centre = batch_domain(centre, count)
        mass = f32(self.robot.model.body_mass.sum())
        losses = jnp.stack([drawn.armature, drawn.damping, drawn.joint_friction], -1)
        domain = centre._replace(
            **{name: (getattr(centre, name).T * getattr(drawn, name)).T for name in FACTORS},
            added_losses=centre.added_losses * losses[..., None],
            payload=jnp.maximum(centre.payload + mass * drawn.payload, 0.0),
            payload_pos=centre.payload_pos + shift,
            delay=jnp.maximum(centre.delay + drawn.delay, 0.0),
        )
        if centre.correction is not None:
            is_corrected = jax.random.bernoulli(jax.random.fold_in(key, 4), centre.correction)
            domain = domain._replace(correction=is_corrected.astype(jnp.float32))
        rough = jax.random.choice(ground_key, np.array(GROUNDS), (count,))
        return Draw(domain, jnp.where(is_wide, rough, course.FLAT))

    def longest_delay(self, centre: Domain) -> float:
        return float(np.max(centre.delay)) + max(self.near.delay[1], self.wide.delay[1])
