"""The tables of docs/results.md that are about the stand-in robot."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from support.ledger import Results
from support.measures import Measure, Measured, Rows, at, yes_or_no
from support.stand_in_trials import JOBS, JUDGES, TRACKING_JOBS, UNITS, WORLDS, home

CHANGES = {
    "speed error": "{speed_error}",
    "yaw-rate error": "{yaw_error}",
    "worst other speed error": "{worst_other_speed_error}",
    "falls": "{falls[0]} → {falls[1]}",
    "least followed": "{least_followed[0]} → {least_followed[1]}",
    "power": "{power}",
    "steps of the targets": "{target_steps}",
    "height, m": "{height_change_m:+z.3f}",
}
ALONG_A_CLIP = {
    **{f"{kind} error": f"{{{kind}_error}}" for kind in ("joint", "torso", "position")},
    **{key: CHANGES[key] for key in ("falls", "power")},
}
CLEARLY = 0.1  # the share by which an error must fall or rise, or the power pass its limit
MOST_POWER = 1.1
SIMULATORS = {
    "raw_sim": "raw",
    "calibrated": "calibrated",
    "calibrated_residual": "calibrated, with a residual model",
    "world_translation": "calibrated, with the translator",
}


def predicted(trials: Results, error: str) -> float:
    """New over old in a run's own trials that are like the stand-in's `nominal` and `slow`."""
    before, after = (
        sum(trials[when][trial][error] for trial in ("full_speed", "slow"))
        for when in ("before", "after")
    )
    return after / before


def outcome(compared: Results) -> str:
    """On the stand-in. More falls are clear by McNemar's test, at two standard errors."""
    errors = np.array([compared["speed_error"], compared["yaw_error"]])
    old, new = compared["falls_where_the_other_stood"]
    falls_more = new - old > 2 * np.sqrt(old + new)
    if errors.max() > 1 + CLEARLY or falls_more or compared["power"] > MOST_POWER + CLEARLY / 2:
        return "worse"
    is_free = errors.max() <= 1 and new <= old and compared["power"] <= MOST_POWER
    return "better" if is_free and errors.mean() < 1 - CLEARLY else "neither"


def _prediction(trials: Results) -> str:
    return ", ".join(f"{predicted(trials, key):.2f}" for key in ("lin_vel_rmse", "yaw_rate_rmse"))


def _changes(compared: Results) -> list[str]:
    return [form.format(**compared) for form in CHANGES.values()]


class StandInTables(Measured):
    def stand_in(self) -> Rows:
        yield ["policy, unit, seed", "verdict", *CHANGES, "predicted speed, yaw rate"]
        for job in JOBS:
            if "ours" not in (results := self.trials.get(home(*job), {})):
                continue
            verdict, trials = map(results["verdict on ours"].get, ("verdict", "trials"))
            name = ", ".join(map(str, job))
            yield [name, yes_or_no(verdict), *_changes(results["ours"]), _prediction(trials)]

    def stand_in_tracking(self) -> Rows:
        yield ["unit", "verdict", *ALONG_A_CLIP, "predicted", "clip's time, off by ms"]
        for policy, unit, seed in TRACKING_JOBS:
            results = self.trials.get(home(policy, unit, seed), {})
            if "ours" not in results:
                continue
            verdict, trials = map(results["verdict on ours"].get, ("verdict", "trials"))
            before, after = (trials[when]["nominal"] for when in ("before", "after"))
            errors = [
                f"{after[key] / before[key]:.2f}"
                for key in ("joint_rmse", "torso_rmse", "base_rmse")
            ]
            cells = [form.format(**results["ours"]) for form in ALONG_A_CLIP.values()]
            time = f"{1000 * results['clip_time_error']:.1f}"
            yield [str(unit), yes_or_no(verdict), *cells, ", ".join(errors), time]
            if control := results.get("control"):
                cells = [form.format(**control) for form in ALONG_A_CLIP.values()]
                yield [f"{unit}, with no logs", "-", *cells, "-", "-"]

    def stand_in_others(self) -> Rows:
        shown = ("speed error", "yaw-rate error", "falls", "power")
        yield ["robot, unit", "bundle", "verdict", "on the stand-in", *shown, "predicted"]
        for robot, unit, _ in JUDGES:
            for name, found in self.trials.get(home(robot, unit), {}).get("others", {}).items():
                judged, compared = found["judged"], found["compared"]
                yield [
                    f"{robot}, {unit}",
                    name,
                    yes_or_no(judged["verdict"]),
                    outcome(compared),
                    *(CHANGES[key].format(**compared) for key in shown),
                    _prediction(judged["trials"]),
                ]

    def stand_in_verdicts(self) -> Rows:
        found = [(yes_or_no(verdict), outcome(compared)) for verdict, compared in self._bundles()]
        kinds = ("better", "neither", "worse")
        yield ["verdict", *(f"{kind} on the stand-in" for kind in kinds)]
        for answer in ("yes", "no") if found else ():
            yield [answer, *(str(found.count((answer, kind))) for kind in kinds)]

    def stand_in_control(self) -> Rows:
        yield ["unit", *CHANGES]
        for unit in UNITS:
            if control := self.trials.get(home("go2", unit), {}).get("control"):
                yield [str(unit), *_changes(control)]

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

    def _bundles(self) -> Iterator[tuple[Results, Results]]:
        """The verdict on each, and its changes on the stand-in."""
        for job in JOBS:
            results = self.trials.get(home(*job), {})
            if "ours" in results:
                yield results["verdict on ours"]["verdict"], results["ours"]
            for found in results.get("others", {}).values():
                yield found["judged"]["verdict"], found["compared"]

    def _on_units(self, robot: str, measure: Measure) -> list:
        found = []
        for unit in UNITS:
            try:
                found.append(measure(self.trials[home(robot, unit)]))
            except KeyError:  # it was not measured on this unit
                continue
        return found

    def _units(self, robot: str, measure: Measure) -> str:
        return _with_mean(self._on_units(robot, measure))


def _with_mean(values: list[float]) -> str:
    each = ", ".join(f"{value:z.3g}" for value in np.round(values, 3))
    if len(values) < 2:
        return each or "-"
    return f"**{round(np.mean(values), 3):z.3g}** ({each})"
