"""The trials' results as the tables of docs/results.md."""

import re
from pathlib import Path

from support import ledger, pictures
from support.measures import Rows, diverged, fitted, latent, mse, over
from support.stand_in_tables import StandInTables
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


class Summary(TransferTables, StandInTables):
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
        yield ["setting", "measure", "hidden strength", "measured", "paper"]
        rows = (
            ("g1_uneven", "ours over direct", over("direct"), "0.29"),
            ("g1_uneven", "the same after calibration", over("direct", OURS), "0.29"),
            ("go2_strong", "ours over RSSM", over("rssm"), "0.50"),
            ("r5_force", "ours over direct", over("direct"), "0.54"),
            ("r5_force", "ours over RSSM", over("rssm"), "0.78"),
            ("go2_payload", "% diverged at 50 steps", diverged(UNCALIBRATED), "2"),
            ("go2_payload", "the same after calibration", diverged(OURS), "2"),
        )
        for setting, name, measure, paper in rows:
            strength = self.cell(setting, lambda r: r["hidden_strength"])
            yield [
                setting.replace("go2_strong", STRONG_NAME),
                name,
                strength,
                self.cell(setting, measure),
                paper,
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
        yield ["logs", "calibrated over raw", "translated over raw", "delay found, ms"]
        measures = (over("raw_sim", "calibrated"), over("raw_sim", OURS), fitted("delay", 1000))
        for setting in ("go2_sweep", "go2_chirp"):
            yield [setting, *(self.cell(setting, measure) for measure in measures)]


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
