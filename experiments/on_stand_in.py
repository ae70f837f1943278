"""One step of measuring a job against the stand-in robot's truth. reproduce.py runs them in turn.

    python experiments/on_stand_in.py STEP --home=FOLDER --policy=BUNDLE --unit=N

FOLDER holds `logs`, the work folder `work` of a `wt-jax run` on them, and `measured.json`.
"""

import json
from pathlib import Path

from absl import app, flags, logging
from support.stand_in_simulators import (
    clip_time,
    identification,
    simulators,
    with_hidden_variables,
    without_logs,
)
from support.stand_in_truth import Bench
from support.stand_in_verdicts import verdicts

from stand_in.trials import WORLDS
from wt_jax.files import read_json, write_text
from wt_jax.report.results import plain

HOME = flags.DEFINE_string("home", None, "The folder of this unit's files.", required=True)
POLICY = flags.DEFINE_string("policy", None, "The original bundle.", required=True)
UNIT = flags.DEFINE_integer("unit", 0, "The stand-in's unit.")
WORLD = flags.DEFINE_enum("world", "flat", list(WORLDS), "Where the logs are recorded.")
NAME = flags.DEFINE_string("name", "ours", "What a new bundle is called in measured.json.")
NEW = flags.DEFINE_string("new", None, "The new bundle. Default: FOLDER/NAME.")
SEEDS = flags.DEFINE_integer("trial_seeds", 3, "How often each of the stand-in's trials runs.")
BUDGET = flags.DEFINE_enum("budget", "cpu", ["smoke", "cpu", "full"], "smoke records less.")
SIDECAR = flags.DEFINE_string("sidecar", None, "What describes a bare network, for FOLDER/policy.")
STEPS = (
    "describe",
    "record",
    "simulators",
    "hidden",
    "clip_time",
    "control",
    "compare",
    "verdicts",
)


def main(words: list[str]) -> None:
    if len(words) != 2 or words[1] not in STEPS:
        raise app.UsageError(f"Name one step: {', '.join(STEPS)}.", 2)
    logging.set_verbosity(logging.WARNING)
    bench = Bench(Path(HOME.value), Path(POLICY.value), UNIT.value, SEEDS.value, WORLD.value)
    name = NAME.value
    new = Path(NEW.value or bench.home / name)
    match words[1]:
        case "describe":
            return bench.describe(Path(SIDECAR.value or ""))
        case "record":
            return bench.record(1.0 if BUDGET.value == "smoke" else 3.0)
        case "simulators":
            found = {"simulators": simulators(bench), "identified": identification(bench)}
        case "hidden":
            found = with_hidden_variables(bench, BUDGET.value)
        case "clip_time":
            found = clip_time(bench)
        case "control":
            return without_logs(bench, BUDGET.value, new)
        case "compare":
            found = {name: bench.compare(new)}
        case "verdicts":
            found = verdicts(bench, new)
    path = bench.home / "measured.json"
    write_text(path, json.dumps(read_json(path) | plain(found)))
    print(json.dumps(plain(found)))


if __name__ == "__main__":
    app.run(main)
