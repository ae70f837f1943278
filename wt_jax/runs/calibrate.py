"""`wt-jax calibrate` and `wt-jax gap`: what the simulator's own parameters can explain of the target's data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tqdm

from wt_jax.calibration.attribution import shares_of_gap
from wt_jax.calibration.identify import Estimate, identify
from wt_jax.calibration.parameters import Part, unknowns, with_values
from wt_jax.config.schema import DomainConfig
from wt_jax.evaluation.prediction import Cases, Simulator, logged_cases
from wt_jax.learning.dataset import follows, windows
from wt_jax.runs import workdir
from wt_jax.runs.study import Study
from wt_jax.types import Array, UserError, take

HORIZONS = (1, 2, 5, 10, 25)  # control steps
STRETCH = 8


class Calibration(NamedTuple):
    domain: DomainConfig
    estimates: list[Estimate]


def calibration_of(study: Study, folder: Path) -> Calibration:
    """Fitted on the training recordings alone, or taken from the work folder if that was done before."""
    robot, source = study.world.robot, study.config.source
    if "calibration" not in workdir.read_results(folder):
        workdir.update_results(
            folder, {"calibration": [estimate._asdict() for estimate in _fit(study)]}
        )
    estimates = [Estimate(**entry) for entry in workdir.read_results(folder)["calibration"]]
    return Calibration(
        with_values(robot, source, unknowns(robot, source), [e.value for e in estimates]), estimates
    )


def describe_gap(study: Study, folder: Path) -> workdir.Results:
    """On the held-out recordings: the error by channel and horizon, and its split into parts."""
    robot, source, examiner, cases = (
        study.world.robot,
        study.config.source,
        study.examiner,
        study.logged,
    )
    calibration = calibration_of(study, folder)

    def errors(parts: frozenset[Part]) -> Array:
        fitted = [
            (u, e.value)
            for u, e in zip(unknowns(robot, source), calibration.estimates, strict=True)
            if u.part in parts
        ]
        domain = with_values(robot, source, [u for u, _ in fitted], [value for _, value in fitted])
        return _scaled_errors(study, domain, cases)[:, : len(examiner.channels)]

    def by_horizon(domain: DomainConfig) -> dict[str, Array]:
        attempts = (
            examiner.horizons(Simulator(study.world.domain(domain)), cases, n)
            for n in reversed(HORIZONS)
        )
        rmse = next(
            (found.rmse for found in attempts if found), np.zeros((0, len(examiner.channels)))
        )
        return examiner.rmse_by_group(rmse[None, [n - 1 for n in HORIZONS if n <= len(rmse)]])

    shares = shares_of_gap(errors, follows(cases.data))
    rmse = {"raw_sim": by_horizon(source), "calibrated": by_horizon(calibration.domain)}
    return {
        "mse": float(np.mean(errors(frozenset()) ** 2)),
        "shares": shares,
        "largest": max(shares.keys() - {"unexplained"}, key=shares.__getitem__),
        "horizons_ms": [
            1000 * robot.control_dt * n
            for n in HORIZONS[: len(next(iter(rmse["raw_sim"].values())))]
        ],
        "rmse": rmse,
    }


def _fit(study: Study) -> list[Estimate]:
    robot, source, config = study.world.robot, study.config.source, study.config.calibration
    rows = windows(study.train, STRETCH, max(config.transitions // STRETCH, 2))
    if not rows.size:
        raise UserError(
            f"Calibration needs stretches of {STRETCH} unbroken steps, and the logs have none. Record more."
        )
    cases = logged_cases(robot, take(study.train, rows.T.ravel()), study.world.key("calibration"))
    chosen, measure = (
        unknowns(robot, source),
        _new_errors if study.base_is_measured else _stretch_errors,
    )
    with tqdm.tqdm(desc="calibrating", unit=" batches", mininterval=2) as bar:

        def errors(values: Array) -> Array:
            bar.update()
            return measure(study, with_values(robot, source, chosen, values), cases)

        found = identify(chosen, errors, config.iterations)
    # The base's estimated state comes from the source's dynamics, and so explains part of any payload away.
    biased = () if study.base_is_measured else ("payload",)
    return [
        estimate._replace(determined=False) if estimate.name.startswith(biased) else estimate
        for estimate in found
    ]


def _new_errors(study: Study, domain: DomainConfig, cases: Cases) -> Array:
    """Each one-step error less the part of the one before that is expected to last.

    A wrench that lingers is correlated with the state that it caused, which would bias the fit.
    """
    error = _scaled_errors(study, domain, cases)
    error = error.reshape(-1, STRETCH, error.shape[-1])
    return np.concatenate(error[:, 1:] - study.config.hidden.lasting * error[:, :-1])


def _stretch_errors(study: Study, domain: DomainConfig, cases: Cases) -> Array:
    """Errors along whole stretches. A single step from an estimated height and velocity hides a payload."""
    cases = take(cases, np.arange(len(cases.wrench)).reshape(-1, STRETCH).T)
    predicted = study.examiner.simulate_stretches(study.world.domain(domain), cases)
    return np.concatenate(_scaled(study, predicted, cases).swapaxes(0, 1))


def _scaled_errors(study: Study, domain: DomainConfig, cases: Cases) -> Array:
    return _scaled(
        study, study.examiner.simulate(study.world.domain(domain), cases).next_obs, cases
    )


def _scaled(study: Study, predicted: Array, cases: Cases) -> Array:
    """[..., measured channels] the error of `predicted`, over the deviation of each channel's one-step change."""
    error = np.asarray(predicted) - cases.data.next_obs
    return error[..., np.asarray(study.scales.channels)] / np.asarray(study.scales.change_std)
