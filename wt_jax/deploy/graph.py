"""Between an ONNX graph and the layers of a multilayer perceptron."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from wt_jax.types import Activation, Array, UserError

OPSET = 18
IR_VERSION = 8  # opset 18's own; onnxruntime 1.22 loads up to 10
ACTIVATIONS: dict[str, Activation] = {"Elu": "elu", "Relu": "relu", "Tanh": "tanh", "SiLU": "silu"}
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
FOLDED: dict[str, Any] = {
    **ARITHMETIC,
    "Sqrt": np.sqrt,
    "Transpose": np.transpose,
    "Identity": np.asarray,
}
FUNCTIONS: dict[Activation, Callable[[Array], Array]] = {
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


class Network(NamedTuple):
    """clip((x - mean) / std), then dense layers with `activation` between them."""

    mean: Array
    std: Array
    clip: float | None
    layers: tuple[tuple[Array, Array], ...]
    activation: Activation

    def __call__(self, inputs: Array) -> Array:
        x = (np.asarray(inputs, np.float64) - self.mean) / self.std
        x = x if self.clip is None else np.clip(x, -self.clip, self.clip)
        for kernel, bias in self.layers[:-1]:
            x = FUNCTIONS[self.activation](x @ kernel + bias)
        return x @ self.layers[-1][0] + self.layers[-1][1]

    def plausible_inputs(self) -> Array:
        """Rows spread as the normaliser expects. In every eighth, one input lies beyond the clip."""
        random = np.random.default_rng(0)
        seen = random.normal(size=(128, len(self.mean)))
        if self.clip is not None:
            seen[np.arange(0, 128, 8), random.integers(len(self.mean), size=16)] = [
                1.5 * self.clip,
                -1.5 * self.clip,
            ] * 8
        return np.float32(self.mean + self.std * seen)


def load_model(path: Path) -> onnx.ModelProto:
    """The graph with its weights, which may lie in a file beside it."""
    try:
        model = onnx.load(path)
        onnx.checker.check_model(model)
    except (
        Exception
    ) as error:  # protobuf's, the checker's and the file system's errors share no base
        raise UserError(
            f"Cannot load {path}: {_brief(error)}. Copy it again, with its .data file if any."
        ) from error
    return model


def runtime(path: Path) -> Callable[[Array], Array]:
    """The file as onnxruntime runs it: one row of inputs to one row of actions."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        load_model(path).SerializeToString(), options, ["CPUExecutionProvider"]
    )
    name = session.get_inputs()[0].name
    return lambda row: session.run(None, {name: np.asarray(row, np.float32)[None]})[0].reshape(-1)


def compare(path: Path, inputs: Array, expected: Array, tolerance: float) -> float:
    """onnxruntime's largest error. The tolerance is relative in a row with actions beyond 1, as rounding is."""
    try:
        error = np.abs(np.array(list(map(runtime(path), inputs))) - expected)
    except Exception as failure:  # onnxruntime's errors share no base
        raise UserError(
            f"onnxruntime cannot run {path}: {_brief(failure)}. Export the policy again."
        ) from failure
    if not np.all(error <= tolerance * np.maximum(np.abs(expected).max(-1, keepdims=True), 1)):
        raise UserError(
            f"The actions of {path.name} in onnxruntime differ from the policy's by {error.max():.2g}, more than "
            f"{tolerance:g}. Check that its weights are finite and of ordinary size."
        )
    return float(error.max())


def read_network(path: Path) -> Network:
    graph = load_model(path).graph
    with np.errstate(all="ignore"):  # what is not finite is refused below
        try:
            network = _extract(graph)
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(
                f"In {path}: {error}. Export a plain MLP, as docs/bundles.md describes."
            ) from error
        inputs = network.plausible_inputs()
        compare(path, inputs, network(inputs), 1e-4)
    return network


