"""A policy on disk: `policy.json` describes it and `weights.npz` holds its arrays."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pydantic

from wt_jax.ppo.agent import Agent, Weights
from wt_jax.types import PolicySpec, UserError

FORMAT = 1


class Policy(NamedTuple):
    agent: Agent
    weights: Weights
    origin: dict[str, Any] | None = None  # how it was made, for people to read


def save_policy(folder: Path, policy: Policy) -> None:
    agent = policy.agent
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "weights.npz", **_named(policy.weights))
    critic = {"inputs": agent.critic_inputs, "hidden_sizes": agent.critic_sizes}
    description = {
        "format": FORMAT,
        "origin": policy.origin,
        "critic": critic,
        "actor": dataclasses.asdict(agent.spec),
    }
    entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in description.items())
    (folder / "policy.json").write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def load_policy(folder: Path) -> Policy:
    try:
        description = json.loads((folder / "policy.json").read_text(encoding="utf-8-sig"))
        if description["format"] > FORMAT:
            raise UserError(
                f"{folder} has policy format {description['format']}; this version reads {FORMAT}. Upgrade."
            )
        spec, critic = (
            pydantic.TypeAdapter(PolicySpec).validate_python(description["actor"]),
            description["critic"],
        )
        agent = Agent(spec, critic["inputs"], tuple(critic["hidden_sizes"]), initial_std=1.0)
        template = jax.eval_shape(agent.init, jax.random.key(0))
        with np.load(folder / "weights.npz") as stored:
            arrays = {name: stored[name] for name in _named(template)}
        for name, expected in _named(template).items():
            if arrays[name].shape != expected.shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} is not a finite array of shape {expected.shape}")
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise UserError(
            f"The policy in {folder} is damaged ({cause}). Restore it, or give another --policy."
        ) from error
    weights = jax.tree.unflatten(jax.tree.structure(template), map(jnp.asarray, arrays.values()))
    return Policy(agent, weights, description.get("origin"))


def _named(weights: Weights) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): x
        for path, x in jax.tree.leaves_with_path(weights)
    }
