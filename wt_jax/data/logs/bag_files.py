"""The files of a ROS 2 bag, MCAP or SQLite, as one stream of messages in the order of writing."""

import collections
import contextlib
import os
import re
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from wt_jax.data.logs import limits, mcap
from wt_jax.data.logs.mcap import BagTopic, zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SUFFIXES = (".mcap", ".db3")
_DAMAGE = (*mcap.DAMAGE, sqlite3.Error, OSError, TypeError)
_BLOCK = 2**22
_METADATA_BYTES = 10**7

Received = tuple[BagTopic, int, bytes]  # with the time of receipt in ns


class BagFiles:
    """Reads each file up to its first fault, and keeps what the faults were."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self.faults: dict[str, str] = {}  # by the file's name
        self._files: list[Path] = []
        for file in _members(path) if path.is_dir() else [path]:
            if file.suffix == ".zstd":
                self._files.append(scratch / file.stem)
                with self._noting_damage(self._files[-1]):
                    _unpack(file, self._files[-1])
            else:
                self._files.append(file)

    def counts(self) -> dict[BagTopic, int]:
        """How many messages each topic has. Topics with none are left out."""
        counts: collections.Counter[BagTopic] = collections.Counter()
        for file in self._files:
            count_messages, _ = _STORAGES[file.suffix.lower()]
            with self._noting_damage(file):
                for topic, count in count_messages(file):
                    counts[topic] += count
        return dict(+counts)

    def messages(self, wanted: Collection[BagTopic]) -> Iterator[Received]:
        for file in self._files:
            _, messages = _STORAGES[file.suffix.lower()]
            with self._noting_damage(file):
                yield from messages(file, wanted)

    @contextlib.contextmanager
    def _noting_damage(self, file: Path) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            self.faults.setdefault(file.name, str(error)[:100].rstrip("."))


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[BagFiles]:
    with tempfile.TemporaryDirectory() as scratch:
        yield BagFiles(path, Path(scratch))


def is_bag_folder(folder: Path) -> bool:
    if not (folder / "metadata.yaml").is_file():
        return False
    return b"rosbag2_bagfile_information" in _metadata(folder) or bool(_members(folder))


def unpack_message(payload: bytes) -> bytes:
    """A message of a bag that was compressed message by message."""
    return zstd.ZstdDecompressor().decompress(payload, limits.MAX_MESSAGE_BYTES + 1)


def _metadata(folder: Path) -> bytes:
    with (folder / "metadata.yaml").open("rb") as file:
        return file.read(_METADATA_BYTES)


def _members(folder: Path) -> list[Path]:
    """The files that the metadata name, or else all, in the order of their numbers."""
    files = [
        file
        for file in folder.iterdir()
        if Path(file.name.removesuffix(".zstd")).suffix in SUFFIXES
    ]
    files = [file for file in files if not file.name.startswith(".")]
    files = [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
    metadata = _metadata(folder)
    named = [file for file in files if os.fsencode(file.name) in metadata]
    return sorted(named or files, key=lambda file: re.sub(r"\d+", _padded, file.name))


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(12)


def _unpack(packed: Path, unpacked: Path) -> None:
    with unpacked.open("wb") as out, packed.open("rb") as raw, zstd.open(raw) as file:
        while block := file.read1(_BLOCK):
            out.write(block)
            mcap.check_unpacked(packed, out.tell(), raw.tell())


@contextlib.contextmanager
def _database(path: Path) -> Iterator[tuple[sqlite3.Connection, dict[int, BagTopic]]]:
    address = f"{path.absolute().as_uri()}?immutable=1"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        # With this, SQLite opens a file that is shorter than its header says. Nothing is written.
        database.execute("PRAGMA writable_schema = ON")
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        if not {("topics",), ("messages",)} <= set(tables):
            raise ValueError("it has no tables of topics and messages")
        rows = database.execute("SELECT id, name, type FROM topics")
        yield database, {number: BagTopic(str(name), str(kind)) for number, name, kind in rows}
    journal = path.with_name(f"{path.name}-wal")
    if journal.is_file() and journal.stat().st_size:
        raise EOFError(f"its last messages are still in {journal.name}")


def _count_rows(path: Path) -> Iterator[tuple[BagTopic, int]]:
    counts: collections.Counter[tuple[int]] = collections.Counter()
    with _database(path) as (database, topics):
        try:
            counts.update(database.execute("SELECT topic_id FROM messages"))
        finally:
            yield from ((topic, counts[number,]) for number, topic in topics.items())


def _rows(path: Path, wanted: Collection[BagTopic]) -> Iterator[Received]:
    with _database(path) as (database, topics):
        numbers = [number for number, topic in topics.items() if topic in wanted]
        query = f"""
            SELECT topic_id, timestamp, data FROM messages
            WHERE +topic_id IN ({", ".join("?" * len(numbers))}) ORDER BY rowid
        """
        for number, stamp, payload in database.execute(query, numbers):
            if type(stamp) is not int or type(payload) is not bytes:
                raise ValueError("a message has no time or no data")
            yield topics[number], stamp, payload


_STORAGES = {".mcap": (mcap.count_messages, mcap.messages), ".db3": (_count_rows, _rows)}
