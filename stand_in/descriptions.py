"""Finding a policy's files, and reading what describes it as the table of a deploy.yaml."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from stand_in.designs import G1, GO2

BY_JOINT = ("joint_pos_rel", "joint_vel_rel")


class BundleLoader(yaml.SafeLoader):
    """Reads the Python tags that Isaac Lab leaves as null, and runs none of them."""


BundleLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


def find_files(policy: Path) -> tuple[Path, Path]:
    """The network and its description: a bundle's, or `walk.pt` with `walk.yaml` beside it."""
    networks = [policy] if policy.is_file() else [*policy.glob("*.pt"), *policy.glob("*.onnx")]
    deploy = policy / "params" / "deploy.yaml"
    if len(networks) == 1 and not deploy.exists():
        return networks[0], networks[0].with_suffix(".yaml")
    graph = policy / "exported" / "policy.onnx"
    return networks[0] if len(networks) == 1 and not graph.exists() else graph, deploy


def read_description(path: Path) -> dict[str, Any]:
    table = yaml.load(path.read_bytes(), BundleLoader)
    return table if path.name == "deploy.yaml" else _expanded(table)


def _expanded(short: dict[str, Any]) -> dict[str, Any]:
    """A sidecar names its joints. It must say under `held` how the robot's others are held."""
    driven = short["joints"]
    held = short.get("held") or {}
    names = [*driven, *held]
    motors = GO2.joints if driven[0] in GO2.joints else G1.joints
    if unnamed := [name for name in motors if name not in names]:
        raise ValueError(f"{unnamed[0]} is neither among the joints nor held")

    def of_driven(key: str) -> list[float]:
        return np.broadcast_to(short[key], len(driven)).tolist()

    def of_all(key: str) -> list[float]:
        return of_driven(key) + [joint[key] for joint in held.values()]

    selected = {"joint_ids": list(range(len(driven)))}
    terms = {name: dict(term or {}) for name, term in short["observations"].items()}
    for name in terms.keys() & BY_JOINT:
        terms[name]["params"] = {"asset_cfg": selected} | (terms[name].get("params") or {})
    action = {
        "scale": of_driven("action_scale"),
        "offset": of_driven("action_offset" if short.get("action_offset") else "default_joint_pos"),
        "clip": short.get("target_clip"),
    }
    return {
        "joint_ids_map": [motors.index(name) for name in names],
        "step_dt": short["step_dt"],
        "stiffness": [of_all("stiffness")[names.index(name)] for name in motors],
        "damping": [of_all("damping")[names.index(name)] for name in motors],
        "default_joint_pos": of_all("default_joint_pos"),
        "commands": {"base_velocity": {"ranges": short.get("command_ranges")}},
        "actions": {"JointPositionAction": action | selected},
        "observations": terms,
    }
