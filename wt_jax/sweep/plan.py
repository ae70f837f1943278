"""From flags to a list of trials."""

import hashlib
import itertools
import json
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from wt_jax.config.load import parse_value
from wt_jax.types import UserError


class Trial(NamedTuple):
    changes: dict[str, Any]  # by dotted key
    seed: int | None  # None for the config's own

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.changes.items()) or "as configured"

    @property
    def name(self) -> str:
        """Of its work folder. It depends on nothing else in the sweep, so a sweep can grow."""
        words = re.sub(r"[^A-Za-z0-9.=-]+", "_", self.label)[:60]
        digest = hashlib.sha256(
            json.dumps(self.changes, sort_keys=True, default=str).encode()
        ).hexdigest()[:6]
        return f"{words}-{digest}" + (f"-seed{self.seed}" if self.seed is not None else "")


def plan(grid: Sequence[str], listed: Sequence[str], seeds: Sequence[str]) -> list[Trial]:
    """Each listed trial at each point of the grid, with each seed."""
    axes: dict[str, list[Any]] = {}
    for key, text in map(_setting, grid):
        values = parse_value(f"[{text}]")
        axes.setdefault(key, []).extend(
            values if isinstance(values, list) else map(parse_value, text.split(","))
        )
    try:
        rows = [
            {key: parse_value(text) for key, text in map(_setting, shlex.split(row))}
            for row in listed
        ]
        numbers: list[int | None] = [int(seed) for seed in (*seeds, *axes.pop("seed", ()))]
    except (ValueError, TypeError) as error:
        raise UserError(
            f"Cannot read --trial or --seeds: {error}. Write --trial='KEY=VALUE' --seeds=0,1."
        ) from error
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    trials = [
        Trial(row | point, seed)
        for row in rows or [{}]
        for point in points
        for seed in numbers or [None]
    ]
    return list({trial.name: trial for trial in trials}.values())


def _setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key.strip() or not value.strip():
        raise UserError(
            f"'{text}' is not a setting. Write KEY=VALUE, or for --grid KEY=VALUE,VALUE."
        )
    return key.strip().removeprefix("config."), value
