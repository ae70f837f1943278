"""Compile time, speed and memory of each part, beside brax's trainer. See docs/performance.md.

Each group of measurements has its own process, so it starts cold and its peak memory is its own.
"""

import concurrent.futures
import importlib.util
import itertools
import json
import multiprocessing
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from absl import app, flags
from support import flops, workloads

from wt_jax.config.load import load_config
from wt_jax.config.schema import Config
from wt_jax.types import UserError

PEERS = ("brax", "playground")
TRAINERS = {"ppo", "brax"}  # on our task
CONFIGS = flags.DEFINE_list(
    "config", ["go2_payload"], "Configs with a task. The ratios are of the first."
)
BACKENDS = flags.DEFINE_list("backend", [""], "Back ends. Default: the device's own.")
BUDGET = flags.DEFINE_enum(
    "budget", None, ["smoke", "cpu", "full"], "The sizes. Default: the device's own."
)
ENVS = flags.DEFINE_list("envs", [""], "Counts of environments. Default: the budget's.")
ACTOR = flags.DEFINE_list(
    "actor", [], "The layers of an untrained actor, as 512,256,128. Default: the config's policy."
)
PARTS = flags.DEFINE_list(
    "parts", [*workloads.PARTS, *PEERS, "peak"], "What to measure; also `data` and `startup`."
)
SECONDS = flags.DEFINE_float("seconds", 4.0, "How long to time each of our parts, on average.")
OUT = flags.DEFINE_string("out", "benchmark.json", "The JSON file to write.")
Row = dict[str, Any]


def measure(name: str, changes: dict[str, Any], parts: list[str], seconds: float) -> list[Row]:
    config = load_config(name, changes)
    facts = {
        "config": config.name,
        "backend": config.backend,
        "envs": config.ppo.envs,
        "device": _device(),
    }
    if parts[0] in workloads.PARTS:
        found = workloads.measure(config, parts, seconds)
    elif parts == ["data"]:
        found = {"data": workloads.prepare_data(config) | {"minutes": config.data.minutes}}
    elif parts == ["peak"]:
        found = {"peak": {"flops": flops.peak()}}
    else:
        found = {parts[0]: _peer(parts[0])(config)}
        facts["backend"] = "mjx"
    for part in found.keys() & TRAINERS:
        found[part]["flops"] = found[part]["steps_per_second"] * flops.of_a_ppo_step(config)
    megabyte = 1e6 if sys.platform == "darwin" else 1e3  # in the units of ru_maxrss
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / megabyte
    return [facts | {"part": part, **own, "process_megabytes": peak} for part, own in found.items()]


def startup(name: str) -> Row:
    """A whole tiny `wt-jax pretrain` on MJX, twice with one new compile cache."""
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        cache = {
            "JAX_COMPILATION_CACHE_DIR": "",
            "JAX_ENABLE_COMPILATION_CACHE": "",
            "XDG_CACHE_HOME": scratch,
        }
        env = {
            key: value for key, value in (os.environ | cache).items() if value or key not in cache
        }
        for start in ("first", "second"):
            words = [
                f"--config={name}",
                "--budget=smoke",
                "--backend=mjx",
                f"--workdir={scratch}/{start}",
            ]
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "wt_jax", "pretrain", *words], env=env, check=True
            )
            seconds.append(time.perf_counter() - began)
    return {
        "config": name,
        "backend": "mjx",
        "part": "startup",
        "cold_seconds": seconds[0],
        "seconds": seconds[1],
    }


def ratios(rows: list[Row]) -> dict[str, float]:
    """Of the first config, back end and size. Scalings are from the first size to the last."""
    first: dict[str, Row] = {}
    for row in rows:
        first.setdefault(row["part"], row)
    pairs = {f"ppo_over_{peer}": ("ppo", peer) for peer in PEERS}
    pairs["physics_over_mujoco"] = ("physics", workloads.REFERENCE)
    pairs["translated_over_plain"] = ("translated_ppo", "ppo")
    found = {
        name: first[ours]["steps_per_second"] / first[other]["steps_per_second"]
        for name, (ours, other) in pairs.items()
        if ours in first and other in first
    }
    for part in TRAINERS & first.keys() if "peak" in first else ():
        found[f"{part}_share_of_peak"] = first[part]["flops"] / first["peak"]["flops"]
    if "startup" in first:
        found["warm_over_cold"] = first["startup"]["seconds"] / first["startup"]["cold_seconds"]
    for part, size, memory in (
        ("translated_ppo", "envs", "megabytes"),
        ("data", "minutes", "process_megabytes"),
    ):
        alike = [
            r
            for r in rows
            if r["part"] == part and all(r[k] == first[part][k] for k in ("config", "backend"))
        ]
        if len(alike) > 1:
            small, large = (
                r | {"seconds": r.get("seconds") or r["envs"] / r["steps_per_second"]}
                for r in (alike[0], alike[-1])
            )
            keys = {"size": size, "time": "seconds", "memory": memory}
            found |= {
                f"{size}_scaling_{what}": large[key] / small[key] for what, key in keys.items()
            }
    return found


def apart(name: str, changes: dict[str, Any], parts: list[str]) -> list[Row]:
    changes = changes | {"budget": BUDGET.value, "networks.actor": list(map(int, ACTOR.value))}
    changes = {key: value for key, value in changes.items() if value}
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rows = pool.submit(measure, name, changes, parts, SECONDS.value).result()
    print(*map(json.dumps, rows), sep="\n", flush=True)
    return rows


def main(_: list[str]) -> None:
    parts = PARTS.value
    first = CONFIGS.value[0]
    rows: list[Row] = []
    if wrong := set(parts) - {*workloads.PARTS, *PEERS, "peak", "data", "startup"}:
        raise app.UsageError(f"There is no part '{wrong.pop()}'. See --help.", 2)
    sizes = [{"ppo.envs": int(envs or 0)} for envs in ENVS.value]
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    try:
        for name, backend, size in itertools.product(CONFIGS.value, BACKENDS.value, sizes):
            if ours := [part for part in workloads.PARTS if part in parts]:
                rows += apart(name, size | {"backend": backend}, ours)
        for minutes in (3.0, 30.0) if "data" in parts else ():
            rows += apart(first, {"data.minutes": minutes, "backend": BACKENDS.value[0]}, ["data"])
        rows += apart(first, {}, ["peak"]) if "peak" in parts else []
        rows += [startup(first)] if "startup" in parts else []
        # With few threads, jaxlib's batched Cholesky can wait for ever on a CPU.
        os.environ.setdefault("PJRT_NPROC", str(max(os.cpu_count() or 1, 4)))
        for peer in (peer for peer in PEERS if peer in parts):
            if peer == "brax" or importlib.util.find_spec("mujoco_playground"):
                rows += apart(first, sizes[0], [peer])
    except UserError as error:
        raise app.UsageError(str(error), 2) from error
    finally:
        machine = {"python": platform.python_version(), "jax": jax.__version__, "cores": _cores()}
        written = {"format": 1, "machine": machine, "ratios": ratios(rows), "measurements": rows}
        Path(OUT.value).parent.mkdir(parents=True, exist_ok=True)
        if rows:
            Path(OUT.value).write_text(json.dumps(written, indent=1) + "\n")
    print(json.dumps(written["ratios"], indent=1))


def _peer(name: str) -> Callable[[Config], dict[str, float]]:
    from support import peers  # deferred: it patches JAX for brax

    return peers.on_our_task if name == "brax" else peers.on_playground


def _device() -> str:
    return jax.local_devices()[0].device_kind


def _cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


if __name__ == "__main__":
    app.run(main)
