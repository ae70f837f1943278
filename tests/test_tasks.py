import dataclasses

import jax
import numpy as np
import pytest
from helpers import problem, stepped, study

from wt_jax.config.bundled import bundled_configs
from wt_jax.config.load import load_config
from wt_jax.data.splits import follows
from wt_jax.evaluation.evaluator import Evaluator
from wt_jax.runs.stages.estimate import estimate
from wt_jax.runs.store import Store
from wt_jax.sim.channels import observe, split
from wt_jax.targets.original import find_policy
from wt_jax.targets.simulated import known_cases, record_policy
from wt_jax.tasks.rollout import play
from wt_jax.types import Model

WITH_A_TASK = [name for name in bundled_configs() if load_config(name).policy]
ON_THE_ROBOT = {
    "base_ang_vel",
    "projected_gravity",
    "velocity_commands",
    "joint_pos_rel",
    "joint_vel_rel",
    "last_action",
    "gait_phase",
}


ONE_A_TASK = ("go2_payload", "r5_force")


@pytest.mark.parametrize(
    "name",
    [n if n in ONE_A_TASK else pytest.param(n, marks=pytest.mark.slow) for n in WITH_A_TASK],
)
def test_every_config_keeps_the_contract(name):
    """Its policy does the task in the source, and loses a clear share of reward in the target."""
    own = study(name, score__envs=24, score__steps=250)
    source, target = (
        own.score(Model(domain), own.policy).score
        for domain in (own.world.source, own.truth.domain)
    )
    assert find_policy(own.world).weights.critic_stats.mean.any()
    assert source["diverged"] == target["diverged"] == 0
    assert 0 < target["reward"] < 0.93 * source["reward"]
    if own.world.robot.layout.floating:
        assert {term.name for term in own.policy.agent.spec.terms} <= ON_THE_ROBOT
        assert source["falls_per_1000"] < 1
        # A robot that stood still would miss its commands by their own root mean square.
        forward, sideways, yaw = np.array(own.world.config.task.command_limits) / np.sqrt(3)
        assert source["lin_vel_rmse"] < 0.55 * np.hypot(forward, sideways)
        assert source["yaw_rate_rmse"] < (0.13 if name.startswith("go2") else 0.7 * yaw)
    else:
        assert source["position_rmse"] < 0.02


@pytest.fixture(scope="module")
def flailing():
    """A Go2 under wild actions, so that it falls often, in episodes of 30 steps."""
    own = study("go2_payload")
    env = dataclasses.replace(
        own.world.env(own.policy.agent.spec, own.truth.domain), episode_steps=30
    )
    act = own.policy.agent.act(
        own.policy.weights, noise=np.linspace(0, 6, 32, dtype=np.float32)[:, None]
    )
    return env, *play(env, act, jax.random.key(0), 32, 70)


def test_the_scored_reward_is_the_documented_sum(flailing):
    env, states, steps = flailing
    part = jax.tree.map(np.asarray, split(env.robot.layout, observe(env.robot, steps.last.physics)))
    expected = (
        1.5 * np.exp(-((states.goal[..., :2] - part["lin_vel"][..., :2]) ** 2).sum(-1) / 0.25)
        + 0.75 * np.exp(-((states.goal[..., 2] - part["gyro"][..., 2]) ** 2) / 0.25)
        - part["lin_vel"][..., 2] ** 2
        - 0.05 * (part["gyro"][..., :2] ** 2).sum(-1)
        - 2.5 * (part["gravity"][..., :2] ** 2).sum(-1)
        - 0.01 * ((steps.last.last_action - states.last_action) ** 2).sum(-1)
        - 0.1
        * ((part["q"] - [0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1, -1.5, -0.1, 1, -1.5]) ** 2).sum(
            -1
        )
        - 30 * (part["height"][..., 0] - 0.3) ** 2
        - 2e-4 * (part["dq"] ** 2).sum(-1)
    )
    fallen = (np.degrees(np.arccos(-part["gravity"][..., 2].clip(-1, 1))) > 53) | (
        part["height"][..., 0] < 0.15
    )
    assert fallen.any()
    assert (expected > 1).any()
    np.testing.assert_array_equal(steps.outcome.fallen, fallen)
    np.testing.assert_allclose(steps.outcome.reward, np.maximum(expected, 0) * ~fallen, atol=1e-4)


def test_each_reset_draws_afresh_and_the_last_state_is_kept(flailing):
    _, states, steps = flailing
    ended = steps.outcome.fallen | steps.timed_out
    assert steps.timed_out.any()
    np.testing.assert_array_equal(states.age[1:] == 0, ended[:-1])
    np.testing.assert_array_equal(steps.last.age, states.age + 1)
    starts = states.physics.qpos[states.age == 0]
    assert len(np.unique(starts[:, 7:], axis=0)) == len(starts) > 64


def counting(state, actor_input, key):
    """A policy that remembers how many steps it has taken."""
    return 0 * actor_input[:, :6], state + 1


def test_a_policys_state_is_carried_from_step_to_step_and_reset_with_the_episode():
    own = study("r5_force")
    spec = dataclasses.replace(own.policy.agent.spec, state_size=1)
    env = dataclasses.replace(own.world.env(spec, own.world.source), episode_steps=4)
    states, _ = play(env, jax.tree_util.Partial(counting), jax.random.key(0), 2, 10)
    assert states.policy_state[:, 0, 0].tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1]


def test_no_recorded_transition_spans_a_reset():
    own = study("go2_payload")
    sizes = own.world.config.data.model_copy(update={"action_noise": 2.5})
    data, truth = record_policy(own.world, own.truth.domain, own.policy, "test", sizes)
    continues = follows(data)
    assert (~continues).sum() > len(np.unique(data.recording))  # there were falls
    np.testing.assert_array_equal(data.obs[continues], data.next_obs[np.roll(continues, -1)])
    again = stepped(own, own.truth.domain, known_cases(own.world.robot, data, truth))
    np.testing.assert_allclose(again, data.next_obs, atol=1e-3)


def test_a_simulated_accelerometer_gives_the_base_as_if_measured():
    own = study("go2_payload_proprio")
    error = split(
        own.world.robot.layout, own.data.transitions.next_obs - own.truth.unlogged.next_obs
    )
    assert own.data.base_is_measured
    assert 0.001 < np.sqrt(np.mean(error["lin_vel"] ** 2)) < 0.05


@pytest.mark.slow
def test_with_no_accelerometer_the_base_is_estimated_from_the_legs(tmp_path):
    sizes = {"data__minutes": 2.0, "fit__steps": 600, "fit__width": 128, "fit__batch": 128}
    loaded = problem("go2_payload_proprio", **sizes)._loaded
    legs_alone = loaded.recordings._replace(sensors=[])
    found = estimate(Store(tmp_path), loaded.world, legs_alone, loaded.policies, "")
    own = Evaluator(found.world, found.data, loaded.truth, loaded.policies[0])
    layout = own.world.robot.layout
    assert not own.data.transitions.measured[:, layout.sensed :].any()
    error = split(layout, own.data.transitions.next_obs - own.truth.unlogged.next_obs)
    assert np.sqrt(np.mean(error["height"] ** 2)) < 0.004
    assert np.sqrt(np.mean(error["lin_vel"] ** 2)) < 0.15
    assert error["dq"].std() == pytest.approx(0.1, rel=0.05)
    held_out = own.data.held_out.data
    continues = follows(held_out)
    np.testing.assert_array_equal(
        held_out.obs[continues], held_out.next_obs[np.roll(continues, -1)]
    )
