"""The stages' results in a work folder. Each is kept with a digest of all that it read.

That one rule decides what is reused. A result that was made from anything else is moved aside.
"""

import collections
import contextlib
import functools
import itertools
import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import jax
import numpy as np
import pydantic
from flax import serialization

from wt_jax import devices
from wt_jax.files import digest, read_json, staged, write_text
from wt_jax.learning.target import TargetData
from wt_jax.types import Model, UserError, take

FORMAT = 1
LEDGER = "stages.json"
Record = TypeVar("Record")
Reads = ParamSpec("Reads")


class Store:
    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir
        self.seconds: dict[str, float] = collections.defaultdict(float)  # of wall time, by stage

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.seconds[name] += time.monotonic() - began

    def place(self, name: str, *read: object) -> Path:
        """The path `name` in the work folder. What lies there was made from `read`."""
        path = self.workdir / name
        ledger = read_json(self.workdir / LEDGER) or {"format": FORMAT}
        if ledger["format"] > FORMAT:
            raise UserError(
                f"{self.workdir / LEDGER} has format {ledger['format']}; "
                f"this version reads {FORMAT}. Upgrade."
            )
        if ledger.get(name) != digest(read):
            if path.exists():
                self._move_aside(path)
            write_text(self.workdir / LEDGER, json.dumps(ledger | {name: digest(read)}, indent=1))
        return path

    def keep(
        self, name: str, read: object, kind: type[Record], make: Callable[[], Record]
    ) -> Record:
        """The stored record `name`, or else a new one. Every start and every host has the same."""
        path = self.place(f"stages/{name}.msgpack", read)
        if not path.exists():
            packed = serialization.msgpack_serialize(_plain(make()), in_place=True)
            with staged(path) as draft:
                draft.write_bytes(packed)
        adapter = pydantic.TypeAdapter(tuple[kind], config={"arbitrary_types_allowed": True})  # type: ignore[valid-type]
        try:
            table = serialization.msgpack_restore(devices.from_leader(path.read_bytes()))
            return adapter.validate_python([table])[0]
        except ValueError as error:
            raise UserError(f"{path} is damaged. Delete it, and run the command again.") from error

    def _move_aside(self, path: Path) -> None:
        places = (self.workdir / "superseded" / f"{i}-{path.name}" for i in itertools.count(1))
        aside = next(place for place in places if not place.exists())
        aside.parent.mkdir(exist_ok=True)
        path.rename(aside)
        print(
            f"{path} was made from other inputs or by an earlier release, so that stage is done "
            f"again. It is kept as {aside}.",
            file=sys.stderr,
        )


def stage(
    function: Callable[Concatenate[Store, Reads], Record],
) -> Callable[Concatenate[Store, Reads], Record]:
    """Counts a function's time under its name."""

    @functools.wraps(function)
    def timed(store: Store, /, *args: Reads.args, **kwargs: Reads.kwargs) -> Record:
        with store.timing(function.__name__):
            return function(store, *args, **kwargs)

    return timed


def model_digest(model: Model, data: TargetData) -> str:
    """Of its numbers, and of what its corrector computes, which may be a user's own function."""
    if model.corrector is None:
        return digest(model.domain)
    memory = np.zeros((1, model.corrector.memory_size), np.float32)
    traced = jax.make_jaxpr(lambda *inputs: model.corrector.apply(*inputs))(  # type: ignore[union-attr]
        memory, take(data.dataset.target, slice(1))
    )
    return digest((model, traced.consts, re.sub(r"0x[0-9a-f]+", "", str(traced.jaxpr))))


def _plain(value: Any) -> Any:
    """Records as tables, which MessagePack can hold."""
    if isinstance(value, pydantic.BaseModel):
        value = value.model_dump(exclude_none=True)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else jax.device_get(value)
