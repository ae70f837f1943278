"""The work folder: one config, one run at a time, and files that are replaced whole or not at all."""

import contextlib
import json
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from wt_jax.config.load import dump_config, load_config, read_toml
from wt_jax.config.schema import Config
from wt_jax.types import UserError

RESULTS_FORMAT = 1
BY_METHOD = ("prediction", "transfer", "promised", "fidelity", "curves")
LOCK = ".lock"
FREE = (
    "verdict.",
    "evaluation.",
)  # settings that change nothing that is stored, so they may differ on resuming
FORMERLY = {
    "calibrate": False,
    "stretch": 1,
}  # how a folder whose config lacks these `translator` keys was trained
Results = dict[str, Any]


@contextlib.contextmanager
def claim(folder: Path, config: Config, inputs: dict[str, str]) -> Iterator[None]:
    """Holds `folder` for a run of `config`. `inputs` are digests of the files that it reads, by what they are."""
    check(folder, config, inputs)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(
            f"Another run is using {folder}. Wait for it, or choose another --workdir."
        ) from error
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --workdir."
        ) from error
    with lock:
        if not (folder / "config.toml").exists():
            write_text(folder / "config.toml", dump_config(config))
        write_text(
            folder / "inputs.json",
            json.dumps(_read_json(folder / "inputs.json") | inputs, indent=1),
        )
        yield


def as_begun(folder: Path, config: Config) -> Config:
    """`config`, with the `FORMERLY` values that the run in `folder` needs in order to go on."""
    if not (folder / "config.toml").is_file():
        return config
    known = {
        *read_toml(folder / "config.toml").get("translator", {}),
        *config.translator.model_fields_set,
    }
    former = {key: value for key, value in FORMERLY.items() if key not in known}
    return config.model_copy(update={"translator": config.translator.model_copy(update=former)})


def check(folder: Path, config: Config, inputs: dict[str, str]) -> None:
    """Refuses a folder that holds anything but an earlier start of the same run."""
    remedy = "Choose another --workdir."
    if not (folder / "config.toml").is_file():
        ours = (LOCK, "config.toml.partial")
        if folder.is_file() or (
            folder.is_dir() and any(path.name not in ours for path in folder.iterdir())
        ):
            raise UserError(f"{folder} exists and is not a work folder. {remedy}")
        return
    stored = as_begun(folder, load_config(str(folder / "config.toml")))
    old, new = _flatten(stored.model_dump()), _flatten(config.model_dump())
    for key in new | old:
        if old.get(key) != new.get(key) and not key.startswith(FREE):
            raise UserError(
                f"{folder} holds another run: its {key} is {old.get(key)!r}, not {new.get(key)!r}. {remedy}"
            )
    for name, digest in _read_json(folder / "inputs.json").items():
        if inputs.get(name, digest) != digest:
            raise UserError(
                f"{folder} holds another run: the contents of the {name} have changed since. {remedy}"
            )
    read_results(folder)


def write_text(path: Path, text: str) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder` once it is complete."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def read_results(folder: Path) -> Results:
    results = _read_json(folder / "results.json")
    if results.get("format", RESULTS_FORMAT) > RESULTS_FORMAT:
        raise UserError(
            f"{folder} has results format {results['format']}; this version reads {RESULTS_FORMAT}. Upgrade."
        )
    return results


def update_results(folder: Path, parts: Results) -> Results:
    """Adds `parts` to `results.json`. Entries by method that another command wrote are kept."""
    results: Results = read_results(folder) | {"format": RESULTS_FORMAT}
    for name, part in plain(parts).items():
        if name in BY_METHOD:
            old = results.get(name, {})
            part = old | {method: old.get(method, {}) | entry for method, entry in part.items()}
        results[name] = part
    write_text(folder / "results.json", json.dumps(results, allow_nan=False) + "\n")
    return results


def plain(value: Any) -> Any:
    """`value` as JSON's types, with six significant digits and null for what is not finite."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{path} is damaged. Delete it, and run the command again to make it anew."
        ) from error


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
