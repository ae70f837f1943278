"""`params/env.yaml`, in which Isaac Lab saves a training run's settings."""

import re
from pathlib import Path
from typing import Any

import yaml

from wt_jax.policy.formats.metadata import TRAINING_NAMES, disagreements
from wt_jax.policy.graph.build import MISFITS
from wt_jax.policy.graph.limits import check_limit
from wt_jax.policy.network import brief
from wt_jax.types import PolicySpec

NAME = "env.yaml"
MAX_BYTES = 1_000_000
NOTHING = ("null", "~", "")


def env_warnings(deploy: Path, spec: PolicySpec) -> list[str]:
    """Says where the description `deploy` differs from the env.yaml beside it, if there is one."""
    path = deploy.with_name(NAME)
    if not path.is_file():
        return []
    try:
        check_limit(path.stat().st_size, MAX_BYTES, "bytes")
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)  # as text, with tags ignored
        differences = disagreements(_trained(settings, spec.joints), spec)
    except (*MISFITS, OSError, RecursionError, re.error, yaml.YAMLError) as error:
        return [f"{path} was not compared with {deploy.name}: {brief(error)} could not be read."]
    if not differences:
        return []
    return [
        f"{deploy} differs from the {NAME} of its training, in {'; '.join(differences)}. "
        f"{deploy.name} is followed. Check that both come from the same training run."
    ]


def _trained(settings: dict[str, Any], joints: tuple[str, ...]) -> dict[str, Any]:
    """As a sidecar's table. The file does not hold the joints' order, which is the simulator's."""
    robot = _part(settings, "scene", "robot")
    actuators = _part(robot, "actuators").values()
    actions = [entry for entry in _part(settings, "actions").values() if isinstance(entry, dict)]
    pose = _part(robot, "init_state", "joint_pos")
    lists: dict[str, list[Any]] = {
        "stiffness": [_gain(actuators, "stiffness", joint) for joint in joints],
        "damping": [_gain(actuators, "damping", joint) for joint in joints],
        "default_joint_pos": [(_of_joint(pose, joint) or 0.0) for joint in joints if pose],
        "action_scale": [_of_joint(a.get("scale"), joint) for a in actions[:1] for joint in joints],
    }
    table: dict[str, Any] = {key: x for key, x in lists.items() if x and None not in x}
    if "decimation" in settings and "dt" in _part(settings, "sim"):
        table["step_dt"] = int(settings["decimation"]) * float(settings["sim"]["dt"])
    group = _part(settings, "observations", "policy")
    table["observations"] = {
        TRAINING_NAMES.get(name, name): _term(entry, group)
        for name, entry in group.items()
        if isinstance(entry, dict) and "func" in entry
    }
    return table


def _part(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table[key] if isinstance(table.get(key), dict) else {}
    return table


def _gain(actuators: Any, key: str, joint: str) -> float | None:
    for actuator in actuators:
        if any(re.fullmatch(pattern, joint) for pattern in actuator["joint_names_expr"]):
            return _of_joint(actuator.get(key), joint)
    return None


def _of_joint(setting: Any, joint: str) -> float | None:
    """A setting is one number, or numbers by patterns of the joints' names."""
    if isinstance(setting, dict):
        setting = next((x for pattern, x in setting.items() if re.fullmatch(pattern, joint)), None)
    return None if setting is None or setting in NOTHING else float(setting)


def _term(entry: dict[str, Any], group: dict[str, Any]) -> dict[str, Any]:
    scale = entry.get("scale", "")
    scale = "1" if scale in NOTHING else scale
    lengths = (table.get("history_length", "") for table in (group, entry))  # the group's prevails
    return {
        "scale": list(map(float, scale)) if isinstance(scale, list) else float(scale),
        "history_length": int(next((length for length in lengths if length not in NOTHING), 1)),
    }
