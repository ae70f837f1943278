"""Which of a table's columns hold which quantity, and in what unit."""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from wt_jax.data.logs import spellings
from wt_jax.data.logs.feet import foot_places, leg_names
from wt_jax.data.logs.mapping import UNITS, LogMapping, plain, short
from wt_jax.data.logs.signals import AUXILIARY, Quantity
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, PolicySpec, UserError

_UNIT = re.compile(r"(.+?)\s*[(\[]\s*([^\d\s()\[\]][^()\[\]]*?)\s*[)\]]")
_LONGEST_NAME = 200
_JOINT_FORMS = ("{joint}_STEM", "STEM_{joint}", "STEM_{i}", "STEM{i}")
_STATES = ("q", "dq", "torque", "foot_force")


class ColumnSource(NamedTuple):
    """Where a quantity lies in a table."""

    columns: list[int]
    factors: Array  # to SI units; NaN for a time whose unit is not stated


class ColumnSources(NamedTuple):
    time: ColumnSource | None
    quantities: dict[Quantity, ColumnSource]

    def columns(self, auxiliary: bool = True) -> list[int]:
        sources = [s for key, s in self.quantities.items() if auxiliary or key not in AUXILIARY]
        return sorted({i for source in (self.time, *sources) if source for i in source.columns})


class _Spelling(NamedTuple):
    """One way to name a quantity's columns."""

    names: tuple[str, ...]  # in our order
    binding: bool = True  # whether a table that has some of them must have all
    ordered: bool = True  # false for numbered joints whose order nobody gave
    signs: tuple[int, ...] | int = 1
    needs: str = ""  # a column that must be there too


class _Header:
    """A table's columns by their plain names, or by their places if it has no numbered names."""

    def __init__(self, cells: Sequence[str], by_position: bool) -> None:
        self.cells = [split_unit(cell) for cell in cells]
        exact = collections.defaultdict(list)
        derived = collections.defaultdict(list)
        for place, (name, _) in enumerate(self.cells):
            exact[name].append(place)
            derived[spellings.without_namespace(name)].append(place)
        if by_position and not any(name.isdecimal() for name in exact):
            derived.update({str(place): [place] for place in range(len(cells))})
        self._places = derived | exact

    def places(self, name: str) -> list[int]:
        return self._places.get(plain(name), [])


