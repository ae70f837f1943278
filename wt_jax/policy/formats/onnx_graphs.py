"""A policy's network from an ONNX file, and back into it."""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from wt_jax.policy.formats import onnx_files
from wt_jax.policy.formats.imported import NetworkFile, OpenNetwork, check_no_gains, original_file
from wt_jax.policy.graph.build import MISFITS, build
from wt_jax.policy.graph.source import Source, SourceNode
from wt_jax.policy.network import Network, Runtime, brief
from wt_jax.types import Actor, Array, Packaging, Tensor, UserError

ACTION_NAMES = ("actions", "action", "continuous_actions")
STANDARD = ("", "ai.onnx")
# What tells a state's input from its output: h_in and h_out, h0 and hn, hidden and next_hidden.
DIRECTION = re.compile(r"(^|[_.])(in|out|input|output|prev|next|new)(?=$|[_.])|(?<=^[hc])_?[0n]$")


class GraphEnd(NamedTuple):
    name: str
    is_one_row: bool  # float32, of a fixed shape [1, N]


class GraphInterface(NamedTuple):
    """What a program that loads the graph must agree with."""

    inputs: list[GraphEnd]
    output: GraphEnd  # the first
    action: str  # the name of the output that we take for the action
    opset: int
    ir_version: int


def read_interface(path: Path) -> GraphInterface:
    model = onnx_files.load_model(path)
    inputs = list(map(_end, _inputs(model).values()))
    output = _end(model.graph.output[0])
    return GraphInterface(inputs, output, _action(model), _opset(model), model.ir_version)


def read_graph(path: Path) -> NetworkFile:
    model = onnx_files.load_model(path)
    metadata = tuple((entry.key, entry.value) for entry in model.metadata_props)
    graph = model.graph
    names = [
        *(text for entry in metadata for text in entry),
        *(value.name for value in (*graph.input, *graph.output, *graph.initializer)),
        *(name for node in graph.node for name in (*node.input, *node.output)),
    ]
    if not all(isinstance(text, str) for text in names):
        raise UserError(f"In {path}: its names or metadata are not UTF-8. Export it again.")
    if not (_inputs(model) and graph.output):
        raise UserError(f"In {path}: the graph needs an input and an output. Export it again.")
    check_no_gains([value.name for value in graph.output], path)
    packaging = Packaging(metadata=metadata, original=model.SerializeToString())
    return NetworkFile(packaging, functools.partial(_open, model, path), _clip_tables(model))


def write_graph(path: Path, actor: Actor) -> Runtime:
    """Returns the written file, as onnxruntime runs it."""
    network = Network.of(actor)
    packaging = actor.spec.packaging
    if actor.spec.graph is None:
        onnx_files.save_model(onnx_files.new_model(network, packaging), path)
    else:
        try:
            onnx_files.save_model(onnx_files.with_weights(original_file(actor), network), path)
        except (*MISFITS, DecodeError) as error:
            raise UserError(
                f"The policy's original.bin is damaged ({brief(error)}). Restore it."
            ) from error
    written = onnx_files.load_model(path)
    return onnx_files.runtime_of(written, network.graph, _action(written), path)


def _open(model: onnx.ModelProto, path: Path, sizes: dict[str, int]) -> OpenNetwork:
    try:
        source = _source(onnx_files.self_contained(model), sizes)
        network = Network(*build(source))
    except MISFITS as error:
        raise UserError(f"In {path}: {brief(error)}. See docs/bundles.md.") from error
    runtime = onnx_files.runtime_of(model, network.graph, source.action, path)
    network.check(runtime, path)
    if not source.others or source.action in ACTION_NAMES:
        return OpenNetwork(network, runtime)
    warning = (
        f"The action of {path.name} is taken to be its first output, '{source.action}', and not "
        f"{', '.join(source.others)}. If that is wrong, name the right one 'actions'."
    )
    return OpenNetwork(network, runtime, (warning,))


