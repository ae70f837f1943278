"""The short YAML file that describes a bare network: `walk.yaml` beside `walk.onnx`."""

import copy
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import yaml
from pydantic import BeforeValidator, Field

from wt_jax.config.checking import Section, choices, validate
from wt_jax.files import write_text
from wt_jax.policy.formats.description import (
    ADVICE,
    PER_JOINT,
    TERM_NAMES,
    CommandRanges,
    Gain,
    Number,
    Range,
    StepTime,
    check_description,
    places_of,
)
from wt_jax.policy.formats.plain_yaml import FORMAT, dump_table, load_table
from wt_jax.policy.observations import PHASES
from wt_jax.sim.robot import Robot
from wt_jax.types import Activation, UserError

# The keys that have no default, each with what the template says of it.
REQUIRED = {
    "joints": "The driven joints, in the order of the actions. The robot's others are held.",
    "stiffness": "kp, N m/rad. One number, or a list in the order of `joints`, like the next keys.",
    "damping": "kd, N m s/rad.",
    "default_joint_pos": "The pose that joint_pos_rel and the actions are relative to, rad.",
    "action_scale": "target = default_joint_pos + action_scale * action.",
    "observations": "The terms in the input's order. Each may have scale, clip and history_length.",
    "activation": "Between the layers: elu, relu, tanh, silu, selu or leaky_relu.",
}
OF_THE_NETWORK = {"format", "activation", "critic_observations", "critic_lin_vel_scale"}
OF_NO_JOINT = {"observations", "step_dt", "command_ranges"}
USUAL_TERMS = (
    "base_ang_vel",
    "projected_gravity",
    "velocity_commands",
    "joint_pos_rel",
    "joint_vel_rel",
    "last_action",
)
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Held(Section):
    default_joint_pos: Number
    stiffness: Annotated[Gain, Field(gt=0)]
    damping: Gain


class Sidecar(Section):
    format: Literal[1] = 1
    joints: tuple[str, ...] | None = None
    stiffness: Annotated[tuple[Gain, ...], Listed] | None = None
    damping: Annotated[tuple[Gain, ...], Listed] | None = None
    default_joint_pos: Annotated[tuple[Number, ...], Listed] | None = None
    action_scale: Annotated[tuple[Number, ...], Listed] | None = None
    action_offset: Annotated[tuple[Number, ...], Listed] | None = None
    target_clip: tuple[Range, ...] | None = None
    held: dict[str, Held] | None = None  # joints that it does not drive
    step_dt: StepTime | None = None
    command_ranges: CommandRanges | None = None
    observations: dict[str, dict[str, Any] | bool | None] | None = None
    activation: Activation | None = None  # for a checkpoint, like the next two
    critic_observations: tuple[str, ...] | None = None
    critic_lin_vel_scale: Annotated[Number, Field(ge=1e-3)] = 1.0


def sidecar_path(network: Path) -> Path:
    return network.with_suffix(".yaml")


def read_sidecar(network: Path) -> dict[str, Any]:
    """The keys that are filled in. There are none if there is no file."""
    path = sidecar_path(network)
    if not path.exists():
        return {}
    table = load_table(path)
    validate(Sidecar, table, str(path), ADVICE)
    return {key: value for key, value in table.items() if value is not None}


