"""What an import kept, dropped and doubted."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple, Self

from wt_jax.data.logs.coverage import CommandCoverage

KEPT = "kept"
LEFT_OUT = "left out"


class StepSpan(NamedTuple):
    """Control steps in a row that were kept, or dropped for one reason."""

    label: str
    start: int
    stop: int


@dataclasses.dataclass(frozen=True)
class RecordingReport:
    """Rates and falls are None for transitions that were imported before."""

    name: str
    kept: int = 0  # control steps
    dropped: tuple[tuple[str, int], ...] = ()  # (reason, control steps)
    row_rate: float | None = None  # Hz
    true_rate: float | None = None  # Hz, of rows that hold a new state
    repeats: float | None = None  # the share of rows that repeat the state before
    command_rate: float | None = None  # Hz, of changes in the targets
    aligned: bool = False  # whether the steps follow those changes
    gains_from: str | None = None
    unmeasured: tuple[str, ...] = ()  # groups of channels
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    falls: int | None = None
    timeline: tuple[StepSpan, ...] = ()
    topics: tuple[str, ...] = ()  # those read from a bag
    auxiliary: tuple[str, ...] = ()  # which of torque, accel and foot_force the log has
    checked: tuple[str, ...] = ()  # the relations between its signals that could be checked
    mended: tuple[str, ...] = ()  # the logger's mistakes that were undone
    fault: str | None = None  # why the whole recording was left out
    author: int = 0  # which of the given policies made it; the first, if the log cannot tell
    digest: str = dataclasses.field(default="", compare=False)  # of every channel as it was read

    def with_remarks(self, notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> Self:
        return dataclasses.replace(
            self, notes=(*self.notes, *notes), warnings=(*self.warnings, *warnings)
        )

    def summary(self) -> str:
        parts = [f"kept {self.kept} steps"]
        if self.dropped:
            parts.append("dropped " + ", ".join(f"{n} ({reason})" for reason, n in self.dropped))
        if self.falls:
            parts.append(_counted(self.falls, "fall"))
        if self.row_rate is not None:
            parts.append(
                f"rows at {self.row_rate:.0f} Hz, {self.repeats:.1%} repeats, "
                f"true rate {self.true_rate:.0f} Hz"
            )
        if self.command_rate is not None:
            parts.append(
                f"targets change at {self.command_rate:.0f} Hz" + ", aligned" * self.aligned
            )
        if self.gains_from:
            parts.append(f"gains from {self.gains_from}")
        return "; ".join(parts)


@dataclasses.dataclass(frozen=True)
class ImportReport:
    recordings: tuple[RecordingReport, ...]  # indexed by `Transitions.recording`
    skipped: tuple[RecordingReport, ...]  # logs that gave no transition
    control_dt: float
    coverage: tuple[CommandCoverage, ...] = ()  # empty if the velocity command is unknown

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(recording.name for recording in self.recordings)

    @property
    def kept(self) -> int:
        return sum(recording.kept for recording in self.recordings)

    @property
    def left_out(self) -> tuple[RecordingReport, ...]:
        """The skipped logs that contradict themselves."""
        return tuple(recording for recording in self.skipped if recording.fault)

    @property
    def falls(self) -> int | None:
        """None if no log could show a fall."""
        counts = [
            each.falls for each in (*self.recordings, *self.skipped) if each.falls is not None
        ]
        return sum(counts) if counts else None

    def lines(self) -> list[str]:
        seconds = self.kept * self.control_dt
        recordings = _counted(len(self.recordings), "recording")
        lines = [f"{self.kept} transitions ({seconds:.1f} s) from {recordings}"]
        lines += [f"  {each.name}: {each.summary()}" for each in self.recordings]
        for each in self.skipped:
            outcome = LEFT_OUT if each.fault else f"skipped; {each.summary()}"
            lines.append(f"  {each.name}: {outcome}")
        if self.falls is not None:
            lines.append(f"Falls: {self.falls}.")
        if self.coverage:
            shares = (
                f"{each.name} {each.share:.0%} of {each.low:g} to {each.high:g} {each.unit}"
                for each in self.coverage
            )
            lines.append(f"Commands covered: {'; '.join(shares)}.")
        return lines + self._remarks()

    def _remarks(self) -> list[str]:
        """Each note and warning once, with the logs that it is about."""
        every = (*self.recordings, *self.skipped)
        about: dict[str, list[str]] = {}
        for recording in every:
            for note in _notes(recording):
                about.setdefault(f"Note: {note}", []).append(recording.name)
        for recording in every:
            for warning in recording.warnings:
                about.setdefault(f"Warning: {warning}", []).append(recording.name)
        for recording in every:
            for mistake in recording.mended:
                about.setdefault(f"Mended: {mistake}", []).append(recording.name)
        for recording in self.left_out:
            about.setdefault(f"Left out: {recording.fault}", []).append(recording.name)
        return [
            f"{remark} ({'all logs' if len(names) == len(every) > 1 else ', '.join(names)})."
            for remark, names in about.items()
        ]


def _notes(recording: RecordingReport) -> list[str]:
    lists = {
        "topics read": recording.topics,
        "also logged": recording.auxiliary,
        "not measured": recording.unmeasured,
    }
    listed = [f"{label}: {', '.join(items)}" for label, items in lists.items() if items]
    return [*listed, *recording.notes]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
