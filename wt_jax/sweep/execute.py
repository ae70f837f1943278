"""Running trials, here or on Slurm. One that fails stops no other."""

import concurrent.futures
import contextlib
import json
import logging
import multiprocessing
import signal
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wt_jax import devices
from wt_jax.config.bundled import bundled_configs
from wt_jax.config.load import load_config, read_toml
from wt_jax.errors import Stopped, TrainingError, UserError
from wt_jax.extras import require
from wt_jax.files import read_json, write_text
from wt_jax.sweep.plan import Trial

MARK = "finished.json"
MARK_FORMAT = 1


class Job(NamedTuple):
    """The config is loaded where the job runs, since its sizes follow that machine's device."""

    config: str
    changes: dict[str, Any]
    methods: tuple[str, ...]
    folder: Path

    def mark(self) -> str:
        return json.dumps({"format": MARK_FORMAT, "methods": self.methods})

    def finished(self) -> bool:
        """It raises `UserError` if the config is wrong, or its files have changed since."""
        stored = self.folder / "config.toml"
        begun = read_toml(stored) if stored.is_file() else {"budget": "cpu", "backend": "mujoco"}
        device = {key: begun[key] for key in ("budget", "backend")}  # perhaps another machine's
        config = load_config(self.config, device | self.changes)
        if read_json(self.folder / MARK).get("methods") != list(self.methods):
            return False
        from wt_jax.runs.problem import Problem

        Problem(config, self.folder).check()
        return True


def run_trials(
    root: Path,
    config: str,
    changes: dict[str, Any],
    methods: tuple[str, ...],
    trials: list[Trial],
    slurm: dict[str, Any] | None,
) -> dict[str, str]:
    """Runs those that are not finished. Returns why each one that failed did so."""
    if (root / "config.toml").exists() or root.is_file():
        raise UserError(f"{root} is not a sweep's folder. Choose another --workdir.")
    config = config if config in bundled_configs() else str(Path(config).resolve())
    failures = {}
    waiting = {}
    for trial in trials:
        seed = {} if trial.seed is None else {"seed": trial.seed}
        job = Job(config, changes | trial.changes | seed, methods, root / trial.name)
        try:
            if not job.finished():
                waiting[trial.name] = job
        except UserError as error:
            failures[trial.name] = str(error)
    if len(failures) == len(trials):
        raise UserError(failures[trials[0].name])
    root.mkdir(parents=True, exist_ok=True)
    print(f"{len(trials)} trials, of which {len(waiting)} are left to run.", flush=True)
    jobs = list(waiting.values())
    outcomes = (
        on_slurm(jobs, root / "slurm", slurm) if jobs and slurm is not None else locally(jobs)
    )
    return failures | {name: why for name, why in zip(waiting, outcomes, strict=True) if why}


def attempt(job: Job) -> str:
    """Why the job failed, or nothing."""
    from wt_jax.runs.problem import (
        Problem,
    )  # deferred: a Slurm login node need not load the physics

    logging.getLogger("absl").setLevel(logging.ERROR)
    try:
        devices.platform()
        Problem(load_config(job.config, job.changes), job.folder).run(*job.methods)
        write_text(job.folder / MARK, job.mark())
    except (UserError, TrainingError) as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    return ""


def locally(jobs: list[Job]) -> Iterator[str]:
    """In turn in one worker, which keeps its compiled programs. A worker that dies is replaced."""
    remaining = list(jobs)
    while remaining:
        with concurrent.futures.ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn")
        ) as pool:
            try:
                while remaining:
                    yield pool.submit(attempt, remaining.pop(0)).result()
            except concurrent.futures.BrokenExecutor:
                yield "Its process was killed, perhaps for lack of memory."
            except Stopped as stop:
                for worker in (
                    multiprocessing.active_children() if stop.number != signal.SIGINT else ()
                ):
                    worker.terminate()  # it saves first; Ctrl-C reaches it by itself
                raise


def on_slurm(jobs: list[Job], folder: Path, options: dict[str, Any]) -> Iterator[str]:
    """As one job array. `options` are submitit's names for sbatch's."""
    submitit = require("submitit", "slurm", "A sweep on Slurm")
    try:
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(**{"job_name": "wt-jax", "time": 60} | options)
        submitted = executor.map_array(attempt, jobs)
    except (RuntimeError, ValueError) as error:
        raise UserError(f"Slurm did not take the sweep: {' '.join(str(error).split())}") from error
    for one in submitted:
        failure = f"Its Slurm job {one.job_id} ended without a result. See the logs in {folder}."
        with contextlib.suppress(submitit.core.utils.UncompletedJobError):
            failure = one.result()
        yield failure
