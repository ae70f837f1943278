"""The chain of operations that leads from a graph's input to its action.

Operations go by their ONNX names, whatever file they come from.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wt_jax.policy.network import MAX_WEIGHTS, check_limit
from wt_jax.types import Array

RECURRENT = ("LSTM", "GRU", "RNN", "Loop", "Scan")
FOLDED: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Transpose": np.transpose,
    "Identity": np.asarray,
    "Cast": np.asarray,
}
ONE_NETWORK = "Policies of several networks, such as an encoder and an actor, are not supported"


class GraphNode(NamedTuple):
    op: str
    label: str
    inputs: list[str]  # an empty name stands for an input that is left out
    outputs: list[str]
    attributes: dict[str, Any]


class Operation(NamedTuple):
    """A node on the way from input to action."""

    op: str
    label: str
    operands: list[Array]  # None for the flowing value, and for one that is left out
    attributes: dict[str, Any]
    output: tuple[int, int] = (0, 1)  # which of its outputs flows on, and how many it has


@dataclasses.dataclass
class Graph:
    nodes: list[GraphNode]  # each after those that it reads
    constants: dict[str, Array]
    input: str
    output: str

    def chain(self) -> list[Operation]:
        """With constants worked out, and each x * Sigmoid(x) as one SiLU."""
        nodes, needed = self._towards_output()
        if recurrent := [node for node in nodes if node.op in RECURRENT]:
            raise ValueError(f"{recurrent[0].label}: recurrent policies are not supported")
        flowing = self.input
        gate = None
        chain = []
        for node in nodes:
            varying = {name for name in node.inputs if name and name not in self.constants}
            if not varying and node.op in FOLDED:
                self._fold(node)
            elif node.op == "Sigmoid" and varying == {flowing} and gate is None:
                gate = node.outputs[0]
            elif node.op == "Mul" and varying == {flowing, gate}:
                chain.append(Operation("SiLU", node.label, [None], {}))
                flowing = node.outputs[0]
                gate = None
            elif varying == {flowing}:
                index = [name in needed for name in node.outputs].index(True)
                operands = [self.constants.get(name) for name in node.inputs]
                output = (index, len(node.outputs))
                chain.append(Operation(node.op, node.label, operands, node.attributes, output))
                flowing = node.outputs[index]
            else:
                raise ValueError(
                    f"{node.label}: it must take the result of the node before, and constants "
                    f"alone beside it. {ONE_NETWORK}"
                )
        if flowing != self.output:
            raise ValueError(f"the output '{self.output}' is not the result of the last layer")
        return chain

    def _towards_output(self) -> tuple[list[GraphNode], set[str]]:
        """The nodes that the action depends on, and the values that they read."""
        needed = {self.output}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(filter(None, node.inputs))
                nodes.append(node)
        return nodes[::-1], needed

    def _fold(self, node: GraphNode) -> None:
        operands = [self.constants[name] for name in node.inputs]
        size = math.prod(np.broadcast_shapes(*map(np.shape, operands)))
        total = size + sum(np.size(value) for value in self.constants.values())
        check_limit(total, 3 * MAX_WEIGHTS, "constants once they are worked out")
        self.constants[node.outputs[0]] = FOLDED[node.op](*operands)
