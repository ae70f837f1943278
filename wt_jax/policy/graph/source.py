"""A graph as a file has it, before its constants are worked out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from wt_jax.types import Array, Node, Tensor


class SourceNode(NamedTuple):
    op: str
    label: str  # for messages
    inputs: tuple[str, ...]  # an empty name stands for one that is left out
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Source(NamedTuple):
    nodes: list[SourceNode]  # each after those that it reads
    stored: dict[str, Array]  # the file's tensors, which an export can replace
    inputs: tuple[Tensor, ...]
    states: tuple[Tensor, ...]
    next_states: tuple[str, ...]
    action: str
    others: tuple[str, ...]  # its further outputs


AnyNode = TypeVar("AnyNode", Node, SourceNode)


def towards(nodes: Sequence[AnyNode], results: Iterable[str]) -> list[AnyNode]:
    """The nodes that `results` are computed with."""
    needed = set(results)
    found = []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(filter(None, node.inputs))
            found.append(node)
    return found[::-1]
