"""`wt-jax COMMAND FLAGS`. Whatever is slow to import waits until a command needs it."""

import contextlib
import importlib
import logging
import sys
from collections.abc import Callable
from typing import Any

from wt_jax.cli.table import COMMANDS, REFUSED, usage
from wt_jax.errors import Refused, Stopped, TrainingError, UserError
from wt_jax.files import DISK_FULL
from wt_jax.stopping import noting_signals

MISTAKE = 2
FAILURE = 1


def main(argv: list[str] | None = None) -> int:
    """The exit status: 2 for the user's mistake, 1 for a run that could not go on, 3 for a
    policy that was refused, and 128 plus the number of a signal."""
    words = sys.argv[1:] if argv is None else argv
    if not words or {"-h", "--help"} & set(words):
        print(usage(words[0] if words else None))
        return 0
    if "--version" in words:
        print("wt-jax", importlib.import_module("importlib.metadata").version("wt-jax"))
        return 0
    try:
        if words == ["list"]:
            return _command("list")(None) or 0
        with noting_signals(patience=0):
            return _dispatch(*words)
    except Refused as refusal:
        print(refusal, "--force writes it all the same.", sep="\n")
        return REFUSED
    except (UserError, TrainingError) as error:
        return _fail(str(error), MISTAKE if isinstance(error, UserError) else FAILURE)
    except OSError as error:
        if error.errno in DISK_FULL:
            return _fail("The disk is full. Make room, and the same command resumes.", FAILURE)
        if error.filename is None:
            raise
        return _fail(f"Cannot use {error.filename}: {error.strerror}.", MISTAKE)
    except (MemoryError, RuntimeError) as error:
        signs = ("RESOURCE_EXHAUSTED", "Out of memory")
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in signs):
            raise
        remedy = "Lower ppo.envs, score.envs or data.minutes, or choose a smaller --budget."
        return _fail(f"Memory ran out. {remedy}", FAILURE)
    except KeyboardInterrupt as stop:
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        return 128 + (stop if isinstance(stop, Stopped) else Stopped()).number


def _dispatch(name: str, *words: str) -> int:
    from wt_jax.cli import flags, hosts
    from wt_jax.compiling import keep_compiled
    from wt_jax.config.checking import choices

    if name not in COMMANDS:
        raise UserError(f"There is no command '{name}'. {choices(name, COMMANDS)}")
    arguments = flags.parse(list(words))
    flags.check_belongs(name, arguments)
    logging.getLogger("absl").setLevel(logging.ERROR)  # orbax reports every save
    keep_compiled()
    joined = hosts.joined(arguments) if COMMANDS[name].needs_device else contextlib.nullcontext()
    with joined:
        return _command(name)(arguments) or 0


def _command(name: str) -> Callable[[Any], int | None]:
    module, function = COMMANDS[name].function.split(".")
    return getattr(importlib.import_module(f"wt_jax.cli.{module}"), function)


def _fail(message: str, status: int) -> int:
    printable = message.encode(errors="backslashreplace").decode()  # a file's name may be no text
    print(f"error: {printable}", file=sys.stderr)
    return status
