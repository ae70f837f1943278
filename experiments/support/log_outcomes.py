"""What an import made of spoilt recordings, judged against the same recordings unspoilt."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wt_jax.data.logs.files import find_logs
from wt_jax.data.logs.importer import Importer
from wt_jax.data.logs.resample import Imported
from wt_jax.sim.robot import Robot

RESTORED = 0.1  # the largest difference from the clean recording that counts as mended
SENSORS = ("accel", "torque", "foot_force")


class Outcome(NamedTuple):
    word: str  # "mended", "left out", "wrongly mended" or "untouched"
    said: str
    difference: float = 0.0


def save_tables(folder: Path, tables: Sequence[pd.DataFrame]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number, table in enumerate(tables):
        np.savez(folder / f"walk_{number:02}.npz", **table)
    return folder


def import_folder(importer: Importer, folder: Path) -> list[Imported]:
    logs = find_logs([folder], importer.mapping, None)
    return [recording for log in logs for recording in importer.recordings(log)]


def import_tables(importer: Importer, tables: Sequence[pd.DataFrame]) -> list[Imported]:
    with tempfile.TemporaryDirectory() as folder:
        return import_folder(importer, save_tables(Path(folder), tables))


def outcome(robot: Robot, found: Imported, clean: Imported) -> Outcome:
    report = found.report
    if found.transitions is None:
        return Outcome("left out", report.fault or "; ".join(report.warnings))
    if not report.mended:
        return Outcome("untouched", "")
    gap = difference(robot, found, clean)
    return Outcome("mended" if gap < RESTORED else "wrongly mended", "; ".join(report.mended), gap)


def difference(robot: Robot, found: Imported, clean: Imported) -> float:
    """Of the quantity that differs most: its RMS difference over its RMS deviation."""
    assert found.transitions and clean.transitions
    our_steps = found.transitions.step
    their_steps = clean.transitions.step
    ours = _quantities(robot, found)
    theirs = _quantities(robot, clean)

    def at_shift(shift: int) -> float:
        _, a, b = np.intersect1d(our_steps + shift, their_steps, return_indices=True)
        errors = (np.square(ours[key][a] - theirs[key][b]).mean() for key in ours)
        sizes = (theirs[key].var(0).mean() + 1e-12 for key in ours)
        return float(np.sqrt(max(np.divide(list(errors), list(sizes)))))

    # Undoing a lag can change which step is the first.
    return min(map(at_shift, (-1, 0, 1)))


def _quantities(robot: Robot, recording: Imported) -> dict[str, np.ndarray]:
    """[steps, K] each: what the transitions hold, and the sensors' means over each step."""
    data = recording.transitions
    assert data
    found = {name: data.obs[:, group] for name, group in robot.layout.groups.items()}
    found |= {"target": data.command.target[:, -1], "goal": data.goal}
    for name in SENSORS:
        runs = [run for run in recording.sensors if getattr(run.log, name) is not None]
        means = [_step_means(run.log.time, getattr(run.log, name), run.edges) for run in runs]
        found |= {name: np.concatenate(means)} if means else {}
    return {name: values for name, values in found.items() if np.isfinite(values).all()}


def _step_means(time: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    areas = np.cumsum(values * np.gradient(time)[:, None], 0)
    at_edges = np.stack([np.interp(edges, time, area) for area in areas.T], -1)
    return np.diff(at_edges, axis=0) / np.diff(edges)[:, None]
