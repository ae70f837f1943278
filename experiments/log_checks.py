"""What the import makes of a logger's mistakes, and of sound logs.

    python experiments/log_checks.py FOLDER --go2=BUNDLE --g1=BUNDLE [--real=FOLDER] [--parts ...]

Logs of the stand-in that FOLDER lacks are recorded into it, each with its unit's number as the
seed. The results are printed, and written to FOLDER as JSON.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from support.log_mistakes import MISTAKES
from support.log_outcomes import import_folder, import_tables, outcome, save_tables
from support.real_logs import so101_config

from wt_jax import Problem, load_config
from wt_jax.data.logs.importer import Importer
from wt_jax.data.logs.resample import Imported
from wt_jax.sim.robot import load_robot
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World

UNITS = range(5)  # The checks were developed on units 10 to 13, and on spoilt logs of unit 1.
SPOILT_UNIT = 2  # which gives three recordings on flat ground
WORLDS = ("flat", "bumps", "tugs")
SPARE = "tau_est|accel|foot_force"
CALIBRATED = ("imu_late", "targets_late")  # Other repairs give the clean log, to rounding.

Rows = Iterator[dict[str, Any]]


class Walker(NamedTuple):
    config: str
    bundle: Path
    folder: Path

    def importer(self, with_policy: bool = True) -> Importer:
        world = World(load_config(self.config))
        policies = [find_policy(world, str(self.bundle))] if with_policy else []
        return Importer(world.robot, None, world.config.fall_tilt, policies)

    def tables(self, unit: int = SPOILT_UNIT, world: str = "flat") -> list[pd.DataFrame]:
        minutes = 1.5 if (unit, world) == (SPOILT_UNIT, "flat") else 0.5
        logs = self.folder / f"{self.config}_{world}_{unit}_{minutes}"
        if not logs.exists():
            flags = [f"--unit={unit}", f"--seed={unit}", f"--world={world}", f"--minutes={minutes}"]
            command = [sys.executable, "-m", "stand_in", "record", str(self.bundle), str(logs)]
            subprocess.run([*command, *flags], check=True, stdout=sys.stderr)
        return [pd.read_csv(path) for path in sorted(logs.glob("*.csv"))]


def mistakes(walker: Walker) -> Rows:
    """Each kind in all three recordings, in the second alone, and there without the policy."""
    tables = walker.tables()
    importer = walker.importer()
    without_policy = walker.importer(with_policy=False)
    clean = import_tables(importer, tables)
    for kind, mistake in MISTAKES.items():
        spoilt = list(map(mistake, tables))
        cases = {
            "all": (import_tables(importer, spoilt), clean),
            "one of three": (import_tables(importer, [tables[0], spoilt[1], tables[2]]), clean),
            "without the policy": (import_tables(without_policy, spoilt[1:2]), clean[1:2]),
        }
        for case, pairs in cases.items():
            outcomes = [outcome(importer.robot, *pair) for pair in zip(*pairs, strict=True)]
            yield {
                "kind": kind,
                "case": case,
                "outcomes": [each.word for each in outcomes],
                "difference": float(f"{max(each.difference for each in outcomes):.2g}"),
                "said": sorted({each.said for each in outcomes} - {""}),
            }


def sound(walker: Walker) -> Rows:
    importers = {"with": walker.importer(), "without": walker.importer(with_policy=False)}
    for world in WORLDS:
        tables = [table for unit in UNITS for table in walker.tables(unit, world)]
        for given, importer in importers.items():
            case = f"{world}, {given} the policy"
            yield {"case": case} | _tally(import_tables(importer, tables))
        bare = [table.drop(columns=table.filter(regex=SPARE).columns)[::5] for table in tables]
        case = f"{world}, without the policy and spare sensors, at 100 Hz"
        yield {"case": case} | _tally(import_tables(importers["without"], bare))


def parameters(walker: Walker) -> Rows:
    """`calibrate` on mended logs against the clean ones."""
    tables = walker.tables()
    clean = _identified(walker, tables)
    yield {"kind": "clean", "values": clean}
    for kind in CALIBRATED:
        found = _identified(walker, list(map(MISTAKES[kind], tables)))
        changes = {
            name: round(found[name] / value - 1, 4) for name, value in clean.items() if value
        }
        yield {"kind": kind, "relative changes": changes}


def real(folder: Path) -> Rows:
    rig = Importer(load_robot(load_config("go2_rig")), None, 180, ())
    for name in ("go2_chirp", "go2_sweep"):
        yield {"case": name} | _tally(import_folder(rig, folder / name))
    with tempfile.TemporaryDirectory() as scratch:
        arm = Importer(load_robot(so101_config(folder, Path(scratch))), None, 180, ())
    yield {"case": "so101"} | _tally(import_folder(arm, folder / "so101/motions"))


def _tally(found: list[Imported]) -> dict[str, Any]:
    reports = [each.report for each in found]
    said = [words for each in reports for words in (*each.mended, *each.warnings, each.fault)]
    return {
        "recordings": len(found),
        "left out": sum(each.transitions is None for each in found),
        "mended": sum(bool(report.mended) for report in reports),
        "said": dict(Counter(filter(None, said))),
    }


def _identified(walker: Walker, tables: list[pd.DataFrame]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        logs = save_tables(Path(folder, "logs"), tables)
        problem = Problem(load_config(walker.config), Path(folder, "work"), logs, walker.bundle)
        return {estimate.name: estimate.value for estimate in problem.calibrate()[0].estimates}


def main() -> None:
    on_walkers = {part.__name__: part for part in (mistakes, sound, parameters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--go2", type=Path, help="a deploy bundle")
    parser.add_argument("--g1", type=Path, help="a deploy bundle")
    parser.add_argument("--real", type=Path, help="a folder with go2_chirp, go2_sweep and so101")
    parser.add_argument("--parts", nargs="*", choices=on_walkers, default=list(on_walkers))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    bundles = {"go2": args.go2, "g1": args.g1}
    walkers = [Walker(name, bundle, args.folder) for name, bundle in bundles.items() if bundle]
    parts = {f"{w.config}_{name}": on_walkers[name](w) for name in args.parts for w in walkers}
    parts |= {"real": real(args.real)} if args.real else {}
    for name, rows in parts.items():
        print(name)
        kept = []
        for row in rows:
            print(*(f"{key}: {value}" for key, value in row.items()), sep=" | ", flush=True)
            kept.append(row)
        (args.folder / f"{name}.json").write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    main()
