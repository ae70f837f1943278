"""The target data's means and deviations, in which every learner sees inputs and changes."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax.types import Array, Step, f32

INPUT_CLIP = 8.0  # deviations
MIN_STD = 1e-3
WIDEST = 0.999  # the quantile of the gap that a correction may reach


@struct.dataclass
class Scales:
    input_mean: Array  # over the observation and the context
    input_std: Array
    change_mean: Array  # over the measured channels of o' - o
    change_std: Array
    reach: Array  # the `distance` that one transition in a thousand passes
    measured: tuple[int, ...] = struct.field(pytree_node=False)
    # By channel, in deviations of the change: the gap's usual size if over one, and its widest.
    gap_unit: Array = 1.0
    widest_gap: Array = 0.0

    @property
    def channels(self) -> Array:
        """The indices of the measured channels."""
        return np.array(self.measured)

    def inputs(self, step: Step) -> Array:
        joined = jnp.concatenate([step.obs, step.context], -1)
        return jnp.clip((joined - self.input_mean) / self.input_std, -INPUT_CLIP, INPUT_CLIP)

    def change(self, step: Step) -> Array:
        return (self._select(step.next_obs - step.obs) - self.change_mean) / self.change_std

    def outcome(self, step: Step) -> Array:
        """The measured channels of o', normalised."""
        centred = self._select(step.next_obs) - self._select(self.input_mean)
        return centred / self._select(self.input_std)

    def distance(self, step: Step) -> Array:
        """From (o, a) to the middle of the data: the root mean square of the normalised inputs."""
        return jnp.sqrt(jnp.square(self.inputs(step)).mean(-1))

    def outside(self, step: Step) -> Array:
        return self.distance(step) > self.reach

    def replaced(self, step: Step, change: Array) -> Array:
        """The simulator's o' with `change` in the place of its normalised change."""
        shift = (change - self.change(step)) * self.change_std
        next_obs = jnp.asarray(step.next_obs)
        if self._leading:  # padding is far cheaper than a scatter
            rest = next_obs.shape[-1] - len(self.measured)
            return next_obs + jnp.pad(shift, [(0, 0)] * (shift.ndim - 1) + [(0, rest)])
        return next_obs.at[..., self.channels].add(shift)

    def corrected(self, step: Step, change: Array, bound: Array) -> Array:
        """As `replaced`, but fading out from `reach` to 1.5 times it.

        The correction is at most `bound` deviations, or as wide as the gap where that is wider.
        """
        bound = jnp.maximum(bound, self.widest_gap)
        trust = jnp.clip(3 - 2 * self.distance(step) / self.reach, 0, 1)[..., None]
        simulated = self.change(step)
        return self.replaced(step, simulated + trust * jnp.clip(change - simulated, -bound, bound))

    def spanning(self, real: Step, simulated: Array) -> "Scales":
        """With the size of the gap between `real` and the simulator's next observations."""
        gap = np.abs(real.next_obs - simulated)[:, self.channels] / self.change_std
        return dataclasses.replace(
            self,
            gap_unit=f32(np.maximum(np.sqrt(np.square(gap).mean(0)), 1)),
            widest_gap=f32(np.quantile(gap, WIDEST, axis=0)),
        )

    def borrowing(self, channels: Array, lenders: Array) -> "Scales":
        """With the median deviations of `lenders` for `channels`, both of the observation."""
        input_std = self.input_std.copy()
        input_std[channels] = np.median(input_std[lenders])
        change_std = self.change_std.copy()
        if (measured := np.isin(self.channels, lenders)).any():
            change_std[np.isin(self.channels, channels)] = np.median(change_std[measured])
        return dataclasses.replace(self, input_std=input_std, change_std=change_std)

    @property
    def _leading(self) -> bool:
        return self.measured == tuple(range(len(self.measured)))

    def _select(self, values: Array) -> Array:
        return values[..., : len(self.measured)] if self._leading else values[..., self.channels]


def fit_scales(steps: Step, measured: Array) -> Scales:
    """A channel counts as measured if it is so in every transition."""
    channels = np.flatnonzero(np.all(measured, 0))
    inputs = np.concatenate([steps.obs, steps.context], -1, dtype=np.float64)
    change = np.asarray(steps.next_obs - steps.obs, np.float64)[:, channels]
    # An input that never varied says nothing, and must not explode when it differs in use.
    input_std = np.where(inputs.std(0) < 1e-6, 1e6, np.maximum(inputs.std(0), MIN_STD))
    normalised = np.clip((inputs - inputs.mean(0)) / input_std, -INPUT_CLIP, INPUT_CLIP)
    distance = np.sqrt(np.square(normalised).mean(-1))
    return Scales(
        input_mean=f32(inputs.mean(0)),
        input_std=f32(input_std),
        change_mean=f32(change.mean(0)),
        change_std=f32(np.maximum(change.std(0), 1e-5)),
        reach=f32(max(np.quantile(distance, 0.999), 1.0)),
        measured=tuple(channels.tolist()),
    )
