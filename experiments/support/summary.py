"""The trials' results as the tables of docs/results.md."""

import re
from pathlib import Path

from support import ledger
from support.measures import Rows, at, fitted, mse, over
from support.stand_in_tables import StandInTables
from support.study_tables import StudyTables
from support.transfer_tables import TransferTables
from support.trials import BALL, FITTED, OURS, PAPERS_TARGETS, UNCALIBRATED


class Summary(TransferTables, StandInTables, StudyTables):
    def harm(self) -> Rows:
        yield ["one-step MSE", "calibrated", "ours over calibrated", "ours over raw, uncalibrated"]
        measures = (mse("calibrated"), over("calibrated", OURS), over("raw_sim", UNCALIBRATED))
        for config in FITTED:
            yield [config, *(self.cell(config, measure) for measure in measures)]

    def ball(self) -> Rows:
        places = ("in flight", "at a wall")
        yield ["squared error over the source's", *places]
        for form in next((results["ball"] for results in self.results(BALL)), ()):
            yield [form, *(self.cell(BALL, at("ball", form, place)) for place in places)]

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
        kept = [i for i in range(len(heading)) if any(row[i] != "-" for row in rows)]
        heading, *rows = ([row[i] for i in kept] for row in (heading, *rows))
        lines = (f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
        return f"<!-- table: {match[1]} -->\n{''.join(lines)}" if rows else match[0]

    return re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, page)


def write(root: Path, docs: Path, budget: str) -> None:
    summary, page = Summary(ledger.update(docs / "results.json", root, budget)), docs / "results.md"
    page.write_text(with_tables(page.read_text("utf-8"), summary), "utf-8")
    if summary.results(f"paper_{PAPERS_TARGETS[0]}"):
        summary.draw_rollouts(docs / "figures/rollouts.png")
