"""The pickles in a TorchScript archive, checked before PyTorch trusts what they say."""

import io
import pickle
import pickletools
import zipfile
from pathlib import Path
from typing import Any

from wt_jax.policy.formats.torch_files import members
from wt_jax.policy.graph.limits import check_limit

MAX_PICKLE_BYTES = 1_000_000  # they hold the structure, and not the weights
LOADED = ("data.pkl", "constants.pkl")


def check_pickles(torch: Any, path: Path) -> None:
    """PyTorch allocates whatever length or index a pickle gives, and reads as many numbers."""
    sizes = {member.filename: member.file_size for member in members(path)}
    names = [name for name in sizes if Path(name).name in LOADED]
    check_limit(sum(sizes[name] for name in names), MAX_PICKLE_BYTES, "bytes of pickles")
    with zipfile.ZipFile(path) as archive:
        for name in names:
            data = archive.read(name)
            for opcode, argument, _ in pickletools.genops(data):
                if opcode.name == "LONG_BINPUT" and int(argument or 0) > len(data):
                    raise ValueError(f"{name} is damaged")
            for kind, key, count in _Storages(data).listed():
                stored = sizes.get(f"{name.removesuffix('.pkl')}/{key}", 0)
                if not 0 <= count * getattr(torch, kind).dtype.itemsize <= stored:
                    raise ValueError("a tensor reaches past its stored numbers")


class _Inert(dict):
    """Stands for every class and function that a pickle names, so that reading it runs nothing."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


class _Storages(pickle.Unpickler):
    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._found: list[tuple[str, str, int]] = []

    def listed(self) -> list[tuple[str, str, int]]:
        """Each storage's class, its name in the archive, and how many numbers it claims."""
        self.load()
        return self._found

    def find_class(self, module: str, name: str) -> type:
        return type(name, (_Inert,), {})

    def persistent_load(self, reference: Any) -> None:
        _, kind, key, _, count = reference
        self._found.append((kind.__name__, key, int(count)))
