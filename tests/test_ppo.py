import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs.wrappers import training
from flax import struct
from helpers import study, world
from jax.tree_util import Partial

from wt_jax.config.schema import PpoConfig
from wt_jax.policy.agent import ACTIVATIONS, Agent
from wt_jax.policy.controller import default_spec
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.ppo.experience import REWARD_SCALE
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.trainer import Ppo
from wt_jax.sim.kinematics import locate
from wt_jax.tasks.env import Inputs
from wt_jax.tasks.reaching import Reaching
from wt_jax.tasks.task import Outcome
from wt_jax.types import UserError


def servo(domain, state, command, wrench):
    """Physics with a known answer: each joint goes half of the way to its target."""
    moved = state._replace(qpos=(state.qpos + command.target[:, 0]) / 2)
    return moved, jnp.zeros(len(wrench), bool)


def toy_env(physics=servo):
    arm = world("r5_free")
    env = arm.env(default_spec(arm.robot, arm.config), arm.source)
    return dataclasses.replace(env, physics=Partial(physics))


def train(env, iterations, episode_steps=100, **settings):
    agent = Agent(env.controller.spec, env.critic_inputs, (32,), 0.2)
    config = PpoConfig(
        steps=iterations * 64 * 16,
        envs=64,
        learning_rate=2e-3,
        discount=0.8,
        episode_steps=episode_steps,
    )
    ppo, key = Ppo(agent, config, **{"from_scratch": True} | settings), jax.random.key(0)
    steps = jax.random.split(key, iterations)
    state, metrics = jax.jit(
        lambda: jax.lax.scan(
            lambda s, k: ppo.step(env, s, k), ppo.init(env, agent.init(key), key), steps
        )
    )()
    return agent, state, metrics


def test_ppo_learns_to_follow_a_target():
    error = train(toy_env(), 120)[2]["position_rmse"]
    assert error[-10:].mean() < 0.35 * error[:3].mean()


def test_a_time_out_is_bootstrapped_and_a_frozen_actor_stays():
    @struct.dataclass
    class Constant(Reaching):
        def assess(self, move):
            return Outcome(jnp.ones_like(move.time), 0 * move.time, move.time < 0, {}, {})

    env = toy_env()
    env = dataclasses.replace(env, task=Constant(env.robot, env.task.config, env.task.reward))
    agent, state, _ = train(env, 80, episode_steps=2, critic_warmup=80, from_scratch=False)
    value = agent.value(state.learner.weights, env.inputs(state.envs)) / REWARD_SCALE
    assert value.mean() == pytest.approx(
        1 / (1 - 0.8), rel=0.05
    )  # it would be under 2 if a time-out ended all
    jax.tree.map(
        np.testing.assert_array_equal,
        state.learner.weights.params.policy,
        state.original.params.policy,
    )


def test_diverged_environments_are_reset_and_counted_and_reach_no_weights():
    arm = world("r5_free")

    def poisoned(domain, state, command, wrench):
        return arm.physics(domain, state, command, wrench.at[0].set(jnp.nan))

    _, state, metrics = train(toy_env(poisoned), 2)
    assert metrics["diverged"].tolist() == [16, 16]
    assert state.envs.age[0] == 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_an_input_that_was_constant_does_not_explode():
    agent = study("r5_force").policy.agent
    zeros = Inputs(
        np.zeros((8, agent.spec.input_size), np.float32),
        np.zeros((8, agent.critic_inputs), np.float32),
    )
    weights = agent.observe(agent.init(jax.random.key(0)), zeros, actor_too=True)
    unscaled = agent.init(jax.random.key(0))
    moved, scaled = (
        jax.tree.map(lambda x, rows=rows: x + np.float32(rows * 4)[:, None], zeros)
        for rows in ([0.01, 100], [1, 8])
    )
    np.testing.assert_allclose(agent.value(weights, moved), agent.value(unscaled, scaled), 2e-3)
    np.testing.assert_allclose(
        agent.distribution(weights, moved.actor)[0],
        agent.distribution(unscaled, scaled.actor)[0],
        atol=1e-4,
    )


@pytest.mark.parametrize("name", ["elu", "silu"])
def test_the_vectorised_activations_have_jaxs_values_and_slopes(name):
    x = np.linspace(-8, 8, 33, dtype=np.float32)
    ours = ACTIVATIONS[name]
    theirs = getattr(jax.nn, name)
    np.testing.assert_allclose(ours(x), theirs(x), atol=1e-6)
    np.testing.assert_allclose(
        jax.vmap(jax.grad(ours))(x), jax.vmap(jax.grad(theirs))(x), atol=1e-6
    )


def test_a_policy_survives_the_disk_and_a_newer_or_damaged_one_is_refused(tmp_path):
    policy = study("go2_payload").policy
    save_policy(tmp_path, policy)
    again = load_policy(tmp_path)
    assert again.agent.spec == policy.agent.spec
    jax.tree.map(np.testing.assert_array_equal, again.weights, policy.weights)
    (tmp_path / "weights.npz").write_bytes((tmp_path / "weights.npz").read_bytes()[:1000])
    with pytest.raises(UserError, match="damaged"):
        load_policy(tmp_path)
    text = (tmp_path / "policy.json").read_text()
    (tmp_path / "policy.json").write_text(text.replace('"inputs": ', '"inputs": 0, "was": '))
    with pytest.raises(UserError, match="critic's sizes"):
        load_policy(tmp_path)
    (tmp_path / "policy.json").write_text('{"format": 3}')
    with pytest.raises(UserError, match="policy format 3"):
        load_policy(tmp_path)


def test_the_stepping_pattern_lifts_each_foot_in_turn_and_the_guide_leaves_the_arms_out():
    own = study("g1_flat")
    robot, agent = own.world.robot, own.policy.agent
    gait = own.world.env(agent.spec, own.world.source).task.guide
    poses = robot.default_pose + gait.pose(
        np.float32([[0, 0, 0], [0.5, 0, 0]]), np.float32([np.pi / 2, np.pi])
    )
    shift = locate(robot.points, poses) - locate(robot.points, robot.default_pose)
    np.testing.assert_allclose(shift[0], [[0, 0, 0.09]] * 4 + [[0, 0, 0]] * 4, atol=2e-3)
    np.testing.assert_allclose(shift[1, :, 0], np.repeat([1, -1], 4) * 0.5 * 0.6 / 4, atol=0.015)
    weights = agent.init(jax.random.key(0))
    weights = weights._replace(params=Guidance(agent, robot, gait).legs_only(weights.params))
    action = agent.distribution(weights, np.ones(agent.spec.input_size, np.float32))[0]
    assert np.flatnonzero(action).tolist() == list(range(12))


def test_braxs_wrappers_batch_and_reset_the_adapter():
    env = BraxEnv(toy_env(), "mujoco")
    wrapped = training.wrap(env, episode_length=2)
    states = [jax.jit(wrapped.reset)(jax.random.split(jax.random.PRNGKey(0), 3))]
    step = jax.jit(wrapped.step)
    for _ in range(2):
        states.append(step(states[-1], jnp.zeros((3, env.action_size))))
    assert {name: x.shape[1:] for name, x in states[1].obs.items()} == env.observation_size
    halfway = (states[0].pipeline_state.physics.qpos + world("r5_free").robot.default_pose) / 2
    np.testing.assert_allclose(states[1].pipeline_state.physics.qpos, halfway, atol=1e-6)
    assert [state.done.tolist() for state in states[1:]] == [[0] * 3, [1] * 3]
