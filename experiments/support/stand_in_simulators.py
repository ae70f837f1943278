"""What a finished run made of the stand-in's logs, beside the truth."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from stand_in.trials import NOMINAL
from support.stand_in_truth import Bench
from wt_jax import Problem, Simulator, load_config
from wt_jax.calibration.estimates import RATIO
from wt_jax.evaluation.motion import played_step
from wt_jax.policy.store import Policy, load_policy
from wt_jax.report.results import read_results
from wt_jax.runs import logs
from wt_jax.targets.logged import read_target_logs
from wt_jax.tasks.rollout import play
from wt_jax.tasks.world import World
from wt_jax.types import Results, f32, take

STEPS = 200  # of the stand-in's nominal runs, which last 4 s
SETTLING = 50
CANDIDATES = ("calibrated", "calibrated_residual", "world_translation")


def simulators(bench: Bench) -> Results:
    """The original policy under the nominal commands, in each simulator and on the stand-in."""
    problem = finished_problem(bench)
    return _all_against(bench, "nominal", problem, CANDIDATES)


def with_hidden_variables(bench: Bench, budget: str) -> Results:
    """The same in the world of the logs, with its hidden variables read from them, and without."""
    found = {}
    for name, methods in (("read", CANDIDATES), ("unread", CANDIDATES[:2])):
        config = load_config("go2", {"budget": budget, "hidden.read": name == "read"})
        problem = Problem(config, bench.home / name, bench.home / "logs", bench.policy)
        found[name] = _all_against(bench, bench.world, problem, methods)
    return found | {"hidden": read_results(bench.home / "read")["hidden"]}


def identification(bench: Bench) -> Results:
    """Each is what was found less the truth, or for the mass over it."""
    config = finished_problem(bench).config
    found = {one["name"]: one["value"] for one in read_results(bench.home / "work")["calibration"]}
    unit = bench.robot.unit
    mass = World(config).robot.model.body_mass.sum() + unit.load
    return {
        "mass_over_strength": found[RATIO] / (mass / unit.strength.mean()),
        "delay": found["delay"] - unit.delay,
        "assessed_speed_error": logs.assess(config, [])["lin_vel_rmse"]
        - bench.logged_speed_error(),
    }


def clip_time(bench: Bench) -> Results:
    """Each recording begins with the clip, so a row's time stamp is the clip's true time."""
    problem = finished_problem(bench)
    logs = read_target_logs(World(problem.config), [problem.policy])
    names = [f"{joint}_dq" for joint in problem.world.robot.layout.joints]
    misses = []
    for number, name in enumerate(logs.report.names):
        table = pd.read_csv(bench.home / "logs" / name)
        own = take(logs.transitions, logs.transitions.recording == number)
        speeds = own.obs[:, problem.world.robot.layout.groups["dq"]]
        rows = KDTree(table[names]).query(speeds)[1]
        misses.append(abs(np.median(own.goal[:, 0] - table.time[rows])))
    return {"clip_time_error": max(misses)}


def without_logs(bench: Bench, budget: str, out: Path) -> None:
    """Exports the control's best candidate, whatever its verdict."""
    config = load_config(f"{bench.robot.design.name}_no_logs", {"budget": budget})
    problem = Problem(config, bench.home / "work", policy=bench.policy)
    problem.run("domain_randomization")
    problem.export(load_policy(problem.workdir / "policies/domain_randomization"), out, force=True)


def finished_problem(bench: Bench) -> Problem:
    return Problem(load_config(str(bench.home / "work/config.toml")), bench.home / "work")


def _all_against(bench: Bench, trial: str, problem: Problem, methods: Sequence[str]) -> Results:
    lines = bench.scores(bench.policy, trial)
    keys = ("mean_velocity", "lin_vel_rmse", "yaw_rate_rmse")
    truth = {key: np.mean([line[key] for line in lines], 0) for key in keys if key in lines[0]}
    every = [problem.source, *map(problem.train_translator, methods)]
    world = problem.world
    return {one.name: _against(truth, world, problem.policy, one) for one in every}


def _against(truth: Results, world: World, policy: Policy, simulator: Simulator) -> Results:
    agent, weights, _ = policy
    count = world.config.score.envs
    which = np.arange(count) % len(NOMINAL)
    env = world.env(agent.spec, *simulator.model)
    env = dataclasses.replace(env, script=f32(NOMINAL[which, None]))
    played = play(env, agent.act(weights), world.key("nominal"), count, STEPS, played_step)
    stood = ~played.failed.any(0)
    errors = played.squared_errors
    found = {key: np.sqrt(errors[key][SETTLING:, stood].mean()) / truth[key] for key in errors}
    if "mean_velocity" in truth:
        velocity = played.motion.velocity[SETTLING:].mean(0)
        means = np.array([velocity[stood & (which == i)].mean(0) for i in range(len(NOMINAL))])
        misses = np.linalg.norm((means - truth["mean_velocity"])[:, :2], axis=-1)
        found["worst_velocity"] = misses.max()
    return found | {"fell": 1 - stood.mean()}
