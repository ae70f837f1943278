"""PyTorch's operations, each written out as nodes of a graph.

A translation takes `Nodes` and the operation's arguments, and returns the name of each result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wt_jax.policy.graph.limits import MAX_NODES, check_limit
from wt_jax.policy.graph.source import SourceNode


class Value(NamedTuple):
    """Stands for a tensor among the arguments."""

    name: str
    shape: tuple[int, ...]
    is_mask: bool = False


class Nodes:
    """The graph so far. Calling it adds a node."""

    def __init__(self) -> None:
        self.listed: list[SourceNode] = []
        self.label = ""  # of the operation that is being translated, like the next
        self.shapes: list[tuple[int, ...]] = []  # of its results

    def __call__(self, op: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, op, *operands, **attributes)[0]

    def several(self, count: int, op: str, *operands: Any, **attributes: Any) -> tuple[str, ...]:
        inputs = tuple(map(self._name, operands))
        check_limit(len(self.listed) + 1, MAX_NODES, "nodes")
        outputs = tuple(f"%{len(self.listed)}.{index}" for index in range(count))
        self.listed.append(SourceNode(op, self.label, inputs, outputs, attributes))
        return outputs

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        if operand is None or isinstance(operand, str):
            return operand or ""
        return self("Constant", value=np.array(operand, np.float32))


def _plain(op: str) -> Callable[..., str]:
    return lambda add, *operands: add(op, *operands)


def _reshaped(add: Nodes, x: Any, *_: Any, **__: Any) -> str:
    return add("Reshape", x, shape=add.shapes[0], allowzero=1)


def _expanded(add: Nodes, x: Any, *_: Any, **__: Any) -> str:
    return add("Expand", x, shape=add.shapes[0])


def _copy(add: Nodes, _: Value, source: Any, non_blocking: bool = False) -> str:
    return _reshaped(add, _expanded(add, source))


def _scaled(add: Nodes, x: Any, factor: float) -> Any:
    return x if factor == 1 else add("Mul", x, factor)


def _linear(add: Nodes, x: Any, weight: Value, bias: Value | None = None) -> str:
    return add("Gemm", x, weight, bias, transB=1)


def _clamp(add: Nodes, x: Value, low: Any = None, high: Any = None) -> str:
    for op, bound in (("Max", low), ("Min", high)):
        if bound is not None:
            bound = bound if isinstance(bound, Value) else np.clip(bound, -3e38, 3e38)
            x = x._replace(name=add(op, x, bound))
    return x.name


def _softplus(add: Nodes, x: Value, beta: float = 1, threshold: float = 20) -> str:
    return _scaled(add, add("Softplus", _scaled(add, x, beta)), 1 / beta)


def _reduction(op: str) -> Callable[..., str]:
    def reduce(add: Nodes, x: Value, axes: Any = None, keep: bool = False, **_: Any) -> str:
        return add(op, x, axes=axes or (), keepdims=keep)

    return reduce


def _norm(add: Nodes, x: Value, order: Any = 2, *rest: Any, **_: Any) -> str:
    if order not in (2, None):
        raise ValueError("only the Euclidean norm is supported")
    return _reduction("ReduceL2")(add, x, *rest)


def _layer_norm(
    add: Nodes, x: Value, shape: list, scale: Any = None, bias: Any = None, *rest: Any
) -> str:
    return add("LayerNormalization", x, scale, bias, axis=-len(shape), epsilon=(*rest, 1e-5)[0])


def _batch_norm(add: Nodes, x: Value, scale: Any, bias: Any, *rest: Any) -> str:
    mean, variance, training, _, epsilon, _ = rest
    constants = (scale or np.ones(mean.shape), bias or np.zeros(mean.shape), mean, variance)
    return add("BatchNormalization", x, *constants, epsilon=epsilon, training_mode=training)


def _conv(add: Nodes, x: Value, w: Value, b: Any = None, *rest: Any) -> str:
    defaults: list[Any] = [(), (), (), 1]
    strides, pads, dilations, group = *rest, *defaults[len(rest) :]
    return add("Conv", x, w, b, strides=strides, pads=2 * pads, dilations=dilations, group=group)


def _transpose(add: Nodes, x: Value, first: int = 0, second: int = -1) -> str:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return add("Transpose", x, perm=order)


def _slice(
    add: Nodes, x: Value, axis: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> str:
    start, end, _ = slice(start, end).indices(x.shape[axis])
    return add("Slice", x, starts=[start], ends=[end], axes=[axis], steps=[step])


def _select(add: Nodes, x: Any, axis: int, index: Any) -> str:
    return add("Gather", x, index if isinstance(index, Value) else _whole(add, index), axis=axis)


def _whole(add: Nodes, numbers: Any) -> str:
    return add("Constant", value=np.array(numbers, np.int64))


def _index(add: Nodes, x: Value, indices: list[Any]) -> str:
    *earlier, index = indices
    if any(earlier) or (index.is_mask and len(index.shape) > 1):
        raise ValueError("only one axis may be indexed by a tensor")
    places = add("Squeeze", add("NonZero", index), axes=[0]) if index.is_mask else index
    return add("Gather", x, places, axis=len(earlier))


def _flip(add: Nodes, x: Value, axes: list[int]) -> str:
    for axis in axes:
        x = x._replace(name=_select(add, x, axis, np.arange(x.shape[axis])[::-1]))
    return x.name


def _split(add: Nodes, x: Value, _: Any, axis: int = 0) -> tuple[str, ...]:
    sizes = [shape[axis] for shape in add.shapes]
    return add.several(len(sizes), "Split", x, axis=axis, split=sizes)


def _stack(add: Nodes, parts: Any, axis: int = 0) -> str:
    return add("Concat", *(add("Unsqueeze", part, axes=[axis]) for part in parts), axis=axis)


def _lstm_cell(add: Nodes, x: Any, state: Any, *weights: Any) -> tuple[str, str]:
    h, c = state
    gates = add("Add", _linear(add, x, *weights[0::2]), _linear(add, h, *weights[1::2]))
    i, f, g, o = add.several(4, "Split", gates, axis=-1)
    c = add("Add", add("Mul", add("Sigmoid", f), c), add("Mul", add("Sigmoid", i), add("Tanh", g)))
    return add("Mul", add("Sigmoid", o), add("Tanh", c)), c


def _gru_cell(add: Nodes, x: Any, h: Any, *weights: Any) -> str:
    x_reset, x_update, x_new = add.several(3, "Split", _linear(add, x, *weights[0::2]), axis=-1)
    h_reset, h_update, h_new = add.several(3, "Split", _linear(add, h, *weights[1::2]), axis=-1)
    reset = add("Sigmoid", add("Add", x_reset, h_reset))
    update = add("Sigmoid", add("Add", x_update, h_update))
    new = add("Tanh", add("Add", x_new, add("Mul", reset, h_new)))
    return add("Add", new, add("Mul", update, add("Sub", h, new)))


def _recurrent(add: Nodes, x: Value, first: Any, weights: list[Value], *rest: Any) -> tuple:
    """Layers of LSTM cells, whose state is a list of two tensors, or of GRU cells."""
    has_bias, depth, _, _, bidirectional, batch_first = rest
    each = 4 if has_bias else 2
    if bidirectional or len(weights) != each * depth:
        raise ValueError("a cell that is bidirectional or has a projection is not supported")
    time = int(batch_first)
    is_lstm = not isinstance(first, Value)
    sequence = [_select(add, x, time, step) for step in range(x.shape[time])]
    last = []
    for layer in range(depth):
        own = weights[layer * each : (layer + 1) * each]
        state: Any = [_select(add, part, 0, layer) for part in (first if is_lstm else [first])]
        for step, seen in enumerate(sequence):
            if is_lstm:
                state = _lstm_cell(add, seen, state, *own)
            else:
                state = [_gru_cell(add, seen, state[0], *own)]
            sequence[step] = state[0]
        last.append(state)
    return _stack(add, sequence, time), *(_stack(add, part) for part in zip(*last, strict=True))


UNARY = "Neg Abs Sqrt Exp Log Sin Cos Erf Reciprocal Sigmoid Tanh Relu Selu Silu Mish"
RESHAPING = "view reshape flatten unflatten squeeze unsqueeze view_as reshape_as _unsafe_view"
UNCHANGED = "clone contiguous detach alias to _to_copy type_as dropout lift_fresh lift_fresh_copy"
# These read no tensor's numbers. A tensor that one makes counts as a stored one.
CONSTANT = (
    *("size", "sym_size", "numel", "sym_numel", "dim", "is_floating_point"),
    *("empty", "zeros", "ones", "full", "arange", "eye", "scalar_tensor"),
    *("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"),
)
TRANSLATIONS: dict[str, Callable[..., Any]] = {
    **{op.lower(): _plain(op) for op in UNARY.split()},
    **dict.fromkeys(RESHAPING.split(), _reshaped),
    **dict.fromkeys(UNCHANGED.split(), lambda add, x, *_, **__: add("Identity", x)),
    **dict.fromkeys(("matmul", "mm", "bmm"), _plain("MatMul")),
    **dict.fromkeys(("clamp", "clip", "clamp_min"), _clamp),
    **dict.fromkeys(("cat", "concat"), lambda add, xs, axis=0: add("Concat", *xs, axis=axis)),
    **dict.fromkeys(("split", "split_with_sizes", "chunk"), _split),
    **dict.fromkeys(("norm", "linalg_vector_norm", "linalg_norm"), _norm),
    **dict.fromkeys(("expand", "expand_as"), _expanded),
    **dict.fromkeys(("select", "index_select"), _select),
    **dict.fromkeys(("t", "transpose"), _transpose),
    **dict.fromkeys(("conv1d", "conv2d"), _conv),
    **dict.fromkeys(("lstm", "gru"), _recurrent),
    **dict.fromkeys(("copy", "fill"), _copy),
    "lstm_cell": _lstm_cell,
    "gru_cell": _gru_cell,
    "linear": _linear,
    "addmm": lambda add, bias, x, w, **factors: add("Gemm", x, w, bias, **factors),
    "add": lambda add, x, y, alpha=1: add("Add", x, _scaled(add, y, alpha)),
    "sub": lambda add, x, y, alpha=1: add("Sub", x, _scaled(add, y, alpha)),
    "rsub": lambda add, x, y, alpha=1: add("Sub", y, _scaled(add, x, alpha)),
    "mul": _plain("Mul"),
    "div": _plain("Div"),
    "pow": _plain("Pow"),
    "maximum": _plain("Max"),
    "minimum": _plain("Min"),
    "square": lambda add, x: add("Mul", x, x),
    "rsqrt": lambda add, x: add("Reciprocal", add("Sqrt", x)),
    "clamp_max": lambda add, x, high: _clamp(add, x, None, high),
    "hardtanh": lambda add, x, low=-1.0, high=1.0: _clamp(add, x, low, high),
    "elu": lambda add, x, alpha=1.0: add("Elu", x, alpha=alpha),
    "leaky_relu": lambda add, x, slope=0.01: add("LeakyRelu", x, alpha=slope),
    "gelu": lambda add, x, **settings: add("Gelu", x, **settings),
    "softplus": _softplus,
    "softmax": lambda add, x, axis, dtype=None: add("Softmax", x, axis=axis),
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "sum": _reduction("ReduceSum"),
    "mean": _reduction("ReduceMean"),
    "permute": lambda add, x, order: add("Transpose", x, perm=order),
    "slice": _slice,
    "index": _index,
    "flip": _flip,
    "stack": _stack,
}
