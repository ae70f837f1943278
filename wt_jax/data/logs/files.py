"""From the paths that a user gives to the logs in them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wt_jax.data.logs.formats import LOG_FORMATS, LogFormat, format_of
from wt_jax.data.logs.mapping import LogMapping, plain
from wt_jax.types import UserError

_ADVICE = {
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".pth"),
        "Nothing is unpickled; save its arrays with numpy.savez.",
    ),
    **dict.fromkeys(
        (".xlsx", ".xls", ".ods", ".parquet", ".h5", ".hdf5", ".mat", ".json"), "Save it as CSV."
    ),
    ".bag": "Convert it to ROS 2 with `rosbags-convert`.",
}
# Files in one folder whose names differ only in these words are one recording.
_COMMAND_PARTS = {"cmd", "command", "commands", "control", "lowcmd", "action", "actions"}
_PARTS = {"state", "states", "lowstate", "imu", "joystick", *_COMMAND_PARTS}
_MOTOR_STATE = re.compile(r"state_motor|motor_state")


class LogFiles(NamedTuple):
    """A bag, a table, the tables of one recording, or an NPZ of transitions."""

    name: str
    files: tuple[Path, ...]
    mapping: Path | None


def find_logs(
    paths: Sequence[Path], load: Callable[[Path | None], LogMapping], mapping: Path | None
) -> list[LogFiles]:
    """In sorted order. Without `mapping`, each takes the nearest `mapping.toml` that was given."""
    found = {
        Path(os.path.abspath(file)): nearest  # noqa: PTH100
        for path in paths
        for file, nearest in _given(Path(path))
    }
    if not found:
        raise UserError("No logs were given. Give files, bags or folders of them.")
    root = Path(os.path.commonpath([file.parent for file in found]))
    groups: dict[object, tuple[list[Path], Path | None]] = {}
    for file in sorted(found):
        own = mapping or found[file]
        groups.setdefault(_recording_key(file, load(own)), ([], own))[0].append(file)
    logs = []
    for files, own in groups.values():
        name = " + ".join(str(file.relative_to(root)) for file in files)
        logs.append(LogFiles(printable(name), tuple(files), own))
    return logs


def format_to_read(file: Path) -> LogFormat:
    """A file that the user names is text, unless its ending says otherwise."""
    return format_of(file) or LOG_FORMATS["text"]


def holds_commands(file: Path) -> bool:
    """By its name."""
    return not _COMMAND_PARTS.isdisjoint(_words(file))


def printable(text: str) -> str:
    """`text` with control characters, and a name's bytes that are not UTF-8, as escapes."""
    return "".join(char if char.isprintable() or char == "\n" else _escape(char) for char in text)


def _escape(char: str) -> str:
    code = ord(char)
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(char)[1:-1]


def _given(path: Path) -> list[tuple[Path, Path | None]]:
    """Each log at `path`, with its nearest mapping file."""
    try:
        if not path.exists():
            raise UserError(f"There is no log at {path}. Check the path.")
        if path.is_dir():
            if logs := list(_walk(path, None, ())):
                return logs
            endings = ", ".join(ending for each in LOG_FORMATS.values() for ending in each.endings)
            raise UserError(
                f"{path} holds no logs. It should have bags, or files ending in {endings}."
            )
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."
        ) from error
    if advice := _ADVICE.get(path.suffix.lower()):
        raise UserError(f"{path} is not a bag, a text table or a NumPy file. {advice}")
    return [(path.parent if path.name == "metadata.yaml" else path, None)]


def _walk(
    path: Path, mapping: Path | None, above: tuple[Path, ...]
) -> Iterator[tuple[Path, Path | None]]:
    if (path / "mapping.toml").is_file():
        mapping = path / "mapping.toml"
    if format_of(path):
        yield path, mapping
    elif path.is_dir() and path.resolve() not in above:
        for child in path.iterdir():
            if not child.name.startswith((".", "~$", "__MACOSX")):
                yield from _walk(child, mapping, (*above, path.resolve()))


def _words(file: Path) -> list[str]:
    unzipped = file.with_suffix("") if file.suffix.lower() == ".gz" else file
    return _MOTOR_STATE.sub("state", plain(unzipped.stem)).split("_")


def _recording_key(file: Path, mapping: LogMapping) -> object:
    words = _words(file)
    parts = _PARTS | set(map(plain, mapping.parts))
    rest = tuple(word for word in words if word not in parts)
    is_part = len(rest) < len(words) and format_to_read(file).may_be_part
    return (file.parent, rest) if is_part else file
