"""Which of a table's columns hold which quantity, and in what unit."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from wt_jax.data.logs.mapping import UNITS, Mapping, in_model_order, plain, short
from wt_jax.data.logs.signals import Quantity
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, PolicySpec, UserError

_TIME = ("time", "t", "timestamp", "stamp")
_OVER_JOINTS: dict[str, tuple[str, ...]] = {
    "q": ("q", "pos", "position"),
    "dq": ("dq", "vel", "velocity"),
    "target": ("q_des", "target", "q_target", "q_cmd"),
    "action": ("action", "actions"),
    "kp": ("kp",),
    "kd": ("kd",),
    "dq_target": ("dq_des", "dq_target"),
    "feedforward": ("tau_ff", "feedforward"),
}
_VECTORS: dict[str, tuple[tuple[str, ...], ...]] = {
    "quat": (
        *(tuple(f"{stem}_{axis}" for axis in "wxyz") for stem in ("quat", "quaternion")),
        ("qw", "qx", "qy", "qz"),
    ),
    "rpy": (("roll", "pitch", "yaw"),),
    **{
        stem: (tuple(f"{stem}_{axis}" for axis in "xyz"),)
        for stem in ("gravity", "gyro", "lin_vel")
    },
    "height": (("height",),),
    "goal": (("cmd_vx", "cmd_vy", "cmd_wz"),),
}
_UNIT = re.compile(r"(.+?)\s*[(\[]\s*([^\d\s()\[\]][^()\[\]]*?)\s*[)\]]")
Choice = (
    tuple[str, ...] | str
)  # columns in our order, or the pattern of columns whose joint order is unknown


class Source(NamedTuple):
    """Where a quantity lies in a table."""

    columns: list[int]
    factors: Array  # to SI units; NaN for a time whose unit is not stated


class Sources(NamedTuple):
    time: Source | None
    quantities: dict[Quantity, Source]


@dataclasses.dataclass(frozen=True)
class Names:
    """The column names that mean something for one robot and mapping."""

    robot: Robot
    spec: PolicySpec | None
    mapping: Mapping

    def count(self, header: Sequence[str]) -> int:
        """How many cells of `header` are known names."""
        return len(self._known & {split_unit(cell)[0] for cell in header})

    def find(self, header: Sequence[str], path: Path) -> Sources:
        cells = [split_unit(cell) for cell in header]
        found = {key: source for key in self._choices if (source := self._source(key, cells, path))}
        time = found.pop("time", None)
        if not found:
            seen = ", ".join(cell.strip()[:30] for cell in header[:6])
            raise UserError(
                f"{path} has no known column; it starts with: {seen}. Name the columns like "
                f"{short(self.robot.sdk_joints[0])}_q, or describe them in a mapping file (docs/logs.md)."
            )
        if time is None and self.mapping.rate is None:
            raise UserError(
                f"{path} has no column 'time'. In a mapping file, name it in columns.time or give a rate."
            )
        return Sources(None if self.mapping.rate else time, cast(dict[Quantity, Source], found))

    def _source(self, key: str, cells: list[tuple[str, str]], path: Path) -> Source | None:
        names = [name for name, _ in cells]
        lists = [choice for choice in self._choices[key] if isinstance(choice, tuple)]
        best = max(
            lists, key=lambda choice: sum(plain(name) in names for name in choice), default=()
        )
        missing = [name for name in best if plain(name) not in names]
        if len(missing) == len(best):
            self._refuse_numbered(key, names, path)
            return None
        if missing:
            if (
                key in _VECTORS
                and key not in self.mapping.columns
                and len(missing) == len(best) - 1
            ):
                return None  # a lone `yaw` is not meant as an orientation
            raise UserError(
                f"{path} has some of the columns for {key} but lacks {', '.join(missing)}. Add them."
            )
        if twice := [name for name in best if names.count(plain(name)) > 1]:
            raise UserError(
                f"{path} has more than one column '{twice[0]}'. Rename or remove all but one."
            )
        columns = [names.index(plain(name)) for name in best]
        return Source(
            columns, np.array([self._factor(key, *cells[column], path) for column in columns])
        )

    def _refuse_numbered(self, key: str, names: list[str], path: Path) -> None:
        for pattern in self._choices[key]:
            if (
                isinstance(pattern, str)
                and (first := self._numbered(pattern, 1)[0])
                and plain(first) in names
            ):
                raise UserError(
                    f"{path} does not say which joint its column '{first}' is. "
                    'In a mapping file, set joints = "sdk", "model", "policy" or a list of the joints.'
                )

    def _factor(self, key: str, name: str, unit: str, path: Path) -> float:
        if key not in UNITS:
            return 1.0
        if key == "time" and not unit and name.rpartition("_")[2] in UNITS[key]:
            unit = name.rpartition("_")[2]
        unit = self.mapping.units.get(key, unit).strip().lower()
        if unit and unit not in UNITS[key]:
            raise UserError(
                f"{path}: column '{name}' has the unit '{unit}'. "
                f"Set units.{key} in a mapping file to one of {', '.join(UNITS[key])}."
            )
        return UNITS[key].get(unit, np.nan if key == "time" else 1.0)

    @functools.cached_property
    def _known(self) -> set[str]:
        every = [choice for choices in self._choices.values() for choice in choices]
        return {
            plain(name)
            for c in every
            for name in (self._numbered(c, 2) if isinstance(c, str) else c)
        }

    @functools.cached_property
    def _choices(self) -> dict[str, list[Choice]]:
        time = self.mapping.columns.get("time") or [
            f"{n}_{unit}" for unit in ("", *UNITS["time"]) for n in _TIME
        ]
        choices: dict[str, list[Choice]] = {
            "time": [(name,) for name in ([time] if isinstance(time, str) else time)]
        }
        choices |= {key: self._joint_choices(key) for key in _OVER_JOINTS}
        return choices | {key: self._vector_choices(key) for key in _VECTORS}

    def _joint_choices(self, key: str) -> list[Choice]:
        joints, order, given = (
            self.robot.layout.joints,
            self._order(key),
            self.mapping.columns.get(key),
        )
        if isinstance(given, tuple):
            self._check_length(key, given, len(joints))
            if order is None:
                raise UserError(
                    f"The mapping lists columns.{key} in an unknown order. Add the key 'joints'."
                )
            return [tuple(in_model_order(given, order, self.robot).tolist())]
        forms = ("{joint}_STEM", "STEM_{joint}", "STEM_{i}", "STEM{i}")
        stems = _OVER_JOINTS[key] if given is None else (given,)
        patterns = (
            [given]
            if given and "{" in given
            else [form.replace("STEM", s) for s in stems for form in forms]
        )
        found: list[Choice] = []
        for pattern in patterns:
            if "{joint}" in pattern:
                found += [
                    tuple(pattern.replace("{joint}", spell(j)) for j in joints)
                    for spell in (short, str)
                ]
            elif "{i}" not in pattern:
                raise UserError(
                    f"The mapping's columns.{key} is '{pattern}'. Use {{joint}} or {{i}} in it."
                )
            elif order is None:
                found.append(pattern)
            else:
                found.append(
                    tuple(
                        in_model_order(
                            self._numbered(pattern, len(joints)), order, self.robot
                        ).tolist()
                    )
                )
        return found

    def _vector_choices(self, key: str) -> list[Choice]:
        given, size = self.mapping.columns.get(key), len(_VECTORS[key][0])
        if isinstance(given, tuple):
            self._check_length(key, given, size)
            named, listed = [], [given]
        else:
            stem = given or key
            by_axis = tuple(f"{stem}_{axis}" for axis in "wxyz"[-size:]) if size > 1 else (stem,)
            named = [by_axis] if given else list(_VECTORS[key])
            listed = [self._numbered(stem if "{i}" in stem else stem + "_{i}", size)]
        if key == "quat" and self.mapping.quaternion == "xyzw":
            listed = [(names[3], *names[:3]) for names in listed]
        return [*named, *listed]

    def _order(self, key: str) -> tuple[str, ...] | None:
        policy = self.spec.joints if self.spec and key == "action" else None
        order = None if key in ("q", "dq") else self.mapping.command_joints or policy
        return cast(tuple[str, ...] | None, order or self.mapping.joints)

    def _numbered(self, pattern: str, count: int) -> tuple[str, ...]:
        return tuple(
            pattern.replace("{i}", str(self.mapping.first_index + i)) for i in range(count)
        )

    @staticmethod
    def _check_length(key: str, given: tuple[str, ...], size: int) -> None:
        if len(given) != size:
            raise UserError(f"The mapping's columns.{key} lists {len(given)} columns. List {size}.")


def split_unit(cell: str) -> tuple[str, str]:
    """The plain name and the unit of a heading such as `Time (ms)`."""
    match = _UNIT.fullmatch(cell.strip())
    return (plain(match[1]), match[2]) if match else (plain(cell), "")
