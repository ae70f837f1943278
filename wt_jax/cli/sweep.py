"""`wt-jax sweep`."""

from pathlib import Path
from typing import Any

from wt_jax.cli.flags import Arguments, warn
from wt_jax.config.load import parse_value
from wt_jax.errors import TrainingError, UserError
from wt_jax.sweep.compare import compare
from wt_jax.sweep.execute import run_trials
from wt_jax.sweep.plan import plan


def sweep(arguments: Arguments) -> None:
    flags = arguments.flags
    name = arguments.config_name()
    trials = plan(flags.grid, flags.trial, flags.seeds)
    root = (arguments.given_workdir() or Path("runs", f"sweep-{Path(name).stem}")).resolve()
    slurm = _slurm_options(arguments)
    failures = run_trials(root, name, arguments.changes(), arguments.methods(), trials, slurm)
    print(compare(root, failures, trials).text(), end="\n\n")
    print(f"See {root / 'sweep.csv'} and {root / 'sweep.png'}")
    if failures:
        heading = f"{len(failures)} of the trials failed. The same command retries them."
        lines = [f"{trial}: {failure}" for trial, failure in failures.items()]
        raise TrainingError("\n  ".join([heading, *lines]))


def _slurm_options(arguments: Arguments) -> dict[str, Any] | None:
    """None to run the trials here."""
    flags = arguments.flags
    pairs = (option.partition("=") for option in flags.slurm)
    options = {key: parse_value(value) for key, _, value in pairs}
    for option in flags.slurm:
        if not option.isprintable() or "\\n" in repr(parse_value(option.partition("=")[2])):
            raise UserError(f"--slurm={option!r} holds a line break. Each option is one line.")
    if flags.executor == "local" and options:
        warn("--slurm is not used with --executor=local.")
        return None
    return options if options or flags.executor == "slurm" else None
