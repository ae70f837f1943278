"""Domains that are drawn anew at each reset: most near one robot, and the rest spread wide."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from wt_jax.config.schema import RobustConfig
from wt_jax.sim import course
from wt_jax.sim.domain import batch_domain
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Domain, Key, f32, where

AXES = ("friction", "payload", "delay", "ground")
BINS = 4  # along each axis
GROUNDS = (course.FLAT, course.FLAT, course.BUMPS, course.SLOPES)  # by bin
NEAR_GAINS = 0.05  # the largest relative change of the gains, near the robot
NEAR_FRICTION = 0.2
NEAR_PAYLOAD = 0.03  # as a share of the robot's mass
NEAR_DELAY = 0.003  # s


class Draw(NamedTuple):
    domain: Domain
    bins: Array  # [len(AXES)] where on each axis a wide draw lies; -1 for a near one
    ground: Array  # a kind of ground of `sim.course`


@struct.dataclass
class Mixture:
    robot: Robot
    config: RobustConfig = struct.field(pytree_node=False)
    width: Array = 1.0  # the share of the way from the robot to a wide draw that is gone
    odds: Array = None  # [len(AXES), BINS] of each bin; by default equal

    def draw(self, key: Key, centre: Domain, count: int) -> Draw:
        config = self.config
        centre = batch_domain(centre, count)
        mass = f32(self.robot.model.body_mass.sum())
        uniform = jax.random.uniform(key, (14, count))
        gains, friction, payload, delay = 2 * uniform[:4] - 1
        near = centre._replace(
            kp=centre.kp * (1 + NEAR_GAINS * gains[:, None]),
            kd=centre.kd * (1 + NEAR_GAINS * gains[:, None]),
            friction=centre.friction * (1 + NEAR_FRICTION * friction),
            payload=jnp.maximum(centre.payload + NEAR_PAYLOAD * mass * payload, 0.0),
            delay=jnp.maximum(centre.delay + NEAR_DELAY * delay, 0.0),
        )

        odds = jnp.ones((len(AXES), BINS)) if self.odds is None else self.odds
        edges = jnp.cumsum(odds, 1)[:, :-1] / odds.sum(1, keepdims=True)
        bins = (uniform[4:8, None] > edges[..., None]).sum(1)
        place = (bins + uniform[8:12]) / BINS

        def toward(own: Array, low: Array, high: Array, share: Array) -> Array:
            return own + self.width * (low + (high - low) * share - own)

        heaviest = jnp.maximum(mass * config.payload[1], centre.payload)
        wide = near._replace(
            friction=toward(near.friction, *config.friction, place[0]),
            payload=toward(near.payload, mass * config.payload[0], heaviest, place[1]),
            delay=toward(near.delay, centre.delay / 2, centre.delay + config.extra_delay, place[2]),
        )
        is_wide = uniform[12] < config.wide_share
        is_rough = is_wide & (uniform[13] < self.width)
        return Draw(
            domain=where(is_wide, wide, near),
            bins=jnp.where(is_wide, bins, -1).T,
            ground=jnp.where(is_rough, jnp.array(GROUNDS)[bins[3]], course.FLAT),
        )
