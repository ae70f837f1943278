"""Logs in, transitions and a report out."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from wt_jax.data.logs.bag import read_bag
from wt_jax.data.logs.columns import Names
from wt_jax.data.logs.files import Log, find_logs, kind_of
from wt_jax.data.logs.mapping import load_mapping
from wt_jax.data.logs.report import ImportReport, RecordingReport
from wt_jax.data.logs.resample import Imported, describe, resample
from wt_jax.data.logs.signals import Reading, Signals
from wt_jax.data.logs.table import read_npz, read_text
from wt_jax.data.store import holds_transitions, load_transitions
from wt_jax.sim.robot import Robot
from wt_jax.types import PolicySpec, Transitions, UserError, take

MAX_TRANSITIONS = 2_000_000


def read_logs(
    paths: Sequence[Path],
    robot: Robot,
    spec: PolicySpec | None = None,
    mapping: Path | None = None,
    fall_tilt: float = 53.0,
) -> tuple[Transitions, ImportReport]:
    """The control steps in files, bags or folders of them, as NumPy arrays.

    `spec` is the policy that ran: it gives the meaning of raw actions, the joystick's range, and the gains of logs
    that have none. Steps on which the base leans more than `fall_tilt` degrees are dropped.
    """
    load = functools.cache(lambda path: load_mapping(path, robot, spec))
    parts: list[Transitions] = []
    kept: dict[bytes, RecordingReport] = {}
    skipped = []
    for log in find_logs(paths, load, mapping):
        for transitions, report in _import(log, robot, spec, fall_tilt):
            if transitions is None:
                skipped.append(report)
            elif (
                mark := _fingerprint(transitions)
            ) in kept:  # a copy would leak into the held-out recordings
                skipped.append(
                    RecordingReport(
                        report.name, warnings=(f"the log is a copy of {kept[mark].name}",)
                    )
                )
            else:
                parts.append(
                    transitions._replace(recording=np.full(report.kept, len(parts), np.int32))
                )
                kept[mark] = report
        if sum(report.kept for report in kept.values()) > MAX_TRANSITIONS:
            raise UserError(
                f"At {log.name} the logs pass the limit of {MAX_TRANSITIONS:,} transitions. Give fewer."
            )
    summary = ImportReport(tuple(kept.values()), tuple(skipped), robot.control_dt)
    if not parts:
        raise UserError(
            "\n".join(
                ["The logs hold no usable step. Check them against this:", *summary.lines()[1:]]
            )
        )
    return parts[0] if len(parts) == 1 else jax.tree.map(
        lambda *rows: np.concatenate(rows), *parts
    ), summary


def _import(
    log: Log, robot: Robot, spec: PolicySpec | None, fall_tilt: float
) -> Iterator[Imported]:
    first = log.files[0]
    if (
        len(log.files) == 1
        and kind_of(first) == "npz"
        and _has_bytes(first)
        and holds_transitions(first)
    ):
        stored = load_transitions(first, robot)
        for number in np.unique(stored.recording):
            part = take(stored, stored.recording == number)
            yield part, describe(RecordingReport(f"{log.name}#{number}"), part, robot, spec)
    else:
        yield _import_recording(log, Names(robot, spec, log.mapping), fall_tilt)


def _import_recording(log: Log, names: Names, fall_tilt: float) -> Imported:
    signals, incomplete = _read_parts(log, names)
    warnings = [
        f"broken or partly empty rows, whose faulty values were left out: {incomplete}"
    ] * bool(incomplete)
    unfound = sorted(log.mapping.columns.keys() - {"time", *signals}) if signals else []
    warnings += [
        f"the mapping has columns.{key}, but the log has no such values" for key in unfound
    ]
    transitions, report = resample(
        signals, log.name, names.robot, names.spec, log.mapping, fall_tilt
    )
    return transitions, dataclasses.replace(report, warnings=(*report.warnings, *warnings))


def _read_parts(log: Log, names: Names) -> Reading:
    signals: Signals = {}
    incomplete = 0
    for file in filter(_has_bytes, log.files):
        if kind_of(file) == "bag":
            part = Reading(read_bag(file, names.robot))
        else:
            part = read_npz(file, names) if kind_of(file) == "npz" else read_text(file, names)
        if twice := sorted(part.signals.keys() & signals.keys()):
            raise UserError(
                f"By their names, {log.name} are parts of one recording, but more than one has {twice[0]}. "
                "Rename them if they are separate runs, or name each quantity's columns differently."
            )
        signals |= part.signals
        incomplete += part.incomplete
    return Reading(signals, incomplete)


def _has_bytes(path: Path) -> bool:
    return not path.is_file() or path.stat().st_size > 0


def _fingerprint(transitions: Transitions) -> bytes:
    digest = hashlib.sha256()
    for array in (transitions.obs, *transitions.command):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
