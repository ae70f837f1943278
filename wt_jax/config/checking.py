"""Checking a table against a pydantic model, with errors in plain words."""

import difflib
import reprlib
import typing
from collections.abc import Iterable
from typing import Any

import pydantic
from pydantic import BaseModel

from wt_jax.errors import UserError

Checked = typing.TypeVar("Checked", bound=BaseModel)


class Section(BaseModel):
    """A table of a file that users write: frozen, with no unknown keys and no infinities."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def choices(wrong: str, right: Iterable[str]) -> str:
    """Advice for a name that is not among `right`."""
    names = sorted(right)
    close = difflib.get_close_matches(wrong, names, n=1)
    guess = f"Did you mean '{close[0]}'? " if close else ""
    return f"{guess}Choose from: {', '.join(names)}."


def validate(schema: type[Checked], table: Any, origin: str, advice: str = "") -> Checked:
    """`table` as a `schema`, or a `UserError` that names the first wrong key."""
    try:
        return schema.model_validate(table)
    except pydantic.ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful to hear of.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise UserError(f"In {origin}: {_describe(schema, problem)} {advice}".strip()) from error


def _describe(schema: type[BaseModel], problem: Any) -> str:
    key, siblings = _locate(schema, problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"there is no key '{key}'. {choices(str(problem['loc'][-1]), siblings)}"
    message = problem["msg"].removeprefix("Value error, ")
    if not isinstance(problem["input"], dict):
        message += f" (got {reprlib.repr(problem['input'])})"
    return f"{key}: {message}." if key else f"{message}."


def _locate(schema: type[BaseModel], location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """The dotted key of an error, without the tags of unions, and the keys allowed beside it."""
    parts: list[str] = []
    siblings: list[str] = []
    annotation: Any = schema
    for part in map(str, location):
        models = _models_in(annotation)
        if tagged := [model for model in models if _tag(model) == part]:
            annotation = tagged[0]
        elif typing.get_origin(annotation) is dict:
            parts.append(part)
            annotation = typing.get_args(annotation)[1]
        elif models and part != "[key]":
            parts.append(part)
            fields = models[0].model_fields
            siblings = list(fields)
            annotation = fields[part].annotation if part in fields else None
    return ".".join(parts), siblings


def _tag(model: type[BaseModel]) -> str | None:
    return model.model_fields["kind"].default if "kind" in model.model_fields else None


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in typing.get_args(annotation) for model in _models_in(inner)]
