"""Whether a simulator walks as the robot did: the original policy under the logged commands.

A good one-step error does not show this. A corrector can help every step and spoil the closed loop.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from wt_jax.data.splits import STRETCH, earlier_rows, follows
from wt_jax.evaluation.motion import Motion, logged_motion, played_step, summarise
from wt_jax.evaluation.verdict import Check
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.tasks.rollout import play
from wt_jax.tasks.world import World
from wt_jax.types import Array, Model, take

LEAD_IN = 100  # control steps under the logged commands, before a stretch is compared
LEAST_REPEATS = 2  # of each stretch, from different starts
STUMBLES = 0.1  # the share of the stretches that is left out of the velocities' comparison


class Limit(NamedTuple):
    most: float
    words: str
    unit: str


LIMITS = {
    "velocity": Limit(0.12, "mean velocity under each command", "(m/s)"),
    "yaw_rate": Limit(0.15, "mean yaw rate under each command", "(rad/s)"),
    "height": Limit(0.025, "height", "(m)"),
    "tilt": Limit(3.0, "tilt", "(deg)"),
    "step_rate": Limit(0.35, "step rate", "(relative)"),
    "torque": Limit(0.3, "torque", "(relative)"),
    "falls": Limit(0.1, "rate of falls", "(a run)"),
}
Match = dict[str, float]  # how far a simulator is from the logs, by the names of `LIMITS`


def held_out_stretches(data: TargetData) -> Array:
    """[stretches, STRETCH] unbroken held-out rows whose commands are known."""
    transitions = data.transitions
    good = data.held & np.isfinite(transitions.goal).all(-1)
    runs = np.split(
        np.arange(len(good)), np.flatnonzero(~(good & follows(transitions) & np.roll(good, 1)))
    )
    whole = [run[: len(run) // STRETCH * STRETCH] for run in runs]
    return np.concatenate(whole).reshape(-1, STRETCH)


def match(world: World, data: TargetData, policy: Policy, model: Model) -> Match:
    count = world.config.score.envs
    stretches = held_out_stretches(data)
    most = max(count // LEAST_REPEATS, 1)
    stretches = stretches[:: -(-len(stretches) // most)]
    which = np.arange(count) % len(stretches)

    rows = earlier_rows(data.transitions, stretches[which, -1], LEAD_IN + STRETCH)
    script = np.nan_to_num(data.transitions.goal[rows])
    env = dataclasses.replace(world.env(policy.agent.spec, *model), script=script)
    act = policy.agent.act(policy.weights)
    key = world.key("match")
    played = play(
        env, act, key, count, LEAD_IN + STRETCH, played_step, "driving the logged commands"
    )
    simulated = take(played.motion, slice(LEAD_IN, None))
    stood = ~played.failed.any(0)

    logged = logged_motion(world.robot, take(data.transitions, stretches.T.ravel()))
    logged = Motion(*(x.reshape(STRETCH, len(stretches), *x.shape[1:]) for x in logged))
    ours = summarise(world.robot, simulated, np.broadcast_to(stood, simulated.height.shape))
    theirs = summarise(
        world.robot, take(logged, np.s_[:, which]), np.ones_like(simulated.height, bool)
    )
    velocities = simulated.velocity.mean(0)
    misses = [
        velocities[stood & (which == index)].mean(0) - logged.velocity[:, index].mean(0)
        for index in np.unique(which[stood])
    ]
    squares = np.square(misses).reshape(-1, 3)
    return {
        "velocity": _usual_miss(squares[:, :2].sum(-1)),
        "yaw_rate": _usual_miss(squares[:, 2]),
        "height": abs(ours["height"] - theirs["height"]),
        "tilt": abs(ours["tilt"] - theirs["tilt"]),
        "step_rate": abs(ours["step_rate"] - theirs["step_rate"]) / max(theirs["step_rate"], 1.0),
        "torque": abs(ours["torque"] / theirs["torque"] - 1),
        "falls": float(1 - stood.mean()),
    }


def _usual_miss(squares: Array) -> float:
    """The root mean square without the worst stretches. No simulator repeats a chance stumble."""
    usual = np.sort(squares)[: len(squares) - round(STUMBLES * len(squares))]
    return float(np.sqrt(usual.mean())) if len(usual) else np.nan


def distance(found: Match) -> float:
    """The root mean square of the differences, each over its limit."""
    shares = [found[name] / limit.most for name, limit in LIMITS.items()]
    return float(np.nan_to_num(np.sqrt(np.mean(np.square(shares))), nan=np.inf))


def nearest(matches: dict[str, Match], lead: float) -> str:
    """Of simulators from the simplest on, the best among those within the limits, if any are.

    A more complex one must be nearer by the share `lead` of a simpler one's distance.
    """
    within = [name for name, found in matches.items() if all(c.passed for c in match_checks(found))]
    best, *others = within or matches
    for name in others:
        if distance(matches[name]) < (1 - lead) * distance(matches[best]):
            best = name
    return best


def match_checks(found: Match) -> list[Check]:
    checks = []
    for name, (most, words, unit) in LIMITS.items():
        text = f"Its {words} is {found[name]:.2g} {unit} from the logs'; the limit is {most:g}."
        checks.append(Check(name, found[name] <= most, text))
    return checks
