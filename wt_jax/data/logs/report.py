"""What an import kept, dropped and doubted."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class RecordingReport:
    name: str
    kept: int = 0  # control steps
    dropped: tuple[tuple[str, int], ...] = ()  # (reason, control steps)
    row_rate: float | None = (
        None  # Hz; like the next three, None for transitions that were imported before
    )
    true_rate: float | None = None  # Hz, of rows that hold a new state
    repeats: float | None = None  # the share of rows that repeat the state before
    command_rate: float | None = None  # Hz, of changes in the targets
    aligned: bool = False  # whether the steps follow those changes
    gains_from: str | None = None
    unmeasured: tuple[str, ...] = ()  # groups of channels
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def summary(self) -> str:
        parts = [f"kept {self.kept} steps"]
        if self.dropped:
            parts.append(
                "dropped " + ", ".join(f"{count} ({reason})" for reason, count in self.dropped)
            )
        if self.row_rate is not None:
            parts.append(
                f"rows at {self.row_rate:.0f} Hz, {self.repeats:.1%} repeats, true rate {self.true_rate:.0f} Hz"
            )
        if self.command_rate is not None:
            parts.append(
                f"targets change at {self.command_rate:.0f} Hz"
                + (", aligned" if self.aligned else "")
            )
        if self.gains_from:
            parts.append(f"gains from {self.gains_from}")
        return "; ".join(parts)


@dataclasses.dataclass(frozen=True)
class ImportReport:
    recordings: tuple[RecordingReport, ...]  # indexed by `Transitions.recording`
    skipped: tuple[RecordingReport, ...]  # logs that gave no transition
    control_dt: float

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(recording.name for recording in self.recordings)

    @property
    def kept(self) -> int:
        return sum(recording.kept for recording in self.recordings)

    def lines(self) -> list[str]:
        count = len(self.recordings)
        lines = [
            f"{self.kept} transitions ({self.kept * self.control_dt:.1f} s) from {count} recording{'s' * (count != 1)}"
        ]
        lines += [f"  {recording.name}: {recording.summary()}" for recording in self.recordings]
        lines += [
            f"  {recording.name}: skipped; {recording.summary()}" for recording in self.skipped
        ]
        return lines + self._remarks()

    def _remarks(self) -> list[str]:
        """Each note and warning once, with the logs that it is about."""
        every = (*self.recordings, *self.skipped)
        about: dict[str, list[str]] = {}
        for recording in every:
            unmeasured = (
                [f"not measured: {', '.join(recording.unmeasured)}"] if recording.unmeasured else []
            )
            notes = [f"Note: {note}" for note in (*unmeasured, *recording.notes)]
            for remark in (*notes, *(f"Warning: {warning}" for warning in recording.warnings)):
                about.setdefault(remark, []).append(recording.name)
        return [
            f"{remark} ({'all logs' if len(names) == len(every) > 1 else ', '.join(names)})."
            for remark, names in sorted(
                about.items(), key=lambda item: item[0].startswith("Warning")
            )
        ]
