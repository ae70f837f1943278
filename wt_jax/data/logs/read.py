"""Logs in, transitions and a report out."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.data.logs import limits
from wt_jax.data.logs.coverage import STICK_RANGES, command_coverage
from wt_jax.data.logs.files import LogFiles, find_logs, printable
from wt_jax.data.logs.importer import Importer
from wt_jax.data.logs.report import ImportReport, RecordingReport
from wt_jax.data.logs.resample import Imported
from wt_jax.data.logs.signals import UnreadableLog
from wt_jax.data.sensors import BaseEstimator, SensorRun, with_base
from wt_jax.files import digest
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.types import PolicySpec, Transitions, UserError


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
    A logger's mistakes are mended where the data prove how, and else their recording is left out.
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
    policies: Sequence[Policy] = (),
) -> Logs:
    """As `read_logs`, with the sensors' readings in the place of an estimate from them.

    `policies` are those that may have made the logs. Each recording is checked against them, and
    read with its author's description in the place of `spec`. Where a log cannot tell, that is
    the first one's.
    """
    importer = Importer(robot, spec, fall_tilt, policies)
    spec = spec or importer.specs[0]
    try:
        logs = _gather(find_logs(paths, importer.mapping, mapping), importer)
    except UserError as error:
        error.args = (printable(str(error)),)
        raise
    if not robot.layout.floating or (spec and spec.clip):
        return logs
    if command_ranges is None:
        command_ranges = (spec and spec.command_ranges) or STICK_RANGES
    coverage = command_coverage(logs.transitions.goal, command_ranges, robot.control_dt)
    return logs._replace(report=dataclasses.replace(logs.report, coverage=coverage))


def _gather(logs: list[LogFiles], importer: Importer) -> Logs:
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


def _unless_unreadable(log: LogFiles, importer: Importer, alone: bool) -> Iterator[Imported]:
    """Among other logs, one that cannot be read is skipped and named."""
    try:
        yield from importer.recordings(log)
    except UnreadableLog as error:
        if alone:
            raise
        warning = printable(str(error)).rstrip(".")
        yield Imported(None, RecordingReport(log.name, warnings=(warning,)))
