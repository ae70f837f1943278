"""Cells that hold a list, such as "[0.1, 0.2]". Each is read as that many numbered columns."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wt_jax.data.logs import limits
from wt_jax.data.logs.columns import split_unit
from wt_jax.data.logs.text_layout import TextLayout, cells_of
from wt_jax.types import UserError

_SAMPLED_ROWS = 50
_OPENING = ("[", "(")


class ListColumn(NamedTuple):
    place: int
    items: range  # the places of its numbered columns, after the table's own


def with_lists(
    layout: TextLayout, rows: list[str], first_index: int, path: Path
) -> tuple[list[str], list[ListColumn]]:
    """The header with a name for each item of a list, and those lists."""
    lengths: dict[int, int] = {}
    for row in rows[:_SAMPLED_ROWS]:
        for place, cell in enumerate(cells_of(row, layout.delimiter)[: len(layout.header)]):
            if cell.startswith(_OPENING) and (items := _items(cell)):
                lengths.setdefault(place, len(items))
    header = [*layout.header, ""] if lengths else layout.header  # the parser's spare column
    lists = []
    for place, length in lengths.items():
        limits.check_columns(path, len(header) + length)
        name, unit = split_unit(header[place])
        lists.append(ListColumn(place, range(len(header), len(header) + length)))
        numbers = range(first_index, first_index + length)
        header += [f"{name}_{number}" + f" ({unit})" * bool(unit) for number in numbers]
    return header, lists


def unpacked(cells: pd.Series, column: ListColumn, name: str, path: Path) -> pd.DataFrame:
    """`cells` are indexed by their line. An empty one gives empty items."""
    rows = [_items(cell) for cell in cells.astype(object).fillna("").astype(str)]
    length = len(column.items)
    for line, items in zip(cells.index, rows, strict=True):
        if len(items) not in (0, length):
            raise UserError(
                f"{path}, line {line}: the list in column '{name}' has {len(items)} values, "
                f"and the first has {length}. Correct or remove it."
            )
    filled = [items or [""] * length for items in rows]
    return pd.DataFrame(filled, cells.index, column.items, dtype=object)


def _items(cell: str) -> list[str]:
    return cell.strip("[]() ").replace(",", " ").split()
