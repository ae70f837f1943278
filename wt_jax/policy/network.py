"""A multilayer perceptron as plain arrays, and the check that a file acts as one does."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wt_jax.types import Activation, Actor, Array, Squash, UserError

MAX_FILE_BYTES = 100_000_000  # also once unpacked
MAX_WEIGHTS = 10_000_000
MAX_WIDTH = 20_000  # of the input, and of each layer
MAX_NODES = 1000
READ_TOLERANCE = 1e-4
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772

Runtime = Callable[[Array], Array]  # one row of inputs to one row of actions
Layers = tuple[tuple[Array, Array], ...]  # (kernel [in, out], bias [out])


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


FUNCTIONS: dict[Activation, Callable[[Array], Array]] = {
    "elu": _elu,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "selu": lambda x: SELU_SCALE * _elu(x, SELU_ALPHA),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
}


class Network(NamedTuple):
    """clip((x - mean) / std), dense layers with `activation` between them, then `squash`."""

    mean: Array
    std: Array
    clip: float | None
    layers: Layers
    activation: Activation
    squash: Squash | None = None

    @classmethod
    def of(cls, actor: Actor) -> "Network":
        spec = actor.spec
        return cls(
            actor.mean, actor.std, spec.input_clip, actor.layers, spec.activation, spec.squash
        )

    def run(self, inputs: Array) -> Array:
        x = (np.asarray(inputs, self.mean.dtype) - self.mean) / self.std
        if self.clip is not None:
            x = np.clip(x, -self.clip, self.clip)
        for kernel, bias in self.layers[:-1]:
            x = FUNCTIONS[self.activation](x @ kernel + bias)
        kernel, bias = self.layers[-1]
        x = x @ kernel + bias
        return x if self.squash is None else self.squash(x, np)

    def plausible_inputs(self) -> Array:
        """Rows spread as the normaliser expects. In every eighth, one input is beyond the clip."""
        random = np.random.default_rng(0)
        seen = random.normal(size=(128, len(self.mean)))
        if self.clip is not None:
            columns = random.integers(len(self.mean), size=16)
            seen[np.arange(0, 128, 8), columns] = np.tile([1.5, -1.5], 8) * self.clip
        return np.float32(self.mean + self.std * seen)

    def check(self, runtime: Runtime, path: Path) -> None:
        """Refuses layers that do not act as the file which they were taken from."""
        with np.errstate(all="ignore"):  # what is not finite differs
            inputs = self.plausible_inputs()
            expected = self._replace(mean=np.float64(self.mean)).run(inputs)
            compare(runtime, path, inputs, expected, READ_TOLERANCE)


def compare(
    runtime: Runtime, path: Path, inputs: Array, expected: Array, tolerance: float
) -> float:
    """The largest error. The tolerance is relative in a row with actions beyond 1."""
    try:
        actions = np.array([runtime(row) for row in inputs]).reshape(expected.shape)
    except Exception as failure:  # the runtimes' errors share no base
        raise UserError(f"Cannot run {path}: {brief(failure)}. Export it again.") from failure
    error = np.abs(actions - expected)
    size = np.maximum(np.abs(expected).max(-1, keepdims=True), 1)
    if not (np.isfinite(error).all() and np.all(error <= tolerance * size)):
        raise UserError(
            f"The actions of {path.name} differ from the policy's by {error.max():.2g}, more "
            f"than {tolerance:g}. Check that its weights are finite and of ordinary size."
        )
    return float(error.max())


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, over the limit of {limit:,}")


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
