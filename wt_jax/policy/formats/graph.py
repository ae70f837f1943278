"""Reading and writing a network as an ONNX graph."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import external_data_helper, helper, numpy_helper

from wt_jax.policy.formats import layers
from wt_jax.policy.formats.operations import RECURRENT, Graph, GraphNode
from wt_jax.policy.network import (
    MAX_FILE_BYTES,
    MAX_NODES,
    MAX_WEIGHTS,
    Network,
    Runtime,
    brief,
    check_limit,
)
from wt_jax.types import Array, Packaging, Squash, UserError

OPSET = 18
IR_VERSION = 8  # opset 18's own; onnxruntime 1.22 loads up to 10
ACTION_NAMES = ("actions", "action", "continuous_actions")
OPERATORS = {activation: op for op, activation in layers.ACTIVATIONS.items()}


class OnnxPolicy(NamedTuple):
    network: Network
    runtime: Runtime
    packaging: Packaging  # its names and metadata


class GraphEnd(NamedTuple):
    name: str
    is_one_row: bool  # float32, of a fixed shape [1, N]


class GraphInterface(NamedTuple):
    """What a program that loads the graph must agree with."""

    input: GraphEnd
    output: GraphEnd  # the first
    action: str  # the name of the output that we take for the action
    opset: int
    ir_version: int


def read_interface(path: Path) -> GraphInterface:
    model = _load(path)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    entry = next(value for value in graph.input if value.name not in weights)
    opset = max(used.version for used in model.opset_import if used.domain in ("", "ai.onnx"))
    ends = (_end(entry), _end(graph.output[0]))
    return GraphInterface(*ends, _action_output(graph), opset, model.ir_version)


def read_graph(path: Path) -> OnnxPolicy:
    """The file's network, checked against onnxruntime."""
    model = _load(path)
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused
            graph = _graph(model.graph)
            network = layers.fold(graph.chain())
        metadata = tuple((entry.key, entry.value) for entry in model.metadata_props)
        texts = (graph.input, graph.output, *(text for entry in metadata for text in entry))
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("its names or metadata are not UTF-8")
    except (ValueError, TypeError, LookupError) as error:
        raise UserError(
            f"In {path}: {error}. Export a plain MLP, as docs/bundles.md describes."
        ) from error
    runtime = _runtime(model, path)
    network.check(runtime, path)
    others = [value.name for value in model.graph.output if value.name != graph.output]
    warning = (
        f"The action of {path.name} is taken to be its output '{graph.output}'. "
        f"An export leaves out the others: {', '.join(map(str, others))}."
    )
    packaging = Packaging(
        input_name=graph.input,
        output_name=graph.output,
        metadata=metadata,
        warnings=(warning,) if others else (),
    )
    return OnnxPolicy(network, runtime, packaging)


def write_graph(path: Path, network: Network, packaging: Packaging) -> Runtime:
    """Returns the written file, as onnxruntime runs it."""
    writer = _GraphWriter(packaging.input_name)
    writer.add("Sub", "centred", mean=network.mean)
    writer.add("Div", "normalised", std=network.std)
    if network.clip is not None:
        writer.add("Clip", "clipped", low=-network.clip, high=network.clip)
    for index, (kernel, bias) in enumerate(network.layers):
        writer.add("Gemm", f"dense{index}", kernel=kernel, bias=bias)
        if index < len(network.layers) - 1:
            writer.activate(OPERATORS[network.activation], index)
    if network.squash is not None:
        writer.squash(network.squash)
    writer.nodes[-1].output[0] = packaging.output_name
    sizes = {packaging.input_name: len(network.mean), packaging.output_name: len(bias)}
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size])]
        for name, size in sizes.items()
    )
    model = helper.make_model(
        helper.make_graph(writer.nodes, "policy", inputs, outputs, writer.tensors),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="wt-jax",
    )
    helper.set_model_props(model, dict(packaging.metadata))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, format="protobuf")
    return _runtime(_load(path), path)