def write_network(path: Path, network: Network) -> None:
    nodes: list[onnx.NodeProto] = []
    tensors: list[onnx.TensorProto] = []

    def add(op: str, name: str, inputs: list[str], **constants: Array) -> str:
        own = [
            numpy_helper.from_array(np.asarray(v, np.float32), f"{name}.{k}")
            for k, v in constants.items()
        ]
        tensors.extend(own)
        nodes.append(helper.make_node(op, inputs + [tensor.name for tensor in own], [name], name))
        return name

    x = add(
        "Div", "normalised", [add("Sub", "centred", ["obs"], mean=network.mean)], std=network.std
    )
    if network.clip is not None:
        x = add("Clip", "clipped", [x], low=-network.clip, high=network.clip)
    for index, (kernel, bias) in enumerate(network.layers[:-1]):
        x = add("Gemm", f"dense{index}", [x], kernel=kernel, bias=bias)
        if network.activation == "silu":
            x = add("Mul", f"hidden{index}", [x, add("Sigmoid", f"gate{index}", [x])])
        else:
            x = add(network.activation.capitalize(), f"hidden{index}", [x])
    kernel, bias = network.layers[-1]
    add("Gemm", "actions", [x], kernel=kernel, bias=bias)
    obs = helper.make_tensor_value_info("obs", onnx.TensorProto.FLOAT, [1, len(network.mean)])
    actions = helper.make_tensor_value_info("actions", onnx.TensorProto.FLOAT, [1, len(bias)])
    graph = helper.make_graph(nodes, "policy", [obs], [actions], tensors)
    opsets = [helper.make_opsetid("", OPSET)]
    path.parent.mkdir()
    onnx.save(
        helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="wt-jax"
        ),
        path,
    )


class _Operation(NamedTuple):
    """A node on the way from input to output. `operands` has None where the flowing value enters."""

    op: str
    label: str
    operands: list[Array]
    attributes: dict[str, Any]


@dataclasses.dataclass
class _Layers:
    """The network so far. The flowing value is (y - shift) / divisor, where y is what those layers give."""

    shift: Array = 0.0
    divisor: Array = 1.0
    normaliser: tuple[Array, Array] | None = None
    clip: float | None = None
    layers: list[tuple[Array, Array]] = dataclasses.field(default_factory=list)
    activations: list[Activation] = dataclasses.field(default_factory=list)

    def add(self, node: _Operation) -> None:
        if node.op in ARITHMETIC:
            self._arithmetic(node)
        elif node.op in ("Gemm", "MatMul"):
            self._dense(node)
        elif node.op in ACTIVATIONS:
            self._activation(node)
        elif node.op == "Clip":
            self._clip(node)
        elif node.op not in ("Identity", "Flatten"):
            raise ValueError("this operation is not supported")

    def finish(self) -> Network:
        if (
            self.normaliser is None
            or not self.activations
            or len(self.layers) == len(self.activations)
        ):
            raise ValueError(
                "the graph needs a hidden layer, and a last layer with no activation after it"
            )
        self._fold_into_last_layer()
        single = functools.partial(np.array, dtype=np.float32)
        mean, std = (
            single(np.broadcast_to(part, len(self.layers[0][0]))) for part in self.normaliser
        )
        layers = tuple((single(kernel), single(bias)) for kernel, bias in self.layers)
        return Network(mean, std, self.clip, layers, self.activations[0])

    def _take(self) -> tuple[Array, Array]:
        pending, self.shift, self.divisor = (self.shift, self.divisor), 0.0, 1.0
        return pending

    def _arithmetic(self, node: _Operation) -> None:
        first, second = node.operands
        if (first is None) == (second is None) or (second is None and node.op in ("Sub", "Div")):
            raise ValueError("its second operand must be a constant")
        constant = np.ravel(second if first is None else first)
        if node.op in ("Add", "Sub"):
            self.shift = self.shift + (constant if node.op == "Sub" else -constant) * self.divisor
        elif not constant.all():
            raise ValueError("its constant holds a zero")
        else:
            self.divisor = self.divisor * constant if node.op == "Div" else self.divisor / constant

    def _clip(self, node: _Operation) -> None:
        bounds = node.operands[1:] or [node.attributes.get("min"), node.attributes.get("max")]
        if (
            self.normaliser is not None
            or len(bounds) != 2
            or any(bound is None for bound in bounds)
        ):
            raise ValueError(
                "the only Clip supported has both bounds and comes before the first layer"
            )
        low, high = (np.asarray(bound).item() for bound in bounds)
        middle, (shift, divisor) = (low + high) / 2, self._take()
        self.normaliser, self.clip, self.shift = (
            (shift + middle * divisor, divisor),
            high - middle,
            -middle,
        )

    def _dense(self, node: _Operation) -> None:
        flowing, kernel, bias = (*node.operands, 0.0)[:3]
        if (
            flowing is not None
            or np.ndim(kernel) != 2
            or bias is None
            or node.attributes.get("transA")
        ):
            raise ValueError("it must multiply its input by a constant matrix")
        if len(self.layers) > len(self.activations):
            raise ValueError("no activation comes between it and the layer before")
        self.normaliser = self.normaliser or self._take()
        kernel = node.attributes.get("alpha", 1.0) * (
            np.transpose(kernel) if node.attributes.get("transB") else kernel
        )
        if self.layers and len(kernel) != len(self.layers[-1][1]):
            raise ValueError("its size differs from that of the layer before")
        shift, divisor = (np.broadcast_to(part, len(kernel)) for part in self._take())
        bias = node.attributes.get("beta", 1.0) * np.ravel(bias)
        self.layers.append((kernel / divisor[:, None], bias - (shift / divisor) @ kernel))

    def _activation(self, node: _Operation) -> None:
        if len(self.layers) == len(self.activations) or node.attributes.get("alpha", 1.0) != 1.0:
            raise ValueError("an activation must follow a layer, and have its default alpha")
        if self.activations and ACTIVATIONS[node.op] != self.activations[0]:
            raise ValueError(
                f"every activation must be {self.activations[0]}, as the first is, and none may be last"
            )
        self._fold_into_last_layer()
        self.activations.append(ACTIVATIONS[node.op])

    def _fold_into_last_layer(self) -> None:
        (kernel, bias), (shift, divisor) = self.layers[-1], self._take()
        self.layers[-1] = kernel / divisor, (bias - shift) / divisor


