"""A policy on disk: `policy.json` describes it and `weights.npz` holds its arrays.

Format 2 adds the fields of `PolicySpec` that only imported policies have, and `original.bin`, the
file that one came from. Format 3 adds a graph in the place of a perceptron, and the kinds of input
that came with it. Format 4 adds a tracker's clip, with its frames and its own file.
A policy is written in the oldest format that holds it.
"""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from wt_jax.policy.agent import Agent, Weights
from wt_jax.policy.clips import clip_table
from wt_jax.policy.graph.build import MISFITS
from wt_jax.policy.graph.trainable import REASONS
from wt_jax.policy.network import Network
from wt_jax.policy.observations import PHASES, TERMS, term_size
from wt_jax.types import Clip, PolicySpec, UserError

FORMAT = 4
# The files that hold a spec's bytes, by their place in it.
BLOBS = {
    ("packaging", "original"): "original.bin",
    ("clip", "frames"): "clip_frames.bin",
    ("clip", "original"): "clip_original.bin",
}
# The format that added each field. It is written only where it differs from its default.
SINCE = {
    **dict.fromkeys(("held", "history_by_frame", "squash", "state_size", "packaging"), 2),
    **dict.fromkeys(("phase_offset", "zero_below", "scale_first", "joints", "alias"), 2),
    **dict.fromkeys(("graph", "newest_first", "group", "leg_offsets", "rest_phase", "scan"), 3),
    "clip": 4,
}
LARGEST = float(np.finfo(np.float32).max)
DAMAGE = (*MISFITS, OSError, EOFError, MemoryError, RecursionError, zipfile.BadZipFile)


class Policy(NamedTuple):
    agent: Agent
    weights: Weights
    origin: dict[str, Any] | None = None  # how it was made, for people to read


def save_policy(folder: Path, policy: Policy) -> None:
    agent = policy.agent
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "weights.npz", **_named(policy.weights))
    actor = _table(agent.spec)
    for (part, key), name in BLOBS.items():
        if content := actor.get(part, {}).pop(key, None):
            (folder / name).write_bytes(content)
    used = [name for record in (agent.spec, *agent.spec.terms) for name in _newer_fields(record)]
    description = {
        "format": max((SINCE[name] for name in used), default=1),
        "origin": policy.origin,
        "critic": {"inputs": agent.critic_inputs, "hidden_sizes": agent.critic_sizes},
        "actor": actor | {"terms": [_table(term) for term in agent.spec.terms]},
    }
    entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in description.items())
    (folder / "policy.json").write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def load_policy(folder: Path) -> Policy:
    try:
        description = json.loads((folder / "policy.json").read_bytes())
        if description["format"] > FORMAT:
            raise UserError(
                f"{folder} has policy format {description['format']}; "
                f"this version reads {FORMAT}. Upgrade."
            )
        spec = _read_spec(folder, description["actor"])
        critic = description["critic"]
        sizes = (critic["inputs"], *critic["hidden_sizes"])
        if not all(type(size) is int and size > 0 for size in sizes):
            raise ValueError("the critic's sizes are not positive whole numbers")
        agent = Agent(spec, sizes[0], sizes[1:], initial_std=1.0)
        weights = _read_weights(folder / "weights.npz", agent)
        if spec.graph:
            _check_graph(Network.of(agent.to_actor(weights)), spec)
    except DAMAGE as error:
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise UserError(
            f"The policy in {folder} is damaged ({cause}). Restore it, or give another --policy."
        ) from error
    return Policy(agent, weights, description.get("origin"))


def _newer_fields(record: Any) -> set[str]:
    """The fields of a spec or a term that format 1 could not hold."""
    return {
        field.name
        for field in _optional_fields(record)
        if getattr(record, field.name) != field.default
    }


def _optional_fields(record: Any) -> list[dataclasses.Field]:
    return [
        field
        for field in dataclasses.fields(record)
        if field.name in SINCE and field.default is not dataclasses.MISSING
    ]


def _table(record: Any) -> dict[str, Any]:
    unused = {field.name for field in _optional_fields(record)} - _newer_fields(record)
    return {key: value for key, value in dataclasses.asdict(record).items() if key not in unused}


def _read_spec(folder: Path, table: dict[str, Any]) -> PolicySpec:
    for (part, key), name in BLOBS.items():
        if part in table and (folder / name).is_file():
            table[part][key] = (folder / name).read_bytes()
    spec = pydantic.TypeAdapter(PolicySpec).validate_python(table)
    _check_spec(spec)
    return spec


def _check_spec(spec: PolicySpec) -> None:
    """Refuses what a file that was edited by hand can hold, and no policy can."""
    count = len(spec.joints)
    lists = [spec.kp, spec.kd, spec.default_pose, spec.action_scale, spec.action_offset]
    if spec.target_clip is not None:
        lists += zip(*spec.target_clip, strict=True)
    if spec.squash is not None:
        lists += [spec.squash.low, spec.squash.high]
    if len(set(spec.joints)) != count or any(len(values) != count for values in lists):
        raise ValueError("its lists need one entry for each joint")
    for term in spec.terms:
        if term.name not in TERMS:
            raise ValueError(f"there is no observation term '{term.name}'")
        if len(term.scale) != term_size(term.name, len(term.joints or spec.joints), term.repeats):
            raise ValueError(f"the scale of {term.name} has the wrong length")
        if term.name in PHASES and not term.period:
            raise ValueError(f"{term.name} needs a period")
        if term.name == "height_scan" and not term.scan:
            raise ValueError("height_scan needs its grid")
    numbers = [x for x in jax.tree.leaves(dataclasses.astuple(spec)) if isinstance(x, int | float)]
    if not all(abs(number) <= LARGEST for number in numbers):
        raise ValueError("it holds a number that is huge or not finite")
    if min((1, *spec.hidden_sizes, *(term.history for term in spec.terms))) < 1:
        raise ValueError("its sizes must be positive")
    for name in (spec.packaging.file_name, spec.clip.file_name if spec.clip else ""):
        if name != Path(name).name:
            raise ValueError(f"'{name}' is not a file's name")
    if spec.clip:
        _check_clip(spec.clip)


def _check_clip(clip: Clip) -> None:
    frames = clip_table(clip)
    if not (clip.rate > 0 and len(frames) > 1 and np.isfinite(frames).all()):
        raise ValueError("its clip has no rate or no frames")
    if clip.file_name and not clip.original:
        raise ValueError(f"its clip's own file, {BLOBS['clip', 'original']}, is missing")


def _check_graph(network: Network, spec: PolicySpec) -> None:
    graph = network.graph
    sizes = ([entry.size for entry in graph.inputs], graph.state_size, graph.action.size)
    if sizes != (list(spec.input_sizes.values()), spec.state_size, len(spec.joints)):
        raise ValueError("its graph does not fit its terms, its state and its joints")
    if not all(reason in REASONS for reason, _ in graph.frozen):
        raise ValueError("its graph has an unknown reason for frozen weights")
    with np.errstate(all="ignore"):
        network.run(np.zeros((1, spec.input_size)))


def _read_weights(path: Path, agent: Agent) -> Weights:
    template = jax.eval_shape(agent.init, jax.random.key(0))
    with np.load(path) as stored:
        arrays = {name: stored[name] for name in _named(template)}
    for name, expected in _named(template).items():
        if arrays[name].shape != expected.shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} is not a finite array of shape {expected.shape}")
    return jax.tree.unflatten(jax.tree.structure(template), map(jnp.asarray, arrays.values()))


def _named(weights: Weights) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): x
        for path, x in jax.tree.leaves_with_path(weights)
    }
