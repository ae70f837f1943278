"""A text file, zipped or not, as blocks of whole lines that keep within the limits."""

import functools
import gzip
import io
import zlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import webencodings

from wt_jax.data.logs import limits
from wt_jax.types import UserError

BLOCK = 2**22  # bytes
_GZIP_MAGIC = b"\x1f\x8b"
_CAUTION = 0.8  # of the totals that the part read so far foretells


def line_blocks(path: Path) -> Generator[list[str], None, None]:
    """No block is empty. A file that will pass a limit is refused as soon as that is plain."""
    try:
        with path.open("rb") as raw:
            data: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP_MAGIC else raw
            blocks = iter(functools.partial(data.read, BLOCK), b"")
            pieces, _ = webencodings.iter_decode(blocks, "utf-8")
            count = 0
            for lines in _whole_lines(pieces, path):
                count += len(lines)
                growth = max(1.0, _CAUTION * path.stat().st_size / raw.tell())
                limits.check_rows(path, count * growth)
                advice = "Split it, or leave out the columns that are not needed."
                size = data.tell() * growth
                limits.check_limit(path, size, limits.MAX_TEXT_BYTES, "bytes of text", advice)
                yield lines
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _whole_lines(pieces: Iterable[str], path: Path) -> Iterator[list[str]]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    rest = ""
    for piece in pieces:
        lines = (rest + newlines.decode(piece)).split("\n")
        longest = max(map(len, lines))
        advice = "Save a row for each sample."
        limits.check_limit(path, longest, limits.MAX_LINE, "characters in one line", advice)
        rest = lines.pop()
        if lines:
            yield lines
    if rest:
        yield [rest]