def _extract(graph: onnx.GraphProto) -> Network:
    layers = _Layers()
    for node in _chain(graph):
        try:
            if not all(
                np.isfinite(operand).all() for operand in node.operands if operand is not None
            ):
                raise ValueError("its constants are not finite")
            layers.add(node)
        except ValueError as error:
            raise ValueError(f"{node.label}: {error}") from error
    return layers.finish()


def _chain(graph: onnx.GraphProto) -> list[_Operation]:
    """The nodes from input to output, with constants worked out and each x * Sigmoid(x) as one SiLU."""
    constants = {
        tensor.name: numpy_helper.to_array(tensor).astype(np.float64)
        for tensor in graph.initializer
    }
    inputs = [value.name for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise ValueError(
            f"the graph has the inputs {inputs} and {len(graph.output)} outputs, and needs one of each"
        )
    flowing, gate, chain = inputs[0], None, []
    for node in graph.node:
        label, names = (
            f"node '{node.name or node.output[0]}' ({node.op_type})",
            [name for name in node.input if name],
        )
        attributes = {
            attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute
        }
        if node.op_type == "Constant" and "value" in attributes:
            constants[node.output[0]] = numpy_helper.to_array(attributes["value"]).astype(
                np.float64
            )
        elif node.op_type in FOLDED and all(name in constants for name in names):
            constants[node.output[0]] = FOLDED[node.op_type](*(constants[name] for name in names))
        elif node.op_type == "Sigmoid" and names == [flowing] and gate is None:
            gate = node.output[0]
        elif node.op_type == "Mul" and set(names) == {flowing, gate}:
            chain.append(_Operation("SiLU", label, [None], {}))
            flowing, gate = node.output[0], None
        elif {name for name in names if name not in constants} == {flowing}:
            chain.append(
                _Operation(node.op_type, label, [constants.get(name) for name in names], attributes)
            )
            flowing = node.output[0]
        else:
            raise ValueError(
                f"{label}: it must take the result of the node before, and constants alone beside it"
            )
    if flowing != graph.output[0].name:
        raise ValueError(f"the output '{graph.output[0].name}' is not the result of the last layer")
    return chain


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")
