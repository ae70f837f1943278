"""docs/results.json: each trial's figures, so that some can be run again without the rest."""

import json
from pathlib import Path
from typing import Any

Results = dict[str, Any]
FORMAT = 1
DROPPED = {
    "curves",
    "traces",
    "channels",
    "data",
    "logs",
    "rmse",
    "rmse_by_channel",
    "reasons",
    "checks",
    "gap",
    "verdicts",
    "sensor_errors",
    "umap",
    "mean_state_mse",
}


def update(path: Path, root: Path, budget: str) -> dict[str, Results]:
    """Lays the trials in `root` over those in `path`, if these are of the same budget."""
    stored = json.loads(path.read_text()) if path.exists() else {}
    if stored.get("format", FORMAT) > FORMAT:
        raise SystemExit(f"{path} has format {stored['format']}, and this version reads {FORMAT}.")
    trials = stored["trials"] if stored.get("budget") == budget else {}
    for file in root.glob("*/results.json"):
        name, results = file.parent.name, json.loads(file.read_text())
        if "seed" in results or "fidelity" in results:  # more than a calibration
            trials[name] = _merged(trials.get(name, {}), _without(results, DROPPED))
    for file in root.glob("*/measured.json"):
        name = file.parent.name
        trials[name] = trials.get(name, {}) | _without(_on_stand_in(file.parent), DROPPED)
    lines = ",\n".join(
        f'"{name}": {json.dumps(trials[name], separators=(",", ":"))}' for name in sorted(trials)
    )
    path.write_text(f'{{"format": {FORMAT}, "budget": "{budget}", "trials": {{\n{lines}\n}}}}\n')
    return trials


def _on_stand_in(home: Path) -> Results:
    """What on_stand_in.py measured there, with the run's own verdict and what the run cost."""
    found = json.loads((home / "measured.json").read_text())
    if not (home / "work").exists():
        return found
    own = json.loads((home / "work/results.json").read_text())
    found["verdict on ours"] = {"verdict": own["verdict"], "trials": own["trials"]}
    if paths := list(home.parent.glob(f"logs/{home.name}-?.json")):
        costs = [json.loads(path.read_text()) for path in paths]
        found["cost"] = max(costs, key=lambda cost: cost["gigabytes"])
    return found


def _without(value: Any, keys: set[str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without(item, keys) for key, item in value.items() if key not in keys}


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), item) for key, item in new.items()}
