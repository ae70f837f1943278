"""Tables of named columns, in text or NPZ, as signals."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wt_jax.data.logs.columns import Names, Source, Sources
from wt_jax.data.logs.signals import CHUNK, Collector, Signal, Signals, changes, check_size
from wt_jax.data.logs.text import Rows, open_text
from wt_jax.data.store import open_npz
from wt_jax.types import Array, UserError

_REORDERING = 0.05  # s; a row stamped further back than this means that the clock started again
_UNIX_TIME = (1e9, 4e9)  # s, from 2001 to 2096


def read_text(path: Path, names: Names) -> Signals:
    with open_text(path, names.count) as table:
        if table is None:
            return {}
        sources = names.find(table.header, path)
        time = sources.time.columns[0] if sources.time else None
        return _collect(table.chunks(_wanted(sources), time), sources, names, path)


def read_npz(path: Path, names: Names) -> Signals:
    """An array [T] is a column, and an array `q` [T, K] is the columns `q_0`, `q_1` and so on."""
    with open_npz(path) as archive:
        columns: list[tuple[str, Array]] = []
        for key in archive:
            # Other arrays stay unread: they may be large, or pickled.
            if names.count([key, f"{key}_{names.mapping.first_index}"]):
                columns += _split(key, archive[key], names.mapping.first_index, path)
        sources = names.find([name for name, _ in columns] or list(archive), path)
    wanted = {index: columns[index][1] for index in _wanted(sources)}
    if len(lengths := {len(column): columns[index][0] for index, column in wanted.items()}) > 1:
        raise UserError(
            f"{path} has arrays of different lengths: {', '.join(f'{name} {n}' for n, name in lengths.items())}. "
            "Save series on different clocks in separate files, such as run_state.npz and run_cmd.npz."
        )
    chunks = ({i: column[at : at + CHUNK] for i, column in wanted.items()} for at in range(0, max(lengths), CHUNK))
    return _collect(chunks, sources, names, path)


def _split(key: str, array: Array, first_index: int, path: Path) -> list[tuple[str, Array]]:
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise UserError(f"{path}: '{key}' is {array.dtype} {array.shape}. Save it as numbers, a row for each sample.")
    check_size(path, len(array))
    if array.ndim == 1 or array.shape[1] == 1:
        return [(key, array.ravel())]
    if array.shape[1] > max(len(array), 100):
        raise UserError(f"{path}: '{key}' has the shape {array.shape}. Transpose it to a row for each sample.")
    return [(f"{key}_{first_index + i}", column) for i, column in enumerate(array.T)]


def _wanted(sources: Sources) -> list[int]:
    return sorted({i for source in (sources.time, *sources.quantities.values()) if source for i in source.columns})


def _collect(chunks: Iterable[Rows], sources: Sources, names: Names, path: Path) -> Signals:
    collector, stamps, count = Collector(), [], 0
    for chunk in chunks:
        rows = count + np.arange(len(next(iter(chunk.values()))))
        count += len(rows)
        stamps.append(chunk[sources.time.columns[0]] if sources.time else rows / names.mapping.rate)
        for quantity, source in sources.quantities.items():
            collector.add(quantity, rows, np.stack([chunk[i] for i in source.columns], -1) * source.factors)
    if not count:
        return {}
    time = _seconds(np.concatenate(stamps).astype(float), sources.time, path)
    signals = collector.finish()
    for needed in ("q", "target" if "target" in sources.quantities else "action"):
        if needed in sources.quantities and needed not in signals:
            raise UserError(f"{path} has no row with a value for every joint's {needed}. Look for an empty column.")
    for quantity, (rows, values) in signals.items():
        signals[quantity] = _in_order(Signal(time[rows], values), path)
    if "q" in signals:
        _check_resolution(signals["q"], path)
    return {quantity: signal for quantity, signal in signals.items() if len(signal.time)}


def _seconds(stamps: Array, source: Source | None, path: Path) -> Array:
    if source is None:
        return stamps
    if not np.isfinite(stamps).any():
        raise UserError(f"{path} has an empty time column. Fill it, or give a rate in a mapping file.")
    if np.isfinite(source.factors[0]):
        return stamps * source.factors[0]
    usual = np.nanmedian(stamps)
    return stamps / next((scale for scale in (1e3, 1e6, 1e9) if _UNIX_TIME[0] < usual / scale < _UNIX_TIME[1]), 1.0)


def _in_order(signal: Signal, path: Path) -> Signal:
    if not (stamped := np.isfinite(signal.time)).all():
        signal = signal.rows(stamped)
    steps = np.diff(signal.time)
    if (steps >= 0).all():
        return signal
    if (steps <= 0).all():
        return signal.rows(slice(None, None, -1))
    if steps.min() < -_REORDERING:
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
