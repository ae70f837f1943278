"""Delimited text, as people and spreadsheets save it, as signals."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from wt_jax.data.logs import limits
from wt_jax.data.logs.columns import ColumnNames, ColumnSources
from wt_jax.data.logs.lines import line_blocks
from wt_jax.data.logs.list_cells import ListColumn, unpacked, with_lists
from wt_jax.data.logs.signals import CHUNK, LogContents
from wt_jax.data.logs.table import Rows, collect
from wt_jax.data.logs.text_layout import MISSING, TextLayout, find_layout
from wt_jax.types import Array, UserError

_CELLS = 2_000_000  # parsed at once
# What a spreadsheet shows in place of a number, in any language: #N/A, #NV, #DIV/0!, #NAME?, ####.
_ERROR_CELL = re.compile(
    r'(?<![^\s,;|"])#(?:N/[A-Z]|NV|NA|[¡¿]?[^\W\d][\w/]{1,15}[!?]|#{2,40})(?![^\s,;|"])'
)


def read_text(path: Path, names: ColumnNames) -> Iterator[LogContents]:
    with contextlib.closing(line_blocks(path)) as blocks:
        first = next(blocks, [])
        if not any(map(str.strip, first)) and not any("".join(b).strip() for b in blocks):
            yield LogContents({})
            return
        try:
            layout = find_layout(first, names, path)
            rows = first[layout.skip :]
            header, lists = with_lists(layout, rows, names.mapping.first_index, path)
        except csv.Error as error:
            raise UserError(
                f"{path} is damaged or not a table ({error}). Save it as CSV."
            ) from error
        sources = names.find(header, path)
        table = _TextTable(path, layout, sources, header, lists)
        body = itertools.chain([rows], blocks)
        yield collect(table.chunks(body), sources, names, path)


@dataclasses.dataclass(frozen=True)
class _TextTable:
    path: Path
    layout: TextLayout
    sources: ColumnSources
    header: list[str]  # the layout's, and then the items of `lists`
    lists: list[ListColumn]

    def chunks(self, blocks: Iterable[list[str]]) -> Iterator[Rows]:
        """The columns that are read, as floats: NaN if empty, infinite in a broken row."""
        width = len(self.layout.header)
        wanted = self.sources.columns()
        needed = set(self.sources.columns(auxiliary=False))
        for numbers, lines in self._batches(blocks):
            frame = self._parse(numbers, lines)
            self._check_width(frame)
            frame = frame.join(
                [
                    unpacked(frame[one.place], one, self.header[one.place], self.path)
                    for one in self.lists
                    if not set(one.items).isdisjoint(wanted)
                ]
            )
            rows = {column: self._numbers(frame[column], column in needed) for column in wanted}
            filled = ~np.all([np.isnan(values) for values in rows.values()], 0)
            broken = _ends_early(frame[width - 1], filled)
            yield {column: np.where(broken, np.inf, values) for column, values in rows.items()}

    def _batches(self, blocks: Iterable[list[str]]) -> Iterator[tuple[list[int], list[str]]]:
        """The lines that are rows, with their numbers. No batch ends within a quoted cell."""
        size = min(CHUNK, _CELLS // len(self.layout.header))
        blank = f' \t"{self.layout.delimiter}'
        numbers: list[int] = []
        batch: list[str] = []
        characters = 0
        quotes = 0
        for number, line in enumerate(itertools.chain.from_iterable(blocks), self.layout.skip + 1):
            if "#" in line and not quotes % 2:
                line = self._without_comment(line)
            if not line.strip(blank) and not line.count('"') % 2:
                continue
            if len(line) > limits.MAX_COLUMNS and self.layout.delimiter != " ":
                limits.check_columns(self.path, line.count(self.layout.delimiter) // 2)
            numbers.append(number)
            batch.append(line)
            characters += len(line)
            quotes += line.count('"')
            fullness = max(len(batch) / size, characters / (4 * _CELLS))
            if fullness >= 1 + quotes % 2:  # a stray quote is never closed
                yield numbers, batch
                numbers = []
                batch = []
                characters = quotes = 0
        if batch:
            yield numbers, batch

    def _without_comment(self, line: str) -> str:
        """Nothing for a comment. In a row, a spreadsheet's errors become missing values."""
        delimiter = self.layout.delimiter
        if len(line.split(None if delimiter == " " else delimiter)) >= len(self.layout.header):
            line = _ERROR_CELL.sub("nan", line)
        return "" if line.lstrip(' "').startswith("#") else line

    def _parse(self, numbers: list[int], lines: list[str]) -> pd.DataFrame:
        """The cells, indexed by the number of their line."""
        delimiter = self.layout.delimiter
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
                frame = pd.read_csv(
                    io.StringIO("\n".join(lines).replace("\0", "\ufffd")),
                    sep=r"\s+" if delimiter == " " else delimiter,
                    decimal=self.layout.decimal,
                    names=range(len(self.layout.header) + 1),  # one to catch rows that are too long
                    index_col=False,
                    skipinitialspace=True,
                    comment="#" if delimiter == " " else None,
                    low_memory=False,
                )
        except (pd.errors.ParserError, OverflowError) as error:
            cause = str(error).split("C error: ")[-1].strip()
            place = re.search(r"(?:line|row) (\d+)", cause)
            index = min(int(place[1]) - place[0].startswith("line"), len(lines) - 1) if place else 0
            fault = (
                "a quote is never closed" if "EOF" in cause else "the row does not fit its header"
            )
            raise UserError(
                f"{self.path}, {'' if place else 'after '}line {numbers[index]}: {fault}. "
                "Mend or remove it."
            ) from error
        return frame.set_axis(numbers[: len(frame)])

    def _check_width(self, frame: pd.DataFrame) -> None:
        spare = frame[len(self.layout.header)].dropna().astype(str).str.strip()
        if len(spare := spare[spare != ""]):
            raise UserError(
                f"{self.path}, line {spare.index[0]}: the row has more cells than the header. "
                "Mend it; numbers with decimal commas need semicolons or tabs between them."
            )

    def _numbers(self, column: pd.Series, is_needed: bool) -> Array:
        if column.dtype.kind in "fiu":
            return column.to_numpy(float)
        decimal = self.layout.decimal
        cells = column.astype(object).fillna("").astype(str)
        cells = cells.str.strip().str.lstrip("'").str.replace("−", "-")
        given = ~cells.str.lower().isin(MISSING)
        # With the marks swapped, a stray point among decimal commas fails: it may mark thousands.
        spelled = cells.str.translate(str.maketrans(",.", ".,")) if decimal == "," else cells
        numbers = pd.to_numeric(spelled.where(given), errors="coerce").astype(float)
        time = self.sources.time
        if time and column.name in time.columns and numbers.isna().all():
            numbers = _clock_seconds(cells.where(given).str.replace(",", "."))
        if is_needed and len(wrong := cells[given & numbers.isna()]):
            name = self.header[column.name].strip() or column.name
            raise UserError(
                f"{self.path}, line {wrong.index[0]}: '{wrong.iloc[0][:40]}' in column '{name}' "
                f"is not a number like 1234{decimal}5. Correct or remove it."
            )
        return numbers.to_numpy(float)


def _ends_early(last_column: pd.Series, filled: Array) -> Array:
    """Rows that lack a cell which nearly all have. They were cut off, or their cells shifted."""
    empty = last_column.isna().to_numpy() & filled
    return empty & (empty.sum() <= max(2, len(empty) / 1000))


def _clock_seconds(cells: pd.Series) -> pd.Series:
    """ISO dates or times of day as seconds; NaN for anything else."""
    dated = cells.str.replace(r"^(?=\d\d:\d\d:\d\d)", "1970-01-01 ", regex=True)
    moments = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
