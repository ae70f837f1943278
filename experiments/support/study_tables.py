"""The tables and the figure of docs/results.md that come from studies.py."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from support.ledger import Results
from support.measures import Measure, Measured, Rows, at, score
from support.trials import HIDDEN_MATTERS, OURS, PAPERS_TARGETS, PRUNED_ON, RIVAL
from support.variants import OUR_FORM, PAPERS_FORM, TRUE_PHYSICS
from wt_jax.types import RAW

LABELS = {
    RAW: "raw simulator",
    "direct": "direct",
    "rssm": "RSSM",
    "no_replay": "paper's form, no replay",
    PAPERS_FORM: "paper's form",
}
# The paper's own ratios of one-step MSE, by rival and by our target that is most like theirs.
IN_THE_PAPER = {
    ("direct", "r5_force"): 0.54,
    ("rssm", "r5_force"): 0.78,
    ("rssm", "go2_payload"): 0.50,
    ("direct", "g1_uneven"): 0.29,
}
PARTS = {
    "no_cycle_loss": "MSE 1.69, cycle error about 8",
    "no_blind_decoder": "",
    "no_classifier": "",
    "raw_observations": "collapses",
}


def of(variant: str, key: str = "mse") -> Measure:
    return at("variants", variant, key)


def ratio(variant: str, other: str, key: str = "mse") -> Measure:
    return lambda results: of(variant, key)(results) / of(other, key)(results)


def diverged(variant: str) -> Measure:
    return lambda results: 100 * of(variant, "rollout")(results)["diverged"][-1]


def fidelity(variant: str) -> Measure:
    def measure(results: Results) -> float:
        source, own, target = (
            of(name, "score")(results)["reward"] for name in ("source", variant, "target")
        )
        return (source - own) / (source - target)

    return measure


def _best_r2(results: Results) -> float:
    return max(of(PAPERS_FORM, "hidden_r2_each")(results))


class StudyTables(Measured):
    def paper(self) -> Rows:
        def theirs(rival: str) -> str:
            figures = (IN_THE_PAPER.get((rival, config)) for config in PAPERS_TARGETS)
            return "; ".join(f"{figure:.2f}" if figure else "-" for figure in figures)

        rows = [
            *((f"one-step MSE, {words}", of(name), "") for name, words in LABELS.items()),
            ("the same of its decoder alone", of(PAPERS_FORM, "decoder_mse"), ""),
            ("the same of the hidden variables", of(RAW, "hidden_effect"), ""),
            ("**over direct**", ratio(PAPERS_FORM, "direct"), theirs("direct")),
            ("**over the RSSM**", ratio(PAPERS_FORM, "rssm"), theirs("rssm")),
            ("% diverged by 50 steps", diverged(PAPERS_FORM), "Go2: 2"),
            ("the same, direct", diverged("direct"), "Go2: 20"),
            ("domain accuracy from the code", of(PAPERS_FORM, "domain_accuracy"), "0.94"),
            ("from whole transitions", of(PAPERS_FORM, "domain_accuracy_from_transitions"), ""),
            ("R² from the code, best variable", _best_r2, "up to 0.81"),
            ("R² from the code, mean", of(PAPERS_FORM, "hidden_r2"), ""),
            ("from whole transitions", of(PAPERS_FORM, "hidden_r2_from_transitions"), "0.73"),
        ]
        yield ["", *PAPERS_TARGETS, "in the paper"]
        for words, measure, figure in rows:
            cells = (self.cell(f"paper_{config}", measure) for config in PAPERS_TARGETS)
            yield [words, *cells, figure or "-"]

    def paper_parts(self) -> Rows:
        yield ["", "MSE over the whole's", "cycle error over it", "domain accuracy", "in the paper"]
        for name, figure in PARTS.items():
            measures = (
                ratio(name, PAPERS_FORM),
                ratio(name, PAPERS_FORM, "cycle_error"),
                of(name, "domain_accuracy"),
            )
            cells = (self.cell(f"paper_{PAPERS_TARGETS[0]}", measure) for measure in measures)
            yield [name.replace("_", " "), *cells, figure or "-"]

    def additions(self) -> Rows:
        arm, walker = (f"additions_{config}" for config in PRUNED_ON)
        yield ["", "R5: MSE", "fidelity", "Go2: MSE", "fidelity", "% diverged"]
        names = [name for results in self.results(arm)[:1] for name in results["variants"]]
        for name in names:
            if name not in ("source", "target", TRUE_PHYSICS):
                error = of(name) if name == OUR_FORM else ratio(name, OUR_FORM)
                cells = [self.cell(on, x) for on in (arm, walker) for x in (error, fidelity(name))]
                yield [name.replace("_", " "), *cells, self.cell(walker, diverged(name))]
        yield ["the target's own physics", *["-"] * 4, self.cell(walker, diverged(TRUE_PHYSICS))]

    def tuned_under_forces(self) -> Rows:
        yield ["fine-tuned in", "target reward", "tip error, m"]
        names = {"no_adaptation": "not at all", RIVAL: "residual model", OURS: "ours"}
        for name, words in names.items():
            measures = (score(name, "reward"), score(name, "position_rmse"))
            yield [words, *(self.cell(f"tuned_{HIDDEN_MATTERS}", one) for one in measures)]

    def draw_rollouts(self, path: Path) -> None:
        """The mean over seeds, for each of the paper's targets."""
        figure = Figure(figsize=(10, 5), layout="constrained")
        columns = figure.subplots(2, len(PAPERS_TARGETS), sharex=True).T
        for config, (errors, shares) in zip(PAPERS_TARGETS, columns, strict=True):
            for index, (name, words) in enumerate(LABELS.items()):
                if rollouts := self.values(f"paper_{config}", of(name, "rollout")):
                    mse, lost = np.mean([[own["mse"], own["diverged"]] for own in rollouts], 0)
                    steps = np.arange(len(mse)) + 1
                    errors.semilogy(steps, mse, f"C{index}", label=words)
                    shares.plot(steps, 100 * lost, f"C{index}")
            errors.set(title=config)
            shares.set(xlabel="steps under the recorded actions", ylim=(-2, 102))
        columns[0, 0].set(ylabel="MSE")
        columns[0, 1].set(ylabel="% diverged")
        legend = columns[0, 0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside upper center", ncols=len(LABELS), frameon=False)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, dpi=90)
