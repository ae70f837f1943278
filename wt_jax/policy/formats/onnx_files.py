"""An ONNX file on disk and in onnxruntime."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import external_data_helper, helper, numpy_helper

from wt_jax.policy.graph.limits import MAX_FILE_BYTES, MAX_NODES, MAX_WEIGHTS, check_limit
from wt_jax.policy.network import Network, Runtime, brief, packed, unpacked
from wt_jax.types import Array, Graph, Packaging, UserError, f32

CLIP_STEP = "time_step"  # the input of a graph that holds its own clip
OPSET = 18
IR_VERSION = 8  # opset 18's own; onnxruntime 1.22 loads up to 10


def load_model(path: Path) -> onnx.ModelProto:
    """A tensor of a .data file gets its numbers, and still says where they were."""
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        check_limit(len(model.graph.node), MAX_NODES, "nodes")
        weights = sum(math.prod(tensor.dims) for tensor in stored_tensors(model).values())
        check_limit(weights, MAX_WEIGHTS, "weights")
        places = map(external_data_helper.ExternalDataInfo, _outside(model))
        sizes = (place.length or (path.parent / place.location).stat().st_size for place in places)
        check_limit(sum(sizes), MAX_FILE_BYTES, "bytes in its .data file")
        for tensor in _outside(model):
            loaded = onnx.TensorProto.FromString(tensor.SerializeToString())
            external_data_helper.load_external_data_for_tensor(loaded, str(path.parent))
            tensor.raw_data = loaded.raw_data
        onnx.checker.check_model(self_contained(model))
    except Exception as error:  # protobuf's, the checker's and the system's share no base
        raise UserError(
            f"Cannot load {path}: {brief(error)}. Check the file, and its .data file if any."
        ) from error
    return model


def save_model(model: onnx.ModelProto, path: Path) -> None:
    """Each tensor of a .data file goes back to its place there."""
    path.parent.mkdir(exist_ok=True)
    for tensor in _outside(model):
        place = external_data_helper.ExternalDataInfo(tensor)
        data = path.parent / place.location
        if not data.resolve().is_relative_to(path.parent.resolve()):
            raise ValueError(f"its weights lie outside its folder, in {place.location}")
        data.parent.mkdir(parents=True, exist_ok=True)
        data.touch()
        with data.open("r+b") as file:
            file.seek(place.offset or 0)
            file.write(tensor.raw_data)
        tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())


def stored_tensors(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    """The initialisers, and the tensors of `Constant` nodes, where some exporters put weights."""
    constants = [node for node in model.graph.node if node.op_type == "Constant" and node.output]
    return {tensor.name: tensor for tensor in model.graph.initializer} | {
        node.output[0]: attribute.t
        for node in constants
        for attribute in node.attribute
        if attribute.name == "value"
    }


def self_contained(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in _outside(copy):
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return copy


def with_weights(original: bytes, network: Network) -> onnx.ModelProto:
    """The user's own model, with the numbers of the trained tensors replaced."""
    model = onnx.load_from_string(original)
    tensors = stored_tensors(model)
    for weight in network.graph.trained:
        tensor = tensors[weight.name]
        values = network.arrays[weight.name]
        values = values.astype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
        if tensor.float_data:
            tensor.float_data[:] = values.ravel().tolist()
            continue
        for field in ("double_data", "int32_data"):
            tensor.ClearField(field)
        tensor.raw_data = numpy_helper.from_array(values).raw_data
    return model


def new_model(network: Network, packaging: Packaging) -> onnx.ModelProto:
    """Of a perceptron, in the form that Unitree's controller loads."""
    graph = network.graph
    arrays = dict(network.arrays)
    nodes = []
    for node in graph.nodes:
        (name,) = node.outputs
        bounds = {f"{name}.{key}": f32(bound).reshape(()) for key, bound in node.attributes}
        arrays |= bounds  # a Clip's
        if node.op == "Silu":
            gate = f"{name}.gate"
            nodes.append(helper.make_node("Sigmoid", node.inputs, [gate], gate))
            nodes.append(helper.make_node("Mul", [*node.inputs, gate], [name], name))
        else:
            nodes.append(helper.make_node(node.op, [*node.inputs, *bounds], [name], name))
    nodes[-1].output[0] = packaging.output_name
    ends = {packaging.input_name: graph.inputs[0], packaging.output_name: graph.action}
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, end.shape)]
        for name, end in ends.items()
    )
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", inputs, outputs, tensors),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="wt-jax",
    )
    helper.set_model_props(model, dict(packaging.metadata))
    return model


def runtime_of(model: onnx.ModelProto, graph: Graph, action: str, path: Path) -> Runtime:
    """`graph` says how the flat rows are shared among the model's inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    content = self_contained(model).SerializeToString()
    try:
        session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no base
        raise UserError(
            f"onnxruntime cannot load {path}: {brief(error)}. Export the policy again."
        ) from error
    unused = {
        entry.name: np.zeros((1, 1), np.float32)
        for entry in session.get_inputs()
        if entry.name == CLIP_STEP
    }

    def step(state: Array, row: Array) -> tuple[Array, Array]:
        given = unpacked(graph.inputs, f32(row)) | unpacked(graph.states, f32(state))
        feed = {name: np.asarray(value[0]) for name, value in given.items()}
        actions, *states = session.run([action, *graph.next_states], feed | unused)
        return actions.ravel(), packed(states)

    return step


def _outside(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return list(filter(external_data_helper.uses_external_data, stored_tensors(model).values()))
