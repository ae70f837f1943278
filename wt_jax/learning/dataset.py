"""What a learner is, and what it is given: the target's transitions, and the source's."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from wt_jax.devices import spread
from wt_jax.learning.scales import Scales
from wt_jax.sim.channels import context
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Corrector, Key, Metrics, Params, Step, Transitions, f32, take

DRAWS = 2  # source transitions in the buffer for each of the target's
# What a learner needs of the source: `Dataset.source` by replay, or from the policy that made the
# data; `Dataset.undisturbed_next_obs`, which is called calm; or nothing.
Need = Literal["replay", "policy", "calm", "none"]


class Buffer(NamedTuple):
    """The source's transitions. Under replay, rows i and N + i start from the target's row i."""

    steps: Step  # [DRAWS * N]
    wrench: Array  # the components of the hidden wrench that vary, each over its deviation


class Dataset(NamedTuple):
    target: Step  # [N]
    follows: Array  # [N] whether a transition starts where the one before it ended
    scales: Scales
    source: Buffer | None = None
    undisturbed_next_obs: Array = None  # [N, D] the source's from the target's (o, a): no wrench
    length: Array = None  # N, where the arrays go on past it with repeats

    @property
    def size(self) -> Array:
        return len(self.follows) if self.length is None else self.length

    def draw(self, key: Key, count: int) -> Array:
        return spread(jax.random.randint(key, (count,), 0, self.size))

    def draw_stretches(self, key: Key, count: int, length: int) -> Array:
        """`count` rows, in runs of `length`."""
        starts = self.draw(key, count // length)
        return (starts[:, None] + jnp.arange(length)).ravel() % self.size

    def drawn(self, rows: Array) -> Buffer:
        """[DRAWS, rows] of the source's transitions."""
        assert self.source
        return take(self.source, jnp.stack([rows, rows + self.size]))

    def undisturbed(self, rows: Array) -> Step:
        """The source's steps from those of the target's rows, with no wrench."""
        return take(self.target, rows)._replace(next_obs=self.undisturbed_next_obs[rows])


class Learner(Protocol):
    """A corrector that is fitted to a `Dataset`, as World Translation and each baseline is."""

    @property
    def source(self) -> Need: ...

    def init(self, key: Key, data: Dataset) -> Params: ...

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]: ...

    def corrector(self, params: Params, scales: Scales) -> Corrector: ...


def as_pytree(learner: Learner) -> Learner:
    """A learner that is no pytree is compiled in whole."""
    return _Opaque(learner) if jax.tree_util.all_leaves([learner]) else learner


def corrector_of(learner: Learner, params: Params, scales: Scales, share: float = 1.0) -> Corrector:
    """That `share` of its correction. The weights are leaves, so others need no other program."""
    memory_size = learner.corrector(params, scales).memory_size
    return Corrector(Partial(_apply, as_pytree(learner), params, scales, f32(share)), memory_size)


def one_of(correctors: Sequence[Corrector], index: int | None) -> Corrector | None:
    """The corrector `index`, or none. The choice is data, so one program serves for every one."""
    if not correctors:
        return None
    branch = np.int32(len(correctors) if index is None else index)
    memory_size = max(corrector.memory_size for corrector in correctors)
    return Corrector(Partial(_apply_one, tuple(correctors), branch), memory_size)


def as_steps(robot: Robot, data: Transitions) -> Step:
    return Step(data.obs, context(robot, data.obs, data.command, data.previous), data.next_obs)


def _apply(
    learner: Learner, params: Params, scales: Scales, share: Array, memory: Array, step: Step
) -> tuple[Array, Array]:
    memory, corrected = learner.corrector(params, scales).apply(memory, step)
    return memory, step.next_obs + share * (corrected - step.next_obs)


def _apply_one(
    correctors: tuple[Corrector, ...], branch: Array, memory: Array, step: Step
) -> tuple[Array, Array]:
    def apply(corrector: Corrector) -> tuple[Array, Array]:
        own, spare = jnp.split(memory, [corrector.memory_size], -1)
        own, next_obs = corrector.apply(own, step)
        return jnp.concatenate([own, spare], -1), next_obs

    branches = [functools.partial(apply, corrector) for corrector in correctors]
    return jax.lax.switch(branch, [*branches, lambda: (memory, step.next_obs)])


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class _Opaque:
    learner: Learner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.learner, name)
