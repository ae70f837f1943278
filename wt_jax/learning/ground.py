"""The ground under a logged walk: how rough it was, and what lay under each step."""

import itertools

import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import program
from wt_jax.learning.replay import Cases, next_observations
from wt_jax.learning.scales import Scales
from wt_jax.rows import map_rows
from wt_jax.sim import terrain
from wt_jax.sim.channels import feet_motion, place
from wt_jax.sim.footing import find_footings
from wt_jax.sim.robot import Robot
from wt_jax.tasks.world import World
from wt_jax.types import Array, Domain, Key, Transitions

STANDING = 0.1  # m/s: a slower foot is on the ground
SWINGING = 0.3  # m/s
FEWEST_PAIRS = 100
FOOTINGS = 8  # places on uneven ground that each logged step is tried in


def read_footing(world: World, domain: Domain, data: Transitions, scales: Scales) -> Array:
    """[N, 3] of the spots that suit each state, the one whose step ends nearest to the logged one.

    The state alone does not tell when a swinging foot will land, or which edge of a sole bears.
    """
    robot = world.robot
    found = map_rows(_footings, (robot, world.key("footing")), data.obs)
    candidates = found.swapaxes(0, 1)[:FOOTINGS]
    no_wrench = np.zeros((len(data.obs), 6), np.float32)

    def miss(spots: Array) -> Array:
        state = map_rows(place, (robot,), data.obs, data.previous, spots)
        error = next_observations(world, domain, Cases(data, state, no_wrench)) - data.next_obs
        return np.square(error[:, scales.channels] / scales.change_std).mean(-1)

    best = np.argmin([miss(spots) for spots in candidates], 0)
    return candidates[best, np.arange(len(best))]


def _footings(robot: Robot, key: Key, obs: Array) -> Array:
    return find_footings(robot, key, obs).swapaxes(0, 1)


def read_relief(robot: Robot, obs: Array) -> float:
    """The `hidden.terrain` at which two standing feet would differ in height as much as in `obs`.

    What a pair always shows is an error of the legs' lengths or encoders, and does not count.
    """
    heights, speeds = map_rows(_soles, (robot,), obs)
    stepping = (speeds > SWINGING).any(-1)  # or one long rest would outweigh all the steps
    differences = []
    for pair in map(list, itertools.combinations(range(heights.shape[1]), 2)):
        first, second = heights[stepping & (speeds[:, pair] < STANDING).all(-1)][:, pair].T
        if len(first):
            differences += (first - second - np.median(first - second)).tolist()
    if len(differences) < FEWEST_PAIRS:
        return 0.0
    places = np.random.default_rng(0).uniform(-terrain.START_AREA, terrain.START_AREA, (2, 9999, 2))
    unit = np.subtract(*np.asarray(program(terrain.height_at)(terrain.heights(1.0), places)))
    return float(np.median(np.abs(differences)) / np.median(np.abs(unit)))


def _soles(robot: Robot, obs: Array) -> tuple[Array, Array]:
    """[N, feet] the height of each foot's lowest sphere, and the speed of its fastest."""
    height, velocity = feet_motion(robot, obs)
    edges = np.cumsum(robot.foot_sizes)[:-1]
    lowest = [foot.min(-1) for foot in jnp.split(height, edges, -1)]
    fastest = [foot.max(-1) for foot in jnp.split(jnp.linalg.norm(velocity, axis=-1), edges, -1)]
    return jnp.stack(lowest, -1), jnp.stack(fastest, -1)
