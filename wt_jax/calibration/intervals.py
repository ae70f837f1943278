"""Domain randomisation within a calibration's intervals."""

import jax
import numpy as np

from wt_jax.calibration.identify import Estimate
from wt_jax.calibration.parameters import unknowns, with_values
from wt_jax.config.schema import DomainConfig
from wt_jax.sim.domain import make_domain
from wt_jax.sim.robot import Robot
from wt_jax.types import Domain


def within_intervals(
    robot: Robot, source: DomainConfig, estimates: list[Estimate], count: int, seed: int
) -> Domain:
    low, high = np.array([(estimate.low, estimate.high) for estimate in estimates]).T
    chosen, draws = (
        unknowns(robot, source),
        np.random.default_rng(seed).uniform(low, high, (count, len(low))),
    )
    domains = [make_domain(robot, with_values(robot, source, chosen, values)) for values in draws]
    return jax.tree.map(lambda *parts: np.stack(parts), *domains)
