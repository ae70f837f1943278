"""The work folder: one config, and one run at a time."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock

from wt_jax.config import resuming
from wt_jax.config.load import dump_config, load_config, read_toml
from wt_jax.config.schema import Config
from wt_jax.files import SCRATCH, read_json, write_text
from wt_jax.report.results import read_results
from wt_jax.types import UserError

LOCK = ".lock"
REMEDY = "Choose another --workdir."


def as_begun(folder: Path, config: Config) -> Config:
    stored = folder / "config.toml"
    return resuming.as_begun(config, read_toml(stored)) if stored.is_file() else config


@contextlib.contextmanager
def claim(folder: Path, config: Config, inputs: dict[str, str]) -> Iterator[None]:
    """Holds `folder` for a run of `config`. `inputs` are digests of the files that it reads."""
    try:
        check(folder, config, inputs)
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"Another run is using {folder}. Wait for it. Or: {REMEDY}") from error
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. {REMEDY}") from error
    with lock:
        write_text(folder / "config.toml", dump_config(config))  # its files may have moved
        digests = read_json(folder / "inputs.json") | inputs
        write_text(folder / "inputs.json", json.dumps(digests, indent=1))
        yield


def check(folder: Path, config: Config, inputs: dict[str, str]) -> None:
    """Refuses a folder that holds anything but an earlier start of the same run."""
    if not (folder / "config.toml").is_file():
        ours = (LOCK, SCRATCH, "config.toml.partial")
        if folder.is_file() or any(not path.name.startswith(ours) for path in folder.glob("*")):
            raise UserError(f"{folder} exists and is not a work folder. {REMEDY}")
        return
    stored = as_begun(folder, load_config(str(folder / "config.toml")))
    difference = resuming.first_difference(stored, config)
    for name, digest in read_json(folder / "inputs.json").items():
        if inputs.get(name, digest) != digest:
            difference = difference or f"the contents of the {name} have changed since"
    if difference:
        raise UserError(f"{folder} holds another run: {difference}. {REMEDY}")
    read_results(folder)
