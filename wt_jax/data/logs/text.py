"""Delimited text as people save it: finds the header, the delimiter and the decimal mark, and parses numbers."""

import codecs
import contextlib
import csv
import dataclasses
import gzip
import io
import itertools
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from wt_jax.data.logs.signals import CHUNK, check_size
from wt_jax.types import Array, UserError

Rows = dict[int, Array]  # by the column's place in the header

_DELIMITERS = (",", ";", "\t", "|", " ")
_HEAD_LINES = 200
_LINE_LENGTH = 100_000
_NUMBER = re.compile(r"[-+−'.,]*\d")
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--")


@dataclasses.dataclass(frozen=True)
class TextTable:
    path: Path
    text: IO[str]
    progress: Callable[[], float]  # the share of the file that has been read
    header: list[str]
    skip: int  # lines before the first row
    delimiter: str
    decimal: str

    def chunks(self, wanted: Sequence[int], time: int | None) -> Iterator[Rows]:
        """The columns `wanted` as floats: NaN if empty, infinite in a broken row. The column `time` may hold dates."""
        for frame in self._frames():
            self._check_width(frame)
            rows = {column: self._numbers(frame[column], dates=column == time) for column in wanted}
            filled = ~np.all([np.isnan(values) for values in rows.values()], 0)
            short = _ends_early(frame[len(self.header) - 1][filled])
            yield {
                column: np.where(short, np.inf, values[filled]) for column, values in rows.items()
            }

    def _frames(self) -> Iterator[pd.DataFrame]:
        self.text.seek(0)
        for _ in range(self.skip):
            self.text.readline()
        reader = pd.read_csv(
            self.text,
            sep=r"\s+" if self.delimiter == " " else self.delimiter,
            decimal=self.decimal,
            names=range(len(self.header) + 1),  # the spare column catches rows that are too long
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,  # so that a row's index gives its line
            comment="#" if self.delimiter == " " else None,
            low_memory=False,
            chunksize=CHUNK,
        )
        while True:
            with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
                frame = next(reader, None)
            if frame is None or frame.empty:
                return
            rows = frame.index[-1] + 1
            check_size(self.path, max(rows, 0.8 * rows / self.progress()))
            yield _without_comments(frame)

    def _check_width(self, frame: pd.DataFrame) -> None:
        spare = frame[len(self.header)].dropna().astype(str).str.strip()
        if len(spare := spare[spare != ""]):
            raise UserError(
                f"{self.path}, line {self.skip + spare.index[0] + 1}: the row has more cells than the header. "
                "Mend it; numbers with decimal commas need semicolons or tabs between them."
            )

    def _numbers(self, column: pd.Series, dates: bool) -> Array:
        if column.dtype.kind in "fiu":
            return column.to_numpy(float)
        cells = (
            column.astype(object)
            .fillna("")
            .astype(str)
            .str.strip()
            .str.lstrip("'")
            .str.replace("−", "-")
        )
        given = ~cells.str.lower().isin(_MISSING)
        # Swapping the marks makes a stray point among decimal commas fail: it could be a thousands separator.
        spelled = cells.str.translate(str.maketrans(",.", ".,")) if self.decimal == "," else cells
        numbers = pd.to_numeric(spelled.where(given), errors="coerce").astype(float)
        if dates and numbers.isna().all():
            numbers = _clock_seconds(cells.where(given).str.replace(",", "."))
        if len(wrong := cells[given & numbers.isna()]):
            raise UserError(
                f"{self.path}, line {self.skip + wrong.index[0] + 1}: '{wrong.iloc[0][:40]}' in column "
                f"'{self.header[column.name].strip()}' is not a number like 1234{self.decimal}5. Correct or remove it."
            )
        return numbers.to_numpy(float)


@contextlib.contextmanager
def open_text(path: Path, known: Callable[[Sequence[str]], int]) -> Iterator[TextTable | None]:
    """The table, or None for a blank file. Its header is the line with the most `known` names."""
    try:
        with path.open("rb") as raw:
            data: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            wide = data.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            with io.TextIOWrapper(
                data, "utf-16" if wide else "utf-8-sig", errors="replace"
            ) as text:
                head = [text.readline(_LINE_LENGTH) for _ in range(_HEAD_LINES)]
                if any("\0" in line for line in head[:2]):
                    raise UserError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")
                if not "".join(head).strip():
                    yield None
                    return
                yield TextTable(
                    path, text, lambda: raw.tell() / path.stat().st_size, *_layout(head, known)
                )
    except pd.errors.ParserError as error:
        raise UserError(
            f"{path} has a row that does not fit its header ({str(error).split('C error: ')[-1].strip()}, counted "
            "from the first row of numbers). Mend or remove it."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _layout(
    head: list[str], known: Callable[[Sequence[str]], int]
) -> tuple[list[str], int, str, str]:
    """The header, the number of lines before the first row, the delimiter and the decimal mark."""

    def merit(place: tuple[int, str]) -> tuple[int, int]:
        cells = _cells(head[place[0]], place[1])
        return known(cells), len(cells) * (place[1] != " ")

    worded = [i for i, line in enumerate(head) if re.search(r"[^\W\deE]", line)] or [0]
    line, delimiter = max(itertools.product(worded[:50], _DELIMITERS), key=merit)
    header, body = (
        _cells(head[line], delimiter),
        [_cells(row, delimiter) for row in head[line + 1 :]],
    )
    units = (
        [cell.strip("()[] ") for cell in body[0]]
        if body and not head[line + 1].startswith("#")
        else []
    )
    units = ["" if unit.lower() in (*_MISSING, "1") else unit for unit in units]
    if any(units) and not any(map(_NUMBER.match, units)):
        pairs = zip(header, itertools.chain(units, itertools.repeat("")), strict=False)
        header, line = [f"{name} ({unit})" if unit else name for name, unit in pairs], line + 1
    cells = [cell for row in body for cell in row]
    commas, points = (
        sum(bool(re.search(rf"\d{mark}\d+([eE].*)?\s*$", c)) for c in cells)
        for mark in (",", r"\.")
    )
    return header, line + 1, delimiter, "," if commas > points else "."


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#%").strip(" \n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _ends_early(last_column: pd.Series) -> Array:
    """Rows that lack a cell which nearly all have. They were cut off, or their cells have shifted."""
    empty = last_column.isna().to_numpy()
    return empty & (empty.sum() <= max(2, len(empty) / 1000))


def _without_comments(frame: pd.DataFrame) -> pd.DataFrame:
    if frame[0].dtype.kind in "fiu":
        return frame
    return frame[~frame[0].astype(str).str.startswith("#", na=False)]


def _clock_seconds(cells: pd.Series) -> pd.Series:
    """ISO dates or times of day as seconds; NaN for anything else."""
    dated = cells.str.replace(r"^(?=\d\d:\d\d:\d\d)", "1970-01-01 ", regex=True)
    moments = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
