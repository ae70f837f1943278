"""Two sets of transitions from any simulator, checked and made into a `Dataset`.

That simulator cannot be stepped here. So a replay is imitated: the source's mean change at the
target's (o, a), plus the surprise of a source transition nearby: what its hidden variables added.
The residual part learns from the one whose surprise is most like the target's, as in a bounce off
the same wall.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.config.schema import FitConfig
from wt_jax.learning.dataset import DRAWS, Buffer, Dataset
from wt_jax.learning.layers import regress
from wt_jax.learning.scales import Scales, fit_scales
from wt_jax.rows import map_rows
from wt_jax.types import Array, Key, Step, UserError, f32, take

NAMES = ("obs", "action", "next_obs")
FEWEST = 250  # transitions in a set
NEIGHBOURS = FEWEST  # enough to hold a rare event
RARE = 3.0  # mean surprises, for each of which a transition is shown once more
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
    expected = _expected(
        key, fit, source, jax.tree.map(lambda *parts: np.vstack(parts), source, target)
    )
    surprise = (source.next_obs - expected[:-count]) / scales.change_std
    target_surprise = (target.next_obs - _expected(key, fit, target, target)) / scales.change_std
    searched = np.random.default_rng(0).permutation(len(source.obs))[:MOST_SEARCHED]
    known = (scales, take(source, searched), surprise[searched])
    nearest, likest = map_rows(_surprises_nearby, known, target, target_surprise)
    draws = expected[-count:] + nearest.swapaxes(0, 1) * scales.change_std
    matched = expected[-count:] + likest * scales.change_std
    scales = scales.spanning(target, draws[0])
    if not replay:
        own = take(source, np.random.default_rng(0).choice(len(source.obs), DRAWS * count))
        return _dataset(target, own, matched, scales)

    # A repeat shows the rare event in both domains, so neither seems to have more of them.
    rows = _with_rare_repeated(likest)
    is_repeat = np.diff(rows, prepend=-1)[:, None] == 0
    outcomes = np.vstack(np.where(is_repeat, matched[rows], draws[:, rows]))
    replays = take(target, np.tile(rows, DRAWS))._replace(next_obs=outcomes)
    return _dataset(take(target, rows), replays, matched[rows], scales)


def _dataset(target: Step, source: Step, matched: Array, scales: Scales) -> Dataset:
    no_wrench = np.zeros((len(source.obs), 0), np.float32)
    return Dataset(target, np.zeros(len(matched), bool), scales, Buffer(source, no_wrench), matched)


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


def _expected(key: Key, fit: FitConfig, known: Step, asked: Step) -> Array:
    """The next observation that is usual in `known`, from each (o, a) of `asked`."""
    x, query = (np.hstack([own.obs, own.context]) for own in (known, asked))
    change = regress(key, x, known.next_obs - known.obs, query, fit.steps, fit.width)
    return asked.obs + np.asarray(change)


def _surprises_nearby(
    scales: Scales, source: Step, surprise: Array, target: Step, target_surprise: Array
) -> tuple[Array, Array]:
    """The source's, near each of the target's transitions: the `DRAWS` nearest, and the likest."""
    known = scales.inputs(source)
    closeness = 2 * scales.inputs(target) @ known.T - (known**2).sum(-1)
    nearby = surprise[jax.lax.top_k(closeness, NEIGHBOURS)[1]]
    likest = jnp.square(nearby - target_surprise[:, None]).sum(-1).argmin(1)
    return nearby[:, :DRAWS], nearby[jnp.arange(len(nearby)), likest]


def _with_rare_repeated(surprise: Array) -> Array:
    size = np.linalg.norm(surprise, axis=-1) + 1e-9
    return np.repeat(np.arange(len(size)), 1 + (size // (RARE * size.mean())).astype(int))
