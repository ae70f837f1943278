"""The operators that have weights. `operators` says how they are called."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.special

from wt_jax.policy.graph.limits import MAX_REPEATS, check_limit
from wt_jax.policy.graph.shaping import Ints, aligned, batched_axis, concat
from wt_jax.types import Array


def sigmoid(xp: Any, x: Array) -> Array:
    return scipy.special.expit(x) if xp is np else jax.nn.sigmoid(x)


def matmul(xp: Any, a: Array, b: Array) -> Array:
    if b.ndim == 2:
        return matmul(xp, a, b[..., None])[..., 0]
    if b.ndim == 3 and len(b) == 1:  # a dense layer: one product for the whole batch
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b[0]
        return rows.reshape(*a.shape[:-1], b.shape[-1])
    if a.ndim == 2:
        return matmul(xp, a[:, None], b)[..., 0, :]
    return xp.matmul(*aligned(a, b))


def gemm(
    xp: Any,
    a: Array,
    b: Array,
    c: Array = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    a = a.swapaxes(-1, -2) if transA else a
    is_row = a.shape[1:-1] == (1,) and (c is None or c.ndim <= 2)  # faster without that axis
    y = matmul(
        xp, a.reshape(len(a), a.shape[-1]) if is_row else a, b.swapaxes(-1, -2) if transB else b
    )
    y = y if alpha == 1 else alpha * y
    y = y if c is None else xp.add(*aligned(y, c if beta == 1 else beta * c))
    return y.reshape(len(y), 1, y.shape[-1]) if is_row else y


def conv(
    xp: Any,
    x: Array,
    w: Array,
    b: Array = None,
    *,
    group: int = 1,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    kernel_shape: Ints = (),
    auto_pad: str = "NOTSET",
) -> Array:
    """A sum over the kernel's taps. `x` is [examples, channels, *space]."""
    if auto_pad not in ("NOTSET", "VALID"):
        raise ValueError(f"auto_pad={auto_pad} is not supported; give pads")
    kernel = w.shape[3:]
    ones = (1,) * len(kernel)
    check_limit(max((math.prod(kernel), *pads)), MAX_REPEATS, "taps or zeros of padding")
    if any(pads):
        x = xp.pad(x, [(0, 0)] * 3 + np.reshape(pads, (2, -1)).T.tolist())
    axes = list(zip(x.shape[3:], kernel, strides or ones, dilations or ones, strict=True))
    space = [(size - gap * (taps - 1) - 1) // stride + 1 for size, taps, stride, gap in axes]
    y = 0
    for tap in np.ndindex(kernel):
        index = [
            slice(at * gap, at * gap + (count - 1) * stride + 1, stride)
            for at, count, (_, _, stride, gap) in zip(tap, space, axes, strict=True)
        ]
        seen = x[(..., *index)].reshape(*x.shape[:2], group, w.shape[2], math.prod(space))
        y = y + w[(..., *tap)].reshape(len(w), 1, group, w.shape[1] // group, w.shape[2]) @ seen
    y = xp.reshape(y, (*xp.shape(y)[:2], w.shape[1], *space))
    return y if b is None else y + b.reshape(len(b), 1, w.shape[1], *ones)


def layer_norm(
    xp: Any,
    x: Array,
    scale: Array = None,
    bias: Array = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    axes = tuple(range(batched_axis(x, axis), x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    y = centred / xp.sqrt(xp.square(centred).mean(axes, keepdims=True) + epsilon)
    y = y if scale is None else xp.multiply(*aligned(y, scale))
    return y if bias is None else xp.add(*aligned(y, bias))


def batch_norm(
    xp: Any, x: Array, *constants: Array, epsilon: float = 1e-5, **training: float
) -> Array:
    if training.get("training_mode"):
        raise ValueError("it is in training mode")
    ones = (1,) * (x.ndim - 3)
    scale, bias, mean, variance = (c.reshape(len(c), 1, c.shape[1], *ones) for c in constants)
    return (x - mean) / xp.sqrt(variance + epsilon) * scale + bias


def lstm(
    xp: Any,
    x: Array,
    w: Array,
    r: Array,
    b: Array = None,
    h: Array = None,
    c: Array = None,
    **settings: Any,
) -> tuple[Array, ...]:
    """`x` is [steps, examples, inputs], and `h` and `c` are [1, examples, hidden]."""
    _check_cell(x, settings, activations=("Sigmoid", "Tanh", "Tanh"), input_forget=0)
    from_input, from_hidden = _gates(xp, w, r, b)
    h, c = (_first_state(xp, x, r, given) for given in (h, c))
    outputs = []
    for step in range(x.shape[1]):
        i, o, f, g = xp.split(from_input(x[:, step]) + from_hidden(h), 4, -1)
        c = sigmoid(xp, f) * c + sigmoid(xp, i) * xp.tanh(g)
        h = sigmoid(xp, o) * xp.tanh(c)
        outputs.append(h[:, None, None])
    return concat(xp, *outputs, axis=0), h[:, None], c[:, None]


def gru(
    xp: Any,
    x: Array,
    w: Array,
    r: Array,
    b: Array = None,
    h: Array = None,
    *,
    linear_before_reset: int = 0,
    **settings: Any,
) -> tuple[Array, ...]:
    _check_cell(x, settings, activations=("Sigmoid", "Tanh"))
    from_input, from_hidden = _gates(xp, w, r, b)
    h = _first_state(xp, x, r, h)
    outputs = []
    for step in range(x.shape[1]):
        x_update, x_reset, x_new = xp.split(from_input(x[:, step]), 3, -1)
        h_update, h_reset, h_new = xp.split(from_hidden(h), 3, -1)
        update = sigmoid(xp, x_update + h_update)
        reset = sigmoid(xp, x_reset + h_reset)
        kept = reset * h_new if linear_before_reset else xp.split(from_hidden(reset * h), 3, -1)[2]
        h = (1 - update) * xp.tanh(x_new + kept) + update * h
        outputs.append(h[:, None, None])
    return concat(xp, *outputs, axis=0), h[:, None]


def _check_cell(x: Array, settings: dict[str, Any], **own: Any) -> None:
    steps, examples = x.shape[1:3]
    check_limit(steps, MAX_REPEATS, "steps")
    usual = {"direction": "forward", "layout": 0, "sequence_lens": (steps,) * examples} | own
    for key, value in settings.items():
        if key != "hidden_size" and value != usual.get(key):
            raise ValueError(f"{key}={value} is not supported")


def _gates(xp: Any, w: Array, r: Array, b: Array) -> tuple[Callable, Callable]:
    """The two dense layers of a cell: on its input, and on its hidden state."""
    w_bias, r_bias = (None, None) if b is None else xp.split(b, 2, -1)
    return (
        lambda x: gemm(xp, x, w[:, 0], w_bias, transB=1),
        lambda h: gemm(xp, h, r[:, 0], r_bias, transB=1),
    )


def _first_state(xp: Any, x: Array, r: Array, given: Array) -> Array:
    return xp.zeros((1, x.shape[2], r.shape[-1]), x.dtype) if given is None else given[:, 0]
