"""The table of log formats. A new format is a file with its reader, and a row here."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from wt_jax.data.logs import bag_files
from wt_jax.data.logs.bag import read_bag
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.npy import read_npy
from wt_jax.data.logs.npz import read_npz
from wt_jax.data.logs.signals import LogContents
from wt_jax.data.logs.text import read_text


class LogFormat(NamedTuple):
    endings: tuple[str, ...]
    read: Callable[[Path, ColumnNames], Iterator[LogContents]]  # one for each recording
    may_be_part: bool = False  # whether one recording may be spread over several files
    is_folder: Callable[[Path], bool] | None = None  # for a format whose logs may be folders


LOG_FORMATS = {
    "bag": LogFormat(bag_files.SUFFIXES, read_bag, is_folder=bag_files.is_bag_folder),
    "npz": LogFormat((".npz",), read_npz, may_be_part=True),
    "npy": LogFormat((".npy",), read_npy),
    "text": LogFormat((".csv", ".tsv", ".csv.gz", ".tsv.gz"), read_text, may_be_part=True),
}


def format_of(path: Path) -> LogFormat | None:
    formats = LOG_FORMATS.values()
    if path.is_dir():
        return next((each for each in formats if each.is_folder and each.is_folder(path)), None)
    return next((each for each in formats if path.name.lower().endswith(each.endings)), None)
