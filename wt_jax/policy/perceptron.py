"""A multilayer perceptron as plain arrays: what `pretrain` makes, and a checkpoint's critic."""

from typing import Any, NamedTuple

import numpy as np

from wt_jax.types import Activation, Actor, Array, Graph, Node, Squash, Tensor, f32

Layers = tuple[tuple[Array, Array], ...]  # (kernel [in, out], bias [out])
OPERATORS: dict[Activation, str] = {
    "elu": "Elu",
    "relu": "Relu",
    "tanh": "Tanh",
    "silu": "Silu",
    "selu": "Selu",
    "leaky_relu": "LeakyRelu",
}


class Perceptron(NamedTuple):
    """(x - mean) / std, then dense layers with an activation between them."""

    mean: Array
    std: Array
    layers: Layers


def as_graph(actor: Actor) -> tuple[Graph, dict[str, Array]]:
    """The graph and the arrays of an actor that is a perceptron."""
    spec = actor.spec
    chain = _Chain(spec.packaging.input_name)
    chain.add("Sub", "centred", {"mean": actor.mean})
    chain.add("Div", "normalised", {"std": actor.std})
    if spec.input_clip is not None:
        chain.add("Clip", "clipped", {}, min=(-spec.input_clip,), max=(spec.input_clip,))
    for index, (kernel, bias) in enumerate(actor.layers):
        if index:
            chain.add(OPERATORS[spec.activation], f"hidden{index - 1}", {})
        chain.add("Gemm", f"dense{index}", {"kernel": kernel, "bias": bias})
    if spec.squash is not None:
        chain.squash(spec.squash)
    graph = Graph(
        nodes=tuple(chain.nodes),
        inputs=(Tensor(spec.packaging.input_name, (1, len(actor.mean))),),
        action=Tensor(chain.flowing, (1, len(bias))),
        trained=(),
        constants=tuple(Tensor(name, array.shape) for name, array in chain.arrays.items()),
    )
    return graph, chain.arrays


class _Chain:
    """Each node takes the result of the one before."""

    def __init__(self, input_name: str) -> None:
        self.nodes: list[Node] = []
        self.arrays: dict[str, Array] = {}
        self.flowing = input_name

    def add(self, op: str, name: str, constants: dict[str, Array], **attributes: Any) -> None:
        name = f"wt/{name}"  # apart from the names of the input and the output
        arrays = {f"{name}.{key}": f32(value) for key, value in constants.items()}
        self.arrays |= arrays
        self.nodes.append(Node(op, (self.flowing, *arrays), (name,), tuple(attributes.items())))
        self.flowing = name

    def squash(self, squash: Squash) -> None:
        if squash.kind == "clip":
            self.add("Clip", "squashed", {}, min=squash.low[:1], max=squash.high[:1])
            return
        self.add("Tanh", "squashed", {})
        self.add("Mul", "stretched", {"half": np.subtract(squash.high, squash.low) / 2})
        self.add("Add", "shifted", {"middle": np.add(squash.high, squash.low) / 2})
