"""The trials that the original policy and a fine-tuned one go through, in and around a simulator.

Run for run, both meet the same robot, start, commands, pushes and noise. How severe the trials are
is the task's to say, and no setting of training changes it.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.config.schema import Config
from wt_jax.evaluation.motion import PlayedStep, played_step, summarise
from wt_jax.policy.store import Policy
from wt_jax.sim.domain import batch_domain, history_steps
from wt_jax.tasks.env import Env
from wt_jax.tasks.rollout import play
from wt_jax.tasks.standards import TrialPlan
from wt_jax.tasks.world import World
from wt_jax.types import Array, Check, Domain, Key, Model, Results, f32, take

STEPS = 200  # at most, unless a run is of a whole task
LEAST_RUNS = 128
SETTLING = 0.25  # the share of those that is not measured
PUSH_CHANCE = 0.015  # at each of those; a longer run has as many pushes
BINS = 60  # of time, in which the errors along a whole task are kept
SLIPPERY = 0.25
MORE_DELAY = 0.015  # s
# Each run has a robot of its own, which training never drew: every joint is off by up to this.
JOINT_SPREAD = {"kp": 0.05, "kd": 0.05, "joint_friction": 0.2}


class TrialRuns(NamedTuple):
    """One policy in one trial. Each array has a value for each run, and NaN if it fell early."""

    plan: TrialPlan
    squared_errors: dict[str, Array]  # by the name of the RMSE
    gait: dict[str, Array]  # as `motion.summarise` gives it, and the command's share `followed`
    fell: Array
    along: dict[str, Array] | None = None  # the squared errors [runs, BINS] along a whole task
    seconds: float = 0.0  # that each run lasts

    @property
    def score(self) -> Results:
        errors = {name: _mean(squares) ** 0.5 for name, squares in self.squared_errors.items()}
        gait = {name: _mean(values) for name, values in self.gait.items()}
        along = {
            name: [_mean(squares) ** 0.5 for squares in bins.T]
            for name, bins in (self.along or {}).items()
        }
        counts = {"falls": int(self.fell.sum()), "runs": len(self.fell)}
        return errors | counts | gait | ({"along": along, "lasts": self.seconds} if along else {})


Trials = dict[str, TrialRuns]


def size_check(config: Config) -> Check:
    enough = config.robust.trial_runs >= LEAST_RUNS and config.score.steps >= STEPS
    if enough and config.budget != "smoke":
        return Check("trials", True, "There were enough trials to tell.")
    text = (
        "There were too few trials to tell: a verdict takes --budget=cpu or full, "
        f"with {LEAST_RUNS} runs of {STEPS} steps or more."
    )
    return Check("trials", False, text)


def run_trials(world: World, policy: Policy, model: Model, purpose: str, runs: int) -> Trials:
    """At least `runs` in all, or of a long task as many as take as long.

    Each `purpose` has runs of its own.
    """
    count = world.config.score.envs
    if (whole_run := world.task(policy.agent.spec).whole_run) is not None:
        runs = min(runs, runs * STEPS // len(whole_run))
        count = min(count, runs)
    every = growing_trials(world, policy, model, purpose, count)
    return next(trials for trials in every if count_runs(trials) >= runs)


def growing_trials(
    world: World, policy: Policy, model: Model, purpose: str, count: int
) -> Iterator[Trials]:
    """The trials so far, after one batch of `count` runs, two, and so on.

    A task that has an end is run from its start to there.
    """
    batches = []
    for index in itertools.count():
        batches.append(_batch(world, policy, model, world.key(f"{purpose} {index}"), count))
        yield {name: _joined([batch[name] for batch in batches]) for name in batches[0]}


def count_runs(trials: Trials) -> int:
    return sum(len(runs.fell) for runs in trials.values())


def _batch(world: World, policy: Policy, model: Model, key: Key, count: int) -> Trials:
    config = world.config
    task = world.task(policy.agent.spec)
    plans = task.standards.trials
    order = [name for name, plan in plans.items() for _ in range(plan.share)]
    count = max(count, len(order))
    names = np.array(order)[np.arange(count) * len(order) // count]

    robots_key, runs_key = jax.random.split(key)
    robots = _robots_around(model.domain, count, robots_key)
    env = _trial_env(world, policy, model._replace(domain=robots), [plans[name] for name in names])
    steps = min(STEPS, config.score.steps)
    settling = round(SETTLING * steps)
    is_whole = task.whole_run is not None
    if is_whole:
        env = _along(env, task.whole_run, count)
        steps = len(task.whole_run)
    act = policy.agent.act(policy.weights)
    played = play(env, act, runs_key, count, steps, played_step)
    return {
        name: _runs(env, take(played, np.s_[:, names == name]), plan, settling, is_whole)
        for name, plan in plans.items()
    }


def _along(env: Env, goals: Array, count: int) -> Env:
    chance = PUSH_CHANCE * min(STEPS / len(goals), 1.0)
    events = env.events.model_copy(update={"push_chance": chance})
    return dataclasses.replace(env, script=np.tile(goals, (count, 1, 1)), events=events)


def _robots_around(centre: Domain, count: int, key: Key) -> Domain:
    random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    robots = batch_domain(centre, count)
    for name, spread in JOINT_SPREAD.items():
        own = getattr(robots, name)
        robots = robots._replace(
            **{name: f32(own * (1 + random.uniform(-spread, spread, own.shape)))}
        )
    if robots.correction is None:
        return robots
    return robots._replace(correction=f32(random.random(count) < robots.correction))


def _trial_env(world: World, policy: Policy, model: Model, plans: list[TrialPlan]) -> Env:
    """With one environment for each of `plans`, and of `model`'s domains."""

    def each(field: str) -> Array:
        return np.array([getattr(plan, field) for plan in plans])

    spec = policy.agent.spec
    severity = world.task(spec).standards.severity
    usual = model.domain
    domains = usual._replace(
        friction=f32(np.where(each("slippery"), SLIPPERY, usual.friction)),
        payload=f32(usual.payload * ~each("unloaded")),
        delay=f32(usual.delay + MORE_DELAY * each("late")),
    )
    on_course = world.on_course(spec, severity.relief, severity.slope)
    env = on_course.env(spec, domains, model.corrector)
    # The same for every seed's calibration, unless the delay is long.
    steps = history_steps(env.robot, np.maximum(domains.delay, 2 * env.robot.control_dt))
    events = {
        "push_speed": f32(severity.push_speed * each("pushed")[:, None]),
        "push_chance": PUSH_CHANCE,
        "sensor_noise": 1.0,
    }
    return dataclasses.replace(
        env,
        history_steps=steps,
        script=env.task.trial_script(spec, plans),
        grounds=each("ground"),
        events=env.events.model_copy(update=events),
    )


