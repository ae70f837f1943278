"""What mjlab, Isaac Lab and holosoma write into an ONNX file about the policy's training."""

import json
import math
from typing import Any

import numpy as np

from wt_jax.policy.formats import holosoma
from wt_jax.policy.formats.description import TERM_NAMES
from wt_jax.types import PolicySpec

# For each list over joints: its key in the metadata, its key in a description, its field in a
# spec, and how far two values may differ, since descriptions are rounded by hand.
JOINT_LISTS = (
    ("joint_stiffness", "stiffness", "kp", 0.051),
    ("joint_damping", "damping", "kd", 0.051),
    ("default_joint_pos", "default_joint_pos", "default_pose", 0.0051),
    ("action_scale", "action_scale", "action_scale", 0.0051),
    ("action_offset", "action_offset", "action_offset", 0.0051),
)
TERM_LISTS = {
    "observation_terms_scale": "scale",
    "observation_terms_clip": "clip",
    "observation_terms_history_length": "history_length",
    "observation_history_lengths": "history_length",
}
TRAINING_NAMES = {"joint_pos": "joint_pos_rel"}  # to a controller, joint_pos is the plain angle


def read_metadata(metadata: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    """As much of a sidecar's table as the metadata give."""
    entries = dict(metadata)
    if holosoma.MARK in entries and "joint_names" not in entries:
        return holosoma.read_metadata(entries)
    table: dict[str, Any] = {}
    if entries.get("joint_names"):
        table["joints"] = _items(entries["joint_names"])
    for name, key, _, _ in JOINT_LISTS:
        if entries.get(name):
            table[key] = _numbers(_items(entries[name]))
    if entries.get("observation_names"):
        table["observations"] = _observations(entries)
    return table


def disagreements(trained: dict[str, Any], spec: PolicySpec) -> list[str]:
    """Where the policy as described differs from the table of `read_metadata`."""
    found = []
    names = trained.get("joints", spec.joints)
    shared = [name for name in names if name in spec.joints]
    if len(shared) < len(spec.joints) and len(names) == len(spec.joints):
        shared = []
        found.append("the joints' names")
    elif shared != list(spec.joints):
        found.append(
            f"the joints' order ({', '.join(spec.joints[:4])}… against {', '.join(names[:4])}…)"
        )
    for _, key, field, tolerance in JOINT_LISTS:
        values = np.atleast_1d(trained.get(key, []))
        if len(values) not in (1, len(names)):
            continue
        theirs = dict(zip(names, np.broadcast_to(values, len(names)), strict=True))
        ours = dict(zip(spec.joints, getattr(spec, field), strict=True))
        differing = [
            name
            for name in shared
            if not math.isclose(ours[name], theirs[name], rel_tol=0.01, abs_tol=tolerance)
        ]
        if differing:
            name = differing[0]
            more = f", and {len(differing) - 1} more" if differing[1:] else ""
            found.append(f"{key} of {name} ({ours[name]:g} against {theirs[name]:g}{more})")
    if not math.isclose(trained.get("step_dt", spec.control_dt), spec.control_dt, rel_tol=0.01):
        found.append(f"step_dt ({spec.control_dt:g} against {trained['step_dt']:g})")
    return found + _term_disagreements(trained.get("observations", {}), spec)


def _term_disagreements(entries: dict[str, Any], spec: PolicySpec) -> list[str]:
    if not entries or len(spec.input_sizes) > 1:
        return []
    described = [term.name for term in spec.terms]
    # A name that is not known here may be any term.
    trained = [TERM_NAMES.get(key) for key in entries]
    if len(trained) != len(described) or any(
        name not in (None, ours) for name, ours in zip(trained, described, strict=True)
    ):
        return [f"the observations ({', '.join(described)} against {', '.join(entries)})"]
    found = []
    for term, entry in zip(spec.terms, entries.values(), strict=True):
        scale = entry.get("scale", term.scale)
        fits = np.size(scale) in (1, len(term.scale))
        if not (fits and np.allclose(term.scale, scale, rtol=0.01, atol=6e-4)):
            found.append(f"the scale of {term.name}")
        if max(np.max(entry.get("history_length", term.history)), 1) != term.history:
            found.append(f"the history_length of {term.name}")
    return found


def _observations(entries: dict[str, str]) -> dict[str, Any]:
    names = [TRAINING_NAMES.get(name, name) for name in _items(entries["observation_names"])]
    if "motion_anchor_ori_b" in names:
        names = ["motion_command" if name == "command" else name for name in names]
    terms: dict[str, Any] = {name: {} for name in names}
    for source, key in TERM_LISTS.items():
        if not entries.get(source):
            continue
        items = _items(entries[source])
        if len(items) != len(names):
            raise ValueError(f"{source} has {len(items)} entries for {len(names)} observations")
        for name, item in zip(names, items, strict=True):
            terms[name][key] = _numbers(item.strip("[]").replace(",", ";").split(";"))
    return terms


def _items(text: str) -> list[str]:
    """Exporters write a list with commas between its items, or as JSON."""
    if text.startswith("[") and text.endswith("]"):
        return [str(item) for item in json.loads(text)]
    return [item.strip() for item in text.split(",")]


def _numbers(items: list[str]) -> float | list[float]:
    values = [float(item) for item in items]
    return values[0] if len(values) == 1 else values
