"""The share of a correction that is applied: as much as helps on rows that trained no network.

Where nothing is left to learn, a network fits noise, and its shares fall to zero.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from wt_jax.learning.scores import Stretches, score_draws
from wt_jax.types import Array, Key, Params

SPEED = 8.0  # how much faster the gate moves than weights do, so that it keeps up
TOLL = 0.007  # the share of the score that a whole part must gain, to be let through
FIRST_NOISE = 0.1


def with_gate(params: Params, channels: int, sizes: Sequence[int]) -> Params:
    """`params` with an open gate. Each part of the correction has `sizes` shares: 1 or all."""
    gate = {
        "shares": {f"part{i}": jnp.ones(size) / SPEED for i, size in enumerate(sizes)},
        "noise": jnp.full((2, channels), FIRST_NOISE / SPEED),
    }
    return params | {"gate": gate}


def open_shares(params: Params) -> list[Array]:
    """The noise in `gate_loss` takes about half of the credit of a part that has one share."""
    return [jnp.clip(share * (2 if share.size == 1 else 1), 0, 1) for share in _shares(params)]


def apply_gate(params: Params, corrections: Array) -> Array:
    """[parts, ..., C] to their sum [..., C]. Weights that have no gate let everything through."""
    return _weighted(open_shares(params), corrections) if "gate" in params else corrections.sum(0)


def gate_loss(
    params: Params,
    corrections: Array,
    simulated: Array,
    real: Array,
    stretches: Stretches,
    key: Key,
) -> Array:
    """Moves the gate alone. `corrections` are [parts, 1 or 2 draws, B, C], on the checking rows.

    Noise stands in for what no model explains. Without it, a part would be let through for
    amplifying the hidden variables until they scatter as much as the target does.
    """
    corrections = jax.lax.stop_gradient(corrections)
    shares = _shares(params)  # unclipped, so that a closed gate can open again
    steady, growing = SPEED * params["gate"]["noise"]
    size = jnp.sqrt(jnp.square(corrections[-1]).mean((0, -1)))[:, None]
    noise = (steady + growing * size) * jax.random.normal(key, (2, *real.shape))
    score = score_draws(simulated + _weighted(shares, corrections) + noise, real, stretches)
    opening = sum(jnp.abs(share).mean() for share in shares)
    return score + TOLL * jax.lax.stop_gradient(score) * opening


def _shares(params: Params) -> list[Array]:
    return [SPEED * share for share in jax.tree.leaves(params["gate"]["shares"])]


def _weighted(shares: list[Array], corrections: Array) -> Array:
    return sum(share * part for share, part in zip(shares, corrections, strict=True))
