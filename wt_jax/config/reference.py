"""The manual's page of config keys, from the schema and its comments."""

import collections
import inspect
import json
import re
import typing
from collections.abc import Iterator

from pydantic.fields import FieldInfo

from wt_jax.config.checking import Section
from wt_jax.config.schema import Config

INTRODUCTION = """# Config keys

Set a key in [a config file](configuration.md#config-files), or as `--config.SECTION.KEY=VALUE`.
A bundled config, the budget and a robot with two feet change some of these defaults. A work
folder's `config.toml` has the values that a run used.
"""
HEADING = (("key", "default", "meaning"), ("---",) * 3)
KEY = re.compile(r"((?:^    # .*\n)*)^    (\w+): [^#\n]*(?:# (.*))?$", re.MULTILINE)


def page() -> str:
    names = collections.defaultdict(list)
    for name, section in _sections(Config, ""):
        names[section].append(name)
    parts = [INTRODUCTION]
    for section, own in names.items():
        if rows := list(_rows(section)):
            title = ", ".join(f"`{name}`" for name in own if name) or "Top level"
            table = "".join(f"| {' | '.join(row)} |\n" for row in (*HEADING, *rows))
            parts.append(f"## {title}\n\n{table}")
    return "\n".join(parts)


def _sections(section: type[Section], name: str) -> Iterator[tuple[str, type[Section]]]:
    yield name, section
    for key, field in section.model_fields.items():
        for inner in _sections_in(field.annotation):
            yield from _sections(inner, f"{name}.{key}".lstrip("."))


def _sections_in(annotation: object) -> list[type[Section]]:
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        return [annotation]
    return [section for part in typing.get_args(annotation) for section in _sections_in(part)]


def _rows(section: type[Section]) -> Iterator[tuple[str, str, str]]:
    """A key's meaning is the comment after it, or else that above it."""
    for above, key, after in KEY.findall(inspect.getsource(section)):
        field = section.model_fields.get(key)
        if field and not (_sections_in(field.annotation) and not after):
            meaning = after or " ".join(above.replace("# ", "").split())
            yield f"`{key}`", _default(field), meaning


def _default(field: FieldInfo) -> str:
    if field.is_required() or field.default is None or isinstance(field.default, Section):
        return "none"
    return f"`{json.dumps(field.default)}`"


if __name__ == "__main__":
    print(page(), end="")
