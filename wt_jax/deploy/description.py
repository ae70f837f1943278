"""The YAML file of a bundle: its keys as Unitree names them, and how it is loaded safely and checked."""

import math
import reprlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import AfterValidator, Field, model_validator

from wt_jax.config.checking import Section
from wt_jax.types import TermName, UserError

GRAPH = Path("exported/policy.onnx")
DEPLOY = Path("params/deploy.yaml")
ARM = Path("params/description.yaml")
ARM_FORMAT = 1
ARM_TERMS = ("tip_target", "tip_error")
BASE_TERMS = ("base_ang_vel", "projected_gravity", "velocity_commands")
ALIASES: dict[str, TermName] = {"keyboard_velocity_commands": "velocity_commands"}
LARGEST = 1e6  # stands for an infinite clip
MAX_BYTES = 1_000_000


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] <= pair[1]:
        raise ValueError("must be [low, high]")
    low, high = (min(max(bound, -LARGEST), LARGEST) for bound in pair)
    return low, high


def _every_joint(ids: Any) -> None:
    if ids is not None and not (isinstance(ids, list) and ids == list(range(len(ids)))):
        raise ValueError("a selection of joints is not supported, so joint_ids must be null")


Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Gain = Annotated[float, Field(ge=0, le=LARGEST)]
Bound = Annotated[float, Field(allow_inf_nan=True)]
Range = Annotated[tuple[Bound, Bound], AfterValidator(_ordered)]
EveryJoint = Annotated[Any, AfterValidator(_every_joint)]


class Ranges(Section):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_z: Range
    heading: Any = None  # training's alone


class BaseVelocity(Section):
    ranges: Ranges


class Commands(Section):
    base_velocity: BaseVelocity | None = None


class JointAction(Section):
    clip: tuple[Range, ...] | None = None
    joint_names: Any = (".*",)  # the controller goes by `joint_ids_map`
    scale: tuple[Number, ...] | None = None
    offset: tuple[Number, ...] | None = None
    joint_ids: EveryJoint = None


class Actions(Section):
    JointPositionAction: JointAction


class Asset(Section, extra="ignore"):
    joint_ids: EveryJoint = None


class TermParams(Section):
    command_name: str | None = None
    period: Annotated[float, Field(ge=1e-3, le=LARGEST)] | None = None
    asset_cfg: Asset | None = None


class Observation(Section):
    params: TermParams | None = None
    clip: Range | None = None
    scale: tuple[Number, ...] | None = None
    history_length: Annotated[int, Field(ge=0, le=1000)] = 1  # Isaac Lab's 0 means one frame


class Description(Section):
    """`stiffness` and `damping` are in the SDK's order, and every other list over joints in the policy's."""

    joint_ids_map: tuple[int, ...]  # the SDK's index of each of the policy's joints
    step_dt: Annotated[float, Field(ge=1e-3, le=1)]
    stiffness: tuple[Gain, ...]
    damping: tuple[Gain, ...]
    default_joint_pos: tuple[Number, ...]
    commands: Commands | None = None
    actions: Actions
    observations: Annotated[
        dict[Literal[TermName, "keyboard_velocity_commands"], Observation], Field(min_length=1)
    ]

    @property
    def command_ranges(self) -> tuple[tuple[float, float], ...] | None:
        if self.commands is None or self.commands.base_velocity is None:
            return None
        ranges = self.commands.base_velocity.ranges
        return ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z

    def term_size(self, name: str) -> int:
        sizes = dict.fromkeys(BASE_TERMS, 3) | {"gait_phase": 2, "tip_target": 6, "tip_error": 3}
        return sizes.get(ALIASES.get(name, name), len(self.joint_ids_map))

    @pydantic.field_validator("observations", mode="before")
    @classmethod
    def _usual_layout(cls, terms: Any) -> Any:
        if not isinstance(terms, dict):
            return terms
        switches = ("use_gym_history", "scale_first")
        if on := [name for name in switches if terms.get(name)]:
            raise ValueError(
                f"{on[0]} is not supported: terms are clipped, then scaled, then stacked term by term"
            )
        return {name: term for name, term in terms.items() if name not in switches}

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        count, action = len(self.joint_ids_map), self.actions.JointPositionAction
        if sorted(self.joint_ids_map) != list(range(count)):
            raise ValueError(f"joint_ids_map must hold each of 0 to {count - 1} once")
        lists = {
            key: (getattr(self, key), count)
            for key in ("stiffness", "damping", "default_joint_pos")
        }
        lists |= {
            f"actions.JointPositionAction.{k}": (getattr(action, k), count)
            for k in ("clip", "scale", "offset")
        }
        lists |= {
            f"observations.{k}.scale": (term.scale, self.term_size(k))
            for k, term in self.observations.items()
        }
        for key, (values, size) in lists.items():
            if values is not None and len(values) != size:
                raise ValueError(f"{key} has {len(values)} entries and needs {size}")
        return self

    @model_validator(mode="after")
    def _terms_have_what_they_need(self) -> Self:
        phase = self.observations.get("gait_phase")
        if phase is not None and (phase.params is None or phase.params.period is None):
            raise ValueError("observations.gait_phase needs params.period")
        names = [ALIASES.get(name, name) for name in self.observations]
        if "velocity_commands" in names and self.command_ranges is None:
            raise ValueError("observations.velocity_commands needs commands.base_velocity.ranges")
        return self


