"""The YAML file of a bundle: its keys as Unitree names them, and how they are checked."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from wt_jax.config.checking import Section, choices, validate
from wt_jax.policy.graph.limits import MAX_WIDTH, check_limit
from wt_jax.policy.observations import PHASES, TERMS, term_size
from wt_jax.types import HeightScan, TermName

GRAPH = Path("exported/policy.onnx")
DEPLOY = Path("params/deploy.yaml")
ARM = Path("params/description.yaml")
LARGEST = 1e6  # stands for an infinite clip
ADVICE = "See docs/bundles.md."
HISTORY_SWITCHES = ("use_gym_history", "newest_first")
SWITCHES = (*HISTORY_SWITCHES, "scale_first")  # these stand among the terms
GAINS = re.compile(r"(?i:stiffness|damping|impedance|gain)|(^|_)k[pd]s?($|_)")
ONLY_TARGETS = "A policy that gives gains as well as joint targets is not supported"
PER_JOINT = ("joint_pos_rel", "joint_vel_rel")
TERM_NAMES: dict[str, TermName] = {
    key: name for name, kind in TERMS.items() for key in (name, *kind.aliases)
}


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] <= pair[1]:
        raise ValueError("must be [low, high]")
    low, high = (min(max(bound, -LARGEST), LARGEST) for bound in pair)
    return low, high


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Real = Annotated[float, BeforeValidator(_no_truth_value)]
Number = Annotated[Real, Field(ge=-LARGEST, le=LARGEST)]
Gain = Annotated[Real, Field(ge=0, le=LARGEST)]
StepTime = Annotated[Real, Field(ge=1e-3, le=1)]
Cycles = Annotated[Real, Field(ge=-1, le=1)]
Bound = Annotated[float, Field(allow_inf_nan=True)]
Range = Annotated[tuple[Bound, Bound], AfterValidator(_ordered)]
Indices = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]


class CommandRanges(Section):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_z: Range
    heading: Any = None  # training's alone


class BaseVelocity(Section, extra="ignore"):  # the rest says how training draws commands
    ranges: CommandRanges


class CommandSection(Section):
    base_velocity: BaseVelocity | None = None


class JointAction(Section):
    clip: tuple[Range, ...] | None = None
    joint_names: Any = None  # the controller goes by `joint_ids_map`
    scale: tuple[Number, ...] | None = None
    offset: tuple[Number, ...] | None = None
    joint_ids: Indices | None = None  # places in `joint_ids_map`


class ActionSection(Section):
    JointPositionAction: JointAction

    @model_validator(mode="before")
    @classmethod
    def _no_gains(cls, table: Any) -> Any:
        if isinstance(table, dict) and (keys := [key for key in table if GAINS.search(str(key))]):
            raise ValueError(f"{keys[0]} sets gains. {ONLY_TARGETS}")
        return table


class Asset(Section, extra="ignore"):
    joint_ids: Indices | None = None


class TermParams(Section, extra="allow"):
    asset_cfg: Asset | None = None
    period: Annotated[Real, Field(ge=1e-3, le=LARGEST)] | None = None
    offset: Cycles = Field(0.0, validation_alias=AliasChoices("offset", "phase_offset"))
    zero_below: Gain | None = None
    leg_offsets: Annotated[tuple[Cycles, ...], Field(min_length=1)] = (0.0,)
    rest_phase: Cycles | None = None
    fps: Gain | None = None  # of a clip
    # Of a height scan, like `offset`, which is then in m.
    size: tuple[Gain, Gain] = HeightScan.size
    resolution: Annotated[Real, Field(ge=1e-3, le=LARGEST)] = HeightScan.resolution
    ordering: Literal["xy", "yx"] = HeightScan.ordering

    @property
    def scan(self) -> HeightScan:
        offset = self.offset if "offset" in self.model_fields_set else HeightScan.offset
        return HeightScan(self.size, self.resolution, self.ordering, offset)


class TermEntry(Section):
    params: TermParams | None = None
    clip: Range | None = None
    scale: tuple[Number, ...] | None = None
    history_length: Annotated[int, Field(ge=0, le=1000)] = 1  # Isaac Lab's 0 means one frame


class Description(Section):
    """`stiffness` and `damping` are in the SDK's order, and other lists in the policy's."""

    joint_ids_map: Indices  # the SDK's index of each of the policy's joints
    step_dt: StepTime
    stiffness: tuple[Gain, ...]
    damping: tuple[Gain, ...]
    default_joint_pos: tuple[Number, ...]
    commands: CommandSection | None = None
    actions: ActionSection
    # With several groups, one for each input of the network, a key is GROUP.TERM.
    observations: Annotated[dict[str, TermEntry], Field(min_length=1)]
    # The switches, which the file holds among the observations.
    use_gym_history: bool = False
    newest_first: bool = False
    scale_first: bool = False
    terms_before_scale_first: int = 0  # the controller applies that switch from where it stands

    @property
    def command_ranges(self) -> tuple[tuple[float, float], ...] | None:
        if self.commands is None or self.commands.base_velocity is None:
            return None
        ranges = self.commands.base_velocity.ranges
        return ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z

    @property
    def driven(self) -> tuple[int, ...]:
        """The places in `joint_ids_map` of the joints that get an action."""
        return self.actions.JointPositionAction.joint_ids or tuple(range(len(self.joint_ids_map)))

    @property
    def gain_motors(self) -> list[int]:
        """The motor of each gain. A list too short to go by index skips the unmapped motors."""
        if len(self.stiffness) > max(self.joint_ids_map):
            return list(range(len(self.stiffness)))
        return sorted(self.joint_ids_map)

    def params(self, key: str) -> TermParams:
        return self.observations[key].params or TermParams.model_validate({})

    def observed(self, key: str) -> tuple[int, ...]:
        """The places in `joint_ids_map` of the joints that a term reads."""
        if term_name(key) not in PER_JOINT:
            return self.driven
        asset = self.params(key).asset_cfg or Asset()
        return asset.joint_ids or tuple(range(len(self.joint_ids_map)))

    def size(self, key: str) -> int:
        name = term_name(key)
        params = self.params(key)
        repeats = len(params.leg_offsets) if name in PHASES else 1
        if name == "height_scan":
            repeats = math.prod(params.scan.counts)
        return term_size(name, len(self.observed(key)), repeats)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The keys of each input's terms. A single input has no name."""
        groups: dict[str, list[str]] = {}
        for key in self.observations:
            groups.setdefault(key.rpartition(".")[0], []).append(key)
        return groups

    def scales_first(self, key: str) -> bool:
        place = list(self.observations).index(key)
        return self.scale_first and place >= self.terms_before_scale_first

    @model_validator(mode="before")
    @classmethod
    def _lift_switches(cls, table: Any) -> Any:
        if not isinstance(table, dict) or not isinstance(table.get("observations"), dict):
            return table
        if misplaced := [key for key in SWITCHES if key in table]:
            raise ValueError(f"the controller reads {misplaced[0]} only under observations")
        terms: dict[str, Any] = {}
        lifted: dict[str, Any] = {}
        for key, group, name in places_of(table):
            if name == "scale_first":
                lifted["terms_before_scale_first"] = len(terms)
            if name not in SWITCHES and name not in TERM_NAMES:
                raise ValueError(
                    f"observations.{key} is not a term that can be given. "
                    + choices(str(name), TERM_NAMES).removesuffix(".")
                )
            if name in SWITCHES:
                lifted[name] = group[name]
            else:
                terms[key] = group[name] or {}
        return table | lifted | _shared_switches(groups_of(table)) | {"observations": terms}

    @model_validator(mode="after")
    def _joints_agree(self) -> Self:
        count = len(self.joint_ids_map)
        if len(set(self.joint_ids_map)) != count:
            raise ValueError("joint_ids_map must not hold a motor twice")
        for places in (self.driven, *map(self.observed, self.observations)):
            if max(places) >= count or len(set(places)) != len(places):
                raise ValueError(f"joint_ids must hold different numbers from 0 to {count - 1}")
        for key, values, size in self._lists():
            if values is not None and len(values) != size:
                raise ValueError(f"{key} has {len(values)} entries and needs {size}")
        return self

    @model_validator(mode="after")
    def _terms_agree(self) -> Self:
        for key in self.observations:
            if term_name(key) in PHASES and self.params(key).period is None:
                raise ValueError(f"observations.{key} needs params.period")
            check_limit(self.size(key), MAX_WIDTH, f"numbers in {key}")
        for keys in self.groups.values():
            lengths = {max(self.observations[key].history_length, 1) for key in keys}
            if self.use_gym_history and len(lengths) > 1:
                raise ValueError("use_gym_history needs the same history_length in every term")
        return self

    def _lists(self) -> Iterator[tuple[str, Any, int]]:
        """Each list's key, its values, and how many it needs."""
        yield "stiffness", self.stiffness, len(self.gain_motors)
        yield "damping", self.damping, len(self.gain_motors)
        yield "default_joint_pos", self.default_joint_pos, len(self.joint_ids_map)
        for key in ("clip", "scale", "offset"):
            values = getattr(self.actions.JointPositionAction, key)
            yield f"actions.JointPositionAction.{key}", values, len(self.driven)
        for key, entry in self.observations.items():
            yield f"observations.{key}.scale", entry.scale, self.size(key)


