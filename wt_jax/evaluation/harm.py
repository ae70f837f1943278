"""The share of a correction that does no harm: on held-out data, it is no worse than none."""

from collections.abc import Callable, Iterator

import numpy as np

from wt_jax.data.splits import follows
from wt_jax.evaluation.findings import HORIZON, ROWS
from wt_jax.evaluation.prediction import PredictionErrors, teacher_forced
from wt_jax.learning.collect import Replay, fill
from wt_jax.learning.dataset import DRAWS
from wt_jax.learning.scores import score_draws, stretches_under
from wt_jax.learning.target import TargetData
from wt_jax.tasks.world import World
from wt_jax.types import Corrector, Domain, Model, take

SHARES = (1.0, 0.5, 0.25)
# In the energy score. Unknown hidden variables make up most of each error, and can hide harm.
LEAST_GAIN = 0.03


def harmless_share(
    world: World, data: TargetData, domain: Domain, corrector_at: Callable[[float], Corrector]
) -> float:
    """The largest of `SHARES` that improves on the simulator of `domain`, or else 0.

    It must lower the energy score, and raise neither the MSE of one step nor that of many. A
    corrector could lower the first by amplifying hidden variables, and the rest by erasing them.
    """
    errors = PredictionErrors(world, data.scales)
    cases = data.held_out
    rows = take(cases.data, np.arange(ROWS) % len(cases.wrench))
    replay = Replay(world.robot, world.dynamics(domain), world.config.hidden)
    replays = fill(replay, rows, ROWS, world.key("harm")).steps
    real = data.scales.change(take(replays, slice(ROWS))._replace(next_obs=rows.next_obs))
    stretches = stretches_under(world.config.hidden, ROWS)

    def measures(share: float) -> Iterator[float]:
        model = Model(domain, corrector_at(share))
        corrected = teacher_forced(corrector_at(share), replays, np.tile(follows(rows), DRAWS))
        draws = data.scales.change(replays._replace(next_obs=corrected))
        yield float(score_draws(draws.reshape(DRAWS, *real.shape), real, stretches))
        yield errors.mse(errors.one_step(model, cases))
        if horizons := errors.horizons(model, cases, HORIZON):
            yield float(horizons.mse.mean())

    energy, *mses = measures(0.0)
    limits = [(1 - LEAST_GAIN) * energy, *mses]
    for share in SHARES:
        if all(own <= limit for own, limit in zip(measures(share), limits, strict=True)):
            return share
    return 0.0
