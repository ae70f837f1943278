"""The tables of docs/results.md that are about fine-tuned policies."""

import numpy as np

from support.ledger import Results
from support.measures import COMPARED, TUNED, Measured, Rows, gain, over, score
from support.trials import BY_DEFAULT, LOW, MINUTES, OURS, WRENCHES
from wt_jax.report.tables import fidelity


def surplus(results: Results) -> float:
    return results["transfer"][OURS]["reward"] - results["promised"][OURS]["reward"]


def outside(results: Results) -> float:
    return 100 * results["promised"][OURS]["outside_data"]


def _tracking_error(config: str) -> str:
    return "position_rmse" if config.startswith("r5") else "yaw_rate_rmse"


class TransferTables(Measured):
    def main_job(self) -> Rows:
        yield [
            "config",
            "target reward",
            "recovery",
            "falls per 1,000",
            "tracking RMSE",
            "fidelity",
            "one-step MSE over raw",
        ]
        for config in BY_DEFAULT:
            setting = f"default_{config}"
            yield [
                config,
                self._change(setting, "reward"),
                self.cell(setting, self.recovery(setting)),
                self._change(setting, "falls_per_1000"),
                self._change(setting, _tracking_error(config)),
                self.cell(setting, fidelity),
                self.cell(setting, over("raw_sim", OURS)),
            ]

    def transfer(self) -> Rows:
        yield [
            "config",
            "source reward",
            "target reward",
            "falls per 1,000",
            "tracking RMSE",
            "fidelity",
            "verdict",
        ]
        for setting in filter(self.results, (*COMPARED, *(f"{config}_job" for config in LOW))):
            error = _tracking_error(setting)
            changes = (self._change(setting, key) for key in ("reward", "falls_per_1000", error))
            source = self.cell(setting, lambda r: r["fidelity"]["source"]["reward"])
            yield [
                setting.removesuffix("_job"),
                source,
                *changes,
                self.cell(setting, fidelity),
                self._verdicts(setting),
            ]

    def comparison(self) -> Rows:
        yield ["target reward (recovery)", *COMPARED]
        for method, name in TUNED.items():
            row = [self.cell(setting, score(method, "reward")) for setting in COMPARED]
            if method not in ("no_adaptation", "oracle"):
                shares = (
                    self.values(setting, self.recovery(setting, method)) for setting in COMPARED
                )
                row = [
                    f"{cell} ({np.mean(own):z.2f})" if own else cell
                    for cell, own in zip(row, shares, strict=True)
                ]
            yield [name, *row]

    def recoveries(self) -> Rows:
        yield [
            "setting",
            "recovery",
            "worst seed",
            "actual minus predicted reward",
            "% of steps outside the data",
        ]
        for setting in COMPARED:
            if shares := self.values(setting, self.recovery(setting)):
                promises = (self.cell(setting, measure) for measure in (surplus, outside))
                recovery = self.cell(setting, self.recovery(setting))
                yield [setting, recovery, f"{min(shares):.3g}", *promises]

    def minutes(self) -> Rows:
        return self._conditions(
            "minutes of data", {f"{n}": setting for n, setting in MINUTES.items()}
        )

    def rounds(self) -> Rows:
        return self.first_seed()._conditions(
            "round", {"first": "go2_unmodelled", "second": "go2_round2"}
        )

    def wrenches(self) -> Rows:
        settings = {f"× {n}": setting for n, setting in WRENCHES.items()}
        return self.first_seed()._conditions("target's wrench", settings)

    def no_gap(self) -> Rows:
        yield ["target equal to source", "reward", "over more training's"]
        for method in ("no_adaptation", "source_only", OURS):
            reward = self.cell("go2_no_gap", score(method, "reward"))
            shares = self.values("go2_no_gap", gain("reward", method, "source_only"))
            yield [TUNED[method], reward, f"{np.mean(shares):.3f}" if shares else "-"]

    def _conditions(self, heading: str, settings: dict[str, str]) -> Rows:
        yield [
            heading,
            "target reward",
            "recovery",
            "actual minus predicted reward",
            "fidelity",
            "verdict",
        ]
        for name, setting in settings.items():
            if self.values(setting, self.recovery(setting)):
                measures = (
                    self.cell(setting, measure)
                    for measure in (self.recovery(setting), surplus, fidelity)
                )
                yield [name, self._change(setting, "reward"), *measures, self._verdicts(setting)]

    def _change(self, setting: str, key: str) -> str:
        before, after = (
            self.cell(setting, score(method, key)) for method in ("no_adaptation", OURS)
        )
        return f"{before} → {after}".replace("- → -", "-")

    def _verdicts(self, setting: str) -> str:
        return ", ".join(
            "use" if use else "no" for use in self.values(setting, lambda r: r["verdict"]["use"])
        )
