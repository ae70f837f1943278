"""Numbers out of the trials' results."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from support.ledger import Results
from support.trials import OURS, RIVAL, SEEDS, named

Measure = Callable[[Results], Any]
Rows = Iterator[list[str]]
TUNED = {
    "domain_randomization": "randomisation",
    "calibrated": "calibrated",
    RIVAL: "calibrated, with a residual model",
    OURS: "calibrated, with ours",
}


def at(*path: str) -> Measure:
    def measure(results: Results) -> Results:
        for key in path:
            results = results[key]
        return results

    return measure


def mse(method: str, key: str = "mse") -> Measure:
    return lambda results: results["prediction"][method][key]


def over(method: str, ours: str) -> Measure:
    return lambda results: mse(ours)(results) / mse(method)(results)


def score(method: str, key: str) -> Measure:
    return lambda results: results["transfer"][method][key]


def fitted(name: str, unit: float = 1.0) -> Measure:
    return lambda results: (
        unit * {entry["name"]: entry["value"] for entry in results["calibration"]}[name]
    )


def yes_or_no(verdict: Results) -> str:
    return "yes" if verdict["policy"]["use"] else "no"


class Measured:
    def __init__(self, trials: dict[str, Results]) -> None:
        self.trials = trials

    def results(self, setting: str) -> list[Results]:
        return [
            self.trials[name] for seed in SEEDS if (name := named(setting, seed)) in self.trials
        ]

    def values(self, setting: str, measure: Measure) -> list[Any]:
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
            results["seed"]: results for results in self.results(setting.removesuffix("_untold"))
        }

        def measure(results: Results) -> float:
            before = score("no_adaptation", "reward")(results)
            best = score("oracle", "reward")(oracles[results["seed"]])
            return (score(method, "reward")(results) - before) / (best - before)

        return measure
