"""Gathering the verdict's findings, from held-out recordings alone."""

import dataclasses

import numpy as np

from wt_jax.compiling import program
from wt_jax.evaluation.prediction import PredictionErrors
from wt_jax.evaluation.verdict import Findings, SimulatorErrors, statistics_distance
from wt_jax.learning.replay import logged_cases, simulate
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.sim.domain import draw_wrenches
from wt_jax.tasks.env import Env
from wt_jax.tasks.locomotion import Locomotion
from wt_jax.tasks.rollout import play, usable
from wt_jax.tasks.state import EnvState, Timestep
from wt_jax.tasks.world import World
from wt_jax.training.trainer import Trained
from wt_jax.translation.health import Health, examine
from wt_jax.translation.model import Translator
from wt_jax.types import Array, Model, Params, Step, take

HORIZON = 10
STEPS = 200  # of the closed-loop check, at most
ROWS = 4096  # held-out transitions are cut or repeated to this count, which is then compiled in


def find(
    world: World, data: TargetData, policy: Policy | None, ours: Trained, rivals: dict[str, Model]
) -> Findings:
    errors = PredictionErrors(world, data.scales)
    raw = Model(world.source)

    def many_steps(model: Model) -> float | None:
        found = errors.horizons(model, data.held_out, HORIZON)
        return None if found is None else float(found.mse.mean())

    def measured(model: Model, in_control: bool = False) -> SimulatorErrors:
        one_step = errors.mse(errors.one_step(model, data.held_out))
        distance = _closed_loop(world, data, policy, model) if policy and in_control else None
        return SimulatorErrors(one_step, many_steps(model), distance)

    # The same states twice: undisturbed, and with hidden variables of the source's own.
    cases = take(data.held_out, np.arange(ROWS) % len(data.held_out.wrench))
    shaken = logged_cases(world.robot, cases.data, world.key("other spots"))
    wrench = program(draw_wrenches, static=(2,))(world.config.hidden, world.key("wrench"), ROWS)
    undisturbed = simulate(world, ours.model.domain, cases)
    source = simulate(world, ours.model.domain, shaken._replace(wrench=wrench))
    hidden_effect = errors.mse_between(source.next_obs, undisturbed.next_obs)
    target = undisturbed._replace(next_obs=cases.data.next_obs)
    is_translator = isinstance(ours.learner, Translator)
    on_calibrated = ours.model.corrector and not np.array_equal(
        ours.model.domain.kp, world.source.kp
    )
    return Findings(
        raw=measured(raw, in_control=True),
        ours=measured(ours.model, in_control=True),
        rivals={name: measured(model) for name, model in rivals.items()},
        horizon=HORIZON,
        persistent=world.config.hidden.wrench_correlation**2 * hidden_effect,
        health=health_of(ours, data.scales, source, target) if is_translator else None,
        base=measured(Model(ours.model.domain)).one_step if on_calibrated else None,
    )


def health_of(trained: Trained, scales: Scales, source: Step, target: Step) -> Health:
    return program(_examine)(trained.learner, trained.params, scales, source, target)


def _examine(
    translator: Translator, params: Params, scales: Scales, source: Step, target: Step
) -> Health:
    networks = translator.bind(params, scales)
    return examine(networks, scales, source, target, translator.stretches.correlation)


def _closed_loop(world: World, data: TargetData, policy: Policy, model: Model) -> float:
    """A walker follows the commands that the logs hold, since a driver's differ from the task's."""
    config = world.config
    logged = data.held_out.data
    env = world.env(policy.agent.spec, *model)
    commands = logged.goal[np.isfinite(logged.goal).all(-1)]
    if isinstance(env.task, Locomotion) and len(commands):
        spread = commands[np.linspace(0, len(commands) - 1, ROWS).astype(int)]
        env = dataclasses.replace(env, task=env.task.with_commands(spread))
    act = policy.agent.act(policy.weights, 0.0 if config.data.logs else config.data.action_noise)
    steps = min(STEPS, config.score.steps)
    sensed, keep = play(
        env, act, world.key("closed loop"), config.score.envs, steps, _sensed, "closed loop"
    )
    if not keep.any():
        return np.inf
    channels = PredictionErrors(world, data.scales).channels
    return statistics_distance(sensed[keep][:, channels], logged.obs[:, channels])


def _sensed(env: Env, state: EnvState, step: Timestep) -> tuple[Array, Array]:
    return state.sensed, usable(state, step)
