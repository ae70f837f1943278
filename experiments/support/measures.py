"""Numbers out of the trials' results."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from support.ledger import Results
from support.trials import MINUTES, OURS, PAPER, SEEDS, UNCALIBRATED, named

Measure = Callable[[Results], Any]
Rows = Iterator[list[str]]
TUNED = {
    "no_adaptation": "no adaptation",
    "source_only": "more training in the source",
    "domain_randomization": "randomisation, chosen ranges",
    "domain_randomization_calibrated": "randomisation, calibration's intervals",
    "calibrated": "calibrated",
    "residual": "residual dynamics",
    PAPER: "paper's form",
    UNCALIBRATED: "ours, uncalibrated",
    OURS: "ours after calibration (default)",
    "oracle": "oracle",
}
COMPARED = ("go2_payload", "go2_unmodelled", "r5_force", "g1_uneven")
ORACLES = dict.fromkeys(MINUTES.values(), "go2_payload") | {"go2_round2": "go2_unmodelled"}


def mse(method: str, key: str = "mse") -> Measure:
    def measure(results: Results) -> Any:
        found = dict(results["prediction"])
        if "calibration" not in results and OURS in found:  # it ran with `translator.calibrate` off
            found[UNCALIBRATED] = found.pop(OURS)
        return found[method][key]

    return measure


def over(method: str, ours: str = UNCALIBRATED) -> Measure:
    return lambda results: mse(ours)(results) / mse(method)(results)


def diverged(method: str) -> Measure:
    return lambda results: 100 * mse(method, "rollout")(results)["diverged"][-1]


def score(method: str, key: str) -> Measure:
    return lambda results: results["transfer"][method][key]


def gain(key: str, method: str = OURS, base: str = "no_adaptation") -> Measure:
    return lambda results: score(method, key)(results) / score(base, key)(results)


def latent(key: str) -> Measure:
    return lambda results: results["latent"][key]


def fitted(name: str, unit: float = 1.0) -> Measure:
    return lambda results: (
        unit * {entry["name"]: entry["value"] for entry in results["calibration"]}[name]
    )


class Measured:
    def __init__(self, trials: dict[str, Results]) -> None:
        self.trials = trials

    def first_seed(self) -> Self:
        return type(self)(
            {
                name: results
                for name, results in self.trials.items()
                if results.get("seed") == SEEDS[0]
            }
        )

    def results(self, setting: str) -> list[Results]:
        return [
            self.trials[name] for seed in SEEDS if (name := named(setting, seed)) in self.trials
        ]

    def values(self, setting: str, measure: Measure) -> list[float]:
        found = []
        for results in self.results(setting):
            try:
                found.append(measure(results))
            except (KeyError, ZeroDivisionError):  # this seed does not have the measure
                continue
        return [value for value in found if value is not None]

    def cell(self, setting: str, measure: Measure) -> str:
        """The mean, and with several seeds their standard deviation. Two seeds are marked so."""
        values = self.values(setting, measure)
        if len(values) < 2:
            return f"{round(values[0], 8):.3g}" if values else "-"
        count = "" if len(values) == len(SEEDS) else f" ({len(values)} seeds)"
        return f"{np.mean(values):.3g} ± {np.std(values, ddof=1):.2g}{count}"

    def recovery(self, setting: str, method: str = OURS) -> Measure:
        """Against the oracle of the same seed and target."""
        oracles = {
            results["seed"]: results for results in self.results(ORACLES.get(setting, setting))
        }

        def measure(results: Results) -> float:
            before = score("no_adaptation", "reward")(results)
            best = score("oracle", "reward")(oracles[results["seed"]])
            return (score(method, "reward")(results) - before) / (best - before)

        return measure
