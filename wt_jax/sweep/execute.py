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

from wt_jax.compiling import keep_compiled
from wt_jax.config.load import load_config
from wt_jax.extras import require
from wt_jax.files import write_text
from wt_jax.training.stopping import Stopped
from wt_jax.types import TrainingError, UserError

MARK = "finished.json"


class Job(NamedTuple):
    """The config is loaded where the job runs, since its sizes follow that machine's device."""

    config: str
    changes: dict[str, Any]
    methods: tuple[str, ...]
    folder: Path

    @property
    def mark(self) -> str:
        anywhere = load_config(self.config, {"budget": "cpu", "backend": "mujoco"} | self.changes)
        return json.dumps(
            {"format": 1, "config": anywhere.model_dump(mode="json"), "methods": self.methods}
        )

    def finished(self) -> bool:
        """It raises `UserError` if the config is wrong."""
        path, mark = self.folder / MARK, self.mark
        return path.is_file() and path.read_text(encoding="utf-8") == mark


def attempt(job: Job) -> str:
    """Why the job failed, or nothing."""
    from wt_jax.runs.job import OURS, run  # deferred: a Slurm login node need not load the physics

    logging.getLogger("absl").setLevel(logging.ERROR)
    keep_compiled()
    try:
        run(load_config(job.config, job.changes), job.folder, job.methods or (OURS,))
        write_text(job.folder / MARK, job.mark)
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
