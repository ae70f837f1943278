"""A work folder's calibration and hidden variables: found once, and then read from their files."""

import json
from pathlib import Path

from wt_jax import devices
from wt_jax.calibration.estimates import Estimate
from wt_jax.calibration.fit import Calibration, calibrate
from wt_jax.calibration.hidden import read_hidden
from wt_jax.calibration.parameters import unknowns, with_values
from wt_jax.config.checking import validate
from wt_jax.config.schema import DomainConfig, HiddenConfig
from wt_jax.files import read_json, write_text
from wt_jax.learning.target import TargetData
from wt_jax.tasks.world import World
from wt_jax.types import Results, UserError

FORMAT = 1


def calibration_in(folder: Path, world: World, data: TargetData) -> Calibration:
    path = folder / "calibration.json"
    calibration = _read(path) or _from_results(folder, world) or calibrate(world, data)
    calibration = devices.from_leader(calibration)
    _write(path, calibration)
    return calibration


def hidden_in(folder: Path, world: World, data: TargetData) -> HiddenConfig:
    path = folder / "hidden.json"
    if table := _table(path):
        hidden = validate(HiddenConfig, table["hidden"], str(path))
    else:
        hidden, calibration = read_hidden(world, data)
        _write(folder / "calibration.json", devices.from_leader(calibration))
    hidden = devices.from_leader(hidden)
    write_text(path, json.dumps({"format": FORMAT, "hidden": hidden.model_dump()}, indent=1) + "\n")
    return hidden


def _write(path: Path, calibration: Calibration) -> None:
    table = {
        "format": FORMAT,
        "domain": calibration.domain.model_dump(exclude_none=True),
        "estimates": [estimate._asdict() for estimate in calibration.estimates],
    }
    write_text(path, json.dumps(table, indent=1) + "\n")


def _table(path: Path) -> Results:
    table = read_json(path)
    if table and table.get("format") != FORMAT:
        version = table.get("format")
        raise UserError(f"{path} has format {version}; this version reads {FORMAT}. Upgrade.")
    return table


def _read(path: Path) -> Calibration | None:
    table = _table(path)
    if not table:
        return None
    domain = validate(DomainConfig, table["domain"], str(path))
    return Calibration(domain, [Estimate(**entry) for entry in table["estimates"]])


def _from_results(folder: Path, world: World) -> Calibration | None:
    """The first release kept only the estimates, in `results.json`."""
    results = read_json(folder / "results.json")
    entries = None if "identified" in results else results.get("calibration")
    if not entries:
        return None
    source = world.config.source
    # Names that are not known here were factors on a loss that the model lacks, and did nothing.
    by_name = {unknown.name: unknown for unknown in unknowns(world.robot, source)}
    estimates = [Estimate(**entry) for entry in entries if entry["name"] in by_name]
    chosen = [by_name[estimate.name] for estimate in estimates]
    values = [estimate.value for estimate in estimates]
    return Calibration(with_values(world.robot, source, chosen, values, level=True), estimates)
