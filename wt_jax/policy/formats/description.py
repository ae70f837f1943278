"""The YAML file of a bundle: its keys as Unitree names them, and how they are checked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from wt_jax.config.checking import Section, choices, validate
from wt_jax.policy.observations import TERMS, term_size
from wt_jax.types import TermName

GRAPH = Path("exported/policy.onnx")
DEPLOY = Path("params/deploy.yaml")
ARM = Path("params/description.yaml")
LARGEST = 1e6  # stands for an infinite clip
ADVICE = "See docs/bundles.md."
SWITCHES = ("use_gym_history", "scale_first")  # these stand among the terms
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


class Asset(Section, extra="ignore"):
    joint_ids: Indices | None = None


class TermParams(Section, extra="allow"):
    asset_cfg: Asset | None = None
    period: Annotated[Real, Field(ge=1e-3, le=LARGEST)] | None = None
    offset: Annotated[Real, Field(ge=-1, le=1)] = Field(
        0.0, validation_alias=AliasChoices("offset", "phase_offset")
    )
    zero_below: Gain | None = None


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
    observations: Annotated[dict[str, TermEntry], Field(min_length=1)]
    # The switches, which the file holds among the observations.
    use_gym_history: bool = False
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
        if TERM_NAMES[key] not in PER_JOINT:
            return self.driven
        asset = self.params(key).asset_cfg or Asset()
        return asset.joint_ids or tuple(range(len(self.joint_ids_map)))

    def size(self, key: str) -> int:
        return term_size(TERM_NAMES[key], len(self.observed(key)))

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
        entries = entries_of(table)
        terms = {key: entry or {} for key, entry in entries.items() if key not in SWITCHES}
        if unknown := [key for key in terms if key not in TERM_NAMES]:
            raise ValueError(
                f"observations.{unknown[0]} is not a term that can be given. "
                + choices(str(unknown[0]), TERM_NAMES).removesuffix(".")
            )
        lifted = {key: entries[key] for key in SWITCHES if key in entries}
        if "scale_first" in entries:
            earlier = list(entries)[: list(entries).index("scale_first")]
            lifted["terms_before_scale_first"] = len(terms.keys() & earlier)
        return table | lifted | {"observations": terms}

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
            if TERM_NAMES[key] == "gait_phase" and self.params(key).period is None:
                raise ValueError(f"observations.{key} needs params.period")
        lengths = {max(entry.history_length, 1) for entry in self.observations.values()}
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


def entries_of(table: dict[str, Any]) -> dict[str, Any]:
    """The terms and the switches. They may stand in one group, named as the graph's input is."""
    entries = table["observations"]
    if len(entries) == 1:
        name, group = next(iter(entries.items()))
        if name not in TERM_NAMES and isinstance(group, dict) and group.keys() & TERM_NAMES.keys():
            return group
    return entries


def check_description(table: dict[str, Any], origin: str) -> Description:
    is_arm = "gravity_compensation" in table
    return validate(ArmDescription if is_arm else Description, table, origin, ADVICE)
