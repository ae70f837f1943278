"""`wt-jax COMMAND FLAGS`."""

import logging
import sys

from wt_jax.cli import flags
from wt_jax.cli.commands import COMMANDS
from wt_jax.config.load import choices
from wt_jax.types import TrainingError, UserError

TAKE_LOGS = ("import-logs", "gap", "calibrate")  # as bare arguments too


def usage() -> str:
    commands = "\n".join(f"  {name:<12} {command.__doc__}" for name, command in COMMANDS.items())
    values = flags.define()
    options = "\n".join(f"  --{name:<12} {values[name].help.splitlines()[0].rstrip(';')}" for name in values)
    return f"Usage: wt-jax COMMAND [FLAGS]\n\nCommands:\n{commands}\n\nFlags:\n{options}"


def main(argv: list[str] | None = None) -> int:
    """Returns 2 for a mistake of the user's, 1 for a run that could not go on, and 130 after Ctrl-C."""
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
            raise UserError(f"'{arguments.positional[0]}' is not a flag. Write flags as --name=value.")
        COMMANDS[words[0]](arguments)
    except (UserError, TrainingError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        return 130
    return 0