def _runs(
    env: Env, played: PlayedStep, plan: TrialPlan, settling: int, is_whole: bool
) -> TrialRuns:
    """A run is measured until its first fall."""
    fallen = np.logical_or.accumulate(played.failed)
    counted = ~fallen
    counted[: min(settling, len(counted) // 4)] = False
    steps = np.where(counted.any(0), counted.sum(0), np.nan)
    errors = played.squared_errors
    squared_errors = {name: (squares * counted).sum(0) / steps for name, squares in errors.items()}
    gaits = [
        summarise(env.robot, take(played.motion, np.s_[:, run]), counted[:, run])
        for run in range(counted.shape[1])
    ]
    gait = {name: np.array([own[name] for own in gaits]) for name in gaits[0]}
    if "height" not in env.task.standards.penalties:  # then it is the task's to say
        gait.pop("height", None)
    along = ((played.achieved * played.asked).sum(-1) * counted).sum(0)
    asked = (np.square(played.asked).sum(-1) * counted).sum(0)
    gait["followed"] = along / np.where(asked > 0, asked, np.nan)
    bins = {name: _binned(squares, ~fallen) for name, squares in errors.items() if is_whole}
    return TrialRuns(
        plan, squared_errors, gait, fallen[-1], bins, len(fallen) * env.robot.control_dt
    )


def _binned(values: Array, counted: Array) -> Array:
    """[runs, BINS] from [steps, runs]."""
    starts = np.linspace(0, len(values), min(BINS, len(values)), endpoint=False).astype(int)
    counts = np.add.reduceat(1.0 * counted, starts)
    return (np.add.reduceat(values * counted, starts) / np.where(counts, counts, np.nan)).T


def _joined(batches: list[TrialRuns]) -> TrialRuns:
    arrays = jax.tree.map(lambda *parts: np.concatenate(parts), *(runs[1:-1] for runs in batches))
    return TrialRuns(batches[0].plan, *arrays, batches[0].seconds)  # type: ignore[call-arg]


def _mean(values: Array) -> float:
    measured = values[np.isfinite(values)]
    return float(measured.mean()) if len(measured) else np.nan
