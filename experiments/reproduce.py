"""Runs every command behind docs/results.md, and rewrites its tables. It resumes."""

import concurrent.futures
import fnmatch
import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path
from time import monotonic

from absl import app, flags
from support import stand_in_trials, summary, trials

from wt_jax.devices import cores

REPOSITORY = Path(__file__).resolve().parents[1]
ROOT = flags.DEFINE_string("workdir", "runs/reproduce", "The folder of all the trials.")
ONLY = flags.DEFINE_list(
    "only", ["*"], "Patterns of the trials to run, in this order, such as 'r5_*'."
)
BUDGET = flags.DEFINE_enum("budget", "cpu", ["smoke", "cpu", "full"], "The size of every trial.")
CORES = flags.DEFINE_list(
    "cores", [], "Run trials side by side, each held to one of these CPU cores (Linux)."
)
LOGS = flags.DEFINE_string(
    "real_logs", str(REPOSITORY.parent / "shared/real_logs"), "Holds go2_sweep and go2_chirp."
)
POLICIES = flags.DEFINE_string(
    "policies", str(REPOSITORY.parent / "shared/policies"), "Holds go2_velocity and the others."
)
DOCS = flags.DEFINE_string("docs", str(REPOSITORY / "docs"), "The folder of results.md.")


def execute(trial: trials.Trial, root: Path, core: str) -> bool:
    """Runs the commands that are not done. Each leaves a log, and on success what it cost."""
    for index, command in enumerate(trial.commands):
        done = root / "logs" / f"{trial.name}-{index}.json"
        if done.exists():
            continue
        words = [
            *(word.replace("{root}", str(root)) for word in command),
            f"--budget={BUDGET.value}",
        ]
        print(" ".join(words), flush=True)
        pin = ["taskset", "--cpu-list", core] if core else []
        started = monotonic()
        with done.with_suffix(".log").open("a") as log:
            process = subprocess.Popen([*pin, *with_program(words)], stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            print(f"{trial.name} failed: see {log.name}", file=sys.stderr, flush=True)
            return False
        cost = {"minutes": (monotonic() - started) / 60, "gigabytes": usage.ru_maxrss / 1e6}
        done.write_text(json.dumps(cost | {"cores": 1 if core else cores()}))
    return True


def with_program(words: list[str]) -> list[str]:
    script = REPOSITORY / "experiments" / f"{words[0]}.py"
    if words[0] in (stand_in_trials.STEP, trials.BALL, trials.STUDY):
        return [sys.executable, str(script), *words[1:]]
    return [sys.executable, "-m", "wt_jax", *words]


def main(_: list[str]) -> int:
    root = Path(ROOT.value).resolve()
    (root / "logs").mkdir(parents=True, exist_ok=True)
    plan = list(trials.plan(Path(LOGS.value).resolve()))
    if Path(POLICIES.value).is_dir():
        plan += stand_in_trials.plan(Path(POLICIES.value).resolve())
    chosen = dict.fromkeys(
        trial for pattern in ONLY.value for trial in plan if fnmatch.fnmatch(trial.name, pattern)
    )
    free: queue.Queue[str] = queue.Queue()
    for core in CORES.value or [""]:
        free.put(core)

    folders = {trial.folder: threading.Lock() for trial in chosen}

    def on_a_free_core(trial: trials.Trial) -> bool:
        core = free.get()
        try:
            with folders[trial.folder]:
                return execute(trial, root, core)
        finally:
            free.put(core)

    with concurrent.futures.ThreadPoolExecutor(free.qsize()) as pool:
        succeeded = all(list(pool.map(on_a_free_core, chosen)))
    if DOCS.value:
        summary.write(root, Path(DOCS.value), BUDGET.value)
    return 0 if succeeded else 1


if __name__ == "__main__":
    app.run(main)
