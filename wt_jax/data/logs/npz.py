"""An NPZ as signals. An array [T] is a column, and an array `q` [T, K] is `q_0`, `q_1`, …"""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from wt_jax.data.arrays import ArrayHeader, header_in, open_npz
from wt_jax.data.logs import limits
from wt_jax.data.logs.columns import ColumnNames, ColumnSources
from wt_jax.data.logs.signals import AUXILIARY, CHUNK, LogContents
from wt_jax.data.logs.table import Rows, collect
from wt_jax.types import UserError


def read_npz(path: Path, names: ColumnNames) -> Iterator[LogContents]:
    first = names.mapping.first_index
    with open_npz(path) as archive:
        shapes = _known_shapes(archive, names, path)
        places = [(key, i) for key, (_, width) in shapes.items() for i in range(width)]
        limits.check_columns(path, len(places))
        header = [key if shapes[key][1] == 1 else f"{key}_{first + i}" for key, i in places]
        sources = names.find(header or list(archive), path, by_position=False)
        lengths = [shapes[key][0] for key, _ in places]
        length = _common_length(sources, lengths, header, path)
        fitting = {k: s for k, s in sources.quantities.items() if lengths[s.columns[0]] == length}
        sources = sources._replace(quantities=fitting)
        load = functools.lru_cache(1)(archive.__getitem__)
        columns = {}
        for index in sources.columns():
            key, i = places[index]
            precision = float if sources.time and index in sources.time.columns else np.float32
            with np.errstate(over="ignore", invalid="ignore"):
                columns[index] = load(key).reshape(shapes[key])[:, i].astype(precision)
        load.cache_clear()
    yield collect(_chunks(columns, length), sources, names, path)


def table_shape(header: ArrayHeader, name: str) -> tuple[int, int]:
    """The rows and columns of an array that can be a table."""
    shape = header.shape
    if len(shape) == 3 and shape[1] == 1:  # a simulator's batch of one robot
        shape = (shape[0], shape[2])
    if len(shape) not in (1, 2) or header.dtype.kind not in "fiu":
        raise UserError(
            f"{name} is {header.dtype} with the shape {shape}. "
            "Save it as plain numbers, a row for each sample; nothing is unpickled."
        )
    rows, columns = (*shape, 1)[:2]
    if columns > max(rows, 100):
        raise UserError(f"{name} has the shape {shape}. Transpose it to a row for each sample.")
    header.check_size(name)
    limits.check_rows(name, rows)
    limits.check_columns(name, columns)
    return rows, columns


def _known_shapes(archive: NpzFile, names: ColumnNames, path: Path) -> dict[str, tuple[int, int]]:
    """Other arrays stay unread: they may be large, or pickled."""
    limits.check_columns(path, len(archive))
    shapes = {}
    for key in archive:
        spelt = [key, f"{key}_{names.mapping.first_index}"]
        if not names.count(spelt):
            continue
        try:
            shapes[key] = table_shape(header_in(archive, key), f"{path}: '{key}'")
        except UserError:
            if names.count(spelt, binding=True):
                raise
    return shapes


def _common_length(
    sources: ColumnSources, lengths: list[int], header: list[str], path: Path
) -> int:
    """Only an auxiliary quantity may have another."""
    has_main = not set(sources.quantities) <= set(AUXILIARY)
    found = {lengths[index]: header[index] for index in sources.columns(auxiliary=not has_main)}
    if len(found) > 1:
        listing = ", ".join(f"{name} {length}" for length, name in found.items())
        raise UserError(
            f"{path} has arrays of different lengths: {listing}. Save series on different clocks "
            "in separate files, such as run_state.npz and run_cmd.npz."
        )
    return max(found)


def _chunks(columns: Rows, length: int) -> Iterator[Rows]:
    """Frees `columns` when it has given them all."""
    for start in range(0, length, CHUNK):
        yield {index: column[start : start + CHUNK].copy() for index, column in columns.items()}
    columns.clear()
