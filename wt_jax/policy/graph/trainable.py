"""Which of a graph's weights fine-tuning may change.

A weight is a stored tensor that serves only as a layer's matrix or bias. It stays frozen if a
carried state depends on it, so that PPO needs no gradient through time. It also stays frozen in an
estimator or an encoder, which was fitted to something that the reward does not hold it to.
"""

import numpy as np

from wt_jax.policy.graph.operators import OPERATORS
from wt_jax.policy.graph.source import Source, SourceNode, towards
from wt_jax.types import Graph

REARRANGING = ("Identity", "Cast", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
REASONS = {
    "state": "the carried state depends on, which would need gradients through time",
    "output": "another output depends on, so that it keeps its meaning",
    "encoder": "belong to an encoder, whose result the actor reads beside the observation",
}


def choose_weights(
    source: Source, nodes: list[SourceNode], flowing: set[str]
) -> tuple[list[str], tuple[tuple[str, int], ...]]:
    """The names of those that train, and how many numbers stay frozen for each of `REASONS`."""
    weights = _weights(source, nodes, flowing)
    by_value = [node for node in source.nodes if node.op != "Shape"]

    def behind(*results: str) -> set[str]:
        return {name for node in towards(by_value, results) for name in node.inputs} & {*weights}

    latents = [
        name
        for node in nodes
        if node.op == "Concat" and any(x in flowing and not behind(x) for x in node.inputs)
        for name in node.inputs
    ]
    frozen = {"state": behind(*source.next_states), "output": set(), "encoder": set()}
    left = {*weights} - frozen["state"]
    for reason, results in (("output", source.others), ("encoder", latents)):
        for part in map(behind, results):
            if left - part:  # or it is the actor itself, as behind an unclipped action
                frozen[reason] |= left & part
                left -= part
    sizes = {key: sum(source.stored[name].size for name in part) for key, part in frozen.items()}
    return [name for name in weights if name in left], tuple(x for x in sizes.items() if x[1])


def training_summary(graph: Graph) -> str:
    trained = sum(tensor.size for tensor in graph.trained)
    kept = [f"{count:,} that {REASONS[reason]}" for reason, count in graph.frozen]
    if not trained:
        cause = f"It has only {', and '.join(kept)}." if kept else "It has no layer's weights."
        return f"The policy cannot be fine-tuned. {cause}"
    if not kept:
        return f"Fine-tuning trains all {trained:,} weights of the policy's layers."
    return f"Fine-tuning trains {trained:,} weights, and freezes {', and '.join(kept)}."


def _weights(source: Source, nodes: list[SourceNode], flowing: set[str]) -> list[str]:
    origins = {name: name for name, x in source.stored.items() if x.dtype.kind == "f"}
    unbiased: set[str] = set()  # the results of layers whose bias is a node of its own
    weights: list[str] = []
    otherwise_used: set[str] = set()
    for node in nodes:
        stored = {place: origins[x] for place, x in enumerate(node.inputs) if x in origins}
        if node.op == "Shape" or not stored:
            continue
        if node.op in REARRANGING and 0 in stored:
            origins[node.outputs[0]] = stored[0]
            continue
        places = OPERATORS[node.op].weights if flowing.intersection(node.inputs) else ()
        if places and node.op in ("MatMul", "Gemm") and not any(node.inputs[2:]):
            unbiased.add(node.outputs[0])
        if node.op == "Add" and unbiased.intersection(node.inputs):
            places = tuple(at for at, name in stored.items() if np.ndim(source.stored[name]))
        weights += [name for place, name in stored.items() if place in places]
        otherwise_used |= {name for place, name in stored.items() if place not in places}
    return [name for name in dict.fromkeys(weights) if name not in otherwise_used]
