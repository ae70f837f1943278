"""A stand-in Go2 or G1 in PyBullet. The bundle's joints choose the make, and --unit the robot."""

import argparse
import importlib.util
import json
import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from stand_in.errors import StandInError

RECORDING_SEED = 100  # apart from the trials' seeds, which count from 0


def main(argv: list[str] | None = None) -> int:
    try:
        if importlib.util.find_spec("pybullet") is None:
            raise StandInError("PyBullet is missing. Install it: pip install '.[stand-in]'")
        for line in _run(argv):
            print(json.dumps(line), flush=True)
    except (StandInError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


def _run(argv: list[str] | None) -> Iterable[dict[str, Any]]:
    # These import PyBullet, which may be missing.
    from stand_in.recording import record
    from stand_in.robot import StandIn
    from stand_in.trials import TRIALS, WORLDS, compare, score, trials_of

    args = _parser(list(WORLDS), list(TRIALS)).parse_args(argv)
    if args.job == "record":
        robot = StandIn(args.bundle, args.unit, args.seed, WORLDS[args.world])
        return record(robot, args.out, args.minutes, args.truth)
    if args.job == "compare":
        return [compare(args.old, args.new, args.unit, args.seeds)]
    names = trials_of(args.bundle) if args.trial == "all" else [args.trial]
    seeds = range(args.seeds)
    return (score(args.bundle, args.unit, seed, name) for name in names for seed in seeds)


def _parser(worlds: list[str], trials: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m stand_in", description=__doc__)
    jobs = parser.add_subparsers(dest="job", required=True)

    def add_job(name: str, purpose: str) -> argparse.ArgumentParser:
        job = jobs.add_parser(name, help=purpose, description=purpose)
        job.add_argument(
            "--unit",
            type=_at_least(0),
            default=0,
            help="the robot: its load, delay, floor, motors and sensor errors",
        )
        return job

    record = add_job("record", "write CSV logs at 500 Hz of what the robot measures")
    record.add_argument("bundle", type=Path)
    record.add_argument("out", type=Path, help="a new folder")
    record.add_argument("--minutes", type=_at_least(0.001, float), default=3)
    record.add_argument("--world", choices=worlds, default="flat")
    record.add_argument("--truth", action="store_true", help="add the base's velocity and height")
    record.add_argument(
        "--seed", type=_at_least(0), default=RECORDING_SEED, help="of the commands and the noise"
    )

    score = add_job("score", "print a JSON line for each trial and seed")
    score.add_argument("bundle", type=Path)
    score.add_argument("--trial", choices=[*trials, "all"], default="nominal")
    score.add_argument("--seeds", type=_at_least(1), default=1)

    compare = add_job("compare", "print what a new bundle gained and lost over all trials")
    compare.add_argument("old", type=Path)
    compare.add_argument("new", type=Path)
    compare.add_argument("--seeds", type=_at_least(1), default=2)
    return parser


def _at_least(least: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"give a finite number of at least {least}")
        return value

    return number
