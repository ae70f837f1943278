"""Checks and times the engines on this machine's device, runs both kinds of job, and writes a file.

    python experiments/accelerator.py --out=accelerator.json

Each step has its own process and a share of --minutes. One that fails or runs out of time is
recorded so, and stops no other. The file is rewritten after each.
"""

import fnmatch
import importlib.metadata
import importlib.util
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags

from wt_jax.files import read_json, write_text

HERE = Path(__file__).resolve().parent
FORMAT = 1
PACKAGES = ("wt-jax", "jax", "mujoco", "brax")
FROM_THE_JOB = ("device", "backend", "budget", "transfer", "promised", "trials")
ENGINES = ["mjx", "tree", *["warp"] * bool(importlib.util.find_spec("warp"))]

OUT = flags.DEFINE_string("out", "accelerator.json", "The JSON file to write.")
CONFIG = flags.DEFINE_string("config", "go2_payload", "A config with a simulated target.")
BUDGET = flags.DEFINE_enum("budget", "full", ["smoke", "cpu", "full"], "smoke is a rehearsal.")
BACKENDS = flags.DEFINE_list("backend", ENGINES, "The engines to time. The first runs the jobs.")
MINUTES = flags.DEFINE_float("minutes", 9.5, "The limit on all the steps together.")
ONLY = flags.DEFINE_list("only", ["*"], "Patterns of the steps to take, such as 'job_*'.")
AGREEMENT = """
import json, sys
from support.agreement import agreement
with open(sys.argv[3], "w") as out:
    json.dump(agreement(*sys.argv[1:3]), out)
"""
ON_LOGS = """
import sys
from support.rehearsed import run_on_logs
sys.exit(run_on_logs(sys.argv[1:]))
"""


class Step(NamedTuple):
    name: str
    arguments: list[str]  # of Python
    writes: Path
    share: float  # of the time that is left, at most
    keys: tuple[str, ...] = ()  # to keep of what it writes; by default all


def steps(scratch: Path) -> Iterator[Step]:
    """The most telling first."""
    config = CONFIG.value
    sizes = [f"--config={config}", f"--budget={BUDGET.value}"]

    def job(name: str, *program: str) -> Step:
        arguments = [*program, f"--budget={BUDGET.value}", f"--workdir={scratch / name}"]
        return Step(name, arguments, scratch / name / "results.json", 0.5, FROM_THE_JOB)

    def benchmark(name: str, *words: str) -> Step:
        out = scratch / f"{name}.json"
        arguments = [str(HERE / "benchmark.py"), *sizes, *words, "--seconds=1", f"--out={out}"]
        return Step(name, arguments, out, 0.6)

    for backend in BACKENDS.value:
        out = scratch / f"agreement_{backend}.json"
        yield Step(out.stem, ["-c", AGREEMENT, config, backend, str(out)], out, 0.2)
    for backend in BACKENDS.value:
        yield benchmark(f"speed_{backend}", f"--backend={backend}", "--parts=environment,ppo")
    simulated = (str(HERE / "run.py"), f"--config={config}", f"--backend={BACKENDS.value[0]}")
    yield job("job_cold", *simulated)
    yield job("job_warm", *simulated)
    yield job("job_on_logs", "-c", ON_LOGS, f"--backend={BACKENDS.value[0]}")
    if importlib.util.find_spec("mujoco_playground"):
        yield benchmark("speed_playground", "--parts=playground")._replace(share=1.0)


def take_step(step: Step, seconds: float, scratch: Path) -> dict[str, Any]:
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": paths, "XDG_CACHE_HOME": str(scratch / "cache")}
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, *step.arguments], env=env, start_new_session=True)
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return {"error": f"It was stopped after {seconds:.0f} s."}
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status:
        return {"error": f"It ended with status {status}."}
    found = read_json(step.writes)
    kept = {key: found[key] for key in step.keys or found if key in found}
    return kept | {"seconds": time.monotonic() - began, "by_stage": found.get("seconds")}


def main(_: list[str]) -> int:
    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    machine = {"platform": platform.platform(), "python": platform.python_version()} | versions
    found: dict[str, Any] = {}
    deadline = time.monotonic() + 60 * MINUTES.value
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for step in steps(scratch):
            if not any(fnmatch.fnmatch(step.name, pattern) for pattern in ONLY.value):
                continue
            print(f"== {step.name}", flush=True)
            found[step.name] = take_step(step, step.share * (deadline - time.monotonic()), scratch)
            written = {"format": FORMAT, "machine": machine, "steps": found}
            write_text(Path(OUT.value), json.dumps(written, indent=1) + "\n")
    failed = [name for name, one in found.items() if "error" in one or not one.get("agrees", True)]
    print(f"Wrote {OUT.value}." + f" These steps failed: {', '.join(failed)}." * bool(failed))
    return int(bool(failed))


if __name__ == "__main__":
    app.run(main)
