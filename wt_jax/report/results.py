"""`results.json`: what every command of a work folder has measured."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from wt_jax.files import read_json, write_text
from wt_jax.types import Results, UserError

FORMAT = 1
BY_METHOD = ("prediction", "transfer", "promised", "fidelity", "curves", "verdicts")


def read_results(folder: Path) -> Results:
    results = read_json(folder / "results.json")
    version = results.get("format", FORMAT)
    if version > FORMAT:
        raise UserError(
            f"{folder} has results format {version}; this version reads {FORMAT}. Upgrade."
        )
    return results


def update_results(folder: Path, parts: Results) -> Results:
    """Adds `parts`, and removes those that are None. Other methods' entries are kept."""
    results: Results = read_results(folder) | {"format": FORMAT}
    for name, part in plain(parts).items():
        if name in BY_METHOD:
            old = results.get(name, {})
            part = old | {method: old.get(method, {}) | entry for method, entry in part.items()}
        results[name] = part
    results = {name: part for name, part in results.items() if part is not None}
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
