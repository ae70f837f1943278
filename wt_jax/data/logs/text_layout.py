"""Finds a text table's header, delimiter and decimal mark, from its first lines."""

import csv
import itertools
import re
from pathlib import Path
from typing import NamedTuple

from wt_jax.data.logs import limits
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.types import UserError

MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--")
_DELIMITERS = (",", ";", "\t", "|", " ")
_HEAD_LINES = 200
_HEAD_CHARACTERS = 400_000
_CANDIDATES = 50  # lines that may be the header
_NUMBER_START = re.compile(r"[-+−'.,]*\d")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_WORD = re.compile(r"[^\W\deE]")


class TextLayout(NamedTuple):
    header: list[str]  # empty cells if the table has no heading
    skip: int  # lines before the first row
    delimiter: str
    decimal: str


def find_layout(lines: list[str], names: ColumnNames, path: Path) -> TextLayout:
    """The header is the line with the most known names."""
    sizes = itertools.accumulate(map(len, lines[:_HEAD_LINES]))
    head = lines[: sum(size <= _HEAD_CHARACTERS for size in sizes)]
    if any("\0" in line for line in head[:2]):
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")

    def merit(place: tuple[int, str]) -> tuple[int, int]:
        cells = cells_of(head[place[0]], place[1])
        return names.count(cells), len(cells) * (place[1] != " ")

    worded = [number for number, line in enumerate(head) if _WORD.search(line)] or [0]
    number, delimiter = max(itertools.product(worded[:_CANDIDATES], _DELIMITERS), key=merit)
    header = cells_of(head[number], delimiter)
    _refuse_names_down_the_side(head, header, delimiter, names, path)
    layout = _without_heading(head, number, header, names, path)
    if layout is None:
        layout = _with_units(TextLayout(header, number + 1, delimiter, "."), head)
    limits.check_columns(path, len(layout.header))
    cells = [cell for line in head[layout.skip :] for cell in cells_of(line, layout.delimiter)]
    return layout._replace(
        decimal="," if _count_marks(cells, ",") > _count_marks(cells, ".") else "."
    )


def _refuse_names_down_the_side(
    head: list[str], header: list[str], delimiter: str, names: ColumnNames, path: Path
) -> None:
    side = [line.partition(delimiter)[0] for line in head]
    if names.count(list(filter(_WORD.search, side))) > max(2, names.count(header)):
        raise UserError(
            f"{path} looks transposed: its names are in the first column. "
            "Save it with the names in the first row, and a row for each sample."
        )


def _without_heading(
    head: list[str], header_line: int, header: list[str], names: ColumnNames, path: Path
) -> TextLayout | None:
    """The layout of a table that is only numbers; None if `header` heads it."""
    places = itertools.product(range(len(head[:_CANDIDATES])), _DELIMITERS)
    first = next((p for p in places if _are_numbers(cells_of(head[p[0]], p[1]))), None)
    if first is None:
        return None
    number, delimiter = first
    row = cells_of(head[number], delimiter)
    is_title = len(header) < len(row) and (names.mapping.by_position or not names.count(header))
    is_data = number <= header_line and (_are_numbers(header) or not names.count(header))
    if _are_column_numbers(row) or not (is_title or is_data):
        return None
    if names.mapping.by_position:
        return TextLayout([""] * len(row), number, delimiter, ".")
    rows = sum(bool(line.strip()) for line in head[number:])
    if len(row) > 2 * rows and (rows < _CANDIDATES or len(row) > 1000):
        raise UserError(
            f"{path} has no heading, and looks transposed: its rows are {len(row)} numbers long. "
            "Save one table with a row for each sample, under a heading that names the columns."
        )
    raise UserError(
        f"{path} has no heading. Add one that names its {len(row)} columns, or give their places "
        'in a mapping file, as in columns.time = 0 and columns.q = "1:13".'
    )


def _with_units(layout: TextLayout, head: list[str]) -> TextLayout:
    """Moves a row of units below the header into it."""
    if layout.skip >= len(head) or head[layout.skip].startswith("#"):
        return layout
    units = [cell.strip("()[] ") for cell in cells_of(head[layout.skip], layout.delimiter)]
    units = ["" if unit.lower() in (*MISSING, "1") else unit for unit in units]
    if not any(units) or any(map(_NUMBER_START.match, units)):
        return layout
    pairs = zip(layout.header, itertools.chain(units, itertools.repeat("")), strict=False)
    header = [f"{name} ({unit})" if unit else name for name, unit in pairs]
    return layout._replace(header=header, skip=layout.skip + 1)


def cells_of(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#%").strip(" ")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _are_numbers(cells: list[str]) -> bool:
    given = [cell.strip() for cell in cells if cell.strip().lower() not in MISSING]
    return len(given) > 2 and all(map(_NUMBER.fullmatch, given))


def _are_column_numbers(cells: list[str]) -> bool:
    """Whether this is a heading such as pandas gives to a matrix."""
    given = [cell.strip() for cell in cells if cell.strip()]
    return any(given == [str(first + i) for i in range(len(given))] for first in (0, 1))


def _count_marks(cells: list[str], mark: str) -> int:
    fraction = re.compile(rf"\d[{mark}]\d+([eE].*)?$")
    return sum(bool(fraction.search(cell.rstrip()[-50:])) for cell in cells)
