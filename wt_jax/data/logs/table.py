"""The columns of a table, whatever its file, as signals."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wt_jax.data.logs.columns import ColumnNames, ColumnSource, ColumnSources
from wt_jax.data.logs.signals import (
    AUXILIARY,
    REORDERING,
    LogContents,
    Signal,
    SignalBuffer,
    Signals,
    are_numbers,
    changes,
    usual_interval,
)
from wt_jax.types import Array, UserError

Rows = dict[int, Array]  # by the column's place in the header

_UNIX_TIME = (1e9, 4e9)  # s, from 2001 to 2096
_INTERVALS = (9e-4, 0.2)  # s between the rows of a usual log


def collect(
    chunks: Iterable[Rows], sources: ColumnSources, names: ColumnNames, path: Path
) -> LogContents:
    buffer = SignalBuffer()
    stamps = []
    count = 0
    incomplete = 0
    for chunk in chunks:
        rows = count + np.arange(len(next(iter(chunk.values()))))
        count += len(rows)
        stamps.append(chunk[sources.time.columns[0]] if sources.time else rows)
        incomplete += _add_rows(buffer, chunk, rows, stamps[-1], sources)
    if not count:
        return LogContents({})
    time = _seconds(np.concatenate(stamps).astype(float), sources.time, path)
    time /= names.mapping.rate or 1
    signals = buffer.finish()
    _check_filled(signals, sources, path)
    blank = tuple(key for key in sources.quantities if key not in (*signals, *AUXILIARY))
    for quantity, (rows, values) in signals.items():
        signals[quantity] = _in_order(Signal(time[rows.astype(int)], values), path)
    if "q" in signals:
        _check_resolution(signals["q"], path)
    signals = {quantity: signal for quantity, signal in signals.items() if len(signal.time)}
    return LogContents(signals, incomplete, blank)


def _add_rows(
    buffer: SignalBuffer, chunk: Rows, rows: Array, stamps: Array, sources: ColumnSources
) -> int:
    """Gives the number of rows that lack their time, or part of a quantity."""
    flawed = np.zeros(len(rows), bool)
    for quantity, source in sources.quantities.items():
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.stack([chunk[i] for i in source.columns], -1) * source.factors
        buffer.add(quantity, rows, values)
        if quantity not in AUXILIARY:
            whole = are_numbers(quantity, values) & np.isfinite(stamps)
            flawed |= ~np.isnan(values).all(-1) & ~whole
    return int(flawed.sum())


def _check_filled(signals: Signals, sources: ColumnSources, path: Path) -> None:
    for needed in ("q", "target" if "target" in sources.quantities else "action"):
        if needed in sources.quantities and needed not in signals:
            raise UserError(
                f"{path} has no row with a value for every joint's {needed}. "
                "Look for an empty column."
            )


def _seconds(stamps: Array, source: ColumnSource | None, path: Path) -> Array:
    if source is None:
        return stamps
    stamps[~(np.abs(stamps) < 1e30)] = np.nan
    if np.isnan(stamps).all():
        raise UserError(
            f"{path} has an empty time column. Fill it, or give a rate in a mapping file."
        )
    if np.isfinite(source.factors[0]):
        return stamps * source.factors[0]
    usual = np.nanmedian(stamps)
    scales = (scale for scale in (1e3, 1e6, 1e9) if _UNIX_TIME[0] < usual / scale < _UNIX_TIME[1])
    return stamps / (next(scales, None) or _scale_by_interval(stamps))


def _scale_by_interval(stamps: Array) -> float:
    """Not milliseconds: a count of the rows would pass for those."""
    interval = usual_interval(np.unique(stamps[np.isfinite(stamps)]))
    fitting = (scale for scale in (1e6, 1e9) if _INTERVALS[0] < interval / scale < _INTERVALS[1])
    return next(fitting, 1.0)


def _in_order(signal: Signal, path: Path) -> Signal:
    if not (stamped := np.isfinite(signal.time)).all():
        signal = signal.rows(stamped)
    steps = np.diff(signal.time)
    if (steps >= 0).all():
        return signal
    if (steps <= 0).all():
        return signal.rows(slice(None, None, -1))
    if steps.min() < -REORDERING:
        before, after = signal.time[steps.argmin() :][:2]
        raise UserError(
            f"In {path} time runs backwards, from {before:.3f} to {after:.3f} s. "
            "Save each run as a file of its own, with its rows in the order of time."
        )
    return signal.rows(np.argsort(signal.time, kind="stable"))


def _check_resolution(q: Signal, path: Path) -> None:
    clashes = (np.diff(q.time) == 0) & changes(q.values)[1:]
    if clashes.sum() > 0.2 * len(q.time):
        raise UserError(
            f"In {path}, {clashes.mean():.0%} of the rows have the time of the row before. "
            "Save the time with more digits, or give a rate in a mapping file."
        )
