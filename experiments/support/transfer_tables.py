"""The tables of docs/results.md that are about policies fine-tuned for simulated targets."""

from support.measures import TUNED, Measured, Rows, over, score, yes_or_no
from support.trials import JOBS, MAIN_JOBS, OURS, UNMODELLED, UNTOLD
from wt_jax.report.tables import fidelity


class TransferTables(Measured):
    def main_job(self) -> Rows:
        changes = ("target reward", "falls per 1,000", "tracking RMSE")
        yield ["config", "seed", "simulator", "verdict", *changes, "new over old"]
        for config in MAIN_JOBS:
            keys = ("reward", "falls_per_1000", _tracking(config))
            for results in self.results(f"main_{config}"):
                verdict = results["verdict"]
                old = results["transfer"]["no_adaptation"]
                new = results["transfer"][verdict["simulator"]]
                cells = (f"{old[key]:.3g} → {new[key]:.3g}" if key in old else "-" for key in keys)
                ratio = f"{new[keys[-1]] / old[keys[-1]]:.2f}"
                yield [
                    config,
                    str(results["seed"]),
                    verdict["simulator"],
                    yes_or_no(verdict),
                    *cells,
                    ratio,
                ]

    def against_the_oracle(self) -> Rows:
        changes = ("target reward", "falls per 1,000", "tracking RMSE")
        yield ["config", *changes, "recovery", "fidelity", "one-step MSE over raw"]
        for config in (*JOBS, *UNMODELLED):
            measures = (self.recovery(config), fidelity, over("raw_sim", OURS))
            yield [
                config,
                *(
                    self._change(config, key)
                    for key in ("reward", "falls_per_1000", _tracking(config))
                ),
                *(self.cell(config, measure) for measure in measures),
            ]

    def recoveries(self) -> Rows:
        yield ["recovery", *UNMODELLED]
        for method, name in TUNED.items():
            yield [name, *(self.cell(own, self.recovery(own, method)) for own in UNMODELLED)]

    def untold(self) -> Rows:
        yield ["config", "recovery, told", "recovery, read", "force read, N", "duration read, s"]
        for config in UNTOLD:
            setting = f"{config}_untold"
            found = [results["hidden"] for results in self.results(setting)[:1]]
            yield [
                config,
                self.cell(config, self.recovery(config)),
                self.cell(setting, self.recovery(setting)),
                ", ".join(f"{force:.1f}" for own in found for force in own["force"]) or "-",
                self.cell(setting, lambda results: results["hidden"]["duration"]),
            ]

    def _change(self, setting: str, key: str) -> str:
        before = self.cell(setting, score("no_adaptation", key))
        after = self.cell(setting, score(OURS, key))
        return f"{before} → {after}".replace("- → -", "-")


def _tracking(config: str) -> str:
    return "position_rmse" if config.startswith("r5") else "yaw_rate_rmse"
