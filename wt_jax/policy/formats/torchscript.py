"""A TorchScript module, as legged_gym and Isaac Lab export one."""

import functools
import io
from pathlib import Path
from typing import Any

import numpy as np

from wt_jax.policy.formats.imported import (
    ImportedPolicy,
    NetworkFile,
    OpenNetwork,
    original_file,
    pair_file,
    write_beside,
)
from wt_jax.policy.formats.torch_files import check_storage, is_torch_file, members, reading
from wt_jax.policy.formats.torch_pickles import check_pickles
from wt_jax.policy.formats.torch_tracing import Module, open_module, replace_weights, runtime_of
from wt_jax.policy.graph.limits import MAX_WEIGHTS, check_limit
from wt_jax.policy.network import Network, Runtime
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, Packaging


def is_torchscript(path: Path) -> bool:
    return is_torch_file(path) and any("/code/" in member.filename for member in members(path))


def read(path: Path, robot: Robot) -> ImportedPolicy:
    with reading(path) as torch:
        script = _load(torch, path)
        packaging = Packaging("torchscript", original=path.read_bytes())
    return pair_file(NetworkFile(packaging, functools.partial(_open, script, path)), path, robot)


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    """The module that came in, with its weights replaced."""
    path = write_beside(folder, robot, actor)
    network = Network.of(actor)
    path.write_bytes(original_file(actor) if actor.spec.graph else b"")
    with reading(path) as torch:
        if actor.spec.graph:
            script = _load(torch, path)
            replace_weights(torch, _module(torch, script), network, actor.spec.input_sizes)
            _restore_modes(script, torch.jit.load(path, map_location="cpu"))
        else:
            example = torch.zeros(1, actor.spec.input_size)
            script = torch.jit.trace(lambda obs: _perceptron(torch, actor, obs), example)
        content = io.BytesIO()
        torch.jit.save(script, content)
        path.write_bytes(content.getvalue())
        return runtime_of(torch, _module(torch, _load(torch, path)), network.graph)


def _load(torch: Any, path: Path) -> Any:
    check_pickles(torch, path)
    script = torch.jit.load(path, map_location="cpu").eval()
    tensors = _module(torch, script).tensors().values()
    check_limit(sum(tensor.numel() for tensor in tensors), MAX_WEIGHTS, "weights")
    for tensor in tensors:
        check_storage(tensor)
    return script


def _restore_modes(script: Any, original: Any) -> None:
    for part, as_it_was in zip(script.modules(), original.modules(), strict=True):
        if hasattr(as_it_was, "training"):  # a frozen module has no mode
            part.training = as_it_was.training


def _module(torch: Any, script: Any) -> Module:
    arguments = script.forward.schema.arguments[1:]  # the first is the module
    needed = tuple(argument.name for argument in arguments if not argument.has_default_value())

    def tensors() -> dict[str, Any]:
        # `state_dict` lacks the plain attributes, in which some exporters keep a history.
        attributes = torch._C._jit_debug_module_iterators(script._c)["named_attributes_r"]
        return {name: value for name, value in attributes if isinstance(value, torch.Tensor)}

    return Module(script, needed, tensors)


def _open(script: Any, path: Path, sizes: dict[str, int]) -> OpenNetwork:
    with reading(path) as torch:
        return open_module(torch, _module(torch, script), sizes, path)


def _perceptron(torch: Any, actor: Actor, obs: Any) -> Any:
    """A policy that was stored in format 2 kept its layers, and not its module."""

    def constant(values: Array) -> Any:
        return torch.from_numpy(np.array(values, np.float32, order="C"))

    spec = actor.spec
    functional = torch.nn.functional
    x = (obs - constant(actor.mean)) / constant(actor.std)
    if spec.input_clip is not None:
        x = x.clamp(-spec.input_clip, spec.input_clip)
    for index, (kernel, bias) in enumerate(actor.layers):
        if index:
            x = getattr(functional, spec.activation)(x)
        x = functional.linear(x, constant(kernel.T), constant(bias))
    squash = spec.squash
    if squash is None:
        return x
    if squash.kind == "clip":
        return x.clamp(squash.low[0], squash.high[0])
    half = np.subtract(squash.high, squash.low) / 2
    return x.tanh() * constant(half) + constant(squash.low + half)
