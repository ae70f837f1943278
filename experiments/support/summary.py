"""The trials' results as the tables of docs/results.md."""

import re
from pathlib import Path

from support import ledger, pictures
from support.measures import Measure, Rows, diverged, fitted, gain, latent, mse, over
from support.transfer_tables import TransferTables
from support.trials import ABLATED, ABLATIONS, HIGH, LOW, OURS, PAPER, STRONG, UNCALIBRATED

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


class Summary(TransferTables):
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
        yield [
            "setting",
            "R² from the code",
            "R² from whole transitions",
            "domain accuracy",
            "cycle error",
        ]
        yield from (
            [setting, *(self.cell(setting, latent(key)) for key in keys)] for setting in HIGH
        )
        yield ["the paper", "up to 0.81", "0.73", "0.94", ""]

    def ablations(self) -> Rows:
        yield [ABLATED, "one-step MSE", "cycle error", "R² from the code", "domain accuracy"]
        measures = (
            mse(UNCALIBRATED),
            latent("cycle_error"),
            latent("hidden_r2"),
            latent("domain_accuracy"),
        )
        first = self.first_seed()
        for name, setting in (
            ("our form", ABLATED),
            *((name, f"ablation{i}") for i, name in enumerate(ABLATIONS)),
        ):
            yield [name, *(first.cell(setting, measure) for measure in measures)]

    def real_logs(self) -> Rows:
        rows = (
            ("go2_sweep", "ours over raw", over("raw_sim", OURS), "≤ 0.35"),
            ("go2_sweep", "calibrated over raw", over("raw_sim", "calibrated"), ""),
            ("go2_sweep", "delay found, ms", fitted("delay", 1000), "3 to 8"),
            ("go2_chirp", "calibrated over raw", over("raw_sim", "calibrated"), "≤ 0.20"),
            (
                "go2_chirp_calibrated",
                "translated after calibration, over calibrated",
                over("raw_sim"),
                "≤ 1",
            ),
            ("go2_chirp", "delay found, ms", fitted("delay", 1000), "3 to 8"),
        )
        return self._against_goals(rows)

    def simulated_logs(self) -> Rows:
        rows = (
            ("go2_payload", "payload found, kg (truly 4)", fitted("payload"), "3.6 to 4.4"),
            ("go2_payload", "factor on kp found (truly 0.75)", fitted("kp"), "0.71 to 0.79"),
            ("go2_payload_proprio", "payload found, kg (truly 4)", fitted("payload"), ""),
            (
                "go2_payload_proprio",
                "yaw-rate RMSE over unadapted",
                gain("yaw_rate_rmse"),
                "≤ 0.70",
            ),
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
                    *(
                        f"{found[key]:.3g}"
                        for key in ("reward", "falls_per_1000", "lin_vel_rmse", "yaw_rate_rmse")
                    ),
                ]


def with_tables(page: str, summary: Summary) -> str:
    """Replaces the table after each `<!-- table: NAME -->` with any rows of `Summary.NAME`."""

    def table(match: re.Match[str]) -> str:
        heading, *rows = getattr(summary, match[1])()
        rows = [row for row in rows if set(row[1:]) != {"-"}]  # a trial that was not run
        lines = (f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
        return f"<!-- table: {match[1]} -->\n{''.join(lines)}" if rows else match[0]

    return re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, page)


def write(root: Path, docs: Path, budget: str) -> None:
    summary, page = Summary(ledger.update(docs / "results.json", root, budget)), docs / "results.md"
    page.write_text(with_tables(page.read_text("utf-8"), summary), "utf-8")
    pictures.draw(summary, docs / "figures")
