"""One `.npy` matrix as signals, by the places of its columns."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wt_jax.data.arrays import open_numpy, read_header
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.npz import table_shape
from wt_jax.data.logs.signals import CHUNK, LogContents, UnreadableLog
from wt_jax.data.logs.spellings import FREE_JOINT_SIZES
from wt_jax.data.logs.table import Rows, collect
from wt_jax.types import Array, UserError


def read_npy(path: Path, names: ColumnNames) -> Iterator[LogContents]:
    try:
        with open_numpy(path, "NPY") as file:
            shape = table_shape(read_header(file), str(path))
            matrix = np.load(path, mmap_mode="r", allow_pickle=False).reshape(shape)
    except UserError as error:  # a folder of logs may hold other arrays too
        raise UnreadableLog(str(error)) from error
    header = [""] * shape[1]
    notes: tuple[str, ...] = ()
    if not names.mapping.by_position:
        header = _mujoco_header(matrix, names, path)
        mapping = names.mapping.model_copy(update={"columns": {}, "first_index": 0})
        names = dataclasses.replace(names, mapping=mapping)
        notes = ("the columns were read as MuJoCo's time, qpos, qvel and ctrl",)
    sources = names.find(header, path)
    chunks = (_rows(matrix[at : at + CHUNK], sources.columns()) for at in range(0, shape[0], CHUNK))
    yield collect(chunks, sources, names, path)._replace(notes=notes)


def _rows(matrix: Array, wanted: list[int]) -> Rows:
    with np.errstate(over="ignore", invalid="ignore"):
        return {index: np.array(matrix[:, index], float) for index in wanted}


def _mujoco_header(matrix: Array, names: ColumnNames, path: Path) -> list[str]:
    """The names of a free robot's time, qpos, qvel and ctrl, if the matrix bears them out."""
    joints = len(names.robot.layout.joints)
    widths = {stem: size + joints for stem, size in FREE_JOINT_SIZES.items()} | {"ctrl": joints}
    arrays = ([f"{stem}_{i}" for i in range(width)] for stem, width in widths.items())
    header = ["time", *itertools.chain.from_iterable(arrays)]
    if matrix.shape[1] == len(header) and len(matrix):
        sample = _rows(matrix[:1000], list(range(8)))
        with np.errstate(over="ignore", invalid="ignore"):
            is_clock = (np.diff(sample[0]) > 0).all()
            is_quaternion = np.allclose(sum(sample[i] ** 2 for i in range(4, 8)), 1, atol=1e-3)
        if is_clock and is_quaternion:
            return header
    raise UnreadableLog(
        f"{path} is a matrix of {matrix.shape[1]} unnamed columns. Give their ranges in a mapping "
        f'file, as in columns.time = 0 and columns.q = "1:{1 + joints}".'
    )
