"""The operators, under ONNX's names, whatever file they come from.

Each is a function of `xp` (`numpy` or `jax.numpy`), its operands and its attributes. A file's graph
is written for one example. Here every operand has a further leading axis for the batch, which is
1 for a constant, since NumPy has no `vmap`. Axes and shapes in attributes are the example's.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.scipy.special
import numpy as np
import scipy.special

from wt_jax.policy import activations
from wt_jax.policy.graph import layers, shaping
from wt_jax.policy.graph.layers import sigmoid
from wt_jax.policy.graph.shaping import Ints, aligned, batched_axis
from wt_jax.types import Array, Node

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
TYPES = {1: np.float32, 11: np.float32, 6: int, 7: int, 9: bool}  # by ONNX's numbers


class Operator(NamedTuple):
    function: Callable[..., Any]
    # By place, the operands that must be constant. Each becomes the attribute of that name.
    fixed: tuple[str, ...] = ()
    weights: tuple[int, ...] = ()  # the places of the operands that may be weights


def apply(node: Node, xp: Any, operands: list[Array]) -> tuple[Array, ...]:
    result = OPERATORS[node.op].function(xp, *operands, **dict(node.attributes))
    return result if isinstance(result, tuple) else (result,)


def _unary(name: str) -> Operator:
    return Operator(lambda xp, x: getattr(xp, name)(x))


def _elementwise(name: str) -> Operator:
    return Operator(lambda xp, *xs: functools.reduce(getattr(xp, name), aligned(*xs)))


def _reduction(function: Callable[..., Array]) -> Operator:
    def reduce(
        xp: Any, x: Array, *, axes: Ints = (), keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        chosen = axes if axes or noop_with_empty_axes else range(x.ndim - 1)
        return function(xp, x, tuple(batched_axis(x, axis) for axis in chosen), bool(keepdims))

    return Operator(reduce, ("", "axes"))


def _norm(xp: Any, x: Array, axes: Ints, keep: bool) -> Array:
    """With a gradient at zero."""
    squares = xp.square(x).sum(axes, keepdims=keep)
    return xp.sqrt(xp.where(squares == 0, 1, squares)) * (squares != 0)


def _divide(xp: Any, a: Array, b: Array) -> Array:
    quotient = xp.divide(*aligned(a, b))
    return quotient if a.dtype.kind == "f" else quotient.astype(a.dtype)


def _cast(xp: Any, x: Array, *, to: int, saturate: int = 1) -> Array:
    if to not in TYPES:
        raise ValueError(f"a cast to ONNX's type {to} is not supported; export in float32")
    return x.astype(TYPES[to])


def _clip(xp: Any, x: Array, *, min: tuple = (), max: tuple = ()) -> Array:
    x = xp.maximum(x, np.asarray(min, x.dtype).reshape(())) if min != () else x
    return xp.minimum(x, np.asarray(max, x.dtype).reshape(())) if max != () else x


def _by_rows(activation: Callable[[Array], Array], x: Array) -> Array:
    """In the shape that a dense layer is computed in, so that XLA drops the reshapes between."""
    return activation(x.reshape(-1, x.shape[-1])).reshape(x.shape)


def _elu(xp: Any, x: Array, *, alpha: float = 1.0) -> Array:
    if alpha == 1:
        return (
            np.maximum(x, np.expm1(np.minimum(x, 0))) if xp is np else _by_rows(activations.elu, x)
        )
    return xp.where(x > 0, x, alpha * xp.expm1(xp.minimum(x, 0)))


def _selu(xp: Any, x: Array, *, alpha: float = SELU_ALPHA, gamma: float = SELU_SCALE) -> Array:
    return gamma * _elu(xp, x, alpha=alpha)


def _silu(xp: Any, x: Array) -> Array:
    return x * (1 + np.tanh(x / 2)) / 2 if xp is np else _by_rows(activations.silu, x)


def _erf(xp: Any, x: Array) -> Array:
    return (scipy if xp is np else jax.scipy).special.erf(x)


def _gelu(xp: Any, x: Array, *, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return x * (1 + xp.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(xp, x / 2**0.5)) / 2


def _hard_sigmoid(xp: Any, x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return xp.clip(alpha * x + beta, 0, 1)


def _prelu(xp: Any, x: Array, slope: Array) -> Array:
    return xp.where(x > 0, x, xp.multiply(*aligned(x, slope)))


def _softmax(xp: Any, x: Array, *, axis: int = -1, onwards: int = 0) -> Array:
    """Before opset 13 it is over all axes from `axis` `onwards`."""
    first = batched_axis(x, axis)
    axes = tuple(range(first, x.ndim)) if onwards else first
    powers = xp.exp(x - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)


OPERATORS: dict[str, Operator] = {
    "Gemm": Operator(layers.gemm, weights=(0, 1, 2)),
    "MatMul": Operator(layers.matmul, weights=(0, 1)),
    "Conv": Operator(layers.conv, weights=(1, 2)),
    "LSTM": Operator(layers.lstm, ("", "", "", "", "sequence_lens"), (1, 2, 3)),
    "GRU": Operator(layers.gru, ("", "", "", "", "sequence_lens"), (1, 2, 3)),
    "LayerNormalization": Operator(layers.layer_norm),
    "BatchNormalization": Operator(layers.batch_norm),
    #
    "Elu": Operator(_elu),
    "Selu": Operator(_selu),
    "Silu": Operator(_silu),  # x * Sigmoid(x), for which ONNX has no node
    "Gelu": Operator(_gelu),
    "Relu": Operator(lambda xp, x: np.maximum(x, 0) if xp is np else jax.nn.relu(x)),
    "LeakyRelu": Operator(lambda xp, x, *, alpha=0.01: xp.where(x > 0, x, alpha * x)),
    "PRelu": Operator(_prelu),
    "Sigmoid": Operator(sigmoid),
    "HardSigmoid": Operator(_hard_sigmoid),
    "HardSwish": Operator(lambda xp, x: x * _hard_sigmoid(xp, x, alpha=1 / 6)),
    "Softplus": Operator(lambda xp, x: xp.logaddexp(x, 0)),
    "Softsign": Operator(lambda xp, x: x / (1 + xp.abs(x))),
    "Mish": Operator(lambda xp, x: x * xp.tanh(xp.logaddexp(x, 0))),
    "Softmax": Operator(_softmax),
    "Tanh": _unary("tanh"),
    #
    "Add": _elementwise("add"),
    "Sub": _elementwise("subtract"),
    "Mul": _elementwise("multiply"),
    "Div": Operator(_divide),
    "Pow": Operator(lambda xp, x, y: xp.power(*aligned(x, y.astype(x.dtype)))),
    "Min": _elementwise("minimum"),
    "Max": _elementwise("maximum"),
    "Clip": Operator(_clip, ("", "min", "max")),
    "Neg": _unary("negative"),
    "Abs": _unary("abs"),
    "Sqrt": _unary("sqrt"),
    "Reciprocal": _unary("reciprocal"),
    "Exp": _unary("exp"),
    "Log": _unary("log"),
    "Sin": _unary("sin"),
    "Cos": _unary("cos"),
    "Erf": Operator(_erf),
    "Equal": _elementwise("equal"),
    "Less": _elementwise("less"),
    "Greater": _elementwise("greater"),
    "Where": Operator(lambda xp, mask, a, b: xp.where(*aligned(mask, a, b))),
    "ReduceSum": _reduction(lambda xp, x, axes, keep: x.sum(axes, keepdims=keep)),
    "ReduceMean": _reduction(lambda xp, x, axes, keep: x.mean(axes, keepdims=keep)),
    "ReduceMax": _reduction(lambda xp, x, axes, keep: x.max(axes, keepdims=keep)),
    "ReduceL2": _reduction(_norm),
    #
    "Identity": Operator(lambda xp, x: x),
    "Cast": Operator(_cast),
    "Reshape": Operator(shaping.reshape, ("", "shape")),
    "Flatten": Operator(shaping.flatten),
    "Squeeze": Operator(shaping.squeeze, ("", "axes")),
    "Unsqueeze": Operator(shaping.unsqueeze, ("", "axes")),
    "Transpose": Operator(shaping.transpose),
    "Expand": Operator(shaping.expand, ("", "shape")),
    "Concat": Operator(shaping.concat),
    "Split": Operator(shaping.split, ("", "split")),
    "Slice": Operator(shaping.cut, ("", "starts", "ends", "axes", "steps")),
    "Gather": Operator(shaping.gather, ("", "indices")),
}
