"""The trials' results as the tables and figures of docs/results.md."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from trials import ABLATED, ABLATIONS, CURVE, HIGH, LOW, MINUTES, OURS, SEEDS, STRONG, UNCALIBRATED, WRENCHES, named

from wt_jax.runs import figures
from wt_jax.runs.tables import fidelity

Results = dict[str, Any]
Measure = Callable[[Results], Any]
Rows = Iterator[list[str]]
METHODS = {
    "raw_sim": "raw",
    "direct": "direct",
    "residual": "residual",
    "rssm": "RSSM",
    "world_translation_paper": "paper's form",
    UNCALIBRATED: "ours",
    "calibrated": "calibrated",
    OURS: "ours after calibration",
}
TUNED = {
    "no_adaptation": "no adaptation",
    "source_only": "more training in the source",
    "domain_randomization": "randomisation, chosen ranges",
    "domain_randomization_calibrated": "randomisation, calibration's intervals",
    "calibrated": "calibrated",
    "residual": "residual dynamics",
    "world_translation_paper": "paper's form",
    UNCALIBRATED: "ours, uncalibrated",
    OURS: "ours after calibration (default)",
    "oracle": "oracle",
}
COMPARED = ("go2_payload", "go2_unmodelled", "r5_force", "g1_uneven")
ORACLES = dict.fromkeys(MINUTES.values(), "go2_payload") | {"go2_round2": "go2_unmodelled"}
STRONG_NAME = f"go2_payload, wrench × {STRONG}"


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
        """The mean, and with several seeds their standard deviation. Two seeds are marked so."""
        values = self.values(setting, measure)
        if len(values) < 2:
            return f"{round(values[0], 8):.3g}" if values else "-"
        count = "" if len(values) == len(SEEDS) else f" ({len(values)} seeds)"
        return f"{np.mean(values):.3g} ± {np.std(values, ddof=1):.2g}{count}"

    def main_job(self) -> Rows:
        yield ["go2_payload", "measured", "goal", "paper"]
        yield ["one-step MSE over the raw simulator's", self.cell("go2_payload", over("raw_sim", OURS)), "≤ 0.30", ""]
        yield ["fidelity", self.cell("go2_payload", fidelity), "0.85 to 1.15", ""]
        yield ["yaw-rate RMSE over unadapted", self.cell("go2_payload", gain("yaw_rate_rmse")), "≤ 0.60", "0.72"]
        yield ["falls over unadapted", self.cell("go2_payload", gain("falls_per_1000")), "≤ 0.2", ""]
        costs = [json.loads(path.read_text()) for path in self.root.glob("logs/go2_payload-seed0-0.json")]
        for key, goal in (("minutes", "≤ 12"), ("gigabytes", "≤ 4")):
            yield [
                key,
                f"{max((cost[key] for cost in costs), default=np.nan):.1f}",
                goal,
                "",
            ]

    def transfer(self) -> Rows:
        yield ["config", "source reward", "target reward", "falls per 1,000", "tracking RMSE", "fidelity", "verdict"]
        for setting in filter(self.results, (*COMPARED, "go2_payload_proprio", *(f"{config}_job" for config in LOW))):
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

    def recovery(self, setting: str, method: str = OURS) -> Measure:
        """Against the oracle of the same seed and target."""
        oracles = {results["seed"]: results for results in self.results(ORACLES.get(setting, setting))}

        def measure(results: Results) -> float:
            before = score("no_adaptation", "reward")(results)
            best = score("oracle", "reward")(oracles[results["seed"]])
            return (score(method, "reward")(results) - before) / (best - before)

        return measure

    def comparison(self) -> Rows:
        yield ["target reward (recovery)", *COMPARED]
        for method, name in TUNED.items():
            row = [self.cell(setting, score(method, "reward")) for setting in COMPARED]
            if method not in ("no_adaptation", "oracle"):
                shares = (self.values(setting, self.recovery(setting, method)) for setting in COMPARED)
                row = [f"{cell} ({np.mean(own):z.2f})" if own else cell for cell, own in zip(row, shares, strict=True)]
            yield [name, *row]

    def recoveries(self) -> Rows:
        yield ["setting", "recovery", "goal", "reward got less promised", "% of steps outside the data"]
        goals = {"go2_payload": 0.95, "go2_payload_proprio": 0.8, "go2_unmodelled": 0.85, "go2_3min": 0.8}
        goals |= {"r5_force": 0.7, "g1_uneven": 0.7}
        names = {setting: setting for setting in (*COMPARED, "go2_payload_proprio")}
        names |= {setting: f"go2_payload, {n} min of data" for n, setting in MINUTES.items() if setting not in names}
        names |= {setting: f"go2_payload, target's wrench × {n}" for n, setting in WRENCHES.items() if n != 1}
        for setting, name in (names | {"go2_round2": "go2_unmodelled, second round"}).items():
            if self.values(setting, self.recovery(setting)):
                yield [
                    name,
                    self.cell(setting, self.recovery(setting)),
                    f"≥ {goals[setting]:.2f}" if setting in goals else "",
                    self.cell(setting, lambda r: r["transfer"][OURS]["reward"] - r["promised"][OURS]["reward"]),
                    self.cell(setting, lambda r: 100 * r["promised"][OURS]["outside_data"]),
                ]

    def no_gap(self) -> Rows:
        yield ["target equal to source", "reward"]
        for method in ("no_adaptation", "source_only", OURS):
            yield [TUNED[method], self.cell("go2_no_gap", score(method, "reward"))]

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
            ("go2_payload", "% diverged at 50 steps", diverged(UNCALIBRATED), "≤ 1", "2"),
            ("go2_payload", "the same after calibration", diverged(OURS), "≤ 1", "2"),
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
        measures = (mse(UNCALIBRATED), latent("cycle_error"), latent("hidden_r2"), latent("domain_accuracy"))
        for name, setting in (("our form", ABLATED), *((name, f"ablation{i}") for i, name in enumerate(ABLATIONS))):
            yield [name, *(self.cell(setting, measure) for measure in measures)]

    def logs(self) -> Rows:
        yield ["data", "measure", "measured", "goal"]

        def calibrated(results: Results) -> float:
            return mse("calibrated")(results) / mse("raw_sim")(results)

        rows = (
            ("go2_sweep", "ours, uncalibrated, over raw", over("raw_sim", OURS), "≤ 0.35"),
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
            for method in ("raw_sim", "direct", "residual", "rssm", UNCALIBRATED):
                strengths, errors = [r["hidden_strength"] for r in curve], list(map(mse(method), curve))
                axis.plot(strengths, errors, "o-", color=figures.COLOURS[method], label=method)
            axis.set(xlabel="hidden strength", ylabel="one-step MSE on the R5", yscale="log")
            figures.with_legend(figure).savefig(folder / "strength.png", dpi=80)
        self._draw_recovery(folder)
        for results in self.results("go2_payload")[:1]:
            for name, draw in (("rollouts", figures.rollouts), ("codes", figures.codes)):
                if picture := draw(results):
                    picture.savefig(folder / f"{name}.png", dpi=80)

    def _draw_recovery(self, folder: Path) -> None:
        figure, axes = figures.panels(2, height=3.0, width=8.5)
        methods = [method for method in TUNED if method not in ("no_adaptation", "oracle")]
        for axis, setting in zip(axes, COMPARED, strict=False):
            for row, method in enumerate(methods):
                if shares := self.values(setting, self.recovery(setting, method)):
                    axis.barh(row, np.mean(shares), color=figures.COLOURS[OURS] if method == OURS else "#b5b5b5")
                    axis.plot(shares, [row] * len(shares), "k.", markersize=3)
            axis.set_yticks(range(len(methods)), [TUNED[method] * (axis is axes[0]) for method in methods])
            axis.axvline(1, color="k", linestyle=":", linewidth=1)
            axis.set(title=setting, xlabel="share of the oracle's gain", ylim=(len(methods) - 0.5, -0.5))
        figure.savefig(folder / "recovery.png", dpi=90)
        figure, (axis,) = figures.panels(1, height=2.8, width=5.0)
        curve = {n: np.mean(own) for n, name in MINUTES.items() if (own := self.values(name, self.recovery(name)))}
        axis.semilogx(list(curve), list(curve.values()), "o-", color=figures.COLOURS[OURS])
        axis.set_xticks(list(MINUTES), map(str, MINUTES))
        axis.set(xlabel="minutes of target data", ylabel="recovery on go2_payload", ylim=(0, 1.1))
        figure.savefig(folder / "data.png", dpi=90)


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
