"""What a fine-tuning consists of: plain PPO in one simulator, or the robust recipe around it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import program
from wt_jax.data.splits import earlier_rows, follows
from wt_jax.learning.target import TargetData
from wt_jax.policy.agent import Agent, Weights
from wt_jax.policy.controller import history_lengths, push_history
from wt_jax.ppo.robust import LoggedStates, RobustPpo
from wt_jax.ppo.trainer import Ppo
from wt_jax.rows import map_rows
from wt_jax.sim.domain import history_steps
from wt_jax.sim.limbs import leg_joints
from wt_jax.sim.mixture import Mixture
from wt_jax.targets.original import InitialPolicy
from wt_jax.tasks.env import Env
from wt_jax.tasks.locomotion import Locomotion, OwnGait, keeping_its_gait
from wt_jax.tasks.strides import foot_lifts, landings
from wt_jax.tasks.world import World
from wt_jax.training.loop import Tuning
from wt_jax.types import Array, Key, Model, Transitions, f32, take

LOGGED_STATES = 4096
QUICK = 0.2  # the share of the original's strides that are quicker than a quick one


def tuning(world: World, initial: InitialPolicy, data: TargetData, model: Model) -> Tuning:
    config = world.config
    agent, weights, _ = initial.policy
    ppo = Ppo(agent, config.ppo)
    if config.tunes_robustly:
        env = robust_env(world, agent, data, model)
        logged = _logged_states(env, agent, weights, data.train, world.key("logged states"))
        legs = dict(zip(world.robot.layout.joints, leg_joints(world.robot), strict=True))
        off_legs = config.robust.stay_close_off_legs
        closeness = f32([1.0 if legs[joint] else off_legs for joint in agent.spec.joints])
        ppo = dataclasses.replace(ppo, stay_close=1.0)  # it then keeps the original's actions
        return Tuning(RobustPpo(ppo, config.robust, logged, closeness), env, weights)
    if not initial.has_critic:
        warmup = round(config.imported.critic_warmup * ppo.iterations)
        ppo = dataclasses.replace(ppo, critic_warmup=warmup, stay_close=config.imported.stay_close)
    env = dataclasses.replace(world.env(agent.spec, *model), events=config.events)
    return Tuning(ppo, env, weights)


def robust_env(world: World, agent: Agent, data: TargetData, model: Model) -> Env:
    """On the course, with pushes, noise and a new domain at each reset."""
    robust = world.config.robust
    events = world.config.events
    env = dataclasses.replace(world, on_course=True).env(agent.spec, *model)
    assert isinstance(env.task, Locomotion)
    at_least = {
        key: max(getattr(events, key), getattr(robust, key))
        for key in ("push_speed", "sensor_noise")
    }
    return dataclasses.replace(
        env,
        task=keeping_its_gait(env.task, agent.spec, own_gait(data), robust.shaping),
        events=events.model_copy(update=at_least),
        history_steps=history_steps(env.robot, model.domain.delay + robust.extra_delay),
        mixture=Mixture(env.robot, robust),
    )


def own_gait(data: TargetData) -> OwnGait:
    """As the original policy walked in the target."""
    robot = data.robot
    train = data.train
    groups = robot.layout.groups
    runs = np.cumsum(~follows(train))
    durations = []
    for landed in landings(map_rows(foot_lifts, (robot,), train.obs)).T:
        rows = np.flatnonzero(landed)
        durations += np.diff(rows)[np.diff(runs[rows]) == 0].tolist()
    return OwnGait(
        height=f32(np.median(train.obs[:, groups["height"]])),
        pose=f32(train.obs[:, groups["q"]].mean(0)),
        quick_stride=f32(np.quantile(durations or [1], QUICK) * robot.control_dt),
    )


def _logged_states(
    env: Env, agent: Agent, weights: Weights, train: Transitions, key: Key
) -> LoggedStates:
    rows = np.linspace(0, len(train.step) - 1, LOGGED_STATES).astype(int)
    recent = take(train, earlier_rows(train, rows, max(history_lengths(agent.spec))).T)
    return program(_as_the_actor_saw, busy=False)(env, agent, weights, recent, key)


def _as_the_actor_saw(
    env: Env, agent: Agent, weights: Weights, recent: Transitions, key: Key
) -> LoggedStates:
    """Logs lack the gait's clock, and may lack the command. Those are drawn."""
    spec = agent.spec
    steps, count = recent.step.shape
    clock_key, goal_key = jax.random.split(key)
    start = jax.random.uniform(clock_key, (count,), maxval=10.0)
    goals = jnp.where(jnp.isnan(recent.goal), env.task.draw_goal(goal_key, count), recent.goal)
    order = np.array([env.robot.layout.joints.index(name) for name in spec.joints])
    scale = f32([value or 1.0 for value in spec.action_scale])
    last_actions = (recent.previous[:, :, -1, order] - f32(spec.action_offset)) / scale
    history: tuple[Array, ...] = ()
    for step in range(steps):
        time = start + step * spec.control_dt
        terms = {"velocity_commands": goals[step]}
        frames = env.controller.frames(recent.obs[step], last_actions[step], time, terms)
        history = push_history(history, frames) if step else env.controller.first_history(frames)
    inputs = jnp.concatenate(history, -1)
    return LoggedStates(inputs, agent.distribution(weights, inputs)[0])
