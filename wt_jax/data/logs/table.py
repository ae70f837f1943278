"""Tables of named columns, in text or NPZ, as signals."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from wt_jax.data.logs.columns import Names, Source, Sources
from wt_jax.data.logs.signals import CHUNK, Collector, Reading, Signal, changes, check_size
from wt_jax.data.logs.text import Rows, open_text
from wt_jax.data.store import open_npz
from wt_jax.types import Array, UserError

_REORDERING = 0.05  # s; a row stamped further back than this means that the clock started again
_UNIX_TIME = (1e9, 4e9)  # s, from 2001 to 2096


def read_text(path: Path, names: Names) -> Reading:
    with open_text(path, names.count) as table:
        if table is None:
            return Reading({})
        sources = names.find(table.header, path)
        time = sources.time.columns[0] if sources.time else None
        return _collect(table.chunks(_wanted(sources), time), sources, names, path)


def read_npz(path: Path, names: Names) -> Reading:
    """An array [T] is a column, and an array `q` [T, K] is the columns `q_0`, `q_1` and so on."""
    first = names.mapping.first_index
    with open_npz(path) as archive:
        # Other arrays stay unread: they may be large, or pickled.
        widths = {
            key: _width(archive, key, path)
            for key in archive
            if names.count([key, f"{key}_{first}"])
        }
        places = [(key, i) for key, width in widths.items() for i in range(width)]
        header = [key if widths[key] == 1 else f"{key}_{first + i}" for key, i in places]
        sources = names.find(header or list(archive), path)
        load, wanted = functools.lru_cache(1)(archive.__getitem__), {}
        for index in _wanted(sources):
            key, i = places[index]
            precision = float if sources.time and index in sources.time.columns else np.float32
            wanted[index] = load(key).reshape(-1, widths[key])[:, i].astype(precision)
        load.cache_clear()
    if len(lengths := {len(column): header[index] for index, column in wanted.items()}) > 1:
        raise UserError(
            f"{path} has arrays of different lengths: {', '.join(f'{name} {n}' for n, name in lengths.items())}. "
            "Save series on different clocks in separate files, such as run_state.npz and run_cmd.npz."
        )
    return _collect(_chunks(wanted, max(lengths)), sources, names, path)


def _width(archive: Array, key: str, path: Path) -> int:
    """How many columns an array has, from its header alone."""
    with archive.zip.open(f"{key}.npy") as file:
        major, _ = np.lib.format.read_magic(file)
        read = (
            np.lib.format.read_array_header_1_0
            if major == 1
            else np.lib.format.read_array_header_2_0
        )
        shape, _, kind = read(file)
    if len(shape) not in (1, 2) or kind.kind not in "fiu":
        raise UserError(
            f"{path}: '{key}' is {kind} with the shape {shape}. "
            "Save it as plain numbers, a row for each sample; nothing is unpickled."
        )
    check_size(path, shape[0])
    if len(shape) == 2 and shape[1] > max(shape[0], 100):
        raise UserError(
            f"{path}: '{key}' has the shape {shape}. Transpose it to a row for each sample."
        )
    return shape[1] if len(shape) == 2 else 1


def _chunks(columns: Rows, length: int) -> Iterator[Rows]:
    """Frees `columns` when it has given them all."""
    for start in range(0, length, CHUNK):
        yield {index: column[start : start + CHUNK].copy() for index, column in columns.items()}
    columns.clear()


def _wanted(sources: Sources) -> list[int]:
    return sorted(
        {
            i
            for source in (sources.time, *sources.quantities.values())
            if source
            for i in source.columns
        }
    )


def _collect(chunks: Iterable[Rows], sources: Sources, names: Names, path: Path) -> Reading:
    collector, stamps, count, incomplete = Collector(), [], 0, 0
    for chunk in chunks:
        rows = count + np.arange(len(next(iter(chunk.values()))))
        count += len(rows)
        stamps.append(chunk[sources.time.columns[0]] if sources.time else rows)
        flawed = ~np.isfinite(stamps[-1])
        for quantity, source in sources.quantities.items():
            values = np.stack([chunk[i] for i in source.columns], -1) * source.factors
            collector.add(quantity, rows, values)
            flawed |= ~np.isnan(values).all(-1) & ~np.isfinite(values).all(-1)
        incomplete += int(flawed.sum())
    if not count:
        return Reading({})
    time = _seconds(np.concatenate(stamps).astype(float), sources.time, path) / (
        names.mapping.rate or 1
    )
    signals = collector.finish()
    for needed in ("q", "target" if "target" in sources.quantities else "action"):
        if needed in sources.quantities and needed not in signals:
            raise UserError(
                f"{path} has no row with a value for every joint's {needed}. Look for an empty column."
            )
    for quantity, (rows, values) in signals.items():
        signals[quantity] = _in_order(Signal(time[rows], values), path)
    if "q" in signals:
        _check_resolution(signals["q"], path)
    return Reading(
        {quantity: signal for quantity, signal in signals.items() if len(signal.time)}, incomplete
    )


def _seconds(stamps: Array, source: Source | None, path: Path) -> Array:
    if source is None:
        return stamps
    if not np.isfinite(stamps).any():
        raise UserError(
            f"{path} has an empty time column. Fill it, or give a rate in a mapping file."
        )
    if np.isfinite(source.factors[0]):
        return stamps * source.factors[0]
    usual = np.nanmedian(stamps)
    return stamps / next(
        (scale for scale in (1e3, 1e6, 1e9) if _UNIX_TIME[0] < usual / scale < _UNIX_TIME[1]), 1.0
    )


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
