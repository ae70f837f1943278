"""What learners are given: the target's transitions, a buffer of the source's, and their scales."""

from typing import Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.devices import spread
from wt_jax.sim.channels import context
from wt_jax.sim.robot import Robot
from wt_jax.types import (
    Array,
    Corrector,
    Key,
    Metrics,
    Params,
    Step,
    Transitions,
    UserError,
    f32,
    take,
)

INPUT_CLIP = 8.0  # deviations
MIN_STD = 1e-3
DRAWS = 2  # source transitions in the buffer for each of the target's
# `Dataset.source` by replay or from the policy that made the data, `Dataset.calm`, or nothing.
Source = Literal["replay", "policy", "calm", "none"]


class Scales(NamedTuple):
    """Means and deviations of the target's training data."""

    input_mean: Array  # over the observation and the context
    input_std: Array
    change_mean: Array  # over the measured channels of o' - o
    change_std: Array
    reach: Array  # the `distance` that one transition in a thousand passes
    channels: Array  # the indices of the measured channels

    def inputs(self, step: Step) -> Array:
        joined = jnp.concatenate([step.obs, step.context], -1)
        return jnp.clip((joined - self.input_mean) / self.input_std, -INPUT_CLIP, INPUT_CLIP)

    def change(self, step: Step) -> Array:
        return ((step.next_obs - step.obs)[..., self.channels] - self.change_mean) / self.change_std

    def outcome(self, step: Step) -> Array:
        """The measured channels of o', normalised."""
        return (
            step.next_obs[..., self.channels] - self.input_mean[self.channels]
        ) / self.input_std[self.channels]

    def distance(self, step: Step) -> Array:
        """How far (o, a) is from the middle of the data: the root mean square of the normalised inputs."""
        return jnp.sqrt(jnp.square(self.inputs(step)).mean(-1))

    def outside(self, step: Step) -> Array:
        return self.distance(step) > self.reach

    def replaced(self, step: Step, change: Array) -> Array:
        """The simulator's o' with `change` in the place of its normalised change."""
        return step.next_obs.at[..., self.channels].add(
            (change - self.change(step)) * self.change_std
        )

    def corrected(self, step: Step, change: Array, bound: float) -> Array:
        """As `replaced`, but by at most `bound` deviations, and fading out from the data's reach to 1.5 times it."""
        trust = jnp.clip(3 - 2 * self.distance(step) / self.reach, 0, 1)[..., None]
        return self.replaced(
            step, self.change(step) + trust * jnp.clip(change - self.change(step), -bound, bound)
        )


class Buffer(NamedTuple):
    """The source's transitions. Under replay, rows i and N + i start from the target's row i."""

    steps: Step  # [DRAWS * N]
    wrench: Array  # the components of the hidden wrench that vary, each over its deviation


class Dataset(NamedTuple):
    target: Step  # [N]
    follows: Array  # [N] whether a transition starts where the one before it ended
    scales: Scales
    source: Buffer | None = None
    calm: Array = None  # [N, D] the source's o' from the target's (o, a) with no wrench
    count: Array = None  # N, where the arrays go on past it with repeats: see `padded`

    @property
    def size(self) -> Array:
        return len(self.follows) if self.count is None else self.count

    def draw(self, key: Key, count: int) -> Array:
        return spread(jax.random.randint(key, (count,), 0, self.size))


class Learner(Protocol):
    """A corrector that is fitted to a `Dataset`. World Translation and each learned baseline is one."""

    @property
    def source(self) -> Source:
        """What it needs from the source."""

    def init(self, key: Key, data: Dataset) -> Params: ...

    def loss(self, params: Params, data: Dataset, key: Key) -> tuple[Array, Metrics]: ...

    def corrector(self, params: Params, scales: Scales) -> Corrector: ...


def padded(transitions: Transitions, data: Dataset, capacity: int) -> tuple[Transitions, Dataset]:
    """Both with their rows repeated up to `capacity`, so that data of slightly different lengths share a program."""
    count = len(data.follows)
    rows = jax.tree.map(np.asarray, (transitions, data.target, data.follows, data.calm))
    transitions, target, continues, calm = take(rows, np.arange(capacity) % count)
    return transitions, data._replace(
        target=target, follows=continues, calm=calm, count=np.int32(count)
    )


def as_steps(robot: Robot, data: Transitions) -> Step:
    return Step(data.obs, context(robot, data.obs, data.command, data.previous), data.next_obs)


def follows(data: Transitions) -> Array:
    return np.r_[False, (np.diff(data.recording) == 0) & (np.diff(data.step) == 1)]


def fit_scales(steps: Step, measured: Array) -> Scales:
    """A channel counts as measured if it is so in every transition."""
    channels = np.flatnonzero(np.all(measured, 0))
    inputs = np.concatenate([steps.obs, steps.context], -1, dtype=np.float64)
    change = np.asarray(steps.next_obs - steps.obs, np.float64)[:, channels]
    # An input that never varied says nothing, and must not explode when it differs in use.
    input_std = np.where(inputs.std(0) < 1e-6, 1e6, np.maximum(inputs.std(0), MIN_STD))
    distance = np.sqrt(
        np.square(np.clip((inputs - inputs.mean(0)) / input_std, -INPUT_CLIP, INPUT_CLIP)).mean(-1)
    )
    change_std, reach = np.maximum(change.std(0), 1e-5), max(np.quantile(distance, 0.999), 1.0)
    scales = Scales(
        f32(inputs.mean(0)),
        f32(input_std),
        f32(change.mean(0)),
        f32(change_std),
        f32(reach),
        channels,
    )
    return jax.device_put(scales)


def hold_out(data: Transitions, share: float, seed: int) -> Array:
    """[N] which transitions to hold out: whole recordings, or the end of a lone one."""
    names, count = np.unique(data.recording), len(data.step)
    if count < 20:
        raise UserError(f"There are only {count} usable transitions. Record for longer.")
    if len(names) == 1:
        return np.arange(count) >= count - max(2, round(share * count))
    chosen = int(np.clip(round(share * len(names)), 1, len(names) - 1))
    return np.isin(data.recording, np.random.default_rng(seed).permutation(names)[:chosen])


def windows(data: Transitions, length: int, count: int) -> Array:
    """[length, at most count] the rows of unbroken stretches, spread evenly over the data."""
    breaks = np.cumsum(~follows(data))
    starts = np.flatnonzero(breaks[: max(len(breaks) - length + 1, 0)] == breaks[length - 1 :])
    chosen = starts[np.linspace(0, len(starts) - 1, min(count, len(starts))).astype(int)]
    return chosen + np.arange(length)[:, None]
