"""A TorchScript module, as legged_gym and Isaac Lab export one."""

from pathlib import Path
from typing import Any

import numpy as np

from wt_jax.policy.formats import layers
from wt_jax.policy.formats.imported import ImportedPolicy, pair_file, write_beside
from wt_jax.policy.formats.operations import Graph, GraphNode
from wt_jax.policy.formats.torch_files import (
    check_storage,
    is_torch_file,
    members,
    pytorch,
    reading,
    to_array,
)
from wt_jax.policy.formats.torch_pickles import check_pickles
from wt_jax.policy.network import MAX_NODES, MAX_WEIGHTS, Network, Runtime, check_limit
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, Packaging, f32

RECURRENT = ("LSTM", "GRU", "RNN", "LSTMCell", "GRUCell", "RNNCell")
# For each of PyTorch's operations: its name in ONNX, and how many of its inputs count. The rest
# must have their usual values, or the check against the module fails.
OPERATIONS: dict[str, tuple[str, int]] = {
    "linear": ("Gemm", 3),
    "matmul": ("MatMul", 2),
    "add": ("Add", 2),
    "sub": ("Sub", 2),
    "mul": ("Mul", 2),
    "div": ("Div", 2),
    "clamp": ("Clip", 3),
    "clip": ("Clip", 3),
    "hardtanh": ("Clip", 3),
    "sigmoid": ("Sigmoid", 1),
    "cat": ("Concat", 1),
    **{str(activation): (op, 1) for op, activation in layers.ACTIVATIONS.items()},
    **dict.fromkeys(("flatten", "clone", "detach", "to", "contiguous"), ("Identity", 1)),
    **dict.fromkeys(("squeeze", "unsqueeze", "dropout"), ("Identity", 1)),
}


def is_torchscript(path: Path) -> bool:
    return is_torch_file(path) and any("/code/" in member.filename for member in members(path))


def read(path: Path, robot: Robot) -> ImportedPolicy:
    """The module is run only once its graph is known to be a plain network."""
    with reading(path) as torch:
        check_pickles(torch, path)
        module = torch.jit.load(path, map_location="cpu").eval()
        for part in module.modules():
            if part.original_name in RECURRENT:
                raise ValueError(f"recurrent policies are not supported ({part.original_name})")
        check_limit(sum(x.numel() for x in module.state_dict().values()), MAX_WEIGHTS, "weights")
        for tensor in module.state_dict().values():
            check_storage(tensor)
        frozen = torch.jit.freeze(module, optimize_numerics=False)
        network = layers.fold(_graph(torch, frozen.graph).chain())
    runtime = _runtime(torch, frozen)
    network.check(runtime, path)
    return pair_file(network, runtime, Packaging("torchscript"), path, robot)


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    path = write_beside(folder, robot, actor)
    network = Network.of(actor)
    with pytorch(path) as torch:
        example = torch.zeros(1, len(network.mean))
        torch.jit.trace(lambda obs: _forward(torch, network, obs), example).save(str(path))
        return _runtime(torch, torch.jit.load(path))


def _forward(torch: Any, network: Network, obs: Any) -> Any:
    def constant(values: Array) -> Any:
        return torch.from_numpy(np.array(values, np.float32, order="C"))

    functional = torch.nn.functional
    x = (obs - constant(network.mean)) / constant(network.std)
    if network.clip is not None:
        x = x.clamp(-network.clip, network.clip)
    for index, (kernel, bias) in enumerate(network.layers):
        if index:
            x = getattr(functional, network.activation)(x)
        x = functional.linear(x, constant(kernel.T), constant(bias))
    squash = network.squash
    if squash is None:
        return x
    if squash.kind == "clip":
        return x.clamp(squash.low[0], squash.high[0])
    half = np.subtract(squash.high, squash.low) / 2
    return x.tanh() * constant(half) + constant(squash.low + half)


def _runtime(torch: Any, module: Any) -> Runtime:
    def run(row: Array) -> Array:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return module(torch.from_numpy(f32(row)[None])).numpy().reshape(-1)

    return run


def _graph(torch: Any, graph: Any) -> Graph:
    inputs = [value.debugName() for value in graph.inputs()][1:]  # the first is the module
    if len(inputs) != 1:
        raise ValueError(
            f"it takes {len(inputs)} inputs, and needs just one. Recurrent policies, and those "
            "of several networks, are not supported"
        )
    check_limit(len(list(graph.nodes())), MAX_NODES, "nodes")
    constants = {}
    nodes = []
    for node in graph.nodes():
        if node.kind() == "prim::Constant":
            value = node.output().toIValue()
            if isinstance(value, torch.Tensor | int | float):
                constants[node.output().debugName()] = to_array(torch.as_tensor(value))
        elif list(node.blocks()):
            raise ValueError(f"it has a loop or a branch ({node.kind()})")
        else:
            nodes.append(_node(node))
    return Graph(nodes, constants, inputs[0], next(graph.outputs()).debugName())


def _node(node: Any) -> GraphNode:
    name = node.kind().removeprefix("aten::").removesuffix("_")
    op, count = OPERATIONS.get(name, (name.upper(), None))
    inputs = ["" if str(x.type()) == "NoneType" else x.debugName() for x in node.inputs()]
    outputs = [value.debugName() for value in node.outputs()]
    return GraphNode(op, node.kind(), inputs[:count], outputs, {"transB": name == "linear"})
