"""The trials' results as the tables and figures of docs/results.md."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from trials import ABLATED, ABLATIONS, CURVE, HIGH, LOW, SEEDS, STRONG, named

from wt_jax.runs import figures
from wt_jax.runs.tables import fidelity

Results = dict[str, Any]
Measure = Callable[[Results], Any]
Rows = Iterator[list[str]]
OURS = "world_translation"
METHODS = {
    "raw_sim": "raw",
    "direct": "direct",
    "residual": "residual",
    "rssm": "RSSM",
    "world_translation_paper": "paper's form",
    OURS: "ours",
    "calibrated": "calibrated",
}
STRONG_NAME = f"go2_payload, wrench × {STRONG}"


def mse(method: str, key: str = "mse") -> Measure:
    return lambda results: results["prediction"][method][key]


def over(method: str) -> Measure:
    return lambda results: mse(OURS)(results) / mse(method)(results)


def score(method: str, key: str) -> Measure:
    return lambda results: results["transfer"][method][key]


def gain(key: str) -> Measure:
    return lambda results: score(OURS, key)(results) / score("no_adaptation", key)(results)


def latent(key: str) -> Measure:
    return lambda results: results["latent"][key]


def fitted(name: str, unit: float = 1.0) -> Measure:
    return lambda results: unit * {entry["name"]: entry["value"] for entry in results["calibration"]}[name]


class Summary:
    def __init__(self, root: Path) -> None:
        self.root = root

    def results(self, setting: str) -> list[Results]:
        paths = (self.root / named(setting, seed) / "results.json" for seed in SEEDS)
        return [json.loads(path.read_text()) for path in paths if path.exists()]

    def values(self, setting: str, measure: Measure) -> list[float]:
        found = []
        for results in self.results(setting):
            try:
                found.append(measure(results))
            except (KeyError, ZeroDivisionError):  # this seed does not have the measure
                continue
        return [value for value in found if value is not None]

    def cell(self, setting: str, measure: Measure) -> str:
        """The mean, and with three seeds their standard deviation. Any other count of seeds is stated."""
        values = self.values(setting, measure)
        if len(values) < 2:
            return f"{round(values[0], 8):.3g}" if values else "-"
        count = "" if len(values) == len(SEEDS) else f" ({len(values)} seeds)"
        return f"{np.mean(values):.3g} ± {np.std(values, ddof=1):.2g}{count}"

    def main_job(self) -> Rows:
        yield ["go2_payload", "measured", "goal", "paper"]
        yield ["one-step MSE over the raw simulator's", self.cell("go2_payload", over("raw_sim")), "≤ 0.30", ""]
        yield ["fidelity", self.cell("go2_payload", fidelity), "0.6 to 1.4", ""]
        yield ["yaw-rate RMSE over unadapted", self.cell("go2_payload", gain("yaw_rate_rmse")), "≤ 0.60", "0.72"]
        yield ["falls over unadapted", self.cell("go2_payload", gain("falls_per_1000")), "≤ 0.2", ""]
        costs = [json.loads(path.read_text()) for path in self.root.glob("logs/go2_payload-seed?-0.json")]
        for key, goal in (("minutes", "≤ 12"), ("gigabytes", "≤ 4")):
            yield [
                f"{key}, the most of any seed",
                f"{max((cost[key] for cost in costs), default=np.nan):.1f}",
                goal,
                "",
            ]

    def transfer(self) -> Rows:
        yield ["config", "source reward", "target reward", "falls per 1,000", "tracking RMSE", "fidelity", "verdict"]
        for setting in filter(self.results, (*HIGH, *(f"{config}_job" for config in LOW), "go2_payload_proprio")):
            error = "position_rmse" if setting.startswith("r5") else "yaw_rate_rmse"
            changes = [
                f"{self.cell(setting, score('no_adaptation', key))} → {self.cell(setting, score(OURS, key))}"
                for key in ("reward", "falls_per_1000", error)
            ]
            verdicts = ", ".join("use" if use else "no" for use in self.values(setting, lambda r: r["verdict"]["use"]))
            source = self.cell(setting, lambda r: r["fidelity"]["source"]["reward"])
            yield [
                setting.removesuffix("_job"),
                source,
                *(x.replace("- → -", "-") for x in changes),
                self.cell(setting, fidelity),
                verdicts,
            ]

    def one_step(self, key: str = "mse") -> Rows:
        yield ["setting", "hidden strength", *METHODS.values()]
        for setting in ("go2_payload", "go2_strong", *HIGH[1:], *LOW):
            errors = (self.cell(setting, mse(method, key)) for method in METHODS)
            yield [
                setting.replace("go2_strong", STRONG_NAME),
                self.cell(setting, lambda r: r["hidden_strength"]),
                *errors,
            ]

    def source_states(self) -> Rows:
        return self.one_step("mse_at_source_states")

    def claims(self) -> Rows:
        yield ["setting", "measure", "hidden strength", "measured", "goal", "paper"]
        rows = (
            ("g1_uneven", "ours over direct", over("direct"), "≤ 0.25", "0.29"),
            ("go2_strong", "ours over RSSM", over("rssm"), "≤ 0.50", "0.50"),
            ("r5_force", "ours over direct", over("direct"), "≤ 0.35", "0.54"),
            ("r5_force", "ours over RSSM", over("rssm"), "≤ 0.50", "0.78"),
            (
                "go2_payload",
                "% diverged at 50 steps",
                lambda r: 100 * mse(OURS, "rollout")(r)["diverged"][-1],
                "≤ 1",
                "2",
            ),
        )
        for setting, name, measure, *figures_to_beat in rows:
            strength = self.cell(setting, lambda r: r["hidden_strength"])
            yield [
                setting.replace("go2_strong", STRONG_NAME),
                name,
                strength,
                self.cell(setting, measure),
                *figures_to_beat,
            ]

    def probes(self) -> Rows:
        keys = ("hidden_r2", "hidden_r2_from_transitions", "domain_accuracy", "cycle_error")
        yield ["setting", "R² from the code", "R² from whole transitions", "domain accuracy", "cycle error"]
        yield from ([setting, *(self.cell(setting, latent(key)) for key in keys)] for setting in HIGH)
        yield ["the paper", "up to 0.81", "0.73", "0.94", ""]

    def ablations(self) -> Rows:
        yield [ABLATED, "one-step MSE", "cycle error", "R² from the code", "domain accuracy"]
        measures = (mse(OURS), latent("cycle_error"), latent("hidden_r2"), latent("domain_accuracy"))
        for name, setting in (("our form", ABLATED), *((name, f"ablation{i}") for i, name in enumerate(ABLATIONS))):
            yield [name, *(self.cell(setting, measure) for measure in measures)]

    def logs(self) -> Rows:
        yield ["data", "measure", "measured", "goal"]

        def calibrated(results: Results) -> float:
            return mse("calibrated")(results) / mse("raw_sim")(results)

        rows = (
            ("go2_sweep", "ours over raw", over("raw_sim"), "≤ 0.35"),
            ("go2_sweep", "calibrated over raw", calibrated, ""),
            ("go2_sweep", "delay found, ms", fitted("delay", 1000), "3 to 8"),
            ("go2_chirp", "calibrated over raw", calibrated, "≤ 0.20"),
            ("go2_chirp_calibrated", "translated after calibration, over calibrated", over("raw_sim"), "≤ 1"),
            ("go2_chirp", "delay found, ms", fitted("delay", 1000), "3 to 8"),
            ("go2_payload", "payload found, kg (truly 4)", fitted("payload"), "3.6 to 4.4"),
            ("go2_payload", "factor on kp found (truly 0.75)", fitted("kp"), "0.71 to 0.79"),
            ("go2_payload_proprio", "yaw-rate RMSE over unadapted", gain("yaw_rate_rmse"), "≤ 0.70"),
        )
        for setting, name, measure, goal in rows:
            yield [setting.removesuffix("_calibrated"), name, self.cell(setting, measure), goal]

    def rehearsal(self) -> Rows:
        yield ["bundle", "reward", "falls per 1,000", "velocity RMSE", "yaw-rate RMSE"]
        for name in ("before", "after"):
            for results in self.results(f"rehearsal_{name}"):
                found = results["fidelity"]["target"]
                yield [
                    name,
                    *(f"{found[key]:.3g}" for key in ("reward", "falls_per_1000", "lin_vel_rmse", "yaw_rate_rmse")),
                ]

    def draw(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        curve = [r for setting in CURVE.values() for r in self.results(setting)[:1] if "hidden_strength" in r]
        if len(curve) > 1:
            figure, (axis,) = figures.panels(1, height=4.0, width=8.0)
            for method in ("raw_sim", "direct", "residual", "rssm", OURS):
                strengths, errors = [r["hidden_strength"] for r in curve], list(map(mse(method), curve))
                axis.plot(strengths, errors, "o-", color=figures.COLOURS[method], label=method)
            axis.set(xlabel="hidden strength", ylabel="one-step MSE on the R5", yscale="log")
            figures.with_legend(figure).savefig(folder / "strength.png", dpi=80)
        for results in self.results("go2_payload")[:1]:
            for name, draw in (("rollouts", figures.rollouts), ("codes", figures.codes)):
                if picture := draw(results):
                    picture.savefig(folder / f"{name}.png", dpi=80)


def write(root: Path, docs: Path) -> None:
    """Replaces the table after each `<!-- table: NAME -->` with the rows of `Summary.NAME`."""
    summary, page = Summary(root), docs / "results.md"

    def table(match: re.Match[str]) -> str:
        heading, *rows = getattr(summary, match[1])()
        rows = [row for row in rows if set(row[1:]) != {"-"}]  # a trial that was not run
        lines = (f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
        return f"<!-- table: {match[1]} -->\n{''.join(lines)}"

    page.write_text(re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, page.read_text("utf-8")), "utf-8")
    summary.draw(docs / "figures")