class ArmDescription(Description):
    """Our own file for an arm, which has no maker's controller to fix an order of joints."""

    format: Literal[1]
    joints: tuple[str, ...]  # stands for the SDK's order
    gravity_compensation: bool


class _Loader(yaml.SafeLoader):
    """Plain data, and the two Python tags that Isaac Lab leaves in it."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for (
            key,
            _,
        ) in (
            node.value
        ):  # the robot's parser takes the first of two equal keys, and PyYAML the last
            if key.value in seen or key.value == "<<":
                raise ValueError(
                    f"the key '{key.value}' on line {key.start_mark.line + 1} repeats or merges others"
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def whole_slice(self, node: Any) -> None:
        if any(bound is not None for bound in self.construct_sequence(node)):
            raise ValueError(
                f"the slice on line {node.start_mark.line + 1} selects only some joints"
            )


_Loader.add_constructor("tag:yaml.org,2002:python/object/apply:builtins.slice", _Loader.whole_slice)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_sequence)


def read_description(folder: Path) -> Description:
    is_arm = (folder / ARM).is_file() and not (folder / DEPLOY).is_file()
    path = folder / (ARM if is_arm else DEPLOY)
    table = _load(path)
    if is_arm and isinstance(table.get("format"), int) and table["format"] > ARM_FORMAT:
        raise UserError(
            f"{path} has format {table['format']}; this version reads {ARM_FORMAT}. Upgrade wt-jax."
        )
    return check(ArmDescription if is_arm else Description, table, str(path))


def check(schema: type[Description], table: dict[str, Any], origin: str) -> Description:
    """`table` as a `schema`, or a `UserError` that names the first wrong key."""
    try:
        return schema.model_validate(table)
    except pydantic.ValidationError as error:
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "this key is not supported"
        elif not isinstance(problem["input"], dict):
            message += f" (got {reprlib.repr(problem['input'])})"
        raise UserError(
            f"In {origin}: {key + ': ' if key else ''}{message}. See docs/bundles.md."
        ) from error


def write_description(folder: Path, description: Description) -> None:
    table = description.model_dump(mode="json")
    for term in table["observations"].values():
        term["params"] = {
            key: value for key, value in (term["params"] or {}).items() if value is not None
        }
    path, header = folder / DEPLOY, ""
    if isinstance(description, ArmDescription):
        path, header = folder / ARM, ARM_HEADER
        table = {key: table[key] for key in ("format", "joints", *table) if key != "commands"}
    path.parent.mkdir()
    text = yaml.safe_dump(table, sort_keys=False, default_flow_style=None, width=math.inf)
    path.write_text(header + text, encoding="utf-8")


def _load(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(
                f"{path} is over {MAX_BYTES:,} bytes, so it is no policy's description. Check the file."
            )
        table = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. A bundle holds {GRAPH} and {DEPLOY}."
        ) from error
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
    ) as error:
        raise UserError(
            f"{path} is not plain YAML: {' '.join(str(error).split())}. Correct the file."
        ) from error
    if not isinstance(table, dict):
        raise UserError(f"{path} holds no keys. Export the bundle again.")
    return table


ARM_HEADER = """\
# How to run ../exported/policy.onnx on an arm. Units are m, rad, s and N m.
# Every step_dt, build "obs" from the terms under `observations`, in their order. Each is clipped, multiplied by
# its scale, and stacked over history_length steps, oldest first. The first step fills the history.
#   tip_target     the wanted position, then the wanted velocity, of the tip in the base's frame
#   tip_error      the wanted position less the present one
#   joint_pos_rel  the joint angles less default_joint_pos
#   joint_vel_rel  the joint velocities
#   last_action    the network's last output, zero at the start
# The joint targets are clip(offset + scale * actions), and torque = stiffness * (target - q) - damping * dq,
# plus the torque that holds up the unloaded arm if gravity_compensation is true.
# stiffness and damping follow `joints`. Entry i of every other list over joints is for joints[joint_ids_map[i]].
"""
