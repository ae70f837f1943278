"""Figures of a run's results. Each takes `results.json` and gives None if its part is absent."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wt_jax.report.labels import label
from wt_jax.types import UNITS, Array, Results

COLOURS = {
    "raw_sim": "#777777",
    "source": "#777777",
    "source_only": "#777777",
    "target": "#d55e00",
    "no_adaptation": "#d55e00",
    "translated": "#0072b2",
    "fine-tuned": "#0072b2",
    "world_translation": "#0072b2",
    "world_translation_uncalibrated": "#332288",
    "domain_randomization": "#999933",
    "domain_randomization_calibrated": "#ddcc77",
    "world_translation_paper": "#56b4e9",
    "direct": "#e69f00",
    "residual": "#009e73",
    "calibrated_residual": "#44aa99",
    "rssm": "#cc79a7",
    "calibrated": "#882255",
    "oracle": "#000000",
    "logged": "#d55e00",
    "corrected": "#0072b2",
}


def panels(
    count: int, columns: int = 4, height: float = 2.6, width: float = 11.0
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=8)
    return figure, axes


def with_legend(figure: Figure) -> Figure:
    entries = {
        name: line
        for axis in figure.axes
        for line, name in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(),
        map(label, entries),
        loc="outside lower center",
        ncols=min(len(entries), 7),
        frameon=False,
        fontsize=9,
    )
    return figure


def learning_curves(results: Results) -> Figure | None:
    curves = results.get("curves", {})
    hidden = ("ppo/loss", "ppo/kl", "model/blind", "model/prediction")
    names = sorted(
        {name for own in curves.values() for name in own if not name.startswith("reward/")}
        - set(hidden),
        key=lambda n: (n[0] != "p", n),
    )
    if not names:
        return None
    figure, axes = panels(len(names), columns=5, height=1.9)
    for axis, name in zip(axes, names, strict=True):
        for method, own in curves.items():
            axis.plot(
                np.array(own.get(name, []), float),
                color=COLOURS.get(method),
                label=method,
                linewidth=1,
            )
        axis.set_title(label(name).replace("/", ": "), fontsize=9)
    return with_legend(figure)


def error_by_channel(results: Results) -> Figure | None:
    if "prediction" not in results:
        return None
    groups, parts = np.array([name.split(" ", 1) for name in results["channels"]]).T
    figure, axes = panels(len(set(groups)), columns=2, height=3.0)
    for axis, group in zip(axes, dict.fromkeys(groups), strict=True):
        places, width = np.arange((groups == group).sum()), 0.8 / len(results["prediction"])
        for i, (method, entry) in enumerate(results["prediction"].items()):
            errors = np.array(entry["rmse_by_channel"], float)[groups == group]
            axis.bar(
                places - 0.4 + (i + 0.5) * width,
                errors,
                width,
                color=COLOURS.get(method),
                label=method,
            )
        labels = [part.removesuffix("_joint") for part in parts[groups == group]]
        axis.set_xticks(
            places, labels, rotation=60 if len(places) > 3 else 0, ha="right", parse_math=False
        )
        axis.set_title(f"{label(group)}, {UNITS[group]}", fontsize=10)
    return with_legend(figure)


def logged_motion(results: Results) -> Figure | None:
    if not (motion := results.get("motion")):
        return None
    figure, axes = panels(len(motion["channels"]), columns=2, height=2.2, width=8.0)
    for axis, (title, traces) in zip(axes, motion["channels"].items(), strict=True):
        for kind, values in traces.items():
            steps = np.arange(len(values))
            length = len(values) if kind == "logged" else motion["restart"]
            parts = (_seconds(results, steps + 1), np.array(values, float))
            time, trace = (x.reshape(-1, length).T for x in parts)
            axis.plot(time, trace, color=COLOURS[kind], linewidth=1.2)[0].set_label(kind)
        axis.set_title(title, fontsize=10, parse_math=False)
        axis.set_xlabel("time, s", fontsize=8)
    return with_legend(figure)


def simulator_traces(results: Results) -> Figure | None:
    return _traces(results, results["traces"]["fidelity"]) if "traces" in results else None


def before_and_after(results: Results) -> Figure | None:
    if "traces" not in results:
        return None
    unadapted = results["traces"]["fidelity"]
    before = list(unadapted.values())[-1]  # in the target, or else in the corrected simulator
    return _traces(results, {"no_adaptation": before} | results["traces"]["tuned"])


def along_the_clip(results: Results) -> Figure | None:
    trials = results.get("trials", {})
    if "along" not in trials.get("before", {}).get("nominal", {}):
        return None
    curves = {"no_adaptation": trials["before"], "fine-tuned": trials["after"]}
    names = list(trials["before"]["nominal"]["along"])
    figure, axes = panels(len(names), columns=1, height=2.0)
    for axis, name in zip(axes, names, strict=True):
        for kind, scores in curves.items():
            errors = np.array(scores["nominal"]["along"][name], float)
            edges = np.linspace(0, scores["nominal"]["lasts"], len(errors) + 1)
            axis.stairs(errors, edges, baseline=None, color=COLOURS[kind], label=kind)
        axis.set_ylabel(label(name), fontsize=9)
        axis.set_ylim(0)
    axes[-1].set_xlabel("time in the clip, s")
    return with_legend(figure)


def rollouts(results: Results) -> Figure | None:
    if "mean_state_mse" not in results:
        return None
    figure, (error, diverged) = panels(2, height=3.4)
    steps = _seconds(results, np.arange(len(results["mean_state_mse"])) + 1)
    error.plot(steps, results["mean_state_mse"], "k:", label="mean state")
    for method, entry in results["prediction"].items():
        if "rollout" in entry:
            error.plot(steps, entry["rollout"]["mse"], color=COLOURS.get(method), label=method)
            diverged.plot(
                steps, 100 * np.array(entry["rollout"]["diverged"]), color=COLOURS.get(method)
            )
    error.set(xlabel="time, s", ylabel="MSE", yscale="log")
    diverged.set(xlabel="time, s", ylabel="diverged, %")
    return with_legend(figure)


def codes(results: Results) -> Figure | None:
    if "umap" not in results.get("latent", {}):
        return None
    figure, (axis,) = panels(1, height=4.5, width=6.0)
    for kind, points in results["latent"]["umap"].items():
        x, y = np.transpose(points)
        axis.scatter(x, y, s=7, alpha=0.6, color=COLOURS[kind], label=kind, linewidths=0)
    axis.set_axis_off()
    return with_legend(figure)


def gap_by_horizon(results: Results) -> Figure | None:
    gap = results.get("gap")
    if not gap or not gap["horizons_ms"]:
        return None
    figure, axes = panels(len(gap["rmse"]["raw_sim"]))
    for axis, group in zip(axes, gap["rmse"]["raw_sim"], strict=True):
        for method, errors in gap["rmse"].items():
            axis.plot(
                np.divide(gap["horizons_ms"], 1000),
                errors[group],
                "o-",
                color=COLOURS[method],
                label=method,
            )
        axis.set(xlabel="horizon, s", title=f"{label(group)}, {UNITS[group]}", ylim=(0, None))
    return with_legend(figure)


def _traces(results: Results, traces: dict[str, dict[str, list]]) -> Figure | None:
    first = next(iter(traces.values()))
    if not first:
        return None
    figure, axes = panels(len(first))
    for axis, name in zip(axes, first, strict=True):
        standing = {
            kind: np.array([row for row in trace[name] if None not in row])
            for kind, trace in traces.items()
        }
        longest = max(standing.values(), key=len)
        time = _seconds(results, np.arange(len(longest)))
        axis.plot(time, longest[:, 0], "k--", linewidth=1, label="command")
        for kind, rows in standing.items():
            (line,) = axis.plot(
                time[: len(rows)], rows[:, 1], color=COLOURS.get(kind), label=kind, linewidth=1
            )
            if len(rows) < len(first[name]):
                axis.plot(time[len(rows) - 1], rows[-1, 1], "x", color=line.get_color())
        axis.set(xlabel="time, s", title=name)
    return with_legend(figure)


def _seconds(results: Results, steps: Array) -> Array:
    return steps * results["control_dt"]


FIGURES: dict[str, tuple[str, Callable[[Results], Figure | None]]] = {
    draw.__name__: (title, draw)
    for title, draw in {
        "Before and after fine-tuning, in one environment (× is a fall)": before_and_after,
        "The error along the clip, before and after fine-tuning": along_the_clip,
        "Held-out logs, and each simulator under the same commands": logged_motion,
        "The original policy in each simulator, under the same commands": simulator_traces,
        "Root mean square error against the logs, by horizon": gap_by_horizon,
        "One-step root mean square error, by channel": error_by_channel,
        "Rollouts under the recorded actions": rollouts,
        "The codes, in UMAP's two dimensions": codes,
        "Learning curves, by iteration of the loop": learning_curves,
    }.items()
}
