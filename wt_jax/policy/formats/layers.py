"""Folding a chain of operations into the layers of a multilayer perceptron."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import numpy as np

from wt_jax.policy.formats.operations import ONE_NETWORK, Operation
from wt_jax.policy.network import MAX_WEIGHTS, MAX_WIDTH, Network, check_limit
from wt_jax.types import Activation, Array, Squash, f32

DENSE = ("Gemm", "MatMul")
ACTIVATIONS: dict[str, Activation] = {
    "Elu": "elu",
    "Relu": "relu",
    "Tanh": "tanh",
    "SiLU": "silu",
    "Selu": "selu",
    "LeakyRelu": "leaky_relu",
}
USUAL_ALPHA = {"Elu": 1.0, "LeakyRelu": 0.01}
# These leave a row of numbers as it is. If one does not, the check against the file fails.
RESHAPING = ("Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Cast")


def fold(chain: list[Operation]) -> Network:
    folding = _Folding(sum(node.op in DENSE for node in chain))
    for node in chain:
        try:
            if node.op not in STEPS:
                several = f". {ONE_NETWORK}" if node.op == "Concat" else ""
                raise ValueError(f"this operation is not supported{several}")
            if not all(np.isfinite(x).all() for x in node.operands if x is not None):
                raise ValueError("its constants are not finite")
            STEPS[node.op](folding, node)
        except ValueError as error:
            raise ValueError(f"{node.label}: {error}") from error
    return folding.finish()


@dataclasses.dataclass
class _Folding:
    """The network so far. The flowing value is (y - shift) / divisor, where y is what it gives."""

    depth: int  # how many layers there will be
    shift: Array = 0.0
    divisor: Array = 1.0
    normaliser: tuple[Array, Array] | None = None
    input_clip: float | None = None
    layers: list[tuple[Array, Array]] = dataclasses.field(default_factory=list)
    activations: list[Activation] = dataclasses.field(default_factory=list)
    squash: Literal["tanh", "clip"] | None = None
    bounds: tuple[float, float] = (-1.0, 1.0)  # of the squash

    @property
    def after_last_layer(self) -> bool:
        return 0 < self.depth == len(self.layers)

    def finish(self) -> Network:
        if self.normaliser is None or not self.activations:
            raise ValueError("the network needs a hidden layer")
        squash = self._finish_output()
        size = len(self.layers[0][0])
        mean, std = (f32(np.broadcast_to(part, size)).copy() for part in self.normaliser)
        layers = tuple((np.array(w, np.float32), np.array(b, np.float32)) for w, b in self.layers)
        return Network(mean, std, self.input_clip, layers, self.activations[0], squash)

    def arithmetic(self, node: Operation) -> None:
        first, second = node.operands
        if (first is None) == (second is None) or (second is None and node.op in ("Sub", "Div")):
            raise ValueError("its second operand must be a constant")
        if self.squash == "clip":
            raise ValueError("nothing may follow a clip of the actions")
        constant = np.ravel(second if first is None else first)
        if node.op in ("Add", "Sub"):
            self.shift = self.shift + (constant if node.op == "Sub" else -constant) * self.divisor
        elif not constant.all():
            raise ValueError("its constant holds a zero")
        else:
            self.divisor = self.divisor * constant if node.op == "Div" else self.divisor / constant

    def clip(self, node: Operation) -> None:
        bounds = node.operands[1:] or [node.attributes.get("min"), node.attributes.get("max")]
        if len(bounds) != 2 or any(bound is None for bound in bounds):
            raise ValueError("a Clip needs both bounds")
        low, high = (np.asarray(bound).item() for bound in bounds)
        if not low < high:
            raise ValueError("its bounds are not in order")
        if self.after_last_layer:
            self._start_squash("clip")
            self.bounds = (low, high)
            return
        if self.normaliser is not None:
            raise ValueError("a Clip may come once before the first layer, and after the last")
        middle = (low + high) / 2
        shift, divisor = self._take()
        self.normaliser = (shift + middle * divisor, divisor)
        self.input_clip = high - middle
        self.shift = -middle

    def dense(self, node: Operation) -> None:
        flowing, kernel, bias = (*node.operands, None)[:3]
        transposes_input = node.attributes.get("transA")
        if flowing is not None or kernel is None or kernel.ndim != 2 or transposes_input:
            raise ValueError("it must multiply its input by a constant matrix")
        if len(self.layers) > len(self.activations):
            raise ValueError("no activation comes between it and the layer before")
        check_limit(max(kernel.shape), MAX_WIDTH, "inputs or outputs")
        check_limit(kernel.size + sum(w.size for w, _ in self.layers), MAX_WEIGHTS, "weights")
        self.normaliser = self.normaliser or self._take()
        if node.attributes.get("transB"):
            kernel = kernel.T
        kernel = node.attributes.get("alpha", 1.0) * kernel
        if not kernel.size or (self.layers and len(kernel) != len(self.layers[-1][1])):
            raise ValueError("its size differs from that of the layer before")
        shift, divisor = (np.broadcast_to(part, len(kernel)) for part in self._take())
        bias = node.attributes.get("beta", 1.0) * np.ravel(0.0 if bias is None else bias)
        self.layers.append((kernel / divisor[:, None], bias - (shift / divisor) @ kernel))

    def activation(self, node: Operation) -> None:
        if self.after_last_layer:
            if node.op != "Tanh":
                raise ValueError("the last layer needs no activation after it, or a Tanh")
            self._start_squash("tanh")
            return
        alpha = USUAL_ALPHA.get(node.op)
        if alpha and not np.isclose(node.attributes.get("alpha", alpha), alpha):
            raise ValueError(f"its alpha must be {alpha:g}")
        if len(self.layers) == len(self.activations):
            raise ValueError("an activation must follow a layer")
        if self.activations and ACTIVATIONS[node.op] != self.activations[0]:
            raise ValueError(f"every activation must be {self.activations[0]}, as the first is")
        self._fold_into_last_layer()
        self.activations.append(ACTIVATIONS[node.op])

    def split(self, node: Operation) -> None:
        index, count = node.output
        width = self._width_to_cut()
        sizes = node.operands[1] if node.operands[1:] else node.attributes.get("split")
        ends = np.cumsum([0, *([-(-width // count)] * count if sizes is None else sizes)])
        self._keep(slice(int(ends[index]), int(ends[index + 1])))

    def cut(self, node: Operation) -> None:
        """The last axis that is named is taken for the actions'."""
        self._width_to_cut()
        ends = node.operands[1:3] or [node.attributes["starts"], node.attributes["ends"]]
        start, stop = (int(np.ravel(end)[-1]) for end in ends)
        self._keep(slice(start, stop))

    def _width_to_cut(self) -> int:
        if not self.after_last_layer or self.squash:
            raise ValueError(f"only the last layer's result may be cut. {ONE_NETWORK}")
        self._fold_into_last_layer()
        return len(self.layers[-1][1])

    def _keep(self, columns: Array) -> None:
        kernel, bias = self.layers[-1]
        if not bias[columns].size:
            raise ValueError("it leaves no actions")
        self.layers[-1] = (kernel[:, columns], bias[columns])

    def _start_squash(self, kind: Literal["tanh", "clip"]) -> None:
        if self.squash:
            raise ValueError("the actions may be squashed or clipped only once")
        self._fold_into_last_layer()
        self.squash = kind

    def _finish_output(self) -> Squash | None:
        if self.squash is None:
            self._fold_into_last_layer()
            return None
        shift, divisor = self._take()
        ones = np.ones(len(self.layers[-1][1]))
        low, high = (f32((bound * ones - shift) / divisor).tolist() for bound in self.bounds)
        return Squash(self.squash, tuple(low), tuple(high))

    def _take(self) -> tuple[Array, Array]:
        pending = (self.shift, self.divisor)
        self.shift = 0.0
        self.divisor = 1.0
        return pending

    def _fold_into_last_layer(self) -> None:
        kernel, bias = self.layers[-1]
        shift, divisor = (np.broadcast_to(part, len(bias)) for part in self._take())
        self.layers[-1] = (kernel / divisor, (bias - shift) / divisor)


STEPS: dict[str, Callable[[_Folding, Operation], None]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _Folding.arithmetic),
    **dict.fromkeys(DENSE, _Folding.dense),
    **dict.fromkeys(ACTIVATIONS, _Folding.activation),
    **dict.fromkeys(RESHAPING, lambda folding, node: None),
    "Clip": _Folding.clip,
    "Split": _Folding.split,
    "Slice": _Folding.cut,
}
