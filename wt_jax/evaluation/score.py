"""How well a policy does in a simulator. All scores draw the same commands and hidden variables."""

from typing import NamedTuple

import numpy as np
from jax.tree_util import Partial

from wt_jax.evaluation.motion import mean
from wt_jax.learning.scales import Scales
from wt_jax.policy.store import Policy
from wt_jax.sim.channels import context, observe
from wt_jax.tasks.env import Env
from wt_jax.tasks.rollout import play, usable
from wt_jax.tasks.state import EnvState, Timestep
from wt_jax.tasks.task import Outcome
from wt_jax.tasks.world import World
from wt_jax.types import Array, Metrics, Model, Step, take

SETTLING_STEPS = 25  # after a reset; RMSEs leave them out
TRACE_STEPS = 250


class Scored(NamedTuple):
    score: Metrics
    trace: Metrics  # of one environment, each [steps, 2]: asked and done; NaN after a fall


class ScoredStep(NamedTuple):
    age: Array
    outcome: Outcome
    diverged: Array
    usable: Array
    outside_data: Array
    asked: Array
    done: Array


def score(world: World, model: Model, policy: Policy, scales: Scales | None = None) -> Scored:
    """With `scales`, a corrected simulator's score tells the share of steps outside the data."""
    env = world.env(policy.agent.spec, *model)
    size = world.config.score
    keep = Partial(_scored_step, scales if model.corrector else None)
    act = policy.agent.act(policy.weights)
    steps = play(env, act, world.key("score"), size.envs, size.steps, keep, "scoring")
    trace = _trace(take(steps, np.s_[:TRACE_STEPS, 0]), env.task.standards.axes)
    return Scored(_summary(steps, world.robot.layout.floating), trace)


def _scored_step(scales: Scales | None, env: Env, state: EnvState, step: Timestep) -> ScoredStep:
    outside = None
    if scales:
        obs = observe(env.robot, state.physics)
        known = context(env.robot, obs, step.command, state.physics.previous)
        outside = scales.outside(Step(obs, known, obs))
    return ScoredStep(
        age=state.age,
        outcome=step.outcome._replace(terms={}),
        diverged=step.diverged,
        usable=usable(state, step),
        outside_data=outside,
        asked=env.command_of(state),
        done=env.task.achieved(state.physics),
    )


def _summary(steps: ScoredStep, can_fall: bool) -> Metrics:
    summary = {"reward": steps.outcome.reward.mean(), "diverged": steps.diverged.sum()}
    if can_fall:
        summary["falls_per_1000"] = 1000 * steps.outcome.fallen.mean()
    settled = (steps.age >= SETTLING_STEPS) & ~steps.diverged
    for name, squares in steps.outcome.squared_errors.items():
        summary[name] = np.sqrt(mean(squares, settled))
    if steps.outside_data is not None:
        summary["outside_data"] = mean(steps.outside_data, steps.usable)
    return summary


def _trace(steps: ScoredStep, names: tuple[str, ...]) -> Metrics:
    standing = steps.age == np.arange(len(steps.age))
    pairs = np.where(standing[:, None, None], np.stack([steps.asked, steps.done], -1), np.nan)
    return {name: pairs[:, axis].round(4) for axis, name in enumerate(names)}