@dataclasses.dataclass(frozen=True)
class ColumnNames:
    """The column names that mean something for one robot and mapping."""

    robot: Robot
    spec: PolicySpec | None
    mapping: LogMapping

    def count(self, header: Sequence[str], binding: bool = False) -> int:
        """How many cells of `header` are known names; with `binding`, names that must be usable."""
        names = {split_unit(cell)[0] for cell in set(header)}
        names |= set(map(spellings.without_namespace, names))
        return len(names & self._known[binding])

    def find(self, cells: Sequence[str], path: Path, by_position: bool = True) -> ColumnSources:
        header = _Header(cells, by_position)
        found = {}
        for key in self._spellings:
            try:
                if source := self._source(key, header, path):
                    found[key] = source
            except UserError:
                if key not in AUXILIARY or key in self.mapping.columns:
                    raise
        time = found.pop("time", None)
        if not found:
            seen = ", ".join(cell.strip()[:30] for cell in cells[:6])
            raise UserError(
                f"{path} has no known column; it starts with: {seen}. Name the columns like "
                f"{short(self.robot.sdk_joints[0])}_q, or describe them in a mapping file "
                "(docs/logs.md)."
            )
        if time is None and self.mapping.rate is None:
            raise UserError(
                f"{path} has no column 'time'. "
                "In a mapping file, name it in columns.time or give a rate."
            )
        quantities = cast(dict[Quantity, ColumnSource], found)
        return ColumnSources(None if self.mapping.rate else time, quantities)

    def joint_order(self, key: str) -> tuple[str, ...] | None:
        """The joints of a quantity's numbered or listed columns."""
        policy = self.spec.joints if self.spec and key == "action" else None
        order = None if key in _STATES else self.mapping.command_joints or policy
        return cast(tuple[str, ...] | None, order or self.mapping.joints)

    def mapped_joint_names(self, key: str) -> tuple[str, ...] | None:
        """What the mapping calls each of the model's joints, if it names them."""
        return self._spellings[key][0].names if key in self.mapping.columns else None

    def _source(self, key: str, header: _Header, path: Path) -> ColumnSource | None:
        options = [s for s in self._spellings[key] if not s.needs or header.places(s.needs)]
        whole = (s for s in options if s.ordered and all(map(header.places, s.names)))
        spelling = next(whole, None)
        if spelling is None:
            self._refuse_partial(key, [s for s in options if s.binding or key == "q"], header, path)
            return None
        if twice := [name for name in spelling.names if len(header.places(name)) > 1]:
            raise UserError(
                f"{path} has more than one column '{twice[0]}'. Rename or remove all but one."
            )
        columns = [header.places(name)[0] for name in spelling.names]
        if not isinstance(self.mapping.columns.get(key), tuple) and key in ("q", "dq"):
            self._check_mujoco_width(spelling, header, path)
        factors = [self._factor(key, *header.cells[column], path) for column in columns]
        return ColumnSource(columns, np.multiply(factors, spelling.signs))

    def _refuse_partial(
        self, key: str, options: list[_Spelling], header: _Header, path: Path
    ) -> None:
        for spelling in options:
            if not spelling.ordered and header.places(spelling.names[0]):
                raise UserError(
                    f"{path} does not say which joint its column '{spelling.names[0]}' is. In a "
                    'mapping file, set joints = "sdk", "model", "policy" or a list of the joints.'
                )
        lists = [spelling.names for spelling in options if spelling.ordered]
        best = max(lists, key=lambda names: sum(bool(header.places(n)) for n in names), default=())
        missing = [name for name in best if not header.places(name)]
        # A lone `yaw` is not meant as an orientation.
        may_be_chance = key in spellings.VECTORS and key not in self.mapping.columns
        if len(best) - len(missing) > may_be_chance:
            raise UserError(
                f"{path} has some of the columns for {key} but lacks {', '.join(missing)}. "
                "Add them."
            )

    def _check_mujoco_width(self, spelling: _Spelling, header: _Header, path: Path) -> None:
        """In an array of another width, the robot's joints could be anywhere."""
        count = len(spelling.names)
        for stem, size in spellings.FREE_JOINT_SIZES.items():
            width = count + size * bool(spelling.needs)
            beyond = self._numbered(stem + "_{i}", width + 1)[-1]
            if spelling.names[0].startswith(f"{stem}_") and header.places(beyond):
                raise UserError(
                    f"In {path}, {stem} should have {count} columns, or {count + size} with a free "
                    "base. Save the robot's own columns, or list them in a mapping file."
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
    def _known(self) -> dict[bool, set[str]]:
        known: dict[bool, set[str]] = {False: set(), True: set()}
        for key, options in self._spellings.items():
            for spelling in options:
                names = set(map(plain, spelling.names))
                known[False] |= names
                if key == "q" or (spelling.binding and key not in AUXILIARY):
                    known[True] |= names
        return known

    @functools.cached_property
    def _spellings(self) -> dict[str, list[_Spelling]]:
        """For each quantity, the most trusted first."""
        usual = [f"{name}_{unit}" for unit in ("", *UNITS["time"]) for name in spellings.TIME]
        time = self.mapping.columns.get("time") or usual
        found = {"time": [_Spelling((n,)) for n in ([time] if isinstance(time, str) else time)]}
        found |= {key: list(self._of_joints(key)) for key in spellings.JOINT_STEMS}
        found |= {key: list(self._of_vector(key)) for key in spellings.VECTORS}
        return found | {"foot_force": list(self._of_feet())}

    def _of_joints(self, key: str) -> Iterator[_Spelling]:
        given = self.mapping.columns.get(key)
        if isinstance(given, tuple):
            _check_length(key, given, len(self.joint_order(key) or self.robot.layout.joints))
            yield _Spelling(self._in_model_order(given, self._stated_order(key)))
        elif given and "{" in given:
            yield from self._from_pattern(key, given)
        elif given:
            yield from self._from_stem(key, given)
        else:
            for stem in spellings.JOINT_STEMS[key]:
                yield from self._from_stem(key, stem)
            for stem in spellings.SIMULATOR_STEMS.get(key, ()):
                yield from (s._replace(binding=False) for s in self._from_stem(key, stem))
            if key in spellings.UNITREE_PATHS:
                paths = _numbered(spellings.UNITREE_PATHS[key], range(len(self.robot.sdk_joints)))
                yield _Spelling(self._in_model_order(paths, self.robot.sdk_joints), binding=False)

    def _from_stem(self, key: str, stem: str) -> Iterator[_Spelling]:
        order = self.joint_order(key)
        if stem in spellings.FREE_JOINT_SIZES and order is not None:
            names = self._with_free_joint(stem)
            joints = names[spellings.FREE_JOINT_SIZES[stem] :]
            yield _Spelling(self._in_model_order(joints, order), needs=names[-1])
        for form in _JOINT_FORMS:
            yield from self._from_pattern(key, form.replace("STEM", stem))

    def _from_pattern(self, key: str, pattern: str) -> Iterator[_Spelling]:
        joints = self.robot.layout.joints
        order = self.joint_order(key)
        if "{joint}" in pattern:
            for spell in (short, str):
                yield _Spelling(tuple(pattern.replace("{joint}", spell(j)) for j in joints))
        elif "{i}" not in pattern:
            raise UserError(
                f"The mapping's columns.{key} is '{pattern}'. Use {{joint}} or {{i}} in it."
            )
        elif order is None:
            yield _Spelling(self._numbered(pattern, len(joints)), ordered=False)
        else:
            yield _Spelling(self._in_model_order(self._numbered(pattern, len(order)), order))

    def _of_vector(self, key: str) -> Iterator[_Spelling]:
        given = self.mapping.columns.get(key)
        size = len(spellings.VECTORS[key][0])
        if isinstance(given, tuple):
            _check_length(key, given, size)
            yield _Spelling(self._scalar_first(key, given))
            return
        if given:
            yield from self._vector_from_stem(key, given)
            return
        yield from map(_Spelling, spellings.VECTORS[key])
        yield _Spelling(self._scalar_first(key, self._numbered(key + "_{i}", size)))
        for stem in spellings.SIMULATOR_STEMS.get(key, ()):
            yield from (s._replace(binding=False) for s in self._vector_from_stem(key, stem))
        if key in spellings.FREE_JOINT_PARTS:
            stem, places = spellings.FREE_JOINT_PARTS[key]
            names = self._with_free_joint(stem)
            yield _Spelling(tuple(names[i] for i in places), binding=False, needs=names[-1])
        if key in spellings.UNITREE_PATHS:
            yield _Spelling(_numbered(spellings.UNITREE_PATHS[key], range(size)), binding=False)
        if key == "goal":
            paths = tuple(f"wirelesscontroller/{axis}" for axis, _ in spellings.STICKS)
            signs = tuple(sign for _, sign in spellings.STICKS)
            yield _Spelling(paths, binding=False, signs=signs)

    def _vector_from_stem(self, key: str, stem: str) -> Iterator[_Spelling]:
        size = len(spellings.VECTORS[key][0])
        yield _Spelling(tuple(f"{stem}_{axis}" for axis in "wxyz"[-size:]) if size > 1 else (stem,))
        pattern = stem if "{i}" in stem else stem + "_{i}"
        yield _Spelling(self._scalar_first(key, self._numbered(pattern, size)))

    def _of_feet(self) -> Iterator[_Spelling]:
        legs = leg_names(self.robot)
        given = self.mapping.columns.get("foot_force")
        if not legs:
            return
        if isinstance(given, tuple):
            _check_length("foot_force", given, len(legs))
            yield self._by_leg(given, self._stated_order("foot_force"))
            return
        stem = given or "foot_force"
        if len(set(legs)) == len(legs):
            yield _Spelling(tuple(f"{leg}_{stem}" for leg in legs))
            yield _Spelling(tuple(f"{stem}_{leg}" for leg in legs))
        if order := self.joint_order("foot_force"):
            pattern = stem if "{i}" in stem else stem + "_{i}"
            yield self._by_leg(self._numbered(pattern, len(legs)), order)
        if not given:
            paths = _numbered(spellings.UNITREE_PATHS["foot_force"], range(len(legs)))
            yield self._by_leg(paths, self.robot.sdk_joints)

    def _by_leg(self, names: tuple[str, ...], order: tuple[str, ...]) -> _Spelling:
        return _Spelling(tuple(names[place] for place in foot_places(self.robot, order)))

    def _stated_order(self, key: str) -> tuple[str, ...]:
        order = self.joint_order(key)
        if order is None:
            raise UserError(
                f"The mapping lists columns.{key} in an unknown order. Add the key 'joints'."
            )
        return order

    def _in_model_order(self, names: tuple[str, ...], order: tuple[str, ...]) -> tuple[str, ...]:
        """Without the joints that `order` lacks, as a policy's may."""
        by_joint = dict(zip(order, names, strict=False))
        return tuple(by_joint[joint] for joint in self.robot.layout.joints if joint in by_joint)

    def _scalar_first(self, key: str, names: tuple[str, ...]) -> tuple[str, ...]:
        is_scalar_last = key == "quat" and self.mapping.quaternion == "xyzw"
        return (names[3], *names[:3]) if is_scalar_last else names

    def _with_free_joint(self, stem: str) -> tuple[str, ...]:
        width = spellings.FREE_JOINT_SIZES[stem] + len(self.robot.layout.joints)
        return self._numbered(stem + "_{i}", width)

    def _numbered(self, pattern: str, count: int) -> tuple[str, ...]:
        first = self.mapping.first_index
        return _numbered(pattern, range(first, first + count))


def split_unit(cell: str) -> tuple[str, str]:
    """The plain name and the unit of a heading such as `Time (ms)`."""
    cell = cell.strip()[:_LONGEST_NAME]
    match = _UNIT.fullmatch(cell) if cell.endswith((")", "]")) else None
    return (plain(match[1]), match[2]) if match else (plain(cell), "")


def _numbered(pattern: str, numbers: range) -> tuple[str, ...]:
    return tuple(pattern.replace("{i}", str(number)) for number in numbers)


def _check_length(key: str, given: tuple[str, ...], size: int) -> None:
    if len(given) != size:
        raise UserError(f"The mapping's columns.{key} lists {len(given)} columns. List {size}.")
