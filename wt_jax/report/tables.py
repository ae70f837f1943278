"""A run's results as tables of text, for the terminal and the report."""

import functools
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from wt_jax.calibration.estimates import RATIO
from wt_jax.report.labels import MEASURES, label
from wt_jax.tasks.standards import LIMITS
from wt_jax.types import RAW, UNITS, Results

SCORES = {
    "transfer": "Each policy in the target",
    "promised": "Predicted performance (simulated)",
    "fidelity": "The original policy in each simulator",
}
MOSTLY = 0.5  # of the gap
WIDTH = 100


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the heading
    note: str = ""

    def text(self) -> str:
        """A heading's unit goes on a line of its own."""
        heading = [cell.replace(" (", "\n(") for cell in self.rows[0]]
        body = tabulate(self.rows[1:], heading, tablefmt="plain", disable_numparse=True)
        lines = [*body.splitlines(), *textwrap.wrap(self.note, WIDTH)]
        return "\n  ".join([self.title, *lines])


def tables(results: Results, *parts: str) -> Iterator[Table]:
    """Of those `parts` that `results` has."""
    for part in parts:
        if results.get(part):
            yield from PARTS[part](results)


def fidelity(results: Results) -> float | None:
    """The share of the original policy's drop in reward that the translated simulator shows."""
    rewards = {name: score["reward"] for name, score in results.get("fidelity", {}).items()}
    if not {"translated", "target"} <= rewards.keys() or rewards["source"] == rewards["target"]:
        return None
    return (rewards["source"] - rewards["translated"]) / (rewards["source"] - rewards["target"])


def assessment_table(found: Results) -> Table:
    sets = {"before": found["before"], "after": found} if "before" in found else {"": found}
    rows = [[label(key), *(own[key] for own in sets.values())] for key in MEASURES if key in found]
    lacks = any(None in row for row in rows)
    note = "A dash needs what the logs lack: the command, or an accelerometer." * lacks
    return _table("From the logs alone", ["", *sets], rows, note)


def cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.3g}" if isinstance(value, float) and abs(value) < 999 else f"{value}"


def _scores(part: str, results: Results) -> Iterator[Table]:
    scores = results[part]
    if part == "promised":
        scores = {name: own | _prediction_error(results, name) for name, own in scores.items()}
    columns = [key for key in MEASURES if any(key in own for own in scores.values())]
    rows = [[name, *map(own.get, columns)] for name, own in scores.items()]
    share = fidelity(results) if part == "fidelity" else None
    note = "" if share is None else f"The translated one shows {share:.0%} of the drop in reward."
    yield _table(SCORES[part], ["", *map(label, columns)], rows, note)


def _prediction_error(results: Results, method: str) -> dict[str, float]:
    got = results.get("transfer", {}).get(method, {}).get("reward")
    promised = results["promised"][method]["reward"]
    return {} if None in (got, promised) else {"actual_minus_predicted": got - promised}


def _trials(results: Results) -> Iterator[Table]:
    before = results["trials"]["before"]
    after = results["trials"]["after"]
    first = next(iter(before))
    tracking = [key for key in MEASURES if key in before[first] and key.endswith(("rmse", "falls"))]
    gait = [key for key in MEASURES if key in before[first] and key not in tracking]

    def change(trial: str, key: str) -> str:
        return f"{cell(before[trial][key])} -> {cell(after[trial][key])}"

    rows = [
        [label(trial), own["runs"], *(change(trial, key) for key in tracking)]
        for trial, own in before.items()
    ]
    title = "Old -> new, in trials in and around the simulator"
    yield _table(title, ["", "runs", *map(label, tracking)], rows)
    rows = [[label(key), before[first][key], after[first][key]] for key in gait]
    yield _table(f"How it moves, in the trial '{label(first)}'", ["", "old", "new"], rows)


def _simulators(results: Results) -> Iterator[Table]:
    chosen = results.get("verdict", {}).get("simulator")
    limits = {key: LIMITS[key] for key in next(iter(results["simulators"].values()))}
    heading = [f"{label(key).split(' (')[0]} {limit.unit}".strip() for key, limit in limits.items()]
    rows = [
        [name + " (chosen)" * (name == chosen), *map(found.get, limits)]
        for name, found in results["simulators"].items()
    ]
    rows.append(["limit", *(limit.most for limit in limits.values())])
    note = "The policy that made the data follows their commands in each. Smaller is nearer."
    yield _table("Closed-loop error against held-out data", ["", *heading], rows, note)


