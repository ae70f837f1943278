"""The figures of docs/results.md."""

from pathlib import Path

import numpy as np

from support.measures import COMPARED, TUNED, Measured, mse
from support.trials import CURVE, MINUTES, OURS, UNCALIBRATED
from wt_jax.config.schema import SimConfig
from wt_jax.report import figures


def draw(found: Measured, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    curve = [
        r
        for setting in CURVE.values()
        for r in found.results(setting)[:1]
        if "hidden_strength" in r
    ]
    if len(curve) > 1:
        figure, (axis,) = figures.panels(1, height=4.0, width=8.0)
        for method in ("raw_sim", "direct", "residual", "rssm", UNCALIBRATED):
            strengths, errors = [r["hidden_strength"] for r in curve], list(map(mse(method), curve))
            axis.plot(strengths, errors, "o-", color=figures.COLOURS[method], label=method)
        axis.set(xlabel="hidden strength", ylabel="one-step MSE on the R5", yscale="log")
        figures.with_legend(figure).savefig(folder / "strength.png", dpi=80)
    _draw_recovery(found, folder)
    _draw_data(found, folder)
    for results in found.results("go2_payload")[:1]:
        for name, plot in (("rollouts", figures.rollouts), ("codes", figures.codes)):
            if picture := plot({"control_dt": SimConfig().control_dt} | results):
                picture.savefig(folder / f"{name}.png", dpi=80)


def _draw_recovery(found: Measured, folder: Path) -> None:
    figure, axes = figures.panels(2, height=3.0, width=8.5)
    methods = [method for method in TUNED if method not in ("no_adaptation", "oracle")]
    for axis, setting in zip(axes, COMPARED, strict=False):
        for row, method in enumerate(methods):
            if shares := found.values(setting, found.recovery(setting, method)):
                axis.barh(
                    row,
                    np.mean(shares),
                    color=figures.COLOURS[OURS] if method == OURS else "#b5b5b5",
                )
                axis.plot(shares, [row] * len(shares), "k.", markersize=3)
        axis.set_yticks(
            range(len(methods)), [TUNED[method] * (axis is axes[0]) for method in methods]
        )
        axis.axvline(1, color="k", linestyle=":", linewidth=1)
        axis.set(
            title=setting, xlabel="share of the oracle's gain", ylim=(len(methods) - 0.5, -0.5)
        )
    figure.savefig(folder / "recovery.png", dpi=90)


def _draw_data(found: Measured, folder: Path) -> None:
    figure, (axis,) = figures.panels(1, height=2.8, width=5.0)
    curve = {
        n: own for n, name in MINUTES.items() if (own := found.values(name, found.recovery(name)))
    }
    axis.semilogx(
        list(curve), [np.mean(own) for own in curve.values()], color=figures.COLOURS[OURS]
    )
    for minutes, own in curve.items():
        axis.plot([minutes] * len(own), own, "k.", markersize=4)
    axis.set_xticks(list(MINUTES), map(str, MINUTES))
    axis.minorticks_off()
    axis.set(xlabel="minutes of target data", ylabel="recovery on go2_payload", ylim=(0, 1.1))
    figure.savefig(folder / "data.png", dpi=90)
