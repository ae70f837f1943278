"""The parts of the loop: how a corrector is fitted, and what the one fine-tuning consists of."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import program
from wt_jax.config.schema import Config, HiddenConfig, PpoConfig, RobustConfig
from wt_jax.data.splits import earlier_rows
from wt_jax.learning.collect import Collector, Replay, Rollouts, fill
from wt_jax.learning.dataset import Learner, as_pytree
from wt_jax.learning.fitting import Fitter
from wt_jax.learning.ground import read_footing
from wt_jax.learning.target import TargetData
from wt_jax.policy.agent import Agent, Weights
from wt_jax.policy.controller import history_lengths, warm_up_steps
from wt_jax.policy.graph.trainable import training_summary
from wt_jax.policy.store import Policy
from wt_jax.ppo.fine_tuning import FineTuning, LoggedStates
from wt_jax.ppo.trainer import Ppo
from wt_jax.ppo.urging import urged
from wt_jax.sim.channels import place
from wt_jax.sim.randomization import NEAR, Randomizer, Ranges
from wt_jax.tasks.env import Env
from wt_jax.tasks.standards import Pace
from wt_jax.tasks.task import Task
from wt_jax.tasks.world import World
from wt_jax.training.loop import Fitting, Tuning
from wt_jax.types import Array, Domain, Key, Model, State, Transitions, UserError, f32, take

LOGGED_STATES = 4096


def fitting(
    world: World, data: TargetData, original: Policy | None, base: Domain, learner: Learner
) -> Fitting:
    """Of `learner`, on the simulator of `base`."""
    transitions, dataset = data.padded(base.delay)
    fitter = Fitter(as_pytree(learner), world.config.fit)
    if learner.source == "none":
        return Fitting(fitter, None, transitions, dataset)
    is_flat = world.robot.ground is None
    spots = None if is_flat else read_footing(world, base, transitions, dataset.scales)
    replay = Replay(world.robot, world.dynamics(base), world.config.hidden, spots)
    undisturbed = dataclasses.replace(replay, hidden=HiddenConfig())
    next_obs = fill(undisturbed, transitions, dataset.size, world.key("calm"), 1).steps.next_obs
    scales = dataset.scales.spanning(dataset.target, next_obs)
    collect: Collector | None = replay if learner.source == "replay" else None
    if learner.source == "policy":
        assert original
        act = original.agent.act(original.weights, world.config.data.action_noise)
        collect = Rollouts(world.env(original.agent.spec, base), act)
    dataset = dataset._replace(undisturbed_next_obs=next_obs, scales=scales)
    return Fitting(fitter, collect, transitions, dataset)


def fine_tuning_task(world: World, data: TargetData, original: Policy) -> Task:
    """The task, with rewards that keep the style that the original has on the robot."""
    spec = original.agent.spec
    is_own = data.provenance.authors[data.train.recording] == 0
    logged = take(data.train, is_own) if is_own.any() else data.train
    return world.task(spec).for_fine_tuning(spec, logged, world.config.robust.shaping)


def tuning(
    world: World,
    data: TargetData,
    original: Policy,
    task: Task,
    model: Model,
    ranges: Ranges,
    uncertain: Ranges = NEAR,
) -> Tuning:
    """In and around `model`, with pushes and noise. Each episode draws a domain within `ranges`.

    Some range further: over the task's hazards, and over what the data leave `uncertain`.
    """
    config = world.config
    agent, weights, _ = original
    if agent.spec.graph and not agent.spec.graph.trained:
        raise UserError(training_summary(agent.spec.graph))
    if model.domain.correction is None:  # so that one program serves with and without doubt
        model = model.trusted(1.0)
    on_course = world.on_course(agent.spec, config.robust.relief, config.robust.slope)
    env = on_course.env(agent.spec, *model)
    at_least = {
        key: max(getattr(config.events, key), getattr(config.robust, key))
        for key in ("push_speed", "sensor_noise")
    }
    settings, robust = _at_pace(config, task.standards.pace)
    near = NEAR.including(ranges)
    wide = near.including(uncertain).including(_hazards(world, task, model.domain))
    env = dataclasses.replace(
        env.randomized(Randomizer(env.robot, near, wide, robust.wide_share)),
        task=dataclasses.replace(task, robot=env.robot),  # type: ignore[type-var]
        events=config.events.model_copy(update=at_least),
    )
    logged = _logged_states(env, agent, weights, data.train, world.key("logged states"))
    ppo = FineTuning(Ppo(agent, settings), robust, logged, task.closeness(agent.spec))
    return Tuning(ppo, env, weights)


def _at_pace(config: Config, pace: Pace) -> tuple[PpoConfig, RobustConfig]:
    ppo = {
        "discount": max(1 - (1 - config.ppo.discount) / pace.horizon, 0.0),
        "gae_lambda": 1 - (1 - config.ppo.gae_lambda) * pace.trust_in_critic,
    }
    robust = {
        "target_kl": config.robust.target_kl * pace.step,
        "wide_share": min(config.robust.wide_share * pace.wide_share, 1.0),
    }
    return config.ppo.model_copy(update=ppo), config.robust.model_copy(update=robust)


def _hazards(world: World, task: Task, centre: Domain) -> Ranges:
    """The wide ranges, of whatever the task's trials will vary."""
    robust = world.config.robust
    load = float(centre.payload / world.robot.model.body_mass.sum())
    every: dict[str, dict[str, tuple[float, ...]]] = {
        "slippery": {"friction": tuple(x / float(centre.friction) for x in robust.friction)},
        "unloaded": {"payload": tuple(share - load for share in robust.payload)},
        "late": {"delay": (-float(centre.delay) / 2, robust.extra_delay)},
    }
    judged = [own for hazard, own in every.items() if task.standards.judges(hazard)]
    return Ranges(**{key: ends for own in judged for key, ends in own.items()})