class ArmDescription(Description):
    """Our own file for an arm, which has no maker's controller to fix an order of joints."""

    format: Literal[1]
    joints: tuple[str, ...]  # stands for the SDK's order
    gravity_compensation: bool


def term_name(key: str) -> TermName:
    return TERM_NAMES[key.rpartition(".")[2]]


def groups_of(table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The terms and the switches, which may stand in groups named as the graph's inputs are."""
    entries = table["observations"]
    tables = [entry for entry in entries.values() if isinstance(entry, dict)]
    has_terms = any(entry.keys() & TERM_NAMES.keys() for entry in tables)
    return entries if has_terms and len(tables) == len(entries) else {"": entries}


def places_of(table: dict[str, Any]) -> list[tuple[str, dict[str, Any], str]]:
    """For each term and switch: its key in a `Description`, its group, and its name there."""
    groups = groups_of(table)
    return [
        (f"{title}.{name}" if len(groups) > 1 else name, group, name)
        for title, group in groups.items()
        for name in group
    ]


def _shared_switches(groups: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """All inputs have one layout of history here, and are scaled first from one place on."""
    if len(groups) == 1:
        return {}
    if sum("scale_first" in group for group in groups.values()) > 1:
        raise ValueError("scale_first holds for all the terms after it, so give it once")
    with_history = [
        group
        for group in groups.values()
        if any(
            isinstance(x, dict) and x.get("history_length", 1) not in (0, 1) for x in group.values()
        )
    ]
    shared = {}
    for switch in HISTORY_SWITCHES:
        values = [group.get(switch, False) for group in with_history] or [False]
        if any(value != values[0] for value in values):
            raise ValueError(f"{switch} must be the same in every group that has a history")
        shared[switch] = values[0]
    return shared


def check_description(table: dict[str, Any], origin: str) -> Description:
    is_arm = "gravity_compensation" in table
    return validate(ArmDescription if is_arm else Description, table, origin, ADVICE)
