"""The trials' results as the tables of docs/results.md."""

import re
from pathlib import Path

from support import ledger
from support.measures import Measure, Rows, diverged, fitted, latent, mse, over
from support.stand_in_tables import StandInTables
from support.transfer_tables import TransferTables
from support.trials import (
    BALL,
    FITTED,
    GRID,
    JOBS,
    NO_SIMULATOR,
    OURS,
    PAPER,
    RIVAL,
    UNCALIBRATED,
    UNMODELLED,
    named,
)
from wt_jax.report.labels import label


class Summary(TransferTables, StandInTables):
    def grid(self) -> Rows:
        """On the first seed, which alone has every row, so that rows compare."""
        first = Summary({named(one): self.trials.get(named(one), {}) for one in UNMODELLED})
        yield ["one-step MSE, seed 0", *UNMODELLED]
        for index, base in enumerate(("source", "calibrated")):
            for name, methods in GRID.items():
                yield [f"{base}, {name}", *first._on_unmodelled(mse(methods[index]))]
        for method in NO_SIMULATOR:
            yield [f"no simulator, {label(method)}", *first._on_unmodelled(mse(method))]
        yield ["**ours over residual, all seeds**", *self._on_unmodelled(over(RIVAL, OURS))]

    def harm(self) -> Rows:
        yield ["one-step MSE", "calibrated", "ours over calibrated", "ours over raw, uncalibrated"]
        measures = (mse("calibrated"), over("calibrated", OURS), over("raw_sim", UNCALIBRATED))
        for config in (*JOBS, *FITTED):
            yield [config, *(self.cell(config, measure) for measure in measures)]

    def claims(self) -> Rows:
        measures = {
            "R² from the code": latent("hidden_r2"),
            "R² from whole transitions": latent("hidden_r2_from_transitions"),
            "domain accuracy": latent("domain_accuracy"),
            "% diverged, raw": diverged("raw_sim"),
            "% diverged, calibrated": diverged("calibrated"),
            "% diverged, RSSM": diverged("calibrated_rssm"),
            "% diverged, ours": diverged(OURS),
            "ours over direct": over("direct", UNCALIBRATED),
            "paper's form over direct": over("direct", PAPER),
        }
        yield ["", *measures]
        for config in (*JOBS, *UNMODELLED):
            yield [config, *(self.cell(config, measure) for measure in measures.values())]

    def ball(self) -> Rows:
        yield ["squared error over the source's", "in flight", "at a wall"]
        for results in self.results(BALL)[:1]:
            for form, errors in results["ball"].items():
                yield [form, *(f"{error:.3g}" for error in errors.values())]

    def real_logs(self) -> Rows:
        yield ["logs", "calibrated over raw", "translated over raw", "delay found, ms"]
        measures = (over("raw_sim", "calibrated"), over("raw_sim", OURS), fitted("delay", 1000))
        for setting in ("go2_sweep", "go2_chirp"):
            yield [setting, *(self.cell(setting, measure) for measure in measures)]

    def _on_unmodelled(self, measure: Measure) -> list[str]:
        return [self.cell(config, measure) for config in UNMODELLED]


def with_tables(page: str, summary: Summary) -> str:
    """Replaces the table after each `<!-- table: NAME -->` with any rows of `Summary.NAME`."""

    def table(match: re.Match[str]) -> str:
        heading, *rows = getattr(summary, match[1])()
        rows = [row for row in rows if set(row[1:]) != {"-"}]  # a trial that was not run
        kept = [i for i in range(len(heading)) if any(row[i] != "-" for row in rows)]
        heading, *rows = ([row[i] for i in kept] for row in (heading, *rows))
        lines = (f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
        return f"<!-- table: {match[1]} -->\n{''.join(lines)}" if rows else match[0]

    return re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, page)


def write(root: Path, docs: Path, budget: str) -> None:
    summary, page = Summary(ledger.update(docs / "results.json", root, budget)), docs / "results.md"
    page.write_text(with_tables(page.read_text("utf-8"), summary), "utf-8")
