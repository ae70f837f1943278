"""Between two rounds of fine-tuning: a short trial of the policy as it would be deployed."""

import dataclasses
import functools

import numpy as np

from wt_jax.evaluation.changes import Change, changes
from wt_jax.evaluation.improvement import cost
from wt_jax.evaluation.trials import Trials, run_trials
from wt_jax.policy.agent import Weights
from wt_jax.policy.store import Policy
from wt_jax.ppo.fine_tuning import DISTANCE, Standing
from wt_jax.tasks.standards import FALLS
from wt_jax.tasks.world import World
from wt_jax.types import Array, Model

AIM = 0.5  # the share of its margin at which a loss is held
LAST_AIM = 0.9  # the same, by the pull toward the original, which lessens every loss
RESPONSE = 0.8  # of a multiplier's logarithm, to a loss that is a margin above that
LEAST_MULTIPLIER = 1 / 8
MOST_MULTIPLIER = 16.0
LEAST_PROGRESS = 0.01  # in `improvement.cost`
PATIENCE = 5  # rounds without any and within the margins, after which the gain has stopped


@dataclasses.dataclass(frozen=True)
class Reviewer:
    world: World
    original: Policy
    model: Model

    def __call__(self, weights: Weights, standing: Standing) -> Standing | None:
        """None once the gain has stopped."""
        found = changes(self._before, self._trials(weights))
        multipliers = {
            name: _followed(multiplier, name, found[1:])
            for name, multiplier in standing.multipliers.items()
        }
        now = np.float32(cost(found))
        if now < standing.least_cost - LEAST_PROGRESS:
            return Standing(multipliers, weights.params.policy, now, np.int32(0))
        is_settled = all(loss.beyond_chance <= loss.margin for loss in found[1:])
        stale = standing.stale_rounds + is_settled
        return (
            standing._replace(multipliers=multipliers, stale_rounds=stale)
            if stale < PATIENCE
            else None
        )

    @functools.cached_property
    def _before(self) -> Trials:
        return self._trials(self.original.weights)

    def _trials(self, weights: Weights) -> Trials:
        policy = self.original._replace(weights=weights)
        runs = self.world.config.robust.trial_runs
        return run_trials(self.world, policy, self.model, "review", runs)


def _followed(multiplier: Array, kind: str, losses: list[Change]) -> Array:
    """It grows while a loss of its kind is above the aim, and shrinks while there is room."""
    aim = LAST_AIM if kind == DISTANCE else AIM
    worst = max(_shares_of_margins(kind, losses), default=aim)
    factor = np.exp(RESPONSE * np.clip(worst - aim, -1.0, 1.0))
    least = 1.0 if kind == FALLS else LEAST_MULTIPLIER
    return np.float32(np.clip(multiplier * factor, least, MOST_MULTIPLIER))


def _shares_of_margins(kind: str, losses: list[Change]) -> list[float]:
    """Falls are so noisy that the verdict is convinced only by fewer than the original's."""
    if kind == FALLS:
        return [loss.high / loss.margin for loss in losses if loss.name == FALLS]
    own = [loss for loss in losses if kind in (DISTANCE, loss.name)]
    return [loss.beyond_chance / loss.margin for loss in own]
