"""A run's results as tables of text, for the terminal and the report."""

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from tabulate import tabulate

from wt_jax.types import UNITS, Results

SCORES = {
    "transfer": "Each policy in the target",
    "promised": "Each fine-tuned policy in its own simulator: a promise, not a measurement",
    "fidelity": "The unadapted policy in each simulator",
}
COLUMNS = (
    "reward",
    "falls_per_1000",
    "lin_vel_rmse",
    "yaw_rate_rmse",
    "position_rmse",
    "outside_data",
    "got_less_promised",
)
HEADLINES = {
    "reward": "Reward",
    "falls_per_1000": "Falls in 1,000 steps",
    "yaw_rate_rmse": "Yaw-rate error (rad/s)",
    "position_rmse": "Tip error (m)",
}


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the heading

    def text(self) -> str:
        body = tabulate(self.rows, tablefmt="plain", disable_numparse=True)
        return f"{self.title}\n{textwrap.indent(body, '  ')}"


def tables(results: Results) -> Iterator[Table]:
    for part, title in SCORES.items():
        if scores := results.get(part):
            if part == "promised":
                scores = {name: own | _kept_promise(results, name) for name, own in scores.items()}
            columns = [name for name in COLUMNS if any(name in own for own in scores.values())]
            if part == "fidelity" and (share := fidelity(results)) is not None:
                title += f" (the translated one shows {share:.0%} of the drop in reward)"
            yield _table(
                title, ["", *columns], [[name, *map(s.get, columns)] for name, s in scores.items()]
            )
    if errors := results.get("prediction"):
        groups, raw = list(errors["raw_sim"]["rmse"]), errors["raw_sim"]["mse"]
        rows = [
            [name, e["mse"], e["mse"] / raw if raw and e["mse"] else None, *e["rmse"].values()]
            for name, e in errors.items()
        ]
        heading = ["", "MSE", "over raw", *(f"{group} ({UNITS[group]})" for group in groups)]
        yield _table("One-step error on held-out recordings", heading, rows)
    if latent := results.get("latent"):
        yield _table(
            "The code",
            ["", "value"],
            [[k, v] for k, v in latent.items() if not isinstance(v, list | dict)],
        )
    if gap := results.get("gap"):
        yield from _gap_tables(gap)
    if estimates := results.get("calibration"):
        rows = [
            [
                e["name"],
                e["value"],
                e["low"],
                e["high"],
                "" if e["determined"] else "not determined",
            ]
            for e in estimates
        ]
        yield _table(
            "Calibration: factors on the maker's figures, or SI units",
            ["", "value", "95% from", "to", ""],
            rows,
        )


def fidelity(results: Results) -> float | None:
    """The share of the unadapted policy's drop in reward from source to target that the translated simulator shows."""
    scores = results.get("fidelity", {})
    if len(scores) < 3:
        return None
    source, translated, target = (
        scores[name]["reward"] for name in ("source", "translated", "target")
    )
    return (source - translated) / (source - target) if source != target else None


def headline(results: Results) -> Iterator[tuple[str, str, str]]:
    """What changed, from what and to what. Measures in the target come first, where there are any."""
    methods = [name for name in results.get("promised", {}) if name in results.get("transfer", {})]
    if methods:
        before, after = results["transfer"]["no_adaptation"], results["transfer"][methods[0]]
        for key, title in HEADLINES.items():
            if key in before:
                yield f"{title} in the target", _cell(before[key]), _cell(after[key])
    errors = results.get("prediction", {})
    if fitted := [name for name in errors if name in results.get("curves", {})]:
        yield (
            "One-step error of the simulator",
            _cell(errors["raw_sim"]["mse"]),
            _cell(errors[fitted[0]]["mse"]),
        )


def _kept_promise(results: Results, method: str) -> dict[str, float]:
    got, promised = (
        results.get(part, {}).get(method, {}).get("reward") for part in ("transfer", "promised")
    )
    return {} if None in (got, promised) else {"got_less_promised": got - promised}


def _gap_tables(gap: Results) -> Iterator[Table]:
    heading = ["", *(f"{ms:g} ms" for ms in gap["horizons_ms"])]
    rows = [
        [f"{group} ({UNITS[group]})", *errors] for group, errors in gap["rmse"]["raw_sim"].items()
    ]
    yield _table("The raw simulator's root mean square error against the logs", heading, rows)
    title = f"The gap, a one-step MSE of {gap['mse']:.3g}. Its largest part is {gap['largest'].replace('_', ' ')}"
    yield _table(
        title,
        ["", "share"],
        [[name.replace("_", " "), f"{share:.0%}"] for name, share in gap["shares"].items()],
    )


def _table(title: str, heading: list[str], rows: list[list[Any]]) -> Table:
    return Table(title, [heading, *(list(map(_cell, row)) for row in rows)])


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)