def _logged_states(
    env: Env, agent: Agent, weights: Weights, train: Transitions, key: Key
) -> LoggedStates:
    rows = np.linspace(0, len(train.step) - 1, LOGGED_STATES).astype(int)
    steps = max(2, *history_lengths(agent.spec)) + warm_up_steps(agent.spec)
    recent = take(train, earlier_rows(train, rows, steps))
    recent = jax.tree.map(
        lambda x: x.swapaxes(0, 1), recent._replace(goal=env.task.script(recent.goal))
    )
    return program(_logged_observations, optimize=False)(env, agent, weights, recent, key)


def _logged_observations(
    env: Env, agent: Agent, weights: Weights, recent: Transitions, key: Key
) -> LoggedStates:
    """Logs lack the gait's clock, and may lack the command. Those are drawn."""
    spec = agent.spec
    steps, count = recent.step.shape
    clock_key, goal_key = jax.random.split(key)
    start = jax.random.uniform(clock_key, (count,), maxval=10.0)
    goal = env.task.draw_goal(goal_key, count)
    order = np.array([env.robot.layout.joints.index(name) for name in spec.joints])
    scale = f32([value or 1.0 for value in spec.action_scale])
    last_actions = (recent.previous[:, :, -1, order] - f32(spec.action_offset)) / scale

    goals = jnp.where(jnp.isnan(recent.goal), goal, recent.goal)

    def placed(step: Array) -> State:
        spots = env.task.spot(goals[step], jnp.zeros((count, 3)))
        return place(env.robot, recent.obs[step], None, spots)

    def frames(step: Array) -> tuple[Array, ...]:
        time = start + step * spec.control_dt
        terms = env.task.terms(placed(step), goals[step], jnp.full(count, step * spec.control_dt))
        return env.controller.frames(recent.obs[step], last_actions[step], time, terms)

    def advance(step: Array, before: tuple) -> tuple[tuple[Array, ...], Array]:
        history, policy_state = before
        policy_state = agent.step(weights, policy_state, jnp.concatenate(history, -1))[1]
        has_begun = recent.step[step] != recent.step[step - 1]  # until then, a row is repeated
        return env.controller.push_history(history, frames(step)), policy_state * has_begun[:, None]

    first = (env.controller.first_history(frames(0)), jnp.zeros((count, spec.state_size)))
    history, policy_state = jax.lax.fori_loop(1, steps, advance, first)
    inputs = jnp.concatenate(history, -1)
    asked = env.task.command(goals[-1], start)
    raised = urged(spec, inputs, asked, env.task.achieved(placed(-1)))
    return LoggedStates(inputs, policy_state, agent.step(weights, policy_state, raised)[0][0])
