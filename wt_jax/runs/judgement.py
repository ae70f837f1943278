"""Gathering the verdict's findings. Nothing here touches the target simulator or its hidden variables."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import jit
from wt_jax.data.record import usable
from wt_jax.evaluation.prediction import Simulator, logged_cases
from wt_jax.evaluation.verdict import OURS, RAW, Findings, statistics_distance
from wt_jax.runs.methods import Trained
from wt_jax.runs.study import Study
from wt_jax.sim.domain import draw_wrenches
from wt_jax.tasks.env import play
from wt_jax.tasks.locomotion import Locomotion
from wt_jax.translation.health import Health, examine
from wt_jax.translation.model import Translator
from wt_jax.types import Array, Key, Step

HORIZON = 10
ENVS, STEPS = 64, 200  # of the closed-loop check, at most


def find(study: Study, ours: Trained, rivals: dict[str, Simulator]) -> Findings:
    examiner, cases, world = study.examiner, study.logged, study.world
    simulators = {RAW: Simulator(world.source), OURS: ours.simulator, **rivals}
    horizons = {
        name: examiner.horizons(simulator, cases, HORIZON) for name, simulator in simulators.items()
    }
    # The same states again, with hidden variables of the source's own.
    shaken = logged_cases(world.robot, cases.data, world.key("other spots"))
    shaken = shaken._replace(
        wrench=draw_wrenches(study.config.hidden, world.key("wrench"), len(cases.wrench))
    )
    calm, source = (examiner.simulate(ours.simulator.domain, one) for one in (cases, shaken))
    hidden = examiner.mse(np.asarray(source.next_obs - calm.next_obs)[:, examiner.channels])
    return Findings(
        one_step={
            name: examiner.mse(examiner.one_step_error(simulator, cases))
            for name, simulator in simulators.items()
        },
        many_steps={name: float(found.mse.mean()) for name, found in horizons.items() if found},
        horizon=HORIZON,
        persistent=study.config.hidden.lasting**2 * hidden,
        closed_loop={
            name: _closed_loop(study, simulators[name]) for name in (RAW, OURS) if study.start
        },
        health=health_of(study, ours, source, calm._replace(next_obs=cases.data.next_obs)),
    )


def health_of(study: Study, trained: Trained, source: Step, target: Step) -> Health:
    translator, scales = trained.learner, study.scales
    assert isinstance(translator, Translator)
    lasting = translator.stretches.lasting
    check = jit(
        lambda params, a, b: examine(translator.bind(params, scales), scales, a, b, lasting)
    )
    return check(trained.params, source, target)


@dataclasses.dataclass(frozen=True)
class _LoggedCommands(Locomotion):
    """Walking to the commands that the logs hold, since a driver's differ from the task's."""

    logged: Array

    def draw_goal(self, key: Key, count: int) -> Array:
        return jax.random.choice(key, jnp.asarray(self.logged), (count,))


def _closed_loop(study: Study, simulator: Simulator) -> float:
    (agent, weights, _), data, size = study.policy, study.logged.data, study.config.score
    env = study.world.env(agent.spec, *simulator)
    commands = data.goal[np.isfinite(data.goal).all(-1)]
    if isinstance(env.task, Locomotion) and len(commands):
        env = dataclasses.replace(env, task=_LoggedCommands(**vars(env.task), logged=commands))
    act = agent.act(weights, 0.0 if study.logs else study.config.data.action_noise)

    @study.world.jit
    def run(key: Key) -> tuple[Array, Array]:
        states, steps = play(env, act, key, min(ENVS, size.envs), min(STEPS, size.steps))
        return states.sensed, usable(states, steps)

    sensed, keep = map(np.asarray, run(study.world.key("closed loop")))
    channels = study.examiner.channels
    return (
        statistics_distance(sensed[keep][:, channels], data.obs[:, channels])
        if keep.any()
        else np.inf
    )
