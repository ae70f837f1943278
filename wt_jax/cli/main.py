"""`wt-jax COMMAND FLAGS`."""

import contextlib
import errno
import logging
import signal
import sys

import jax

from wt_jax.cli import flags
from wt_jax.cli.commands import COMMANDS
from wt_jax.cli.hosts import joined
from wt_jax.compiling import keep_compiled
from wt_jax.config.checking import choices
from wt_jax.training.stopping import Stopped, noting_signals
from wt_jax.types import TrainingError, UserError

TAKE_LOGS = ("import-logs", "gap", "calibrate")  # as bare arguments too
NO_DEVICE = ("list", "sweep")


def usage() -> str:
    commands = "\n".join(f"  {name:<12} {command.__doc__}" for name, command in COMMANDS.items())
    values = flags.define()
    options = "\n".join(
        f"  --{name:<14} {values[name].help.splitlines()[0].rstrip(';')}" for name in values
    )
    return f"Usage: wt-jax COMMAND [FLAGS]\n\nCommands:\n{commands}\n\nFlags:\n{options}"


def main(argv: list[str] | None = None) -> int:
    """Returns 2 for a mistake of the user's, 1 for a run that could not go on, and 128 plus a signal's number."""
    words = sys.argv[1:] if argv is None else argv
    if not words or {"-h", "--help"} & set(words):
        print(usage())
        return 0
    logging.getLogger("absl").setLevel(logging.ERROR)  # orbax reports every save
    try:
        if words[0] not in COMMANDS:
            raise UserError(f"There is no command '{words[0]}'. {choices(words[0], COMMANDS)}")
        arguments = flags.parse(words[1:])
        if arguments.positional and words[0] not in TAKE_LOGS and not arguments.flags.target_logs:
            raise UserError(
                f"'{arguments.positional[0]}' is not a flag. Write flags as --name=value."
            )
        flags.check_belongs(words[0], arguments)
        keep_compiled()
        hosts = contextlib.nullcontext() if words[0] in NO_DEVICE else joined(arguments)
        with noting_signals(patience=0), hosts:
            COMMANDS[words[0]](arguments)
    except (UserError, TrainingError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except (OSError, MemoryError, jax.errors.JaxRuntimeError) as error:
        if not (advice := _exhausted(error)):
            raise
        print(f"error: {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        return 128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)
    return 0


def _exhausted(error: Exception) -> str:
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return (
            "The disk is full. What was saved is kept: make room, and the same command resumes."
            * full
        )
    short = (
        isinstance(error, MemoryError)
        or "RESOURCE_EXHAUSTED" in str(error)
        or "Out of memory" in str(error)
    )
    return (
        "Memory ran out. Lower ppo.envs, score.envs or data.minutes, or choose a smaller --budget."
        * short
    )
