"""The work folder: one config, and one run at a time."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from wt_jax.config.load import FILES, dump_config, load_config, read_toml
from wt_jax.config.schema import Config
from wt_jax.config.upgrade import FORMAT, flatten
from wt_jax.files import SCRATCH, read_json, staged, write_text
from wt_jax.report.results import read_results
from wt_jax.targets.original import shipped_policies
from wt_jax.types import UserError

LOCK = ".lock"
REMEDY = "Choose another --workdir."
FREE = ("verdict.", "evaluation.")  # they may differ when a run goes on
PATHS = ("policy", *(f"data.{key}" for key in FILES))
# In a folder of an earlier release only these must agree, since the others' defaults may differ.
PROBLEM = ("name", "seed", "budget", "sim.control_dt", "sim.fixed_base", "target.", "data.")
EARLIER = "earlier_release"


@contextlib.contextmanager
def locked(folder: Path, config: Config, inputs: dict[str, str]) -> Iterator[None]:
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
        yield


@contextlib.contextmanager
def claim(folder: Path, config: Config, inputs: dict[str, str]) -> Iterator[None]:
    """As `locked`, for a run that writes its results there."""
    with locked(folder, config, inputs):
        digests = read_json(folder / "inputs.json")
        if is_of_earlier_release(folder) and not (folder / EARLIER).exists():
            _keep_earlier_results(folder)
        write_text(folder / "config.toml", dump_config(config))  # its files may have moved
        write_text(folder / "inputs.json", json.dumps(digests | inputs, indent=1))
        yield


def check(folder: Path, config: Config, inputs: dict[str, str]) -> None:
    """Refuses a folder that holds anything but an earlier start of the same run."""
    if not (folder / "config.toml").is_file():
        ours = (LOCK, SCRATCH, "config.toml.partial")
        if folder.is_file() or any(not path.name.startswith(ours) for path in folder.glob("*")):
            raise UserError(f"{folder} exists and is not a work folder. {REMEDY}")
        return
    compared: tuple[str, ...] = ("",)
    changed = changed_inputs(folder, inputs)
    if is_of_earlier_release(folder):
        compared = PROBLEM
        # That release may have read the same logs otherwise, and shipped another policy.
        changed -= {"logs", "policy"} if config.policy in shipped_policies() else {"logs"}
    difference = _first_difference(load_config(str(folder / "config.toml")), config, compared)
    if changed and not difference:
        difference = f"the contents of the {min(changed)} have changed since"
    if difference:
        raise UserError(f"{folder} holds another run: {difference}. {REMEDY}")
    read_results(folder)


def changed_inputs(folder: Path, inputs: dict[str, str]) -> set[str]:
    stored = read_json(folder / "inputs.json")
    return {name for name in stored.keys() & inputs.keys() if stored[name] != inputs[name]}


def is_of_earlier_release(folder: Path) -> bool:
    stored = folder / "config.toml"
    return stored.is_file() and read_toml(stored).get("format", FORMAT) < FORMAT


def _keep_earlier_results(folder: Path) -> None:
    """Copies all that a run may write over."""
    with staged(folder / EARLIER) as draft:
        draft.mkdir()
        for pattern in ("*.toml", "*.json", "*.html", "policy", "policies"):
            for path in folder.glob(pattern):
                (shutil.copytree if path.is_dir() else shutil.copy)(path, draft / path.name)


def _first_difference(stored: Config, config: Config, compared: tuple[str, ...]) -> str:
    old = flatten(stored.model_dump())
    new = flatten(config.model_dump())
    for key in new | old:
        moved = key in PATHS and old.get(key) and new.get(key)
        is_compared = key.startswith(compared) and not key.startswith(FREE) and not moved
        if is_compared and old.get(key) != new.get(key):
            return f"its {key} is {old.get(key)!r}, not {new.get(key)!r}"
    return ""
