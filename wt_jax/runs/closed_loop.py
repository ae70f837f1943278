"""A policy's score in any simulator, with a trace of one environment."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.data.record import usable
from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.score import summarise
from wt_jax.learning.dataset import Scales
from wt_jax.ppo.agent import Agent, Weights
from wt_jax.sim.channels import context, observe, split
from wt_jax.sim.kinematics import locate
from wt_jax.tasks.env import Env, EnvState, play
from wt_jax.tasks.world import World
from wt_jax.types import Array, Corrector, Domain, Key, Metrics, Step, take

TRACE_STEPS = 250


class Scored(NamedTuple):
    score: Metrics
    trace: Metrics  # by what is plotted, each [steps, 2]: what was asked and what was done; NaN after a fall


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """Every score draws the same commands, starts and hidden variables."""

    world: World
    agent: Agent
    scales: Scales | None = (
        None  # with them, a corrected simulator's score tells the share of steps outside the data
    )

    def __call__(self, simulator: Simulator, weights: Weights) -> Scored:
        return jax.tree.map(
            np.asarray,
            self._compiled(simulator.corrector)(simulator.domain, weights, self.world.key("score")),
        )

    @functools.cache  # noqa: B019 (a scorer lives as long as its run)
    def _compiled(self, corrector: Corrector | None) -> Callable[[Domain, Weights, Key], Scored]:
        def run(domain: Domain, weights: Weights, key: Key) -> Scored:
            env, size = self.world.env(self.agent.spec, domain, corrector), self.world.config.score
            states, steps = play(env, self.agent.act(weights), key, size.envs, size.steps)
            score = summarise(env, states, steps)
            if corrector and self.scales:
                obs = observe(env.robot, states.physics)
                met = Step(
                    obs, context(env.robot, obs, steps.command, states.physics.previous), obs
                )
                score["outside_data"] = jnp.mean(
                    self.scales.outside(met), where=usable(states, steps)
                )
            return Scored(score, _trace(env, take(states, np.s_[:TRACE_STEPS, 0])))

        return self.world.jit(run, busy=self.world.config.budget != "smoke")


def _trace(env: Env, states: EnvState) -> dict[str, Array]:
    part, asked = (
        split(env.robot.layout, observe(env.robot, states.physics)),
        env.command_of(states),
    )
    if env.robot.layout.floating:
        names = ("forward speed, m/s", "sideways speed, m/s", "yaw rate, rad/s")
        done = jnp.concatenate([part["lin_vel"][:, :2], part["gyro"][:, 2:]], -1)
    else:
        names, done = (
            ("tip x, m", "tip y, m", "tip z, m"),
            locate(env.robot.points, part["q"])[:, 0],
        )
    standing = (states.age == jnp.arange(len(asked)))[:, None]
    return {
        name: jnp.where(standing, jnp.stack([asked[:, i], done[:, i]], -1), jnp.nan)
        for i, name in enumerate(names)
    }
