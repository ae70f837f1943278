"""`wt-jax describe MODEL`: a starting config for a robot, from its MJCF or URDF file."""

import os
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w

from wt_jax.cli.flags import Arguments
from wt_jax.config.load import FORMAT
from wt_jax.files import write_text
from wt_jax.types import UserError

if TYPE_CHECKING:
    from wt_jax.sim.models.guessing import Guess

WIDTH = 100
HEADINGS = {
    "robot": "Guessed from the model. Put in the joint order, gains and pose of your controller.",
    "task": "Sized from the robot in its default pose.",
    "source": "The delay of the model's actuators.",
    "target": "A simulated stand-in for the real robot, to try the method on without logs.",
}


def describe(arguments: Arguments) -> None:
    """Guess a config for the robot in MODEL (MJCF or URDF), and check that it stands."""
    if len(arguments.positional) != 1:
        raise UserError("Name one MJCF or URDF file: wt-jax describe MODEL [--out=FILE.toml].")
    model = Path(arguments.positional[0]).expanduser().resolve()
    if not model.is_file():
        raise UserError(f"There is no file {arguments.positional[0]}. Name an MJCF or URDF file.")
    if arguments.flags.config or arguments.overrides:
        raise UserError("`describe` reads no --config. Edit the config that it writes.")
    out = arguments.new_out("TOML file") if arguments.flags.out else None
    from wt_jax.sim.models.guessing import guess_config

    guess = guess_config(str(model))
    if out:
        write_text(out, _toml(guess, os.path.relpath(model, out.resolve().parent)))
        print(_report(guess), f"Wrote {out}. Use it with --config={out}", sep="\n")
    else:
        print(_toml(guess, str(model)), end="")
        print(_report(guess), file=sys.stderr)
    if guess.stance.fault:
        raise UserError(
            f"The robot does not hold the guessed pose: {guess.stance.fault}. Correct the "
            "config's default_pose, gains or feet, or give the model a keyframe named 'home'."
        )


def _toml(guess: "Guess", model: str) -> str:
    lines = [f"format = {FORMAT}"]
    for section, table in guess.config.items():
        lines += ["", f"# {HEADINGS[section]}", f"[{section}]"]
        for key, value in table.items():
            if section == "robot" and key in guess.origins:
                lines.append(f"# {key}: {guess.origins[key]}")
            lines.append(_entry(key, model if key == "mjcf" else value))
    return "\n".join(lines) + "\n"


def _entry(key: str, value: Any) -> str:
    """A key and its value, with a list on as few lines as it fits."""
    if not isinstance(value, list):
        return f"{key} = {_literal(value)}"
    if len(line := f"{key} = {_literal(value)}") <= WIDTH:
        return line
    rows = ["   "]
    for item in map(_literal, value):
        if len(f"{rows[-1]} {item},") > WIDTH:
            rows.append("   ")
        rows[-1] += f" {item},"
    return "\n".join([f"{key} = [", *rows, "]"])


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").removesuffix("\n")


def _report(guess: "Guess") -> str:
    robot = guess.config["robot"]
    joints = f"{len(robot['joints'])} joints"
    if "tip" in robot:
        summary = f"An arm on a fixed base, with {joints} and the tip {robot['tip']}."
    else:
        summary = f"A walker with {joints} and {len(robot['feet'])} feet."
    changes = [
        textwrap.fill(sentence, WIDTH, initial_indent="  - ", subsequent_indent="    ")
        for sentence in guess.changes.sentences
    ]
    return "\n".join(
        [
            summary,
            "Changed in the model on loading (its file stays as it is):",
            *changes,
            *(f"Warning: {warning}" for warning in guess.changes.warnings),
            _outcome(guess),
        ]
    )


def _outcome(guess: "Guess") -> str:
    stance = guess.stance
    if stance.fault:
        return "It does not stand."
    is_arm = "tip" in guess.config["robot"]
    verb = "holds its pose" if is_arm else f"stands {stance.height:.3f} m high"
    outcome = f"It {verb}, with every joint within {stance.sag:.3f} rad of the default pose"
    if guess.stiffening == 1:
        return f"{outcome}."
    return (
        f"{outcome},\nbut only at {guess.stiffening:g} times the config's gains. "
        "That is usual for a biped, which its policy balances."
    )
