"""The commands that work in a work folder: flags in, `Problem` called, text out."""

import shlex
from pathlib import Path

from wt_jax.cli.flags import Arguments
from wt_jax.cli.table import REFUSED
from wt_jax.config.load import extending
from wt_jax.files import write_text
from wt_jax.report.summary import closing_lines, is_approved
from wt_jax.report.tables import tables
from wt_jax.runs import policies
from wt_jax.runs.problem import Problem
from wt_jax.types import Results, UserError


def run(arguments: Arguments) -> int:
    problem = _problem(arguments)
    for line in problem.logs_report:  # before the wait
        print(line, flush=True)
    results = problem.run(*arguments.methods())
    print()
    print(*closing_lines(results, problem.workdir), sep="\n")
    return REFUSED if arguments.flags.strict and not is_approved(results) else 0


def evaluate(arguments: Arguments) -> None:
    problem = _problem(arguments)
    _show(problem.compare(*arguments.methods()), "prediction", "latent")
    _point_to_report(problem)


def score(arguments: Arguments) -> None:
    _show(_problem(arguments).score(), "fidelity")


def gap(arguments: Arguments) -> None:
    problem = _problem(arguments)
    _show(problem.gap(), "calibration", "to_record", "hidden", "sensor_errors", "gap")
    _point_to_report(problem)


def calibrate(arguments: Arguments) -> None:
    out = arguments.new_out("TOML file") if arguments.flags.out else None
    problem = _problem(arguments)
    out = out or problem.workdir / "calibrated.toml"
    calibration, results = problem.calibrate()
    changes = arguments.changes()
    kept = {key: value for key, value in changes.items() if key not in ("budget", "backend")}
    fitted = {
        "name": f"{problem.config.name}_calibrated",
        "seed": problem.config.seed,  # a later run must hold out the same data
        "source": calibration.domain.model_dump(exclude_none=True),
    }
    fitted |= {"sim.stiction": True} if calibration.stiction else {}
    write_text(out, extending(arguments.flags.config, kept | fitted))
    _show(results, "prediction", "calibration", "to_record", "hidden")
    _point_to_report(problem)
    export = ["wt-jax", "export", f"--workdir={problem.workdir}", "--to=mjcf", "--out=robot.xml"]
    print(f"To use it in another simulator: {shlex.join(export)}")
    command = ["wt-jax", "run", f"--config={out}"]
    print(f"To learn what is left of the gap: {shlex.join(command)}")


def pretrain(arguments: Arguments) -> None:
    config = arguments.config()
    folder = arguments.workdir(config, "pretrain-")
    command = shlex.join(["wt-jax", "pretrain", *arguments.words])
    scores = policies.pretrain(config, folder, command, go_on=bool(arguments.flags.policy))
    print("In the source: " + ", ".join(f"{name} {value}" for name, value in scores.items()))
    print(f"Use it with --policy={folder / 'policy'}")


def render(arguments: Arguments) -> None:
    folder = arguments.given_workdir()
    if folder and not (folder / "config.toml").is_file():
        raise UserError(f"{folder} is not a work folder. Let `wt-jax run` finish there first.")
    show = arguments.flags.show or "policies"
    out = arguments.new_out("video") if arguments.flags.out else None
    problem = _problem(arguments, folder and folder / "config.toml")
    out = out or problem.workdir / f"{show}.gif"
    problem.render(out, show)
    print(f"Wrote {out}")


def _problem(arguments: Arguments, default_config: Path | None = None) -> Problem:
    config = arguments.config(str(default_config) if default_config else None)
    return Problem(config, arguments.workdir(config))


def _show(results: Results, *parts: str) -> None:
    if "finding" in results:
        print(*filter(None, [results["finding"], results.get("unchecked")]), "", sep="\n")
    if "logs" in results:
        print(*results["logs"], "", sep="\n")
    for table in tables(results, *parts):
        print(table.text(), end="\n\n")


def _point_to_report(problem: Problem) -> None:
    print(f"Report: {problem.workdir / 'report.html'}")
