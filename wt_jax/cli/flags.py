"""The flags of every command, and the config that they make."""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

from wt_jax.config.checking import choices
from wt_jax.config.load import load_config, parse_value
from wt_jax.config.schema import Config
from wt_jax.types import UserError

OVERRIDE = "--config."
OWN_FLAGS = {
    ("grid", "trial", "seeds", "executor", "slurm"): ("sweep",),
    ("show",): ("render",),
    ("coordinator", "num_processes", "process_id"): ("run", "pretrain", "evaluate"),
}


def define() -> flags.FlagValues:
    """A fresh set, so that nothing is registered globally."""
    values = flags.FlagValues()
    values.set_gnu_getopt()
    texts = {
        "config": "A bundled name (see `wt-jax list`) or a TOML file. --config.KEY=VALUE overrides any key.",
        "workdir": "Where everything goes; the same command again resumes. Default: runs/CONFIG-BUDGET-seedN.",
        "budget": "smoke, cpu or full. Default: full on an accelerator, cpu otherwise.",
        "backend": "mjx, mujoco or warp. Default: mjx on an accelerator, mujoco otherwise.",
        "policy": "The policy to start from: a checkpoint folder or a deploy bundle.",
        "out": "The file or folder to write.",
        "show": "render: policies (before and after; the default) or simulators (source, translated and target).",
        "coordinator": "Many hosts: HOST:PORT of the first, or auto under Slurm and on TPU pods.",
    }
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    flags.DEFINE_integer(
        "seed", None, "The seed of everything random. Default: 0.", flag_values=values
    )
    flags.DEFINE_multi_string(
        "target_logs", [], "Logs to take as the target domain; may repeat.", flag_values=values
    )
    flags.DEFINE_list(
        "methods", None, "The methods to compare, with commas between.", flag_values=values
    )
    flags.DEFINE_integer(
        "num_processes", None, "Many hosts: how many run this command.", flag_values=values
    )
    flags.DEFINE_integer(
        "process_id", None, "Many hosts: which one this is, from 0.", flag_values=values
    )
    lists = {
        "grid": "sweep: KEY=VALUE,VALUE,... as one axis of a grid; may repeat.",
        "trial": "sweep: 'KEY=VALUE KEY=VALUE ...' as one entry of a list; may repeat.",
        "slurm": "sweep: KEY=VALUE for Slurm, such as partition=gpu; may repeat.",
    }
    for name, text in lists.items():
        flags.DEFINE_multi_string(name, [], text, flag_values=values)
    flags.DEFINE_list("seeds", [], "sweep: the seeds, with commas between.", flag_values=values)
    flags.DEFINE_enum(
        "executor", "local", ["local", "slurm"], "sweep: where the trials run.", flag_values=values
    )
    return values


@dataclasses.dataclass(frozen=True)
class Arguments:
    flags: flags.FlagValues
    overrides: dict[str, Any]
    positional: list[str]
    words: list[str]  # as typed

    def config(self, default: str | None = None) -> Config:
        return load_config(self.config_name(default), self.changes())

    def config_name(self, default: str | None = None) -> str:
        name = self.flags.config or default
        if name is None:
            raise UserError("--config is missing. Give a name from `wt-jax list`, or a TOML file.")
        return name

    def changes(self) -> dict[str, Any]:
        """What the flags change in the config, by dotted key."""
        direct = {key: self.flags[key].value for key in ("budget", "backend", "seed")}
        if self.flags.policy:
            direct["policy"] = _absolute(self.flags.policy)
        if logs := [*self.flags.target_logs, *self.positional]:
            direct["data.logs"] = [_absolute(path) for path in logs]
        if isinstance(self.overrides.get("data.mapping"), str):
            direct["data.mapping"] = _absolute(self.overrides["data.mapping"])
        return self.overrides | {key: value for key, value in direct.items() if value is not None}

    def methods(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name in self.flags.methods or () if name))

    def workdir(self, config: Config, prefix: str = "") -> Path:
        default = (
            Path("runs") / f"{prefix}{Path(config.name).name}-{config.budget}-seed{config.seed}"
        )
        return Path(self.flags.workdir).expanduser() if self.flags.workdir else default

    def out(self, what: str) -> Path:
        if not self.flags.out:
            raise UserError(f"--out is missing. Name the {what} to write.")
        return Path(self.flags.out).expanduser()

    def new_out(self, what: str) -> Path:
        if self.out(what).exists():
            raise UserError(
                f"{self.out(what)} exists. Remove it, or name another {what} with --out."
            )
        return self.out(what)


def parse(words: list[str]) -> Arguments:
    overrides, rest, remaining = {}, [], iter(words)
    for word in remaining:
        if not word.startswith(OVERRIDE):
            rest.append(word)
            continue
        key, equals, text = word.removeprefix(OVERRIDE).partition("=")
        text = text if equals else next(remaining, "--")
        if text.startswith("--"):
            raise UserError(f"{word} has no value. Write {word}=VALUE.")
        overrides[key] = parse_value(text)
    values = define()
    try:
        positional = values(["wt-jax", *rest])[1:]
    except flags.UnrecognizedFlagError as error:
        raise UserError(
            f"There is no flag --{error.flagname}. {choices(error.flagname, values)}"
        ) from error
    except flags.Error as error:
        raise UserError(f"{error}. See `wt-jax --help`.") from error
    return Arguments(values, overrides, positional, words)


def check_belongs(command: str, arguments: Arguments) -> None:
    """A flag that the command would ignore is a mistake."""
    for names, commands in OWN_FLAGS.items():
        for name in names:
            if arguments.flags[name].present and command not in commands:
                raise UserError(
                    f"--{name} is a flag of `wt-jax {'`, `'.join(commands)}`, not of `{command}`."
                )


def _absolute(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name
