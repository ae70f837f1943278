"""One function a command. Each imports its own work, so that help and mistakes answer at once."""

import shlex
from pathlib import Path
from typing import Any

from wt_jax.cli.flags import Arguments
from wt_jax.cli.sweep import sweep
from wt_jax.config.load import bundled_configs, extending
from wt_jax.types import UserError


def run(arguments: Arguments) -> None:
    """Learn the gap, fine-tune the policy across it, and give a verdict."""
    problem = _problem(arguments)
    results = problem.run(*arguments.methods())
    _show(results, problem.workdir, "transfer", "promised", "fidelity", "prediction", "verdict")


def evaluate(arguments: Arguments) -> None:
    """Train every predictor, and measure each over one step and many."""
    problem = _problem(arguments)
    _show(problem.compare(*arguments.methods()), problem.workdir, "prediction", "latent")


def pretrain(arguments: Arguments) -> None:
    """Train a policy in the source: from nothing, or on from --policy."""
    config = arguments.config()
    from wt_jax.runs.policies import pretrain

    folder = arguments.workdir(config, "pretrain-")
    scores = pretrain(
        config,
        folder,
        shlex.join(["wt-jax", "pretrain", *arguments.words]),
        bool(arguments.flags.policy),
    )
    print("In the source: " + ", ".join(f"{name} {value}" for name, value in scores.items()))
    print(f"Use it with --policy={folder / 'policy'}")


def score(arguments: Arguments) -> None:
    """Score a policy as it is, in the source and in the simulated target."""
    _show(_problem(arguments).score(), None, "fidelity")


def import_logs(arguments: Arguments) -> None:
    """Read LOGS, say what they hold, and write their transitions to --out."""
    config, out = arguments.config(), arguments.new_out("NPZ file")
    if not config.data.logs:
        raise UserError(
            "No logs were given. Write: wt-jax import-logs LOGS --config=NAME --out=FILE.npz"
        )
    from wt_jax.data.store import save_transitions
    from wt_jax.deploy.policies import find_policy
    from wt_jax.runs.study import read_target_logs
    from wt_jax.tasks.world import World

    world = World(config)
    logs = read_target_logs(world, find_policy(world) if config.task and config.policy else None)
    save_transitions(out, logs.transitions, world.robot)
    print(*logs.report.lines(), f"Use it with --target_logs={out}", sep="\n")


def gap(arguments: Arguments) -> None:
    """Report how far the simulator is from the target's data, and why."""
    problem = _problem(arguments)
    _show(problem.gap(), problem.workdir, "gap")


def calibrate(arguments: Arguments) -> None:
    """Fit the simulator's parameters to the target's data, and write them as a config."""
    config = arguments.config()
    from wt_jax.evaluation.prediction import Simulator
    from wt_jax.runs import workdir
    from wt_jax.runs.calibrate import calibration_of
    from wt_jax.runs.evaluate import prediction_of, publish
    from wt_jax.runs.study import Study

    folder = arguments.workdir(config)
    study = Study.open_in(config, folder)
    out = arguments.new_out("TOML file") if arguments.flags.out else folder / "calibrated.toml"
    with study.working_in(folder):
        domains = {"raw_sim": config.source, "calibrated": calibration_of(study, folder).domain}
        errors = {
            name: prediction_of(study, Simulator(study.world.domain(domain)))
            for name, domain in domains.items()
        }
        # The seed chose the held-out recordings, and a later run must hold out the same ones.
        changes = {
            "name": f"{config.name}_calibrated",
            "seed": config.seed,
            "source": domains["calibrated"].model_dump(exclude_none=True),
        }
        kept = {
            key: value
            for key, value in arguments.changes().items()
            if key not in ("budget", "backend")
        }
        out.parent.mkdir(parents=True, exist_ok=True)
        workdir.write_text(out, extending(arguments.flags.config, kept | changes))
        _show(publish(study, folder, {"prediction": errors}), folder, "prediction", "calibration")
    print(
        f"To learn what is left of the gap: wt-jax run --config={out} --config.translator.calibrate=false"
    )


def export(arguments: Arguments) -> None:
    """Write the policy of --workdir, else of --policy, else the config's, as a deploy bundle in --out."""
    out, folder = (
        arguments.out("bundle folder"),
        arguments.flags.workdir and Path(arguments.flags.workdir).expanduser(),
    )
    if folder and not (folder / "policy").is_dir():
        raise UserError(
            f"{folder} holds no policy. Let `wt-jax run` or `pretrain` finish there, or give --policy alone."
        )
    config = arguments.config(str(folder / "config.toml") if folder else None)
    from wt_jax.deploy.export import export
    from wt_jax.deploy.policies import find_policy
    from wt_jax.tasks.world import World

    world = World(config)
    print(*export(world, find_policy(world, str(folder) if folder else None).policy, out), sep="\n")


def rehearse(arguments: Arguments) -> None:
    """Run a bundle in the simulated target, and write ROS 2 bags to --out as a robot would."""
    config, out = arguments.config(), arguments.out("folder of bags")
    if not arguments.flags.policy:
        raise UserError(
            "--policy is missing. Give a deploy bundle; `wt-jax export` makes one of a shipped policy."
        )
    from wt_jax.deploy.rehearsal import rehearse

    bags = rehearse(
        Path(arguments.flags.policy).expanduser(), config, out, config.data.minutes, config.seed
    )
    print(f"Wrote {len(bags)} bags. Use them with --target_logs={out}")


def render(arguments: Arguments) -> None:
    """Write a video of the run in --workdir to --out: a GIF or an MP4 file."""
    folder = Path(arguments.flags.workdir).expanduser() if arguments.flags.workdir else None
    stored = folder and folder / "config.toml"
    if stored and not stored.is_file():
        raise UserError(f"{folder} is not a work folder. Let `wt-jax run` finish there first.")
    config, show = (
        arguments.config(str(stored) if stored else None),
        arguments.flags.show or "policies",
    )
    folder = folder or arguments.workdir(config)
    out = arguments.new_out("video") if arguments.flags.out else folder / f"{show}.gif"
    from wt_jax.runs.film import film
    from wt_jax.runs.study import Study

    film(Study.open_in(config, folder), folder, show, out)
    print(f"Wrote {out}")


def list_configs(arguments: Arguments) -> None:
    """Show the bundled configs."""
    for name, path in bundled_configs().items():
        print(f"{name:<20} {path.read_text(encoding='utf-8').splitlines()[0].removeprefix('# ')}")


def _problem(arguments: Arguments):
    config = arguments.config()
    from wt_jax.runs.problem import Problem

    return Problem(config, arguments.workdir(config))


def _show(results: dict[str, Any], folder: Path | None, *parts: str) -> None:
    from wt_jax.report.tables import tables

    if "logs" in results:
        print(*results["logs"], "", sep="\n")
    for table in tables({part: results[part] for part in parts if part in results}):
        print(table.text(), end="\n\n")
    if "verdict" in parts and "verdict" in results:
        print(
            "Verdict: use the translator."
            if results["verdict"]["use"]
            else "Verdict: do not use the translator."
        )
        print(*(f"  {reason}" for reason in results["verdict"]["reasons"]), "", sep="\n")
    if folder:
        print(f"Report: {folder / 'report.html'}")


COMMANDS = {
    "run": run,
    "list": list_configs,
    "pretrain": pretrain,
    "evaluate": evaluate,
    "score": score,
    "import-logs": import_logs,
    "gap": gap,
    "calibrate": calibrate,
    "export": export,
    "rehearse": rehearse,
    "render": render,
    "sweep": sweep,
}
