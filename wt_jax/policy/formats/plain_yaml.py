"""YAML as plain data, within limits. Nothing in a file is ever run."""

import math
from pathlib import Path
from typing import Any

import yaml

from wt_jax.policy.graph.limits import check_limit
from wt_jax.policy.network import brief
from wt_jax.types import UserError

FORMAT = 1  # of our own files: a sidecar, and an arm's description
MAX_BYTES = 100_000
MAX_DEPTH = 20
MAX_VALUES = 50_000  # with each alias counted in full
MISREADINGS = (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, OverflowError)


class _Loader(yaml.SafeLoader):
    """Plain data, and the two Python tags that Isaac Lab leaves in it."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        check_limit(self.depth, MAX_DEPTH, "levels of nesting")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        """The robot's parser takes the first of two equal keys, and PyYAML the last."""
        seen = {"<<"}
        for key, _ in node.value:
            if key.value in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"the key '{key.value}' on line {line} repeats or merges others")
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def whole_slice(self, node: Any) -> None:
        if any(bound is not None for bound in self.construct_sequence(node)):
            line = node.start_mark.line + 1
            raise ValueError(f"the slice on line {line} selects some joints; list them instead")

    def number(self, node: Any) -> float | str:
        """As the robot's parser reads it, for which 040 is not octal and 1:30 is no number."""
        text = self.construct_scalar(node)
        if text.lstrip("+-").isdecimal():
            return int(text)
        is_float = node.tag.endswith("float") and not {":", "_"} & set(text)
        return self.construct_yaml_float(node) if is_float else text


_Loader.add_constructor("tag:yaml.org,2002:python/object/apply:builtins.slice", _Loader.whole_slice)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_sequence)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.number)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def load_table(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. See docs/bundles.md.") from error
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES:,} bytes. See docs/bundles.md.")
    table = parse_table(content, str(path))
    if isinstance(table.get("format"), int) and table["format"] > FORMAT:
        raise UserError(
            f"{path} has format {table['format']}; this version reads {FORMAT}. Upgrade."
        )
    return table


def parse_table(content: bytes | str, origin: str) -> dict[str, Any]:
    try:
        table = yaml.load(content, _Loader)
        _check_expansion(table)
    except (*MISREADINGS, RecursionError) as error:
        raise UserError(f"{origin} is not plain YAML: {brief(error)}. Correct it.") from error
    if not isinstance(table, dict):
        raise UserError(f"{origin} holds no keys. See docs/bundles.md.")
    return table


def dump_table(table: dict[str, Any]) -> str:
    return yaml.dump(
        table, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=math.inf
    )


def _check_expansion(table: Any) -> None:
    """Aliases let a short file stand for a huge table, or an endless one."""
    pending = [(table, 1)]
    count = 0
    while pending:
        value, depth = pending.pop()
        check_limit(depth, MAX_DEPTH, "levels of nesting")
        inner = list(value.values()) if isinstance(value, dict) else value
        if isinstance(inner, list | tuple):
            count += len(inner)
            pending += [(item, depth + 1) for item in inner]
        elif isinstance(value, str | bytes):
            count += len(value) // 100
        check_limit(count, MAX_VALUES, "values")
