"""From a file's graph to one that can be run: checked, with its constants worked out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wt_jax.policy.graph.limits import MAX_NODES, MAX_WEIGHTS, MAX_WIDTH, check_limit
from wt_jax.policy.graph.operators import OPERATORS, apply
from wt_jax.policy.graph.source import Source, SourceNode, towards
from wt_jax.policy.graph.trainable import choose_weights
from wt_jax.types import Array, Graph, Node, Tensor

LARGEST = float(np.finfo(np.float32).max)
MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


def _range(start: Array, limit: Array, delta: Array) -> Array:
    check_limit(int((float(limit) - float(start)) / float(delta)), MAX_WIDTH, "numbers")
    return np.arange(start, limit, delta, dtype=start.dtype)


def _filled(shape: Array, value: Array = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape.tolist())


# These run at load alone, on one example. All but `Shape` need constants.
AT_LOAD: dict[str, Callable[..., Array]] = {
    "Constant": lambda value: value,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "NonZero": lambda x: np.argwhere(x).T,
    "ConstantOfShape": _filled,
    "Range": _range,
}


def build(source: Source) -> tuple[Graph, dict[str, Array]]:
    """The graph and its arrays. Raises `ValueError`, which names the node at fault."""
    results = (source.action, *source.next_states)
    check_limit(len(source.nodes), MAX_NODES, "nodes")
    needed = towards(_with_silu(source.nodes), results)
    example = _Example(source)
    for node in needed:
        try:
            with np.errstate(all="ignore"):
                example.add(node)
        except MISFITS as error:
            raise ValueError(f"{node.label}: {error}") from error
    _check_results(source, example)
    trained, frozen = choose_weights(source, needed, example.flowing)
    varying = {*example.flowing, *trained}
    for lowered in example.nodes:
        if varying.intersection(lowered.inputs):
            varying.update(filter(None, lowered.outputs))
    nodes = towards([node for node in example.nodes if varying & {*node.inputs}], results)
    read = dict.fromkeys([*(name for node in nodes for name in node.inputs), *results])
    constants = [name for name in read if name and name not in varying]
    arrays = {name: np.array(example.value(name)[0]) for name in (*trained, *constants)}
    if wild := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise ValueError(f"the constant '{wild[0]}' is not finite")
    graph = Graph(
        nodes=tuple(nodes),
        inputs=source.inputs,
        action=example.tensor(source.action),
        trained=tuple(map(example.tensor, trained)),
        constants=tuple(map(example.tensor, constants)),
        states=source.states,
        next_states=source.next_states,
        frozen=frozen,
    )
    return graph, arrays


class _Example:
    """Runs the nodes on zeros, which gives every value's shape and every constant's value."""

    def __init__(self, source: Source) -> None:
        self.nodes: list[Node] = []
        self.flowing: set[str] = set()  # what depends on an input or a state
        self._stored = source.stored
        self._values: dict[str, Array] = {}
        self._constants = 0
        for entry in (*source.inputs, *source.states):
            check_limit(entry.size, MAX_WIDTH, f"numbers in '{entry.name}'")
            self._values[entry.name] = np.zeros((1, *entry.shape), np.float32)
            self.flowing.add(entry.name)

    def value(self, name: str) -> Array:
        if name not in self._values:
            if name not in self._stored:
                raise ValueError(f"nothing gives '{name}'")
            self._values[name] = _plain(self._stored[name])[None]
        return self._values[name]

    def tensor(self, name: str) -> Tensor:
        return Tensor(name, self.value(name).shape[1:])

    def add(self, node: SourceNode) -> None:
        if node.op in AT_LOAD:
            read = self._constant if node.op != "Shape" else lambda name: self.value(name)[0]
            result = np.asarray(AT_LOAD[node.op](*map(read, node.inputs), **node.attributes))
            self._count(result.size, flows=False)
            self._values[node.outputs[0]] = _plain(result)[None]
            return
        if node.op not in OPERATORS:
            raise ValueError("this operator is not supported")
        lowered = self._lowered(node)
        flows = bool(self.flowing.intersection(lowered.inputs))
        first, *others = (self.value(name) if name else None for name in lowered.inputs)
        assert first is not None
        empty = apply(lowered, np, [first[:0], *others])  # gives the sizes, and takes no memory
        if any(lowered.outputs[len(empty) :]):
            raise ValueError(f"only its first {len(empty)} outputs are supported")
        for result in empty:
            self._count(math.prod(result.shape[1:]), flows)
        self._values.update(zip(lowered.outputs, apply(lowered, np, [first, *others])))  # noqa: B905
        self.flowing.update(filter(None, lowered.outputs) if flows else ())
        self.nodes.append(lowered)

    def _lowered(self, node: SourceNode) -> Node:
        """With the operands that must be constant as attributes."""
        fixed = OPERATORS[node.op].fixed
        attributes = dict(node.attributes)
        operands = []
        for place, name in enumerate(node.inputs):
            key = fixed[place] if place < len(fixed) else ""
            if not key:
                operands.append(name)
            elif name:
                check_limit(self._constant(name).size, MAX_WIDTH, key)
                attributes[key] = self._constant(name).ravel().tolist()
        while operands and not operands[-1]:
            operands.pop()
        if not (operands and operands[0]):
            raise ValueError("it has no operand")
        if node.op == "Gather":
            attributes["index_shape"] = self._constant(node.inputs[1]).shape
        if node.op == "Split":
            attributes["num_outputs"] = len(node.outputs)
        pairs = tuple((key, _attribute(value)) for key, value in attributes.items())
        return Node(node.op, tuple(operands), node.outputs, pairs)

    def _constant(self, name: str) -> Array:
        if name in self.flowing:
            raise ValueError(f"'{name}' depends on the policy's input, and must be constant")
        return np.asarray(self.value(name)[0])

    def _count(self, size: int, flows: bool) -> None:
        if flows:
            check_limit(size, MAX_WIDTH, "numbers in its result")
            return
        self._constants += size
        check_limit(self._constants, 3 * MAX_WEIGHTS, "constants once they are worked out")


def _check_results(source: Source, example: _Example) -> None:
    if source.action not in example.flowing:
        raise ValueError(f"the action '{source.action}' does not depend on the input")
    for state, name in zip(source.states, source.next_states, strict=True):
        if example.tensor(name).size != state.size:
            raise ValueError(f"the state '{state.name}' differs in size from its next, '{name}'")


def _with_silu(nodes: list[SourceNode]) -> list[SourceNode]:
    """Each x * Sigmoid(x) as one node."""
    gates = {n.outputs[0]: n.inputs[0] for n in nodes if n.op == "Sigmoid" and n.inputs}

    def fused(node: SourceNode) -> SourceNode:
        if node.op == "Mul" and len(node.inputs) == 2:
            for x, gate in (node.inputs, node.inputs[::-1]):
                if gates.get(gate) == x:
                    return node._replace(op="Silu", inputs=(x,))
        return node

    return list(map(fused, nodes))


def _plain(values: Array) -> Array:
    if values.dtype.kind not in "fiub":
        raise ValueError(f"a tensor of the type {values.dtype} is not supported")
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values


def _attribute(value: Any) -> Any:
    """As JSON can hold it, and hashable."""
    if isinstance(value, list | tuple):
        return tuple(map(_attribute, value))
    if isinstance(value, float) and not math.isnan(value):
        return min(max(value, -LARGEST), LARGEST)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str | bytes):
        return value.decode() if isinstance(value, bytes) else value
    raise ValueError("an attribute is not a number, a text or a list of them")
