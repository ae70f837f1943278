"""What the held-out recordings show of a simulator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wt_jax.compiling import program
from wt_jax.evaluation.match import Match, match
from wt_jax.evaluation.prediction import PredictionErrors
from wt_jax.learning.replay import logged_cases, simulate
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.sim.domain import draw_wrenches
from wt_jax.tasks.world import World
from wt_jax.training.trainer import Fitted
from wt_jax.translation.health import Health, examine
from wt_jax.translation.model import Translator
from wt_jax.types import Model, Params, Step, take

HORIZON = 10
ROWS = 4096  # held-out transitions are cut or repeated to this count, which is then compiled in


class Findings(NamedTuple):
    one_step: float  # MSE
    many_steps: float | None  # over `HORIZON`; None if no held-out window is that long
    closed_loop: Match
    uncorrected: float | None = None  # the one-step MSE without the corrector, where there is one
    persistent: float = 0.0  # that which any model removes, since hidden variables linger
    health: Health | None = None  # of a translator
    share: float = 1.0  # of the learned correction, which is applied


def find(world: World, data: TargetData, policies: Sequence[Policy], fitted: Fitted) -> Findings:
    errors = PredictionErrors(world, data.scales)
    model = fitted.model
    horizons = errors.horizons(model, data.held_out, HORIZON)

    def one_step(model: Model) -> float:
        return errors.mse(errors.one_step(model, data.held_out))

    # The same states twice: undisturbed, and with hidden variables of the source's own.
    cases = take(data.held_out, np.arange(ROWS) % len(data.held_out.wrench))
    shaken = logged_cases(world.robot, cases.data, world.key("other spots"))
    wrench = program(draw_wrenches, static=(2,))(world.config.hidden, world.key("wrench"), ROWS)
    undisturbed = simulate(world, model.domain, cases)
    source = simulate(world, model.domain, shaken._replace(wrench=wrench))
    hidden_effect = errors.mse_between(source.next_obs, undisturbed.next_obs)
    target = undisturbed._replace(next_obs=cases.data.next_obs)
    is_translator = isinstance(fitted.learner, Translator)
    return Findings(
        one_step=one_step(model),
        many_steps=horizons and float(horizons.mse.mean()),
        closed_loop=match(world, data, policies, model),
        uncorrected=model.corrector and one_step(Model(model.domain)),
        persistent=world.config.hidden.wrench_correlation**2 * hidden_effect,
        health=health_of(fitted, data.scales, source, target) if is_translator else None,
        share=fitted.share,
    )


def health_of(fitted: Fitted, scales: Scales, source: Step, target: Step) -> Health:
    return program(_examine)(fitted.learner, fitted.params, scales, source, target)


def _examine(
    translator: Translator, params: Params, scales: Scales, source: Step, target: Step
) -> Health:
    networks = translator.bind(params, scales)
    return examine(networks, scales, source, target, translator.stretches.correlation)