def _prediction(results: Results) -> Iterator[Table]:
    errors = results["prediction"]
    raw = errors[RAW]["mse"]
    rows = [
        [name, own["mse"], own["mse"] / raw if raw and own["mse"] else None, *own["rmse"].values()]
        for name, own in errors.items()
    ]
    heading = ["", "MSE", "over raw", *map(_with_unit, errors[RAW]["rmse"])]
    yield _table("One-step error on held-out data", heading, rows)


def _latent(results: Results) -> Iterator[Table]:
    found = results["latent"].items()
    rows = [[label(key), value] for key, value in found if not isinstance(value, list | dict)]
    yield _table("The code", ["", "value"], rows)


def _calibration(results: Results) -> Iterator[Table]:
    rows = []
    for entry in results["calibration"]:
        scale = entry.get("scale", 1.0)
        figures = [entry[key] and scale * entry[key] for key in ("value", "low", "high")]
        doubt = "" if entry["determined"] else "not determined"
        doubt = "a lower bound" if entry["high"] is None else doubt
        rows.append([label(entry["name"]), *figures, entry.get("unit") or "factor", doubt])
    note = (
        "Walking cannot tell a heavier robot from weaker motors. Trust their ratio, and not the "
        "payload or kp alone, unless calibration.fixed holds a weighed load."
    ) * any(entry["name"] == RATIO for entry in results["calibration"])
    yield _table("What was identified", ["", "value", "95% from", "to", "unit", ""], rows, note)


def _joints(results: Results) -> Iterator[Table]:
    joints = results["joints"]
    values = {key: x for key, x in next(iter(joints.values())).items() if "unit" in _keys(x)}
    heading = [label(key) + f" ({x['unit']})" * bool(x["unit"]) for key, x in values.items()]
    rows = [
        [name, *(cell(own[key]["value"]) + "?" * (not own[key]["determined"]) for key in values)]
        for name, own in joints.items()
    ]
    yield _table("Each joint", ["", *heading], rows, "? is not determined by these logs.")


def _keys(value: Any) -> tuple[str, ...]:
    return tuple(value) if isinstance(value, dict) else ()


def _to_record(results: Results) -> Iterator[Table]:
    rows = [[label(key), motion] for key, motion in results["to_record"].items()]
    yield _table("What would determine the rest", ["", "record"], rows)


def _hidden(results: Results) -> Iterator[Table]:
    found = results["hidden"]
    rows = [
        ["force along x, y, z", ", ".join(map(cell, found["force"])), "N, deviation"],
        ["torque about x, y, z", ", ".join(map(cell, found["torque"])), "N m, deviation"],
        ["how long they last", found["duration"], "s"],
        ["the ground's relief", found["terrain"], "m"],
    ]
    note = "Every simulator here has these. Zero means none that stands out from the model's error."
    yield _table("What no sensor shows", ["", "value", "unit"], rows, note)


def _sensor_errors(results: Results) -> Iterator[Table]:
    units = {"gyro_bias": "rad/s", "accel_bias": "m/s²", "imu_tilt": "rad", "encoder_offset": "rad"}
    errors = results["sensor_errors"]
    rows = [[label(key), float(np.abs(errors[key]).max()), unit] for key, unit in units.items()]
    yield _table(
        "The sensors' errors, which were taken out of the logs", ["", "largest", "unit"], rows
    )


def _gap(results: Results) -> Iterator[Table]:
    gap = results["gap"]
    heading = ["", *(f"{ms:g} ms" for ms in gap["horizons_ms"])]
    rows = [[_with_unit(group), *errors] for group, errors in gap["rmse"][RAW].items()]
    yield _table("The raw simulator's root mean square error against the logs", heading, rows)
    note = f"Its largest part is {label(gap['largest'])}."
    if gap["shares"]["unexplained"] > MOSTLY:
        note = "Most of the gap is unexplained: no parameter fits it, and a corrector may."
    rows = [[label(name), f"{share:.0%}"] for name, share in gap["shares"].items()]
    yield _table(f"The gap, a one-step MSE of {gap['mse']:.3g}", ["", "share"], rows, note)


def _with_unit(group: str) -> str:
    return f"{label(group)} ({UNITS[group]})"


def _table(title: str, heading: list[str], rows: list[list[Any]], note: str = "") -> Table:
    return Table(title, [heading, *(list(map(cell, row)) for row in rows)], note)


PARTS: dict[str, Callable[[Results], Iterator[Table]]] = {
    **{part: functools.partial(_scores, part) for part in SCORES},
    "trials": _trials,
    "simulators": _simulators,
    "prediction": _prediction,
    "latent": _latent,
    "calibration": _calibration,
    "joints": _joints,
    "to_record": _to_record,
    "hidden": _hidden,
    "sensor_errors": _sensor_errors,
    "gap": _gap,
}
