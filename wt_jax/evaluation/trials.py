"""The trials that the original policy and a fine-tuned one go through, in and around a simulator.

Run for run, both meet the same start, commands, pushes and noise.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from wt_jax.config.schema import Config
from wt_jax.evaluation.motion import Motion, PlayedStep, mean, played_step, summarise
from wt_jax.policy.store import Policy
from wt_jax.sim.domain import batch_domain, history_steps
from wt_jax.sim.robot import Robot
from wt_jax.tasks.env import Env
from wt_jax.tasks.rollout import play
from wt_jax.tasks.standards import TrialPlan
from wt_jax.tasks.world import World
from wt_jax.types import Array, Check, Model, Results, f32, take

STEPS = 200  # at most
LEAST_RUNS = 128
SETTLING = 0.25  # the share of the steps that is not measured
PUSH_CHANCE = 0.015  # at each step
SLIPPERY = 0.25
MORE_DELAY = 0.015  # s
EFFORTS = ("power", "jerk", "torque")
LEAST_STEP_RATE = 0.5  # Hz


class TrialRuns(NamedTuple):
    """One policy in one trial."""

    score: Results
    # Each run's mean, by the name of the RMSE; NaN if it fell early.
    squared_errors: dict[str, Array]
    efforts: dict[str, Array]  # each run's `EFFORTS`; NaN if a walker fell or hardly stepped
    fell: Array
    is_usual: bool
    is_judged: bool = True


def size_check(config: Config) -> Check:
    enough = config.robust.trial_runs >= LEAST_RUNS and config.score.steps >= STEPS
    if enough and config.budget != "smoke":
        return Check("trials", True, f"Each policy was tried in {config.robust.trial_runs} runs.")
    text = (
        "There were too few trials to tell: a verdict takes --budget=cpu or full, "
        f"with {LEAST_RUNS} runs of {STEPS} steps or more."
    )
    return Check("trials", False, text)


def run_trials(world: World, policy: Policy, model: Model) -> dict[str, TrialRuns]:
    config = world.config
    spec = policy.agent.spec
    plans = world.task(spec).standards.trials
    order = [name for name, plan in plans.items() for _ in range(plan.share)]
    count = max(config.robust.trial_runs, len(order))
    names = np.array(order)[np.arange(count) * len(order) // count]

    env = _trial_env(world.for_trials(spec), policy, model, [plans[name] for name in names])
    steps = min(STEPS, config.score.steps)
    act = policy.agent.act(policy.weights)
    played = play(env, act, world.key("trials"), count, steps, played_step, "trials")
    return {
        name: _runs(env.robot, take(played, np.s_[:, names == name]), plan)
        for name, plan in plans.items()
    }


def _trial_env(world: World, policy: Policy, model: Model, plans: list[TrialPlan]) -> Env:
    """With one environment for each of `plans`."""

    def each(field: str) -> Array:
        return np.array([getattr(plan, field) for plan in plans])

    robust = world.config.robust
    usual = batch_domain(model.domain, len(plans))
    domains = usual._replace(
        friction=f32(np.where(each("slippery"), SLIPPERY, usual.friction)),
        payload=f32(usual.payload * ~each("unloaded")),
        delay=f32(usual.delay + MORE_DELAY * each("late")),
    )
    env = world.env(policy.agent.spec, domains, model.corrector)
    # The same for every seed's calibration, unless the delay is long.
    steps = history_steps(env.robot, np.maximum(domains.delay, 2 * env.robot.control_dt))
    events = {
        "push_speed": f32(robust.push_speed * each("pushed")[:, None]),
        "push_chance": PUSH_CHANCE,
        "sensor_noise": 1.0,
    }
    return dataclasses.replace(
        env,
        history_steps=steps,
        script=env.task.trial_script(policy.agent.spec, plans),
        grounds=each("ground"),
        events=env.events.model_copy(update=events),
    )


def _runs(robot: Robot, played: PlayedStep, plan: TrialPlan) -> TrialRuns:
    """A run is measured until its first fall."""
    fallen = np.logical_or.accumulate(played.failed)
    counted = ~fallen
    counted[: round(SETTLING * len(counted))] = False
    errors = played.squared_errors
    score = {name: mean(squares, counted) ** 0.5 for name, squares in errors.items()}
    score |= {"falls": int(fallen[-1].sum()), "runs": fallen.shape[1]}
    steps = np.where(counted.any(0), counted.sum(0), np.nan)
    by_run = {name: (squares * counted).sum(0) / steps for name, squares in errors.items()}
    score |= summarise(robot, played.motion, counted)
    efforts = _efforts(robot, played.motion, counted & ~fallen[-1])
    return TrialRuns(score, by_run, efforts, fallen[-1], plan.is_usual, plan.is_judged)


def _efforts(robot: Robot, motion: Motion, counted: Array) -> dict[str, Array]:
    runs = [
        summarise(robot, take(motion, np.s_[:, run]), counted[:, run])
        for run in range(counted.shape[1])
    ]
    walked = np.array([run.get("step_rate", np.inf) >= LEAST_STEP_RATE for run in runs])
    return {name: np.where(walked, [run[name] for run in runs], np.nan) for name in EFFORTS}
