"""What PyTorch's two kinds of file share."""

import contextlib
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wt_jax.extras import require
from wt_jax.policy.graph.limits import MAX_FILE_BYTES, MAX_WEIGHTS, check_limit
from wt_jax.policy.network import brief
from wt_jax.types import Array, UserError

SUFFIXES = (".pt", ".pth", ".jit")


def is_torch_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def members(path: Path) -> list[zipfile.ZipInfo]:
    """What the archive holds. Nothing, if it is damaged or from before PyTorch used archives."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.infolist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return []


@contextlib.contextmanager
def pytorch(path: Path) -> Iterator[Any]:
    """PyTorch, without its notices that TorchScript is deprecated."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield require("torch", "torch", f"The policy {path.name}")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Any]:
    """PyTorch, once the file is known to be within limits. Any error becomes a `UserError`."""
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        unpacked = sum(member.file_size for member in members(path))
        check_limit(unpacked, MAX_FILE_BYTES, "bytes once unpacked")
        with pytorch(path) as torch, np.errstate(all="ignore"):
            yield torch
    except UserError:
        raise
    except Exception as error:  # those of PyTorch and of its unpickler share no base
        raise UserError(
            f"Cannot read {path}: {brief(error)}. docs/bundles.md says which files are read."
        ) from error


def to_array(tensor: Any) -> Array:
    check_limit(tensor.numel(), MAX_WEIGHTS, "weights")  # a small file can hold a huge view
    check_storage(tensor)
    return np.array(tensor.detach().numpy())


def check_storage(tensor: Any) -> None:
    """Not every PyTorch checks a tensor's strides, and reading past its storage would crash."""
    reaches = [(size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    first = tensor.storage_offset() + sum(min(reach, 0) for reach in reaches)
    last = tensor.storage_offset() + sum(max(reach, 0) for reach in reaches)
    stored = tensor.untyped_storage().nbytes() // tensor.element_size()
    if tensor.numel() and not 0 <= first <= last < stored:
        raise ValueError("a tensor reaches past its stored numbers, so the file is damaged")
