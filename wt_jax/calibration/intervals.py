"""Domain randomisation for a method: over the config's ranges, or a calibration's intervals."""

from collections.abc import Callable

import jax
import numpy as np

from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.parameters import unknowns, with_values
from wt_jax.sim.randomization import within_ranges
from wt_jax.tasks.world import World
from wt_jax.types import Domain


def over_ranges(world: World, base: Domain, calibration: Callable[[], Calibration]) -> Domain:
    config = world.config
    return within_ranges(world.robot, base, config.randomization, config.ppo.envs, config.seed)


def over_intervals(world: World, base: Domain, calibration: Callable[[], Calibration]) -> Domain:
    config = world.config
    estimates = {estimate.name: estimate for estimate in calibration().estimates}
    chosen = [u for u in unknowns(world.robot, config.source) if u.name in estimates]
    low, high = np.array([(estimates[u.name].low, estimates[u.name].high) for u in chosen]).T
    draws = np.random.default_rng(config.seed).uniform(low, high, (config.ppo.envs, len(low)))
    fitted = calibration().domain
    domains = [world.domain(with_values(world.robot, fitted, chosen, x)) for x in draws]
    return jax.tree.map(lambda *parts: np.stack(parts), *domains)
