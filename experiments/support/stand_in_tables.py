"""The tables of docs/results.md that are about the stand-in robot."""

from collections.abc import Callable
from itertools import product

import numpy as np

from support.ledger import Results
from support.measures import Measure, Measured, Rows
from support.stand_in_trials import UNITS, WORLDS, home

CHANGES: dict[str, Callable[[Results], float]] = {
    "speed error": lambda found: found["speed_error"],
    "yaw-rate error": lambda found: found["yaw_error"],
    "speed error in the worst other trial": lambda found: found["worst_other_speed_error"],
    "falls, old": lambda found: found["falls"][0],
    "falls, new": lambda found: found["falls"][1],
    "least followed slow command, old": lambda found: found["least_followed"][0],
    "least followed slow command, new": lambda found: found["least_followed"][1],
    "height change, m": lambda found: found["height_change_m"],
    "power": lambda found: found["power"],
    "steps of the joint targets": lambda found: found["target_steps"],
}
SIMULATORS = {
    "raw_sim": "raw",
    "calibrated": "calibrated",
    "calibrated_residual": "calibrated, with a residual model",
    "world_translation": "calibrated, with the translator",
}


def at(*path: str) -> Measure:
    def measure(results: Results) -> Results:
        for key in path:
            results = results[key]
        return results

    return measure


def predicted_speed_error(bundle: str) -> Measure:
    """New over old in the run's own trials that are like the stand-in's `nominal` and `slow`."""

    def measure(results: Results) -> float:
        before, after = (
            sum(scores[trial]["lin_vel_rmse"] for trial in ("full_speed", "slow"))
            for scores in map(results[f"verdict on {bundle}"]["trials"].get, ("before", "after"))
        )
        return after / before

    return measure


class StandInTables(Measured):
    def stand_in(self) -> Rows:
        columns = (("go2", "ours"), ("go2", "control"), ("g1", "ours"))
        yield ["new over old", "Go2", "Go2, with no logs", "G1"]
        for name, change in CHANGES.items():
            cells = (self._units(robot, at(bundle), change) for robot, bundle in columns)
            yield [name, *cells]
        predicted = predicted_speed_error("ours")
        yield [
            "predicted speed error",
            self._units("go2", predicted),
            "",
            self._units("g1", predicted),
        ]
        verdict = at("verdict on ours", "verdict")
        chosen = (
            self._words(robot, verdict, lambda own: own["simulator"]) for robot in ("go2", "g1")
        )
        yield ["simulator chosen", next(chosen), "", next(chosen)]
        said = (self._words(robot, verdict, _yes_or_no) for robot in ("go2", "g1"))
        yield ["verdict on the policy", next(said), "", next(said)]

    def stand_in_simulators(self) -> Rows:
        yield ["simulator", "worst mean velocity, m/s", "speed RMSE", "yaw-rate RMSE"]
        keys = ("worst_velocity", "lin_vel_rmse", "yaw_rate_rmse")
        for name, words in SIMULATORS.items():
            yield [words, *(self._units("go2", at("simulators", name, key)) for key in keys)]

    def stand_in_worlds(self) -> Rows:
        keys = {"speed": "lin_vel_rmse", "yaw-rate": "yaw_rate_rmse"}
        yield ["simulator", *(f"{world}, {name} RMSE" for world in WORLDS for name in keys)]
        for part, words in (("unread", "without"), ("read", "with")):
            for method, name in SIMULATORS.items():
                paths = (at(part, method, key) for key in keys.values())
                cells = (self._units(world, path) for world, path in product(WORLDS, paths))
                yield [f"{words} hidden variables: {name}", *cells]

    def stand_in_identified(self) -> Rows:
        yield ["against the truth", "Go2"]
        rows = (
            ("mass over motor strength, ratio", "mass_over_strength", 1),
            ("delay, difference in ms", "delay", 1000),
            ("speed RMSE from `assess`, difference in mm/s", "assessed_speed_error", 1000),
        )
        for words, key, unit in rows:
            values = [unit * value for value in self._on_units("go2", at("identified", key))]
            yield [words, _with_mean(values)]

    def _on_units(self, robot: str, measure: Measure) -> list:
        found = []
        for unit in UNITS:
            try:
                found.append(measure(self.trials[home(robot, unit)]))
            except KeyError:  # it was not measured on this unit
                continue
        return found

    def _units(self, robot: str, measure: Measure, then: Callable = float) -> str:
        return _with_mean([then(found) for found in self._on_units(robot, measure)])

    def _words(self, robot: str, measure: Measure, then: Callable[[Results], str]) -> str:
        return ", ".join(map(then, self._on_units(robot, measure))) or "-"


def _yes_or_no(verdict: Results) -> str:
    return "yes" if verdict["policy"]["use"] else "no"


def _with_mean(values: list[float]) -> str:
    each = ", ".join(f"{value:z.3g}" for value in np.round(values, 3))
    if len(values) < 2:
        return each or "-"
    return f"**{round(np.mean(values), 3):z.3g}** ({each})"
