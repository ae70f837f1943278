"""The commands that turn files into files: flags in, one call, text out."""

import json
import os
from pathlib import Path

from wt_jax.cli.flags import Arguments, warn
from wt_jax.cli.table import REFUSED
from wt_jax.config.schema import Config
from wt_jax.files import read_json, write_text
from wt_jax.identified.export import export_robot
from wt_jax.report.summary import is_approved, policy_lines, verdict_lines
from wt_jax.report.tables import assessment_table
from wt_jax.runs import logs, policies
from wt_jax.targets import rehearsal
from wt_jax.types import UserError

POLICYS_OWN = ("robot.kp", "robot.kd", "robot.default_pose", "robot.action_scale")


def export(arguments: Arguments) -> int:
    if arguments.flags.to:
        return _export_robot(arguments)
    out = arguments.out("bundle folder")
    folder = arguments.given_workdir()
    if folder and not (folder / "policy").is_dir():
        refusal = verdict_lines(read_json(folder / "results.json").get("verdict"))
        advice = "Let `wt-jax run` or `pretrain` finish there, or give --policy alone."
        raise UserError("\n".join([f"{folder} holds no policy. {advice}", *refusal]))
    method, *more = arguments.methods() or (None,)
    if more:
        raise UserError("A bundle holds one policy. Give --methods one name.")
    for key in sorted(arguments.overrides.keys() & POLICYS_OWN):
        warn(f"--config.{key} changes nothing in the bundle: a policy keeps its own.")
    config = arguments.config(str(folder / "config.toml") if folder else None)
    policy = policies.to_export(config, folder, method)
    made = policy.origin or {}
    if arguments.flags.strict and not is_approved(made):
        print(*policy_lines(made), "Nothing was written: no verdict says to use it.", sep="\n")
        return REFUSED
    print(*policies.export(config, policy, out, arguments.flags.force), sep="\n")
    return 0


def _export_robot(arguments: Arguments) -> int:
    folder = arguments.given_workdir()
    if not (folder and (folder / "config.toml").is_file()):
        raise UserError("--to needs the --workdir of a finished `calibrate`, `gap` or `run`.")
    out = arguments.new_out("file")
    config = arguments.config(str(folder / "config.toml"))
    print(*export_robot(config, folder, arguments.flags.to, out), sep="\n")
    return 0


def import_logs(arguments: Arguments) -> None:
    config = _with_logs(arguments, "import-logs")
    out = arguments.new_out("NPZ file")
    plot = out.with_name(f"{out.stem}.png")
    if plot == out or os.path.lexists(plot):
        warn(f"{plot} is taken, so no plot is drawn.")
        print(*logs.import_logs(config, out, None), sep="\n")
    else:
        print(*logs.import_logs(config, out, plot), f"What was kept: {plot}", sep="\n")
    print(f"Use it with --target_logs={out}")


def assess(arguments: Arguments) -> None:
    config = _with_logs(arguments, "assess")
    out = arguments.new_out("JSON file") if arguments.flags.out else None
    found = logs.assess(config, arguments.flags.before)
    if out:
        write_text(out, json.dumps(found, indent=1) + "\n")
    print(*found.get("before", {}).get("logs", ()), *found["logs"], "", sep="\n")
    print(assessment_table(found).text())
    if comparison := found.get("comparison"):
        print(f"\nVerdict: {comparison['verdict']}.", *comparison["reasons"], sep="\n  ")


def rehearse(arguments: Arguments) -> None:
    config = arguments.config()
    out = arguments.out("folder of bags")
    if not arguments.flags.policy:
        raise UserError(
            "--policy is missing. Give a deploy bundle; "
            "`wt-jax export` makes one of a shipped policy."
        )
    bundle = Path(arguments.flags.policy).expanduser()
    bags = rehearsal.rehearse(bundle, config, out, config.data.minutes, config.seed)
    print(f"Wrote {len(bags)} bags. Use them with --target_logs={out}")


def _with_logs(arguments: Arguments, command: str) -> Config:
    config = arguments.config()
    if not config.data.logs:
        raise UserError(
            f"No logs were given. Write: wt-jax {command} LOGS --config=NAME --out=FILE"
        )
    return config
