"""An MCAP file's messages in the order of writing, as far as the file is whole.

rosbags sorts messages by time, which hides a clock that stepped back, and needs the index that a
killed recorder never writes.
"""

import collections
import contextlib
import io
import struct
import sys
import zlib
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame

from wt_jax.data.logs import limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS, _DATA_END = 2, 3, 4, 5, 6, 11, 15
_READ = (_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS)
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # channel, time of receipt
_CHUNK_HEAD = struct.Struct("<16xQI")  # unpacked size, checksum
_END = struct.Struct("<B8xQ12x8s")  # the footer's opcode, the summary's place, the magic
_COUNTS_AT = 42  # in the statistics
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
}
DAMAGE = (ValueError, EOFError, KeyError, RuntimeError, struct.error, zstd.ZstdError)


class BagTopic(NamedTuple):
    name: str
    type: str


class _Channels:
    """The topic of each channel, from the records that declare them."""

    def __init__(self) -> None:
        self.topics: dict[int, BagTopic] = {}
        self._types: dict[int, str] = {}

    def declare(self, opcode: int, record: bytes) -> None:
        if opcode == _SCHEMA:
            self._types[struct.unpack_from("<H", record)[0]] = _string(record, 2)
        elif opcode == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", record)
            self.topics[channel] = BagTopic(_string(record, 4), self._types.get(schema, ""))


def count_messages(path: Path) -> Iterator[tuple[BagTopic, int]]:
    """From the file's summary, or else from its messages."""
    channels = _Channels()
    counts: dict[int, int] = {}
    with contextlib.suppress(*DAMAGE), path.open("rb") as file:
        for opcode, record in _records(file, _summary_start(file), path):
            channels.declare(opcode, record)
            if opcode == _STATISTICS:
                counts = dict(struct.iter_unpack("<HQ", record[_COUNTS_AT + 4 :]))
    if counts and all(i in channels.topics and channels.topics[i].type for i in counts):
        yield from ((channels.topics[channel], count) for channel, count in counts.items())
        return
    found: collections.Counter[BagTopic] = collections.Counter()
    try:
        found.update(topic for topic, _, _ in messages(path, None))
    finally:
        yield from found.items()


def messages(
    path: Path, wanted: Container[BagTopic] | None
) -> Iterator[tuple[BagTopic, int, bytes]]:
    """Each message's topic, time of receipt in ns, and bytes. Raises at the first damage."""
    channels = _Channels()
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("it does not start as an MCAP file does")
        for opcode, record in _unchunked(file, path):
            if opcode != _MESSAGE:
                channels.declare(opcode, record)
                continue
            channel, stamp = _MESSAGE_HEAD.unpack_from(record)
            topic = channels.topics[channel]
            if wanted is None or topic in wanted:
                yield topic, stamp, record[_MESSAGE_HEAD.size :]


def check_unpacked(path: Path, unpacked: int, packed: int) -> None:
    advice = "Copy it again if it is damaged, or record only the topics that are needed."
    limits.check_limit(path, unpacked, limits.MAX_BAG_BYTES, "bytes when unpacked", advice)
    if unpacked > limits.MAX_RECORD_BYTES:
        unit = "unpacked bytes for each packed byte"
        limits.check_limit(path, unpacked / max(packed, 1), limits.MAX_PACKING, unit, advice)


def _summary_start(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - _END.size))
    opcode, start, magic = _END.unpack(file.read())
    if opcode != _FOOTER or magic != _MAGIC or not 0 < start < size:
        raise ValueError("it has no summary")
    return start


def _records(file: IO[bytes], start: int, path: Path) -> Iterator[tuple[int, bytes]]:
    """Up to the end of the section. A chunk that is cut short is given as far as it goes."""
    size = file.seek(0, io.SEEK_END)
    while start + _RECORD.size <= size:
        file.seek(start)
        opcode, length = _RECORD.unpack(file.read(_RECORD.size))
        if opcode in (_FOOTER, _DATA_END):
            return
        start += _RECORD.size + length
        if opcode == 0 or (start > size and opcode != _CHUNK):
            break
        if opcode in _READ:
            length -= max(0, start - size)
            _check_record(path, length)
            yield opcode, file.read(length)
    raise EOFError("it is cut short")


def _unchunked(file: IO[bytes], path: Path) -> Iterator[tuple[int, bytes]]:
    unpacked = 0
    for opcode, record in _records(file, len(_MAGIC), path):
        if opcode != _CHUNK:
            yield opcode, record
            continue
        data = _unpack_chunk(record, path)
        unpacked += len(data)
        if unpacked > file.tell():
            check_unpacked(path, unpacked, file.tell())
        end = 0
        while end < len(data):
            opcode, length = _RECORD.unpack_from(data, end)
            start = end + _RECORD.size
            end = start + length
            if opcode == 0 or end > len(data):
                raise EOFError("it is cut short")
            yield opcode, data[start:end]


def _unpack_chunk(record: bytes, path: Path) -> bytes:
    size, checksum = _CHUNK_HEAD.unpack_from(record)
    compression = _string(record, _CHUNK_HEAD.size)
    length_at = _CHUNK_HEAD.size + 4 + len(compression)
    (length,) = struct.unpack_from("<Q", record, length_at)
    data = record[length_at + 8 :][:length]
    is_whole = len(data) == length
    if compression:
        most = min(size, limits.MAX_RECORD_BYTES) + 1
        data = _DECOMPRESSORS[compression]().decompress(data, most)
        _check_record(path, len(data))
    if is_whole and (len(data) != size or checksum not in (0, checksum and zlib.crc32(data))):
        raise ValueError("a chunk fails its checksum")
    return data


def _check_record(path: Path, size: int) -> None:
    advice = "Write it with smaller chunks, as `mcap compress` does."
    limits.check_limit(path, size, limits.MAX_RECORD_BYTES, "bytes in one chunk", advice)


def _string(record: bytes, start: int) -> str:
    (length,) = struct.unpack_from("<I", record, start)
    return record[start + 4 : start + 4 + length].decode()