def _source(model: onnx.ModelProto, sizes: dict[str, int]) -> Source:
    inputs = _inputs(model)
    action = _action(model)
    outputs = [value.name for value in model.graph.output if value.name != action]
    if "joint_pos" in outputs and onnx_files.CLIP_STEP in inputs:
        del inputs[onnx_files.CLIP_STEP]  # it only looks up the clip
        outputs = [name for name in outputs if not name.startswith(("joint_", "body_"))]
    states = _states([name for name in inputs if name not in sizes], outputs)
    observed = [name for name in inputs if name not in states]
    if "" in sizes and not observed:  # as with obs and next_obs, which is a prediction
        observed = [next(iter(inputs))]
        del states[observed[0]]
    if "" in sizes and len(observed) == 1:
        sizes = {observed[0]: sizes[""]}
    if sorted(sizes) != sorted(observed):
        raise ValueError(
            f"the graph reads {', '.join(observed)}. The observations need one group of each "
            "name. A state needs an output named like it, as h_in has h_out"
        )
    stored = onnx_files.stored_tensors(model)
    opset = _opset(model)
    return Source(
        nodes=[_node(node, opset) for node in model.graph.node if node.output[0] not in stored],
        stored={name: numpy_helper.to_array(tensor) for name, tensor in stored.items()},
        inputs=tuple(_tensor(inputs[name], size) for name, size in sizes.items()),
        states=tuple(_tensor(inputs[name], 1) for name in states),
        next_states=tuple(states.values()),
        action=action,
        others=tuple(name for name in outputs if name not in states.values()),
    )


def _clip_tables(model: onnx.ModelProto) -> dict[str, Array]:
    """By the name of the output that gives one frame of each."""
    if onnx_files.CLIP_STEP not in _inputs(model):
        return {}
    stored = onnx_files.stored_tensors(onnx_files.self_contained(model))
    origins = {name: name for name in stored}
    for node in model.graph.node:
        if node.input and node.output and node.input[0] in origins:
            origins[node.output[0]] = origins[node.input[0]]
    names = [value.name for value in model.graph.output if value.name in origins]
    return {name: numpy_helper.to_array(stored[origins[name]]) for name in names}


def _states(inputs: list[str], outputs: list[str]) -> dict[str, str]:
    """For each input that is a state, the output that is its next value."""
    pairs = {}
    for name in inputs:
        alike = [output for output in outputs if _stem(output) == _stem(name) != ""]
        if len(alike) == 1:
            pairs[name] = alike[0]
    return pairs


def _stem(name: str) -> str:
    return DIRECTION.sub("", name.lower()).strip("_.")


def _node(node: onnx.NodeProto, opset: int) -> SourceNode:
    op = node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}"
    attributes: dict[str, Any] = {
        entry.name: helper.get_attribute_value(entry) for entry in node.attribute
    }
    if op == "Softmax" and opset < 13:
        attributes = {"axis": 1, "onwards": 1} | attributes
    if op == "ConstantOfShape" and "value" in attributes:
        attributes["value"] = numpy_helper.to_array(attributes["value"])
    if op == "Constant":  # of plain numbers
        attributes = {"value": np.array(*attributes.values())}
    label = f"node '{node.name or node.output[0]}' ({op})"
    return SourceNode(op, label, tuple(node.input), tuple(node.output), attributes)


def _tensor(value: onnx.ValueInfoProto, size: int) -> Tensor:
    """An axis of no fixed length is the batch's, unless it is the last."""
    kind = value.type.tensor_type
    if kind.elem_type != onnx.TensorProto.FLOAT:
        raise ValueError(f"the input '{value.name}' is not float32")
    *leading, last = [max(axis.dim_value, 0) for axis in kind.shape.dim] or [1]
    return Tensor(value.name, (*(length or 1 for length in leading), last or size))


def _inputs(model: onnx.ModelProto) -> dict[str, onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return {value.name: value for value in model.graph.input if value.name not in weights}


def _action(model: onnx.ModelProto) -> str:
    names = [value.name for value in model.graph.output]
    return next((name for name in names if name in ACTION_NAMES), names[0])


def _opset(model: onnx.ModelProto) -> int:
    return max((used.version for used in model.opset_import if used.domain in STANDARD), default=0)


def _end(value: onnx.ValueInfoProto) -> GraphEnd:
    tensor = value.type.tensor_type
    shape = [size.dim_value for size in tensor.shape.dim]  # 0 where it is not fixed
    is_row = len(shape) == 2 and shape[0] == 1 and shape[1] > 0
    return GraphEnd(value.name, is_row and tensor.elem_type == onnx.TensorProto.FLOAT)
