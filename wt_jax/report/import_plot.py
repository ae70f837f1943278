"""A picture of an import: what was kept of each recording, and the commands that it covers."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from wt_jax.data.logs.coverage import LEAST_SECONDS, CommandCoverage
from wt_jax.data.logs.report import KEPT, LEFT_OUT, ImportReport, RecordingReport
from wt_jax.files import staged

_COLOURS = {
    KEPT: "#0072b2",
    LEFT_OUT: "#e69f00",
    "gap": "#000000",
    "no command": "#dddddd",
    "two publishers": "#cc79a7",
    "torque control": "#009e73",
    "motors off": "#999999",
    "stand-up": "#f0e442",
    "fall": "#d55e00",
    "no previous command": "#56b4e9",
    "outside the clip": "#882255",
}
_MOST_ROWS = 60
_LONGEST_NAME = 40


def save_import_plot(path: Path, report: ImportReport) -> None:
    """Writes a PNG, atomically."""
    with staged(path) as draft:
        import_figure(report).savefig(draft, format="png", dpi=110)


def import_figure(report: ImportReport) -> Figure:
    recordings = [each for each in (*report.recordings, *report.skipped) if each.timeline]
    shown = recordings[:_MOST_ROWS]
    heights = [1.4 + 0.22 * len(shown)] + [2.0] * bool(report.coverage)
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    timeline = rows[0].add_subplot()
    _draw_timeline(timeline, shown, report.control_dt)
    title = f"Kept {report.kept * report.control_dt:.1f} s"
    if report.falls is not None:
        title += f"; falls: {report.falls}"
    if len(shown) < len(recordings):
        title += f"; the first {len(shown)} of {len(recordings)} recordings are shown"
    timeline.set_title(title, loc="left", fontsize=10)
    for place, coverage in enumerate(report.coverage, 1):
        _draw_coverage(rows[1].add_subplot(1, len(report.coverage), place), coverage)
    for axis in figure.axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=8)
    return figure


def _draw_timeline(axis: Axes, recordings: list[RecordingReport], dt: float) -> None:
    seen = {span.label for recording in recordings for span in recording.timeline}
    labels = [label for label in _COLOURS if label in seen]
    for row, recording in enumerate(recordings):
        bars = [(span.start * dt, (span.stop - span.start) * dt) for span in recording.timeline]
        colours = [_COLOURS[span.label] for span in recording.timeline]
        axis.broken_barh(bars, (row - 0.4, 0.8), facecolors=colours)
    # File names are plain text, even with dollar signs in them.
    names = [_shortened(recording.name) for recording in recordings]
    axis.set_yticks(range(len(names)), names, parse_math=False)
    axis.set_ylim(len(names) - 0.5, -0.5)
    axis.set_xlim(left=0)
    axis.set_xlabel("time in the recording, s", fontsize=9)
    handles = [Patch(color=_COLOURS[label], label=label) for label in labels]
    axis.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)


def _draw_coverage(axis: Axes, coverage: CommandCoverage) -> None:
    edges = np.linspace(coverage.low, coverage.high, len(coverage.seconds) + 1)
    width = 0.92 * (edges[1] - edges[0])
    axis.bar((edges[1:] + edges[:-1]) / 2, coverage.seconds, width, color=_COLOURS[KEPT])
    axis.axhline(LEAST_SECONDS, color="#999999", linewidth=0.8, linestyle=":")
    axis.set_xlim(coverage.low, coverage.high)
    axis.locator_params("x", nbins=4)
    axis.set_xlabel(f"{coverage.name} command, {coverage.unit}", fontsize=9)
    axis.set_ylabel("time kept, s", fontsize=9)
    axis.set_title(f"{coverage.share:.0%} of the range covered", loc="left", fontsize=9)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"
