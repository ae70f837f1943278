"""Logs in, transitions and a report out."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.data.logs import limits
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.coverage import STICK_RANGES, command_coverage
from wt_jax.data.logs.files import LogFiles, find_logs, format_to_read, printable
from wt_jax.data.logs.mapping import LogMapping, load_mapping
from wt_jax.data.logs.report import KEPT, ImportReport, RecordingReport, StepSpan
from wt_jax.data.logs.resample import Imported, describe, resample
from wt_jax.data.logs.signals import AUXILIARY, LogContents, UnreadableLog
from wt_jax.data.sensors import BaseEstimator, SensorRun, with_base
from wt_jax.data.store import holds_transitions, load_transitions
from wt_jax.files import digest
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, PolicySpec, Transitions, UserError, take


class Logs(NamedTuple):
    transitions: Transitions  # as the robot's sensors gave them
    report: ImportReport
    sensors: list[SensorRun]  # of a walker with an accelerometer


def read_logs(
    paths: Sequence[Path],
    robot: Robot,
    spec: PolicySpec | None = None,
    mapping: Path | None = None,
    fall_tilt: float = 53.0,
    *,
    command_ranges: Sequence[Sequence[float]] | None = None,
    base_estimator: BaseEstimator | None = None,
) -> tuple[Transitions, ImportReport]:
    """The control steps in files, bags or folders of them, as NumPy arrays.

    `spec` is the policy that ran: it gives the meaning of raw actions, the joystick's range, and
    the gains of logs that have none. Steps on which the base leans more than `fall_tilt` degrees
    are dropped. Coverage is of `command_ranges`, or else the policy's, or else a stick's travel.
    `base_estimator` fills in the base's velocity and height, which stay marked as not measured.
    """
    data, report, sensors = read_recordings(paths, robot, spec, mapping, fall_tilt, command_ranges)
    return with_base(
        robot.layout, data, sensors, base_estimator
    ) if base_estimator else data, report


def read_recordings(
    paths: Sequence[Path],
    robot: Robot,
    spec: PolicySpec | None,
    mapping: Path | None,
    fall_tilt: float,
    command_ranges: Sequence[Sequence[float]] | None = None,
) -> Logs:
    """As `read_logs`, with the sensors' readings in the place of an estimate from them."""
    load = functools.cache(lambda path: load_mapping(path, robot, spec))
    try:
        logs = _gather(find_logs(paths, load, mapping), _Importer(robot, spec, fall_tilt))
    except UserError as error:
        error.args = (printable(str(error)),)
        raise
    if not robot.layout.floating:
        return logs
    if command_ranges is None:
        command_ranges = (spec and spec.command_ranges) or STICK_RANGES
    coverage = command_coverage(logs.transitions.goal, command_ranges, robot.control_dt)
    return logs._replace(report=dataclasses.replace(logs.report, coverage=coverage))


@dataclasses.dataclass(frozen=True)
class _Importer:
    robot: Robot
    spec: PolicySpec | None
    fall_tilt: float

    def recordings(self, log: LogFiles) -> Iterator[Imported]:
        files = [file for file in log.files if not file.is_file() or file.stat().st_size]
        if len(files) == 1 and files[0].suffix.lower() == ".npz" and holds_transitions(files[0]):
            yield from self._stored(files[0], log.name)
            return
        names = ColumnNames(self.robot, self.spec, log.mapping)
        parts = [format_to_read(file).read(file, names) for file in files]
        if len(parts) != 1:
            yield self._imported(_joined([next(part) for part in parts], log.name), log.name, names)
            return
        for number, contents in enumerate(parts[0]):
            yield self._imported(contents, f"{log.name}#{number}" if number else log.name, names)

    def _stored(self, path: Path, name: str) -> Iterator[Imported]:
        stored = load_transitions(path, self.robot)
        order = np.argsort(stored.recording, kind="stable")
        numbers, starts = np.unique(stored.recording[order], return_index=True)
        for number, rows in zip(numbers, np.split(order, starts[1:]), strict=False):
            part = take(stored, rows)
            report = RecordingReport(f"{name}#{number}", timeline=_kept_spans(part.step))
            yield Imported(part, describe(report, part, self.robot, self.spec))

    def _imported(self, contents: LogContents, name: str, names: ColumnNames) -> Imported:
        if contents.self_described:
            names = dataclasses.replace(names, mapping=LogMapping())
        warnings = _reading_faults(contents, names.mapping)
        logged = digest(contents.signals)
        transitions, report, sensors = resample(contents.signals, name, names, self.fall_tilt)
        topics = tuple(map(printable, contents.topics))
        report = dataclasses.replace(report, topics=topics, digest=logged)
        notes = map(printable, contents.notes)
        return Imported(transitions, report.with_remarks(notes, map(printable, warnings)), sensors)


