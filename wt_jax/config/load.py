"""From a name or a TOML file, a budget and overrides to a checked `Config`."""

import functools
import os
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from wt_jax import devices
from wt_jax.config.bundled import bundled_configs, bundled_folder
from wt_jax.config.checking import choices, validate
from wt_jax.config.schema import Budget, Config, HiddenConfig
from wt_jax.config.upgrade import FORMAT, Table, migrated, refuse_removed
from wt_jax.types import UserError

FILES = ("logs", "mapping", "more_policies")  # of `data`. They may move; their digests stay
WRITTEN_BY_A_RUN = {"name", "budget", "backend", "seed", "sim", "ppo"}


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested past the limit of a few hundred levels.") from error


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Later layers win: defaults, a biped's, the budget, the file, its `[budgets]`, `overrides`.

    Keys of `overrides` are dotted, as in `{"ppo.learning_rate": 1e-4, "budget": "smoke"}`.
    """
    path = _find(name, Path())
    files = _with_parents(path, ())
    table = functools.reduce(_merge, files.values())
    changes = nest_all(overrides or {})
    given = _merge(table, changes)
    budget = given["budget"] if "budget" in given else ("cpu" if _on_cpu() else "full")
    backend = given["backend"] if "backend" in given else ("tree" if _on_cpu() else "mjx")
    budgets = typing.get_args(Budget)
    if budget not in budgets:
        raise UserError(f"There is no budget '{budget}'. {choices(str(budget), budgets)}")
    own_budgets = _own_budgets(table.pop("budgets", {}), path)
    layers = (
        {"name": path.stem, "budget": budget, "backend": backend},
        read_toml(Path(__file__).with_name("budgets.toml"))[budget],
        table,
        own_budgets.get(budget, {}),
        changes,
    )
    merged = functools.reduce(_merge, layers)
    refuse_removed(merged, f"config {name}")
    config = validate(Config, merged, f"config {name}")
    if len(config.robot.feet) == 2:
        of_bipeds = read_toml(Path(__file__).with_name("two_legs.toml"))
        config = validate(Config, _merge(of_bipeds, merged), f"config {name}")

    # `hidden.model_fields_set` tells the user's own keys from those of a bundled config.
    own_files = [own for file, own in files.items() if file not in bundled_configs().values()]
    chosen = functools.reduce(_merge, [*own_files, changes]).get("hidden", {})
    hidden = HiddenConfig.model_construct(set(chosen), **dict(config.hidden))
    return config.model_copy(update={"hidden": hidden})


def with_files(config: Config, logs: Any, policy: Any) -> Config:
    """`config` with these logs (a path or several) and this policy, where they are given."""
    paths = tuple(map(absolute, [logs] if isinstance(logs, str | os.PathLike) else logs))
    data = config.data.model_copy(update={"logs": paths or config.data.logs})
    name = absolute(policy) if policy else config.policy
    return config.model_copy(update={"data": data, "policy": name})


def overridden(config: Config, dotted: Mapping[str, Any]) -> Config:
    """With other values for keys of its sections, which are not checked."""
    sections = {
        name: getattr(config, name).model_copy(update=values)
        for name, values in nest_all(dotted).items()
    }
    return config.model_copy(update=sections)


def settings(config: Config, *sections: str) -> str:
    """Those sections as text, for a digest."""
    return config.model_dump_json(
        include=set(sections), exclude={"data": set(FILES), "robot": {"mjcf"}}
    )


def absolute(name: str | os.PathLike[str]) -> str:
    """The path `name`, or the name as it is if there is no such file: it may be a bundled one."""
    path = Path(name).expanduser()
    return str(path.resolve() if os.path.exists(path) else name)  # noqa: PTH110 (it never raises)


def dump_config(config: Config) -> str:
    """TOML that loads back to `config`."""
    return tomli_w.dumps(config.model_dump(mode="json", exclude_none=True))


def extending(name: str, overrides: Mapping[str, Any]) -> str:
    """TOML for a config that is `name` with dotted `overrides`."""
    parent = name if name in bundled_configs() else str(Path(name).resolve())
    return tomli_w.dumps({"format": FORMAT, "extends": parent} | nest_all(overrides))


def parse_value(text: str) -> Any:
    """A command-line value: TOML where it parses as TOML, else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return {"true": True, "false": False}.get(text.lower(), text)


