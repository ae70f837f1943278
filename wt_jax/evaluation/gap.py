"""The raw simulator's error on the held-out recordings: by channel, by horizon and by cause."""

import numpy as np

from wt_jax.calibration.attribution import shares_of_gap
from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.parameters import Part, with_parts
from wt_jax.calibration.search import scaled_errors
from wt_jax.config.schema import DomainConfig
from wt_jax.data.splits import follows
from wt_jax.evaluation.prediction import PredictionErrors
from wt_jax.learning.replay import next_observations
from wt_jax.learning.target import TargetData
from wt_jax.tasks.world import World
from wt_jax.types import Array, Model, Results

HORIZONS = (1, 2, 5, 10, 25)  # control steps


def describe_gap(world: World, data: TargetData, calibration: Calibration) -> Results:
    source = world.config.source
    cases = data.held_out
    errors = PredictionErrors(world, data.scales)

    def with_calibrated(parts: frozenset[Part]) -> Array:
        domain = world.domain(with_parts(source, calibration.domain, parts))
        predicted = next_observations(world, domain, cases)
        return scaled_errors(data.scales, predicted, cases)[:, : len(errors.channels)]

    def by_horizon(domain: DomainConfig) -> dict[str, Array]:
        model = Model(world.domain(domain))
        attempts = (errors.horizons(model, cases, steps) for steps in reversed(HORIZONS))
        nothing = np.zeros((0, len(errors.channels)))
        rmse = next((found.rmse for found in attempts if found), nothing)
        reached = [steps - 1 for steps in HORIZONS if steps <= len(rmse)]
        return errors.rmse_by_group(rmse[None, reached])

    shares = shares_of_gap(with_calibrated, follows(cases.data))
    rmse = {"raw_sim": by_horizon(source), "calibrated": by_horizon(calibration.domain)}
    reached = HORIZONS[: len(rmse["raw_sim"]["q"])]
    return {
        "mse": float(np.mean(with_calibrated(frozenset()) ** 2)),
        "shares": shares,
        "largest": max(shares.keys() - {"unexplained"}, key=shares.__getitem__),
        "horizons_ms": [1000 * world.robot.control_dt * steps for steps in reached],
        "rmse": rmse,
    }
