"""Two sets of transitions from any simulator, checked and made into a `Dataset`.

That simulator cannot be stepped here. So a replay is imitated: the source's mean change at the
target's (o, a), plus what the hidden variables added in a source transition nearby.
"""

from collections.abc import Sequence

import jax
import numpy as np

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import DRAWS, Buffer, Dataset
from wt_jax.learning.layers import regress
from wt_jax.learning.scales import Scales, fit_scales
from wt_jax.rows import map_rows
from wt_jax.types import Array, Key, Step, UserError, f32, take

NAMES = ("obs", "action", "next_obs")
FEWEST = 250  # transitions in a set
NEIGHBOURS = 9  # whose median stands for a step that nothing disturbed
MOST_SEARCHED = 40_000


def checked_steps(name: str, arrays: Sequence[Array]) -> Step:
    """`(obs, action, next_obs)` as float32 [N, size]. With no action, it may be None."""
    if not isinstance(arrays, tuple | list) or len(arrays) != len(NAMES):
        raise UserError(f"The {name} must be three arrays: (obs, action, next_obs).")
    obs = _checked(f"{name}'s obs", arrays[0])
    action = obs[:, :0] if arrays[1] is None else _checked(f"{name}'s action", arrays[1])
    next_obs = _checked(f"{name}'s next_obs", arrays[2])
    if next_obs.shape != obs.shape or len(action) != len(obs) or not obs.shape[1]:
        raise UserError(
            f"The {name}'s shapes are {obs.shape}, {action.shape} and {next_obs.shape}. "
            "They must be [N, D], [N, A] and [N, D]."
        )
    if len(obs) < FEWEST:
        raise UserError(f"The {name} has {len(obs)} transitions, and it takes {FEWEST} or more.")
    return Step(obs, action, next_obs)


def as_dataset(source: Step, target: Step, key: Key, fit: FitConfig, replay: bool) -> Dataset:
    """Without `replay`, the source's own transitions take the place of the imitated ones."""
    for name, own, other in zip(NAMES, source, target, strict=True):
        if own.shape[1] != other.shape[1]:
            raise UserError(
                f"The source's {name} has {own.shape[1]} columns and the target's "
                f"{other.shape[1]}. Both need the same, in the same order."
            )
    count = len(target.obs)
    scales = fit_scales(target, np.ones(target.obs.shape, bool))
    inputs = [np.hstack([own.obs, own.context]) for own in (source, target)]
    change = source.next_obs - source.obs
    means = np.asarray(regress(key, inputs[0], change, np.vstack(inputs), fit.steps, fit.width))
    surprise = change - means[:-count]
    replayed = target.obs + means[-count:] + surprise[_neighbours(scales, source, target)]
    draws = take(target, np.arange(DRAWS * count) % count)._replace(
        next_obs=np.vstack(replayed[:DRAWS])
    )
    if not replay:
        draws = take(source, np.random.default_rng(0).choice(len(source.obs), DRAWS * count))
    return Dataset(
        target=target,
        follows=np.zeros(count, bool),
        scales=scales.spanning(target, replayed[0]),
        source=Buffer(draws, np.zeros((DRAWS * count, 0), np.float32)),
        undisturbed_next_obs=np.median(replayed, 0),
    )


def _checked(name: str, values: Array) -> Array:
    try:
        with np.errstate(over="ignore"):
            array = f32(np.asarray(values).astype(np.float64, casting="safe"))
    except (TypeError, ValueError) as error:
        raise UserError(f"The {name} is not an array of real numbers.") from error
    if array.ndim != 2:
        raise UserError(f"The {name} has the shape {array.shape}. Give it one row a transition.")
    for row, column in np.argwhere(~np.isfinite(array))[:1]:
        raise UserError(
            f"The {name} is {array[row, column]} in row {row}, column {column}. "
            "Leave such transitions out."
        )
    return array


def _neighbours(scales: Scales, source: Step, target: Step) -> Array:
    """[NEIGHBOURS, N] the source's rows whose (o, a) are nearest to each of the target's."""
    rows = np.random.default_rng(0).permutation(len(source.obs))[:MOST_SEARCHED]
    return rows[map_rows(_nearest, (scales, take(source, rows)), target).T]


def _nearest(scales: Scales, source: Step, target: Step) -> Array:
    known = scales.inputs(source)
    return jax.lax.top_k(2 * scales.inputs(target) @ known.T - (known**2).sum(-1), NEIGHBOURS)[1]