def _on_cpu() -> bool:
    return devices.platform() == "cpu"


def _find(name: str, folder: Path) -> Path:
    bundled = bundled_configs()
    if name in bundled:
        return bundled[name]
    if (folder / name).is_file():
        return folder / name
    raise UserError(
        f"'{name}' is neither a bundled config nor a file. {choices(Path(name).stem, bundled)}"
    )


def _own_budgets(budgets: Any, path: Path) -> dict[str, Table]:
    names = typing.get_args(Budget)
    if not isinstance(budgets, dict) or not all(
        key in names and isinstance(budgets[key], dict) for key in budgets
    ):
        raise UserError(f"In {path}: 'budgets' may hold only the tables {', '.join(names)}.")
    return budgets


def _with_parents(path: Path, children: tuple[Path, ...]) -> dict[Path, Table]:
    """The tables of the file and of the configs that it `extends`, with the file's own last."""
    if path.resolve() in children:
        raise UserError(f"{path} extends itself. Break the circle of 'extends' keys.")
    table = read_toml(path)
    if isinstance(table.get("format"), int) and table["format"] > FORMAT:
        raise UserError(
            f"{path} has config format {table['format']}; this version reads {FORMAT}. Upgrade."
        )
    if table.get("format") == 1:
        del table["format"]
        table = migrated(table) if table.keys() >= WRITTEN_BY_A_RUN else table
    _anchor_paths(table, path.parent)
    if "extends" not in table:
        return {path: table}
    parent = _find(str(table.pop("extends")), path.parent)
    parents = _with_parents(parent, (*children, path.resolve()))
    parents[parent].pop("name", None)
    return parents | {path: table}


def _anchor_paths(table: Table, folder: Path) -> None:
    if isinstance(table.get("robot"), str):
        table["robot"] = {"extends": table["robot"]}
    if isinstance(table.get("robot"), dict):
        table["robot"] = _robot(table["robot"], folder)
    if isinstance(table.get("policy"), str) and (folder / table["policy"]).exists():
        table["policy"] = str((folder / table["policy"]).resolve())
    data = table.get("data")
    if isinstance(data, dict):
        logs = [data["logs"]] if isinstance(data.get("logs"), str) else data.get("logs")
        if isinstance(logs, list):
            data["logs"] = [str((folder / str(log)).resolve()) for log in logs]
        if isinstance(data.get("more_policies"), list):
            found = [(folder / str(name), name) for name in data["more_policies"]]
            data["more_policies"] = [
                str(path.resolve()) if path.exists() else name for path, name in found
            ]
        if isinstance(data.get("mapping"), str):
            data["mapping"] = str((folder / data["mapping"]).resolve())


def _robot(robot: Table, folder: Path) -> Table:
    """A robot's table over the description that it `extends`: a bundled robot's, or a file."""
    envs = bundled_folder("envs").resolve()
    if isinstance(robot.get("mjcf"), str) and (folder / robot["mjcf"]).exists():
        # A bundled model keeps its short name, so that a work folder can move between machines.
        path = (folder / robot["mjcf"]).resolve()
        robot["mjcf"] = str(path.relative_to(envs) if path.is_relative_to(envs) else path)
    if "extends" not in robot:
        return robot
    name = str(robot.pop("extends"))
    path = envs / name / "robot.toml" if (envs / name / "robot.toml").is_file() else folder / name
    description = read_toml(path)
    if "extends" in description:
        raise UserError(
            f"{path} is a robot's description, which cannot extend another. Write it in full."
        )
    return _robot(description, path.parent) | robot


def _nest(key: str, value: Any) -> Table:
    head, _, rest = key.partition(".")
    return {head: _nest(rest, value) if rest else value}


def nest_all(dotted: Mapping[str, Any]) -> Table:
    return functools.reduce(_merge, (_nest(key, value) for key, value in dotted.items()), {})


def _merge(base: Table, over: Table) -> Table:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged
