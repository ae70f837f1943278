"""A command's flags, and the config that they make."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

from absl import flags

from wt_jax.cli.table import COMMANDS, EXCLUSIVE, FLAGS
from wt_jax.config.checking import choices
from wt_jax.config.load import absolute, load_config, parse_value
from wt_jax.config.schema import Config
from wt_jax.errors import UserError

OVERRIDE = "--config."
INTEGERS = ("seed", "num_processes", "process_id")
REPEATED = ("target_logs", "logged_by", "before", "grid", "trial", "slurm")
LISTS = ("methods", "seeds")
SWITCHES = ("strict", "force")


def define() -> flags.FlagValues:
    """A fresh set, so that nothing is registered globally."""
    values = flags.FlagValues()
    values.set_gnu_getopt()
    texts = dict(FLAGS)
    for name in INTEGERS:
        flags.DEFINE_integer(name, None, texts.pop(name), flag_values=values)
    for name in REPEATED:
        flags.DEFINE_multi_string(name, [], texts.pop(name), flag_values=values)
    for name in LISTS:
        flags.DEFINE_list(name, [], texts.pop(name), flag_values=values)
    for name in SWITCHES:
        flags.DEFINE_bool(name, False, texts.pop(name), flag_values=values)
    executors = ["local", "slurm"]
    flags.DEFINE_enum("executor", None, executors, texts.pop("executor"), flag_values=values)
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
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
            direct["policy"] = absolute(self.flags.policy)
        if logs := [*self.flags.target_logs, *self.positional]:
            direct["data.logs"] = [absolute(path) for path in logs]
        if self.flags.logged_by:
            direct["data.more_policies"] = [absolute(path) for path in self.flags.logged_by]
        if isinstance(self.overrides.get("data.mapping"), str):
            direct["data.mapping"] = absolute(self.overrides["data.mapping"])
        return self.overrides | {key: value for key, value in direct.items() if value is not None}

    def methods(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name in self.flags.methods if name))

    def given_workdir(self) -> Path | None:
        return Path(self.flags.workdir).expanduser() if self.flags.workdir else None

    def workdir(self, config: Config, prefix: str = "") -> Path:
        name = f"{prefix}{Path(config.name).name}-{config.budget}-seed{config.seed}"
        return self.given_workdir() or Path("runs", name)

    def out(self, what: str) -> Path:
        if not self.flags.out:
            raise UserError(f"--out is missing. Name the {what} to write.")
        return Path(self.flags.out).expanduser()

    def new_out(self, what: str) -> Path:
        out = self.out(what)
        if os.path.lexists(out):
            raise UserError(f"{out} exists. Remove it, or name another {what} with --out.")
        return out


def parse(words: list[str]) -> Arguments:
    overrides = {}
    rest = []
    remaining = iter(words)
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
        advice = choices(error.flagname, values)
        raise UserError(f"There is no flag --{error.flagname}. {advice}") from error
    except flags.Error as error:
        raise UserError(f"{error}. See `wt-jax --help`.") from error
    return Arguments(values, overrides, positional, words)


def check_belongs(command: str, arguments: Arguments) -> None:
    """No flag is ignored in silence."""
    entry = COMMANDS[command]
    if arguments.positional and not entry.operand and not arguments.flags.target_logs:
        raise UserError(f"'{arguments.positional[0]}' is not a flag. Write flags as --name=value.")
    for name in FLAGS:
        if not arguments.flags[name].present or name in entry.flags:
            continue
        if name in EXCLUSIVE:
            owners = "`, `".join(key for key, other in COMMANDS.items() if name in other.flags)
            raise UserError(f"--{name} is a flag of `wt-jax {owners}`, not of `{command}`.")
        warn(f"`wt-jax {command}` does not use --{name}.")


def warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)
