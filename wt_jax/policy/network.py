"""A graph with its arrays, and the check that a file acts as it does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wt_jax.policy.graph.operators import apply
from wt_jax.policy.graph.shaping import concat
from wt_jax.policy.perceptron import as_graph
from wt_jax.types import Actor, Array, Graph, Tensor, UserError, f32

READ_TOLERANCE = 1e-4
OUTLIER = 12.0  # deviations, which is beyond the usual clips

# One step of one robot: (the policy's state, its input) to (the action, the next state). Each is
# one flat row.
Runtime = Callable[[Array, Array], tuple[Array, Array]]


class Network(NamedTuple):
    graph: Graph
    arrays: dict[str, Array]

    @classmethod
    def of(cls, actor: Actor) -> "Network":
        graph = actor.spec.graph
        return cls(*as_graph(actor)) if graph is None else cls(graph, actor.arrays)

    def step(self, state: Array, inputs: Array, xp: Any = np) -> tuple[Array, Array]:
        """[..., state] and [..., inputs] to the actions and the next state."""
        graph = self.graph
        batch = inputs.shape[:-1]
        values = {name: array[None] for name, array in self.arrays.items()}
        values |= unpacked(graph.inputs, inputs) | unpacked(graph.states, state)
        for node in graph.nodes:
            operands = [values[name] if name else None for name in node.inputs]
            values.update(zip(node.outputs, apply(node, xp, operands), strict=False))
        actions = values[graph.action.name].reshape(*batch, graph.action.size)
        if not graph.states:
            return actions, state
        parts = [values[name].reshape(len(values[name]), -1) for name in graph.next_states]
        none = actions.reshape(-1, graph.action.size)[:, :0]  # gives a constant the batch's size
        return actions, concat(xp, none, *parts, axis=0).reshape(state.shape)

    def run(self, inputs: Array, dtype: type = np.float32) -> Array:
        """The actions of episodes [..., steps, inputs], from a state of zeros."""
        inputs = np.asarray(inputs, dtype)
        state: Array = np.zeros((*inputs.shape[:-2], self.graph.state_size), dtype)
        if not self.graph.states:
            return self.step(state, inputs)[0]
        actions = []
        for rows in np.moveaxis(inputs, -2, 0):
            action, state = self.step(state, rows)
            actions.append(action)
        return np.stack(actions, -2)

    def runtime(self, state: Array, row: Array) -> tuple[Array, Array]:
        return self.step(f32(state), f32(row))

    def plausible_inputs(self) -> Array:
        """Rows spread as a normaliser of the whole input expects. Every eighth has an outlier."""
        size = sum(entry.size for entry in self.graph.inputs)
        random = np.random.default_rng(0)
        seen = random.normal(size=(128, size))
        seen[np.arange(0, 128, 8), random.integers(size, size=16)] = np.tile([1, -1], 8) * OUTLIER
        return f32(self._normaliser("Sub", size, 0.0) + self._normaliser("Div", size, 1.0) * seen)

    def check(self, runtime: Runtime, path: Path) -> None:
        """Refuses a graph that does not act as the file which it was taken from."""
        with np.errstate(all="ignore"):  # what is not finite differs
            inputs = self.plausible_inputs()
            expected = self.run(inputs, np.float64)
            compare(runtime, self.graph.state_size, path, inputs, expected, READ_TOLERANCE)

    def _normaliser(self, op: str, size: int, otherwise: float) -> Array:
        operands = (self.arrays.get(node.inputs[-1]) for node in self.graph.nodes if node.op == op)
        return next((x.ravel() for x in operands if x is not None and x.size == size), otherwise)


def unpacked(tensors: tuple[Tensor, ...], rows: Array) -> dict[str, Array]:
    """Rows [..., all their numbers] as each tensor, with one batch axis."""
    values = {}
    start = 0
    for tensor in tensors:
        values[tensor.name] = rows[..., start : start + tensor.size].reshape(-1, *tensor.shape)
        start += tensor.size
    return values


def packed(values: list[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.float32), *map(np.ravel, values)])


def run_episode(runtime: Runtime, state_size: int, inputs: Array) -> Array:
    state = np.zeros(state_size, np.float32)
    actions = []
    for row in inputs:
        action, state = runtime(state, row)
        actions.append(action)
    return np.array(actions)


def compare(
    runtime: Runtime, state_size: int, path: Path, inputs: Array, expected: Array, tolerance: float
) -> float:
    """The largest error in an episode. The tolerance is relative in a row with actions beyond 1."""
    try:
        actions = run_episode(runtime, state_size, inputs).reshape(expected.shape)
    except Exception as failure:  # the runtimes' errors share no base
        raise UserError(f"Cannot run {path}: {brief(failure)}. Export it again.") from failure
    error = np.abs(actions - expected)
    size = np.maximum(np.abs(expected).max(-1, keepdims=True), 1)
    if not (np.isfinite(error).all() and np.all(error <= tolerance * size)):
        raise UserError(
            f"The actions of {path.name} differ from the policy's by {error.max():.2g}, more "
            f"than {tolerance:g}. Check that its weights are finite and of ordinary size, and that "
            "it draws no random numbers."
        )
    return float(error.max())


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
