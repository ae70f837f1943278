"""From the paths that a user gives to the logs in them."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from wt_jax.data.logs.mapping import Mapping, plain
from wt_jax.types import UserError

Kind = Literal["bag", "npz", "text"]
_KINDS: dict[str, Kind] = {
    ".mcap": "bag",
    ".db3": "bag",
    ".npz": "npz",
    ".csv": "text",
    ".tsv": "text",
}
_PICKLED = "Nothing is unpickled; save its arrays with numpy.savez."
_ADVICE = {
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth", ".npy"), _PICKLED),
    **dict.fromkeys(
        (".xlsx", ".xls", ".ods", ".parquet", ".h5", ".hdf5", ".mat", ".json"), "Save it as CSV."
    ),
    ".bag": "Convert it to ROS 2 with `rosbags-convert`.",
}
# Files in one folder whose names differ only in these words are one recording.
_PARTS = (
    "state",
    "states",
    "lowstate",
    "cmd",
    "command",
    "commands",
    "lowcmd",
    "action",
    "actions",
    "imu",
    "joystick",
)


class Log(NamedTuple):
    """One recording, or one NPZ of transitions."""

    name: str
    files: tuple[Path, ...]
    mapping: Mapping


def find_logs(
    paths: Sequence[Path], load: Callable[[Path | None], Mapping], mapping: Path | None
) -> list[Log]:
    """In sorted order. Without `mapping`, each takes the nearest `mapping.toml` within the folder that was given."""
    found = {Path(os.path.abspath(file)): own for path in paths for file, own in _given(Path(path))}  # noqa: PTH100
    if not found:
        raise UserError("No logs were given. Give files, bags or folders of them.")
    root = Path(os.path.commonpath([file.parent for file in found]))
    logs: dict[object, tuple[list[Path], Mapping]] = {}
    for file in sorted(found):
        own = load(mapping or found[file])
        own = Mapping() if kind_of(file) == "bag" else own  # a bag says everything itself
        logs.setdefault(_recording_key(file, own), ([], own))[0].append(file)
    return [
        Log(" + ".join(str(f.relative_to(root)) for f in files), tuple(files), own)
        for files, own in logs.values()
    ]


def kind_of(path: Path) -> Kind | None:
    if path.is_dir():
        return "bag" if (path / "metadata.yaml").is_file() and _is_bag(path) else None
    return _KINDS.get(_unzipped(path).suffix.lower())


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _is_bag(folder: Path) -> bool:
    text = (folder / "metadata.yaml").read_bytes()
    return b"rosbag2_bagfile_information" in text or any(
        _KINDS.get(f.suffix) == "bag" for f in folder.iterdir()
    )


def _given(path: Path) -> list[tuple[Path, Path | None]]:
    try:
        if not path.exists():
            raise UserError(f"There is no log at {path}. Check the path.")
        if path.is_dir():
            if logs := list(_walk(path, None, ())):
                return logs
            raise UserError(
                f"{path} holds no logs. It should have bags, or files ending in {', '.join(_KINDS)}."
            )
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
        ) from error
    if path.suffix.lower() in _ADVICE:
        raise UserError(
            f"{path} is not a bag, a text table or an NPZ. {_ADVICE[path.suffix.lower()]}"
        )
    return [(path.parent if path.name == "metadata.yaml" else path, None)]


def _walk(
    path: Path, mapping: Path | None, above: tuple[Path, ...]
) -> Iterator[tuple[Path, Path | None]]:
    if (path / "mapping.toml").is_file():
        mapping = path / "mapping.toml"
    if kind_of(path):
        yield path, mapping
    elif path.is_dir() and path.resolve() not in above:
        for child in path.iterdir():
            if not child.name.startswith((".", "~$", "__MACOSX")):
                yield from _walk(child, mapping, (*above, path.resolve()))


def _recording_key(file: Path, mapping: Mapping) -> object:
    words = plain(_unzipped(file).stem).split("_")
    rest = tuple(
        word for word in words if word not in _PARTS and word not in map(plain, mapping.parts)
    )
    return (file.parent, rest) if len(rest) < len(words) and kind_of(file) != "bag" else file
