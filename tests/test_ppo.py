import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.envs.wrappers import training
from brax.training.agents.ppo.losses import compute_gae
from flax import struct
from helpers import study, world
from jax.tree_util import Partial

from wt_jax.config.schema import PpoConfig, RobustConfig
from wt_jax.policy.agent import ACTIVATIONS, Agent, Inputs
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.ppo.experience import REWARD_SCALE
from wt_jax.ppo.fine_tuning import FineTuning, LoggedStates, kept_weights
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.loss import Sample, ppo_loss
from wt_jax.ppo.trainer import Ppo
from wt_jax.sim.kinematics import locate
from wt_jax.sim.randomization import Randomizer, Ranges
from wt_jax.tasks.reaching import Reaching
from wt_jax.tasks.rollout import play
from wt_jax.tasks.task import Outcome
from wt_jax.types import UserError


def servo(domain, state, command, wrench):
    """Physics with a known answer: each joint goes half of the way to its target."""
    moved = state._replace(qpos=(state.qpos + command.target[:, 0]) / 2)
    return moved, jnp.zeros(len(wrench), bool)


def toy_env(physics=servo):
    arm = world("r5_free")
    env = arm.env(arm.new_spec(), arm.source)
    return dataclasses.replace(env, physics=Partial(physics))


def scanned(ppo, env, weights):
    key = jax.random.key(0)
    keys = jax.random.split(key, ppo.iterations)
    return jax.jit(
        lambda: jax.lax.scan(lambda s, k: ppo.step(env, s, k), ppo.init(env, weights, key), keys)
    )()


def ppo_config(iterations, episode_steps=100):
    steps = iterations * 64 * 16
    return PpoConfig(
        steps=steps, envs=64, learning_rate=2e-3, discount=0.8, episode_steps=episode_steps
    )


def train(env, iterations, episode_steps=100):
    agent = Agent(env.controller.spec, env.critic_inputs, (32,), 0.2)
    ppo = Ppo(agent, ppo_config(iterations, episode_steps), from_scratch=True)
    return agent, *scanned(ppo, env, agent.init(jax.random.key(0)))


def with_reward(env, reward):
    @struct.dataclass
    class Toy(Reaching):
        def assess(self, move):
            return Outcome(reward(move), 0 * move.time, move.time < 0, {}, {})

    return dataclasses.replace(env, task=Toy(env.robot, env.task.config, env.task.reward))


@pytest.mark.slow
def test_ppo_learns_to_follow_a_target():
    error = train(toy_env(), 120)[2]["position_rmse"]
    assert error[-10:].mean() < 0.35 * error[:3].mean()


def test_a_time_out_is_bootstrapped():
    env = with_reward(toy_env(), lambda move: jnp.ones_like(move.time))
    agent, state, _ = train(env, 80, episode_steps=8)
    value = agent.value(state.learner.weights, env.inputs(state.envs)) / REWARD_SCALE
    assert value.mean() == pytest.approx(1 / (1 - 0.8), rel=0.05)  # 3 if a time-out ended all


def test_fine_tuning_finds_the_known_best_action_once_its_critic_is_warm():
    """Each action is paid for being 0.3, and the original's are about zero."""
    env = with_reward(toy_env(), lambda move: 2 - jnp.square(move.action - 0.3).sum(-1))
    env = env.randomized(Randomizer(env.robot, Ranges()))
    agent = Agent(env.controller.spec, env.critic_inputs, (32,), 0.2)
    original = agent.init(jax.random.key(0))
    inputs = env.inputs(env.reset(jax.random.key(1), 64))
    logged = LoggedStates(inputs.actor, inputs.state, agent.distribution(original, inputs.actor)[0])
    tuning = FineTuning(Ppo(agent, ppo_config(120)), RobustConfig(), logged, np.ones(6, np.float32))
    state, metrics = scanned(tuning, env, original)

    def miss(weights):
        steps = play(env, agent.act(weights), jax.random.key(2), 16, 20)[1]
        return np.abs(steps.last.last_action - 0.3).mean()

    assert miss(original) == pytest.approx(0.3, abs=0.02)
    assert miss(kept_weights(state)[-1]) < 0.06
    assert np.abs(metrics["kl"][:3]).max() < 1e-6 < metrics["kl"][10]


def test_the_value_loss_is_against_the_returns_that_brax_finds():
    random = np.random.default_rng(0)
    reward, value = random.normal(size=(2, 4, 9)).astype(np.float32)
    ended = random.random((4, 9)) < 0.2
    invalid = ended & (random.random((4, 9)) < 0.5)
    final = random.normal(size=4).astype(np.float32)
    config = PpoConfig()
    signals = (invalid.T, (ended & ~invalid).T, reward.T, value.T)
    returns, _ = compute_gae(*map(np.float32, signals), final, config.gae_lambda, config.discount)
    gaussian = np.zeros((4, 9, 1)), np.ones((4, 9, 1))
    batch = Sample(
        None, gaussian[0], gaussian, reward, ended, invalid, ended, reward, np.ones((4, 9)), {}
    )
    found = ppo_loss(gaussian, value, final, batch, config)[1]
    assert found["value_loss"] == pytest.approx(np.square(returns.T - value).mean() / 4, rel=1e-5)
    assert found["kl"] == 0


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
    (tmp_path / "policy.json").write_text('{"format": 5}')
    with pytest.raises(UserError, match="policy format 5"):
        load_policy(tmp_path)


def test_the_stepping_pattern_lifts_each_foot_in_turn_and_the_guide_leaves_the_arms_out():
    own = study("g1_flat")
    robot, agent = own.world.robot, own.policy.agent
    gait = own.world.env(agent.spec, own.world.source).task.guide
    poses = robot.default_pose + gait.pose(
        np.float32([[0.1, 0, 0], [0.5, 0, 0], [0.09, 0, 0]]), np.pi * np.float32([0.5, 1, 0.5])
    )
    shift = locate(robot.points, poses) - locate(robot.points, robot.default_pose)
    np.testing.assert_allclose(shift[0], [[0, 0, 0.09]] * 4 + [[0, 0, 0]] * 4, atol=2e-3)
    np.testing.assert_allclose(shift[1, :, 0], np.repeat([1, -1], 4) * 0.5 * 0.6 / 4, atol=0.015)
    assert not shift[2].any()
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
