"""The graph of a PyTorch module, from watching it take one step.

That settles its checks of shapes and its other branches. One on a tensor's numbers is refused.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wt_jax.policy.formats.imported import OpenNetwork
from wt_jax.policy.formats.torch_files import to_array
from wt_jax.policy.formats.torch_operators import CONSTANT, TRANSLATIONS, Nodes, Value
from wt_jax.policy.graph.build import MISFITS, build
from wt_jax.policy.graph.limits import MAX_WEIGHTS, MAX_WIDTH, check_limit
from wt_jax.policy.graph.source import Source
from wt_jax.policy.network import Network, Runtime, brief, packed, unpacked
from wt_jax.types import Array, Graph, Tensor, f32


class Module(NamedTuple):
    forward: Callable[..., Any]  # returns the action, or a tuple that begins with it
    arguments: tuple[str, ...]  # their names
    tensors: Callable[[], dict[str, Any]]  # as they are now; those that a step changes are state


def open_module(torch: Any, module: Module, sizes: dict[str, int], path: Path) -> OpenNetwork:
    """Call it within `torch_files.reading`, which turns an error into a message."""
    source = _trace(torch, module, sizes)[0]
    network = Network(*build(source))
    warnings = [
        f"{path.name} was saved with {state.name} not zero. Here a state starts each episode at "
        "zero, so have the robot's controller reset it."
        for state in source.states
        if module.tensors()[state.name].any()
    ]
    if source.others:
        warnings.append(f"The action of {path.name} is taken to be the first of its results.")
    runtime = runtime_of(torch, module, network.graph)
    network.check(runtime, path)
    return OpenNetwork(network, runtime, tuple(warnings))


def replace_weights(torch: Any, module: Module, network: Network, sizes: dict[str, int]) -> None:
    """A traced or frozen module holds its weights in its code, where only a step finds them."""
    tensors = _trace(torch, module, sizes)[1]
    with torch.inference_mode():
        for weight in network.graph.trained:
            tensors[weight.name].copy_(torch.tensor(network.arrays[weight.name]))


def runtime_of(torch: Any, module: Module, graph: Graph) -> Runtime:
    def step(state: Array, row: Array) -> tuple[Array, Array]:
        given = list(unpacked(graph.inputs, f32(row)).items())
        if len(given) > 1:
            given.sort(key=lambda entry: module.arguments.index(entry[0]))
        with _plainly(torch):
            before = module.tensors() if graph.states else {}
            for name, value in unpacked(graph.states, f32(state)).items():
                before[name].copy_(torch.tensor(value[0]))
            action = _results(module.forward(*(torch.tensor(x[0]) for _, x in given)))[0]
            after = module.tensors() if graph.states else {}
            states = [after[entry.name].detach().numpy() for entry in graph.states]
            return packed([action.detach().numpy()]), packed(states)

    return step


@contextlib.contextmanager
def _plainly(torch: Any) -> Iterator[None]:
    """In inference mode an operation such as `lstm` also reaches the tracer whole."""
    with torch.inference_mode(), torch.jit.optimized_execution(False):
        yield


def _results(returned: Any) -> list[Any]:
    if isinstance(returned, tuple | list):
        return [tensor for part in returned for tensor in _results(part)]
    return [] if returned is None else [returned]


def _trace(torch: Any, module: Module, sizes: dict[str, int]) -> tuple[Source, dict[str, Any]]:
    """With the tensor behind each stored name. The module keeps the state that it had."""
    if "" in sizes and len(module.arguments) == 1:
        sizes = {module.arguments[0]: sizes[""]}
    if sorted(sizes) != sorted(module.arguments):
        raise ValueError(
            f"it takes {', '.join(module.arguments)}. The observations need one group of each "
            "name, and a state must be kept inside the module"
        )
    check_limit(max(sizes.values()), MAX_WIDTH, "inputs")
    tracer = _Tracer(torch, module.tensors())
    before = {name: tensor.detach().clone() for name, tensor in module.tensors().items()}
    example = {name: torch.zeros(1, size) for name, size in sizes.items()}
    for name, tensor in example.items():
        tracer.bind(tensor, name)
    results = _results(tracer.watch(module.forward, [example[key] for key in module.arguments]))
    action, *others = (tracer.value(result).name for result in results)
    after = {name: tracer.value(tensor).name for name, tensor in module.tensors().items()}
    changed = {name: now for name, now in after.items() if now != tracer.first_names[name]}
    with torch.inference_mode():
        for name in changed:
            module.tensors()[name].copy_(before[name])
    source = Source(
        nodes=tracer.nodes.listed,
        stored={name: x for name, x in tracer.stored.items() if name not in changed},
        inputs=tuple(Tensor(name, (1, size)) for name, size in sizes.items()),
        states=tuple(Tensor(name, tuple(before[name].shape)) for name in changed),
        next_states=tuple(changed.values()),
        action=action,
        others=tuple(others),
    )
    return source, tracer.tensors


class _Tracer:
    """A tensor is known by where its numbers lie, so a view of the whole of it is the same one."""

    def __init__(self, torch: Any, named: dict[str, Any]) -> None:
        self.nodes = Nodes()
        self.stored: dict[str, Array] = {}
        self.tensors: dict[str, Any] = {}
        self._torch = torch
        self._names: dict[tuple, str | None] = {}  # None once a part of it has been overwritten
        self._alive: list[Any] = []  # or a later tensor could take an earlier one's memory
        self._refusal: Exception | None = None
        self.first_names = {name: self.value(tensor, name).name for name, tensor in named.items()}

    def watch(self, function: Callable[..., Any], arguments: list[Any]) -> Any:
        from torch.utils._python_dispatch import TorchDispatchMode

        class Watching(TorchDispatchMode):
            @classmethod
            def _should_skip_dynamo(cls) -> bool:
                return False  # or it is imported, which takes seconds

            def __torch_dispatch__(
                _, op: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                return self._dispatch(op, args, kwargs or {})

        try:
            with _plainly(self._torch), Watching():
                return function(*arguments)
        except Exception as error:  # TorchScript wraps any error in its own, with a traceback
            cause = self._refusal or ValueError(str(error).strip().rpartition("\n")[2])
            sizes = " and ".join(str(argument.numel()) for argument in arguments)
            raise ValueError(f"with the {sizes} inputs described, {brief(cause)}") from error

    def bind(self, tensor: Any, name: str) -> None:
        self._names[_place(tensor)] = name
        self._alive.append(tensor)

    def value(self, tensor: Any, new_name: str = "") -> Value:
        if _place(tensor) not in self._names:
            new_name = new_name or f"tensor {len(self.stored)}"
            self.stored[new_name] = to_array(tensor)
            self.tensors[new_name] = tensor
            check_limit(sum(x.size for x in self.stored.values()), MAX_WEIGHTS, "weights")
            self.bind(tensor, new_name)
        name = self._names[_place(tensor)]
        if name is None:
            raise ValueError("it writes to a part of a tensor, which is not supported")
        return Value(name, tuple(tensor.shape), tensor.dtype == self._torch.bool)

    def _dispatch(self, op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        name = op.overloadpacket.__name__
        if name in CONSTANT:
            return op(*args, **kwargs)
        try:
            return self._record(name, op, args, kwargs)
        except (*MISFITS, RuntimeError) as error:
            self._refusal = ValueError(f"aten::{name}: {error}")
            raise

    def _record(self, name: str, op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        if name.removesuffix("_") not in TRANSLATIONS:
            raise ValueError("this operator is not supported")
        operands = self._values(args)
        settings = {key: self._values(value) for key, value in kwargs.items()}
        returned = op(*args, **kwargs)
        results = _results(returned)
        self.nodes.label = f"aten::{name}"
        self.nodes.shapes = [tuple(result.shape) for result in results]
        names = _results(TRANSLATIONS[name.removesuffix("_")](self.nodes, *operands, **settings))
        if name.endswith("_"):
            storage = _place(returned)[0]
            self._names.update({place: None for place in self._names if place[0] == storage})
        for result, result_name in zip(results, names, strict=True):
            if name.endswith("_") or self._names.get(_place(result)) is None:
                self.bind(result, result_name)
        return returned

    def _values(self, argument: Any) -> Any:
        if isinstance(argument, tuple | list):
            return [self._values(part) for part in argument]
        return self.value(argument) if isinstance(argument, self._torch.Tensor) else argument


def _place(tensor: Any) -> tuple:
    storage = tensor.untyped_storage().data_ptr()
    return storage, tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
