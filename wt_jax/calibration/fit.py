"""Fitting the simulator's parameters to the target's training data."""

from typing import NamedTuple

import numpy as np

from wt_jax.calibration.identify import Estimate, identify
from wt_jax.calibration.parameters import unknowns, with_values
from wt_jax.config.schema import DomainConfig
from wt_jax.data.splits import windows
from wt_jax.learning.replay import Cases, logged_cases, next_observations, simulate_stretches
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.progress import progress
from wt_jax.tasks.world import World
from wt_jax.types import Array, Domain, Model, UserError, take

STRETCH = 8  # steps


class Calibration(NamedTuple):
    domain: DomainConfig
    estimates: list[Estimate]


def calibrate(world: World, data: TargetData) -> list[Estimate]:
    robot = world.robot
    config = world.config
    rows = windows(data.train, STRETCH, max(config.calibration.transitions // STRETCH, 2))
    if not rows.size:
        raise UserError(
            f"Calibration needs stretches of {STRETCH} unbroken steps, and the logs have none. "
            "Record more."
        )
    cases = logged_cases(robot, take(data.train, rows.T.ravel()), world.key("calibration"))
    chosen = unknowns(robot, config.source)
    measure = _new_errors if data.base_is_measured else _stretch_errors
    with progress("calibrating", unit=" batches") as bar:

        def errors(values: Array) -> Array:
            bar.update()
            domain = world.domain(with_values(robot, config.source, chosen, values))
            return measure(world, data.scales, domain, cases)

        found = identify(chosen, errors, config.calibration.iterations)
    # An estimated base comes from the source's dynamics, and so explains part of any payload away.
    biased = () if data.base_is_measured else ("payload",)
    return [e._replace(determined=False) if e.name.startswith(biased) else e for e in found]


def scaled_errors(scales: Scales, predicted: Array, cases: Cases) -> Array:
    """[..., measured channels], each over the deviation of its one-step change."""
    return (predicted - cases.data.next_obs)[..., scales.channels] / scales.change_std


def _new_errors(world: World, scales: Scales, domain: Domain, cases: Cases) -> Array:
    """Each one-step error, less the part of the one before that is expected to last.

    A wrench that lingers is correlated with the state that it caused, which would bias the fit.
    """
    error = scaled_errors(scales, next_observations(world, domain, cases), cases)
    error = error.reshape(-1, STRETCH, error.shape[-1])
    return np.concatenate(error[:, 1:] - world.config.hidden.wrench_correlation * error[:, :-1])


def _stretch_errors(world: World, scales: Scales, domain: Domain, cases: Cases) -> Array:
    """Errors along whole stretches. One step from an estimated base hides a payload."""
    cases = take(cases, np.arange(len(cases.wrench)).reshape(-1, STRETCH).T)
    predicted = simulate_stretches(world, Model(domain), cases)[0]
    return np.concatenate(scaled_errors(scales, predicted, cases).swapaxes(0, 1))