def expand(
    table: dict[str, Any], network: Path, robot: Robot, origin: str, guesses: dict[str, Any]
) -> dict[str, Any]:
    """A sidecar's table as that of a deploy.yaml. `guesses` are for a template, if keys lack."""
    short = validate(Sidecar, table, origin, ADVICE)
    missing = [key for key in REQUIRED if key != "activation" and not getattr(short, key)]
    if missing or _phases_without_period(table):
        ask_for(missing or ["the period of the gait's phase"], table, network, robot, guesses)
    joints = short.joints or ()
    held = short.held or {}
    if both := [name for name in held if name in joints]:
        raise UserError(f"In {origin}: {both[0]} is among the joints, so it cannot be held.")
    for name in (*joints, *held):
        if name not in robot.sdk_joints:
            advice = choices(name, robot.sdk_joints)
            raise UserError(f"In {origin}: this robot has no joint '{name}'. {advice}")

    def per_joint(key: str) -> list[float]:
        values = list(getattr(short, key))
        if len(values) not in (1, len(joints)):
            raise UserError(
                f"In {origin}: {key} has {len(values)} entries and needs {len(joints)}, or one."
            )
        return values * (len(joints) // len(values))

    def per_motor(key: str) -> list[float]:
        values = dict(zip(joints, per_joint(key), strict=True))
        values |= {name: getattr(joint, key) for name, joint in held.items()}
        return [values.get(name, 0.0) for name in robot.sdk_joints]

    action = {
        "clip": table.get("target_clip"),
        "scale": per_joint("action_scale"),
        "offset": per_joint("action_offset" if short.action_offset else "default_joint_pos"),
    }
    driven = list(range(len(joints))) if held else None
    held_pose = [joint.default_joint_pos for joint in held.values()]
    ranges = table.get("command_ranges")
    whole = {
        "joint_ids_map": [robot.sdk_joints.index(name) for name in (*joints, *held)],
        "step_dt": short.step_dt or robot.control_dt,
        "stiffness": per_motor("stiffness"),
        "damping": per_motor("damping"),
        "default_joint_pos": per_joint("default_joint_pos") + held_pose,
        "commands": ranges and {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": action | {"joint_ids": driven}},
        "observations": copy.deepcopy(short.observations),
    }
    _complete_terms(whole, driven, origin)
    return whole


def ask_for(
    missing: list[str], known: dict[str, Any], network: Path, robot: Robot, guesses: dict[str, Any]
) -> NoReturn:
    """Refuses the network, and writes a template beside it unless a file is there."""
    path = sidecar_path(network)
    lack = f"{network.name} does not say how to run it. Missing: {', '.join(missing)}."
    if path.exists():
        raise UserError(f"{lack} Fill that in, in {path}. {ADVICE}")
    template = _template(missing, known, network, _guesses(robot) | guesses)
    try:
        write_text(path, template)
    except UserError:
        raise UserError(
            f"{lack} Its folder is read-only, so copy it elsewhere. Beside it, save this as "
            f"{path.name} and fill it in:\n\n{template}"
        ) from None
    raise UserError(f"{lack} Fill in the template that was written to {path}, and run this again.")


def _guesses(robot: Robot) -> dict[str, Any]:
    return {
        "joints": list(robot.layout.joints),
        "stiffness": _rounded(robot.kp),
        "damping": _rounded(robot.kd),
        "default_joint_pos": _rounded(robot.default_pose),
        "action_scale": _rounded(robot.action_scale),
        "observations": {name: {"scale": 1.0} for name in USUAL_TERMS},
        "activation": "elu",
        "step_dt": robot.control_dt,
    }


def _template(
    missing: list[str], known: dict[str, Any], network: Path, guesses: dict[str, Any]
) -> str:
    """Guesses are comments, so that a template which nobody has checked is refused again."""
    hints = REQUIRED | {"step_dt": "Seconds between actions. Without it, the config's."}
    lines = [
        f"# How to run {network.name!r}. Keys behind a # hold guesses.",
        "# Set each to what the policy was trained with, and take the # away.",
        f"format: {FORMAT}",
    ]
    for key in _phases_without_period(known):
        lines.insert(2, f"# Under {key}, replace the period's null with the gait's period in s.")
        known = known | {
            "observations": known["observations"] | {key: {"params": {"period": None}}}
        }
    for key, hint in hints.items():
        if key in known:
            lines += ["", f"# {hint}", *_lines(key, known[key])]
        elif key in missing or (key == "step_dt" and missing != ["activation"]):
            lines += ["", f"# {hint}", *(f"# {line}" for line in _lines(key, guesses[key]))]
    return "\n".join(lines) + "\n"


def _lines(key: str, value: Any) -> list[str]:
    is_scalar = not isinstance(value, list | dict)
    return (yaml.safe_dump({key: value}) if is_scalar else dump_table({key: value})).splitlines()


def _rounded(values: Any) -> list[float]:
    return [round(float(value), 4) for value in values]


def _phases_without_period(table: dict[str, Any]) -> list[str]:
    def has_period(entry: Any) -> bool:
        params = entry.get("params") if isinstance(entry, dict) else None
        return isinstance(params, dict) and params.get("period") is not None

    entries = table.get("observations", {}).items()
    return [key for key, e in entries if TERM_NAMES.get(key) in PHASES and not has_period(e)]


def _complete_terms(table: dict[str, Any], driven: list[int] | None, origin: str) -> None:
    """One number stands for each scale of a term, and the held joints are not observed."""
    scales = {}
    for key, group, name in places_of(table):
        if name not in TERM_NAMES or not isinstance(group[name] or {}, dict):
            continue
        entry = group[name] = dict(group[name] or {})
        if not isinstance(entry.get("scale"), list | None):
            scales[key] = entry, entry.pop("scale")
        params = entry.get("params") or {}
        if driven and TERM_NAMES[name] in PER_JOINT and isinstance(params, dict):
            entry["params"] = {"asset_cfg": {"joint_ids": driven}} | params
    description = check_description(table, origin)
    for key, (entry, scale) in scales.items():
        entry["scale"] = [scale] * description.size(key)
