"""Digests of a run's policies, by which its work folder notices that it is given others."""

import dataclasses

import numpy as np

from wt_jax.files import digest
from wt_jax.policy.perceptron import OPERATORS, Perceptron
from wt_jax.policy.store import Policy
from wt_jax.types import Actor, Array, f32


def policy_digests(policies: tuple[Policy, ...]) -> dict[str, str]:
    """By what they are of. The folders of earlier releases have the first two alone."""
    actors = [agent.to_actor(weights) for agent, weights, _ in policies]
    found = {}
    originals = [_as_perceptron(actor) for actor in actors[:1]]
    if all(originals):
        found["policy"] = digest(originals)
    if not any(actor.spec.graph for actor in actors[1:]):
        found["further policies"] = digest([one.weights.params.policy for one in policies[1:]])
    return found | {
        "policy's weights": digest([actor[1:] for actor in actors]),
        "policy's description": digest([_described(actor) for actor in actors]),
        "stored policy": digest([one.weights for one in policies[:1] if one.origin]),
    }


def _described(actor: Actor) -> str:
    """But for its file's name, since files may move."""
    packaging = dataclasses.replace(actor.spec.packaging, file_name="", warnings=())
    return repr(dataclasses.astuple(dataclasses.replace(actor.spec, packaging=packaging)))


def _as_perceptron(actor: Actor) -> Perceptron | None:
    """As earlier releases read a file, if it is a plain chain of a normaliser and layers."""
    graph = actor.spec.graph
    if graph is None:
        return Perceptron(actor.mean, actor.std, actor.layers)
    ones = np.ones(actor.spec.input_size)
    mean = 0 * ones
    std = ones
    layers: list[tuple[Array, Array]] = []
    for node in graph.nodes:
        attributes = dict(node.attributes)
        is_scaled = {attributes.get(key, 1) for key in ("alpha", "beta")} != {1}
        match node.op, [actor.arrays[name] for name in node.inputs if name in actor.arrays]:
            case "Sub", [constant] if not layers:
                mean = mean + constant.ravel() * std
            case "Div", [constant] if not layers:
                std = std * constant.ravel()
            case "Gemm", [kernel, bias] if not is_scaled:
                layers.append((kernel.T if attributes.get("transB") else kernel, bias))
            case op, _ if op not in (*OPERATORS.values(), "Clip", "Identity"):
                return None
    return Perceptron(f32(mean), f32(std), tuple(layers))