def _gather(logs: list[LogFiles], importer: _Importer) -> Logs:
    parts: list[Transitions] = []
    sensors: list[SensorRun] = []
    kept: dict[str, RecordingReport] = {}  # by fingerprint
    skipped = []
    for log in logs:
        for transitions, report, runs in _unless_unreadable(log, importer, alone=len(logs) == 1):
            if transitions is None:
                skipped.append(report)
            elif (mark := digest((transitions.obs, transitions.command))) in kept:
                # A copy would leak into the held-out recordings.
                warning = f"the log is a copy of {kept[mark].name}"
                skipped.append(RecordingReport(report.name, warnings=(warning,)))
            else:
                rows = sum(len(part.step) for part in parts)
                sensors += [run._replace(first_row=rows + run.first_row) for run in runs]
                number = np.full(report.kept, len(parts), np.int32)
                parts.append(transitions._replace(recording=number))
                kept[mark] = report
        if sum(report.kept for report in kept.values()) > limits.MAX_TRANSITIONS:
            raise UserError(
                f"At {log.name} the logs pass the limit of {limits.MAX_TRANSITIONS:,} "
                "transitions. Give fewer."
            )
    summary = ImportReport(tuple(kept.values()), tuple(skipped), importer.robot.control_dt)
    if not parts:
        headline = "The logs hold no usable step. Check them against this:"
        raise UserError("\n".join([headline, *summary.lines()[1:]]))
    if len(parts) == 1:
        return Logs(parts[0], summary, sensors)
    return Logs(jax.tree.map(lambda *rows: np.concatenate(rows), *parts), summary, sensors)


def _unless_unreadable(log: LogFiles, importer: _Importer, alone: bool) -> Iterator[Imported]:
    """Among other logs, one that cannot be read is skipped and named."""
    try:
        yield from importer.recordings(log)
    except UnreadableLog as error:
        if alone:
            raise
        warning = printable(str(error)).rstrip(".")
        yield Imported(None, RecordingReport(log.name, warnings=(warning,)))


def _joined(parts: list[LogContents], name: str) -> LogContents:
    joined = LogContents({})
    for part in parts:
        if twice := sorted((part.signals.keys() & joined.signals.keys()) - set(AUXILIARY)):
            raise UserError(
                f"By their names, {name} are parts of one recording, but more than one has "
                f"{twice[0]}. Rename them if they are separate runs, or name each quantity's "
                "columns differently."
            )
        signals = joined.signals | part.signals
        part.signals.clear()
        joined = LogContents(
            signals, joined.incomplete + part.incomplete, joined.blank + part.blank
        )
    return joined


def _reading_faults(contents: LogContents, mapping: LogMapping) -> list[str]:
    warnings = list(contents.warnings)
    if contents.incomplete:
        warnings.append(
            f"broken or partly empty rows, whose faulty values were left out: {contents.incomplete}"
        )
    if not contents.signals:
        return warnings
    for quantity in contents.blank:
        if quantity not in contents.signals:
            warnings.append(f"{quantity} is all NaN: it has columns, but every row lacks a value")
    for key in sorted(mapping.columns.keys() - {"time", *contents.signals, *contents.blank}):
        warnings.append(f"the mapping has columns.{key}, but the log has no such values")
    return warnings


def _kept_spans(step: Array) -> tuple[StepSpan, ...]:
    runs = np.split(step, 1 + np.flatnonzero(np.diff(step) != 1))
    return tuple(StepSpan(KEPT, int(run[0]), int(run[-1]) + 1) for run in runs)
