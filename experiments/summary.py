"""The trials' results as the tables of docs/results.md."""

import re
from collections.abc import Iterator
from pathlib import Path

import ledger
import numpy as np
import pictures
from measures import COMPARED, TUNED, Measure, Measured, cost, diverged, fitted, gain, latent, mse, over, score
from trials import ABLATED, ABLATIONS, HIGH, LOW, MINUTES, OURS, PAPER, SEEDS, STRONG, UNCALIBRATED, WRENCHES

from wt_jax.runs.tables import fidelity

Rows = Iterator[list[str]]
METHODS = {
    "raw_sim": "raw",
    "direct": "direct",
    "residual": "residual",
    "rssm": "RSSM",
    PAPER: "paper's form",
    UNCALIBRATED: "ours",
    "calibrated": "calibrated",
    OURS: "ours after calibration",
}
STRONG_NAME = f"go2_payload, wrench × {STRONG}"


class Summary(Measured):
    def main_job(self) -> Rows:
        yield ["go2_payload", "measured", "goal", "paper"]
        yield ["one-step MSE over the raw simulator's", self.cell("go2_payload", over("raw_sim", OURS)), "≤ 0.30", ""]
        yield ["fidelity", self.cell("go2_payload", fidelity), "0.85 to 1.15", ""]
        yield ["yaw-rate RMSE over unadapted", self.cell("go2_payload", gain("yaw_rate_rmse")), "≤ 0.60", "0.72"]
        yield ["falls over unadapted", self.cell("go2_payload", gain("falls_per_1000")), "≤ 0.2", ""]
        for key, goal in (("minutes", "≤ 12"), ("gigabytes", "≤ 4")):
            yield [f"{key} on one core", self.cell("go2_payload", cost(key)), goal, ""]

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
            ("g1_uneven", "the same after calibration", over("direct", OURS), "≤ 0.25", "0.29"),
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
        first = Measured({name: results for name, results in self.trials.items() if results.get("seed") == SEEDS[0]})
        for name, setting in (("our form", ABLATED), *((name, f"ablation{i}") for i, name in enumerate(ABLATIONS))):
            yield [name, *(first.cell(setting, measure) for measure in measures)]

    def real_logs(self) -> Rows:
        rows = (
            ("go2_sweep", "ours over raw", over("raw_sim", OURS), "≤ 0.35"),
            ("go2_sweep", "calibrated over raw", over("raw_sim", "calibrated"), ""),
            ("go2_sweep", "delay found, ms", fitted("delay", 1000), "3 to 8"),
            ("go2_chirp", "calibrated over raw", over("raw_sim", "calibrated"), "≤ 0.20"),
            ("go2_chirp_calibrated", "translated after calibration, over calibrated", over("raw_sim"), "≤ 1"),
            ("go2_chirp", "delay found, ms", fitted("delay", 1000), "3 to 8"),
        )
        return self._against_goals(rows)

    def simulated_logs(self) -> Rows:
        rows = (
            ("go2_payload", "payload found, kg (truly 4)", fitted("payload"), "3.6 to 4.4"),
            ("go2_payload", "factor on kp found (truly 0.75)", fitted("kp"), "0.71 to 0.79"),
            ("go2_payload_proprio", "payload found, kg (truly 4)", fitted("payload"), ""),
            ("go2_payload_proprio", "yaw-rate RMSE over unadapted", gain("yaw_rate_rmse"), "≤ 0.70"),
        )
        return self._against_goals(rows)

    def _against_goals(self, rows: tuple[tuple[str, str, Measure, str], ...]) -> Rows:
        yield ["data", "measure", "measured", "goal"]
        for setting, name, measure, goal in rows:
            if self.results(setting):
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


def write(root: Path, docs: Path, budget: str) -> None:
    """Replaces the table after each `<!-- table: NAME -->` with the rows of `Summary.NAME`, if it has any."""
    summary, page = Summary(ledger.update(docs / "results.json", root, budget)), docs / "results.md"

    def table(match: re.Match[str]) -> str:
        heading, *rows = getattr(summary, match[1])()
        rows = [row for row in rows if set(row[1:]) != {"-"}]  # a trial that was not run
        lines = (f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
        return f"<!-- table: {match[1]} -->\n{''.join(lines)}" if rows else match[0]

    page.write_text(re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, page.read_text("utf-8")), "utf-8")
    pictures.draw(summary, docs / "figures")
