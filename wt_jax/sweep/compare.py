"""A sweep's table and plot."""

import csv
import io
from pathlib import Path

import numpy as np

from wt_jax.files import write_text
from wt_jax.report import figures
from wt_jax.report.results import read_results
from wt_jax.report.tables import Table
from wt_jax.sweep.plan import Trial
from wt_jax.types import Results

# The first of these that the results have is plotted.
PARTS = (("transfer", "reward"), ("promised", "reward"), ("prediction", "mse"))
Measures = dict[str, float | None]


def compare(root: Path, failures: dict[str, str], trials: list[Trial]) -> Table:
    """Writes `sweep.csv`, with a row a trial, and `sweep.png`. Returns the means over seeds."""
    found = {
        t.name: _measures(read_results(root / t.name)) if not failures.get(t.name) else {}
        for t in trials
    }
    columns = list(dict.fromkeys(name for measures in found.values() for name in measures))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["settings", "seed", *columns, "failure", "folder"])
    for trial in trials:
        row = [
            trial.label,
            trial.seed,
            *map(found[trial.name].get, columns),
            failures.get(trial.name),
            trial.name,
        ]
        writer.writerow(map(_inert, row))
    write_text(root / "sweep.csv", text.getvalue())
    shown = next(
        (own for part, _ in PARTS if (own := [name for name in columns if name.startswith(part)])),
        [],
    )
    groups: dict[str, list[Measures]] = {}
    for trial in trials:
        groups.setdefault(trial.label, []).append(found[trial.name])
    _plot(root / "sweep.png", groups, shown)
    rows = [
        [
            label,
            f"{sum(map(bool, runs))} of {len(runs)}",
            *(_spread(_values(runs, name)) for name in shown),
        ]
        for label, runs in groups.items()
    ]
    return Table("The mean and deviation over seeds", [["", "finished", *shown], *rows])


def _measures(results: Results) -> Measures:
    return {
        f"{part}.{method}.{key}": entry[key]
        for part, key in PARTS
        for method, entry in results.get(part, {}).items()
    }


def _values(runs: list[Measures], name: str) -> list[float]:
    return [value for run in runs if (value := run.get(name)) is not None]


def _spread(values: list[float]) -> str:
    if not values:
        return "-"
    return f"{np.mean(values):.4g}" + (
        f" +- {np.std(values, ddof=1):.2g}" if len(values) > 1 else ""
    )


def _inert(cell: object) -> object:
    """Text that a spreadsheet would take for a formula stays text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _plot(path: Path, groups: dict[str, list[Measures]], columns: list[str]) -> None:
    figure, (axis,) = figures.panels(1, height=1.6 + 0.35 * len(groups), width=9.0)
    for name in columns:
        part, method, key = name.split(".")
        points = [
            (value, row)
            for row, runs in enumerate(groups.values())
            for value in _values(runs, name)
        ]
        axis.plot(
            *np.transpose(points), "o", alpha=0.7, color=figures.COLOURS.get(method), label=method
        )
        axis.set_xlabel(f"{part}: {key}, a point for each seed")
    axis.set_yticks(range(len(groups)), list(groups), parse_math=False)
    axis.set_ylim(len(groups) - 0.5, -0.5)
    (figures.with_legend(figure) if columns else figure).savefig(path, dpi=100)