class _GraphWriter:
    """Each node takes the result of the one before."""

    def __init__(self, input_name: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []
        self._flowing = input_name

    def add(self, op: str, name: str, *others: str, **constants: Array) -> None:
        name = f"wt/{name}"  # apart from the names of the input and the output
        tensors = [
            numpy_helper.from_array(np.asarray(value, np.float32), f"{name}.{key}")
            for key, value in constants.items()
        ]
        inputs = [self._flowing, *others, *(tensor.name for tensor in tensors)]
        self.tensors += tensors
        self.nodes.append(helper.make_node(op, inputs, [name], name))
        self._flowing = name

    def activate(self, op: str, index: int) -> None:
        if op != "SiLU":
            self.add(op, f"hidden{index}")
            return
        linear = self._flowing
        self.add("Sigmoid", f"gate{index}")
        self.add("Mul", f"hidden{index}", linear)

    def squash(self, squash: Squash) -> None:
        if squash.kind == "clip":
            self.add("Clip", "squashed", low=squash.low[0], high=squash.high[0])
            return
        self.add("Tanh", "squashed")
        self.add("Mul", "stretched", half=np.subtract(squash.high, squash.low) / 2)
        self.add("Add", "shifted", middle=np.add(squash.high, squash.low) / 2)


def _load(path: Path) -> onnx.ModelProto:
    """The graph with its weights, which may lie in a file beside it."""
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        check_limit(len(model.graph.node), MAX_NODES, "nodes")
        tensors = model.graph.initializer
        check_limit(sum(math.prod(tensor.dims) for tensor in tensors), MAX_WEIGHTS, "weights")
        outside = filter(external_data_helper.uses_external_data, tensors)
        places = map(external_data_helper.ExternalDataInfo, outside)
        sizes = (place.length or (path.parent / place.location).stat().st_size for place in places)
        check_limit(sum(sizes), MAX_FILE_BYTES, "bytes in its .data file")
        external_data_helper.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf's, the checker's and the system's share no base
        raise UserError(
            f"Cannot load {path}: {brief(error)}. Check the file, and its .data file if any."
        ) from error
    return model


def _runtime(model: onnx.ModelProto, path: Path) -> Runtime:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        entry = session.get_inputs()[0]
        name = entry.name
        shape = [1] * (len(entry.shape) - 1) + [-1]
    except Exception as error:  # onnxruntime's errors share no base
        raise UserError(
            f"onnxruntime cannot load {path}: {brief(error)}. Export the policy again."
        ) from error
    outputs = [_action_output(model.graph)]
    return lambda row: session.run(outputs, {name: np.float32(row).reshape(shape)})[0].reshape(-1)


def _end(value: onnx.ValueInfoProto) -> GraphEnd:
    tensor = value.type.tensor_type
    shape = [size.dim_value for size in tensor.shape.dim]  # 0 where it is not fixed
    is_row = len(shape) == 2 and shape[0] == 1 and shape[1] > 0
    return GraphEnd(value.name, is_row and tensor.elem_type == onnx.TensorProto.FLOAT)


def _action_output(graph: onnx.GraphProto) -> str:
    names = [value.name for value in graph.output]
    return next((name for name in names if name in ACTION_NAMES), names[0])


def _graph(graph: onnx.GraphProto) -> Graph:
    constants = {tensor.name: _array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        label = f"node '{node.name or node.output[0]}' ({node.op_type})"
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            constants[node.output[0]] = _array(attributes["value"])
        else:
            nodes.append(GraphNode(node.op_type, label, [*node.input], [*node.output], attributes))
    inputs = [value.name for value in graph.input if value.name not in constants]
    if len(inputs) != 1 and not any(node.op in RECURRENT for node in nodes):
        raise ValueError(
            f"the graph has the inputs {inputs}, and needs just one. Recurrent policies, and "
            "those of several networks, are not supported"
        )
    return Graph(nodes, constants, inputs[0], _action_output(graph))


def _array(tensor: onnx.TensorProto) -> Array:
    values = numpy_helper.to_array(tensor)
    if np.iscomplexobj(values):
        raise ValueError(f"'{tensor.name}' holds complex numbers")
    return values.astype(np.float64)
