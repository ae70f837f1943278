"""`wt-jax sweep`."""

from pathlib import Path

from wt_jax.cli.flags import Arguments
from wt_jax.config.load import bundled_configs, parse_value
from wt_jax.sweep.plan import plan
from wt_jax.types import TrainingError, UserError


def sweep(arguments: Arguments) -> None:
    """Run the main job for each --grid point, --trial and one of --seeds, and compare them."""
    flags, name = arguments.flags, arguments.config_name()
    trials = plan(flags.grid, flags.trial, flags.seeds)
    from wt_jax.sweep import execute
    from wt_jax.sweep.compare import compare

    root = Path(flags.workdir or f"runs/sweep-{Path(name).stem}").expanduser().resolve()
    if (root / "config.toml").exists() or root.is_file():
        raise UserError(f"{root} is not a sweep's folder. Choose another --workdir.")
    name = name if name in bundled_configs() else str(Path(name).resolve())
    failures, waiting = {}, {}
    for trial in trials:
        changes = (
            arguments.changes()
            | trial.changes
            | ({"seed": trial.seed} if trial.seed is not None else {})
        )
        job = execute.Job(name, changes, arguments.methods(), root / trial.name)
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
    options = {
        key: parse_value(value)
        for key, _, value in (option.partition("=") for option in flags.slurm)
    }
    slurm = jobs and (options or flags.executor == "slurm")
    outcomes = execute.on_slurm(jobs, root / "slurm", options) if slurm else execute.locally(jobs)
    failures |= {name: failure for name, failure in zip(waiting, outcomes, strict=True) if failure}
    print(
        compare(root, failures, trials).text(),
        f"See {root / 'sweep.csv'} and {root / 'sweep.png'}",
        sep="\n\n",
    )
    if failures:
        lines = [f"{name}: {failure}" for name, failure in failures.items()]
        raise TrainingError(
            "\n  ".join(
                [f"{len(failures)} of the trials failed. The same command retries them.", *lines]
            )
        )
