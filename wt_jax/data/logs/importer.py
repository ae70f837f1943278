"""The recordings in one log, each read as its own author made it."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from wt_jax.data.logs.authors import as_its_author_made_it, stored_author
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.files import LogFiles, format_to_read, holds_commands, printable
from wt_jax.data.logs.mapping import LogMapping, load_mapping
from wt_jax.data.logs.recording import Recording
from wt_jax.data.logs.report import KEPT, RecordingReport, StepSpan
from wt_jax.data.logs.resample import Imported, describe, prepare
from wt_jax.data.logs.signals import AUXILIARY, LogContents
from wt_jax.data.store import holds_transitions, load_transitions
from wt_jax.files import digest
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, PolicySpec, Transitions, UserError, take


class Importer:
    def __init__(
        self, robot: Robot, spec: PolicySpec | None, fall_tilt: float, policies: Sequence[Policy]
    ) -> None:
        self.robot = robot
        self.specs: list[PolicySpec | None] = [p.agent.spec for p in policies] or [spec]
        self._policies = policies
        self._actors: list[Actor | None] = [p.agent.to_actor(p.weights) for p in policies] or [None]
        self._clips = [
            actor and actor.spec.clip and actor.spec.clip.frames for actor in self._actors
        ]
        self._fall_tilt = fall_tilt
        self.mapping = functools.cache(self._load_mapping)

    def recordings(self, log: LogFiles) -> Iterator[Imported]:
        files = [file for file in log.files if not file.is_file() or file.stat().st_size]
        if len(files) == 1 and files[0].suffix.lower() == ".npz" and holds_transitions(files[0]):
            yield from self._stored(files[0], log.name)
            return
        names = [
            ColumnNames(self.robot, spec, self.mapping(log.mapping, index))
            for index, spec in enumerate(self.specs)
        ]
        # A policy's joint order may decide what a column means, so each order reads the log anew.
        orders = [spec and spec.joints for spec in self.specs]
        readers = {
            order: _read(files, log.name, own) for order, own in zip(orders, names, strict=True)
        }
        for number, read in enumerate(zip(*readers.values(), strict=True)):
            by_order = dict(zip(readers, read, strict=True))
            name = f"{log.name}#{number}" if number else log.name
            yield self._imported([by_order[order] for order in orders], name, names)

    def _load_mapping(self, path: Path | None, policy: int = 0) -> LogMapping:
        return load_mapping(path, self.robot, self.specs[policy])

    def _imported(self, read: list[LogContents], name: str, names: list[ColumnNames]) -> Imported:
        """`read` and `names` have an entry for each policy."""
        contents = read[0]
        if contents.self_described:
            names = [dataclasses.replace(own, mapping=LogMapping()) for own in names]
        warnings = _reading_faults(contents, names[0].mapping)
        logged = digest(contents.signals)
        candidates = [
            prepare(own.signals, name, columns, self._fall_tilt, actor)
            for own, columns, actor in zip(read, names, self._actors, strict=True)
        ]
        for own in read:
            own.signals.clear()
        if isinstance(candidates[0], str):
            imported = Imported(None, RecordingReport(name, warnings=(candidates[0],)))
        else:
            imported = self._in_main_terms(as_its_author_made_it(cast(list[Recording], candidates)))
        topics = tuple(map(printable, contents.topics))
        report = dataclasses.replace(imported.report, topics=topics, digest=logged)
        notes = map(printable, contents.notes)
        return imported._replace(report=report.with_remarks(notes, map(printable, warnings)))

    def _in_main_terms(self, imported: Imported) -> Imported:
        """The goals of another task, or of another clip, mean nothing to the main policy."""
        transitions = imported.transitions
        if transitions is None or self._clips[imported.report.author] == self._clips[0]:
            return imported
        return imported._replace(transitions=transitions._replace(goal=transitions.goal * np.nan))

    def _stored(self, path: Path, name: str) -> Iterator[Imported]:
        stored = load_transitions(
            path, self.robot, along_clip=bool(self.specs[0] and self.specs[0].clip)
        )
        order = np.argsort(stored.recording, kind="stable")
        numbers, starts = np.unique(stored.recording[order], return_index=True)
        for number, rows in zip(numbers, np.split(order, starts[1:]), strict=False):
            yield self._stored_recording(take(stored, rows), f"{name}#{number}")

    def _stored_recording(self, part: Transitions, name: str) -> Imported:
        report = stored_author(self.robot, self._policies, part, name)
        if report.fault:
            return Imported(None, report)
        report = dataclasses.replace(report, timeline=_kept_spans(part.step))
        return Imported(part, describe(report, part, self.robot, self.specs[report.author]))


def _read(files: list[Path], name: str, names: ColumnNames) -> Iterator[LogContents]:
    parts = [format_to_read(file).read(file, names) for file in files]
    if len(parts) == 1:
        yield from parts[0]
    else:
        contents = [next(part) for part in parts]
        if sum("q" in part.signals for part in contents) > 1:
            contents = list(map(_as_commanded, files, contents))
        yield _joined(contents, name)


def _as_commanded(file: Path, part: LogContents) -> LogContents:
    """Beside a file of states, the positions in a file of commands are the targets."""
    if not (holds_commands(file) and part.signals.keys() == {"q"}):
        return part
    note = "the positions in the file of commands were read as the targets"
    return part._replace(signals={"target": part.signals["q"]}, notes=(note,))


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
            signals,
            joined.incomplete + part.incomplete,
            joined.blank + part.blank,
            notes=joined.notes + part.notes,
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
