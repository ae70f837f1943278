"""NumPy's files, read with nothing unpickled and with each array's size checked first."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.npyio import NpzFile

from wt_jax.types import UserError

MAX_ARRAY_BYTES = 4 * 10**9


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    def check_size(self, name: str) -> None:
        if math.prod(self.shape) * max(self.dtype.itemsize, 1) > MAX_ARRAY_BYTES:
            raise UserError(
                f"{name} has the shape {self.shape}, past the limit of "
                f"{MAX_ARRAY_BYTES / 1e9:g} GB for one array. Split it into shorter recordings."
            )


@contextlib.contextmanager
def open_numpy(path: Path, form: str) -> Iterator[IO[bytes]]:
    """The open file. A fault met while reading it becomes a `UserError`."""
    try:
        with path.open("rb") as file:
            yield file
    except UserError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"Cannot read {path}: {cause}. Check the path.") from error
    except Exception as error:  # zipfile, its decompressors and NumPy each have their own
        if "allow_pickle" in str(error):
            raise UserError(
                f"{path} holds pickled objects, which are never loaded. Save plain arrays."
            ) from error
        raise UserError(
            f"{path} is damaged or not an {form} file ({str(error)[:200]}). Save or copy it again."
        ) from error


@contextlib.contextmanager
def open_npz(path: Path) -> Iterator[NpzFile]:
    with open_numpy(path, "NPZ") as file, NpzFile(file, allow_pickle=False) as archive:
        yield archive


def read_header(file: IO[bytes]) -> ArrayHeader:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return ArrayHeader(shape, dtype)


def header_in(archive: NpzFile, key: str) -> ArrayHeader:
    assert archive.zip is not None
    with archive.zip.open(f"{key}.npy") as file:
        return read_header(file)
