import dataclasses

import numpy as np
import pytest
from policy_files import as_policy, random_actor, world_of

from wt_jax.config.load import load_config
from wt_jax.data.logs import read_logs
from wt_jax.deploy.trial import take_over
from wt_jax.deploy.world import PlainWorld
from wt_jax.policy.formats.bundle import write_bundle
from wt_jax.policy.mismatch import LIMIT, action_mismatch
from wt_jax.policy.network import Network
from wt_jax.sim.channels import SENSOR_NOISE
from wt_jax.sim.robot import load_robot
from wt_jax.targets import rehearsal
from wt_jax.targets.rehearsal import record_run, rehearse
from wt_jax.tasks.world import World
from wt_jax.types import Actor, Term, UserError, take

RANGES = ((0.2, 1.5), (-0.3, -0.1), (0.4, 0.5))
STILL = {"hidden.scale": 0.0}


def make_config(changes=None):
    return load_config(
        "go2_payload", {"target.delay": 0.005, "target.noise": 1.0, **(changes or {})}
    )


def linear_bundle(folder, terms, gain):
    """A Go2 policy whose actions are its inputs times `gain`. Joints are in the model's order."""
    config = make_config()
    robot = load_robot(config)
    spec = dataclasses.replace(
        World(config).new_spec(),
        terms=terms,
        command_ranges=RANGES,
        kp=tuple(range(50, 62)),
        input_clip=None,
    )
    spec = dataclasses.replace(spec, hidden_sizes=(24,), activation="relu", target_clip=None)
    layers = (
        (np.hstack([gain, -gain]), np.zeros(24)),
        (np.vstack([np.eye(12), -np.eye(12)]), np.zeros(12)),
    )
    write_bundle(
        folder,
        robot,
        Actor(spec, np.zeros(len(gain)), np.ones(len(gain)), layers),
        lambda x: x @ gain,
    )
    return folder


@pytest.fixture(scope="module")
def swaying(tmp_path_factory):
    terms = (
        Term("joint_vel_rel", (0.01,) * 12),
        Term("base_ang_vel", (0.1,) * 3),
        Term("velocity_commands", (1.0,) * 3),
    )
    gain = 0.1 * np.random.default_rng(0).normal(size=(18, 12))
    return linear_bundle(tmp_path_factory.mktemp("swaying"), terms, gain), gain


def test_the_bags_hold_what_the_policy_saw_and_did(swaying, tmp_path, monkeypatch):
    monkeypatch.setattr(rehearsal, "BAG_SECONDS", 4.0)
    config = make_config()
    bundle, gain = swaying
    robot = load_robot(config)
    bags = rehearse(bundle, config, tmp_path / "bags", 0.1, 0)
    assert bags == sorted((tmp_path / "bags").iterdir())
    assert [{path.suffix for path in bag.iterdir()} - {".yaml"} for bag in bags] == [
        {".mcap"},
        {".db3"},
    ]
    data, report = read_logs([tmp_path / "bags"], robot)
    assert [recording.true_rate for recording in report.recordings] == pytest.approx(
        [500, 500], rel=0.01
    )
    assert 290 < len(data.step) <= 300
    np.testing.assert_array_equal(data.command.kp[0], range(50, 62))
    groups = robot.layout.groups
    seen = np.hstack(
        [0.01 * data.obs[:, groups["dq"]], 0.1 * data.obs[:, groups["gyro"]], data.goal]
    )
    np.testing.assert_allclose(
        data.command.target[:, 0], robot.default_pose + 0.25 * seen @ gain, atol=1e-5
    )
    assert np.all((data.goal >= [0.2, -0.3, 0.4]) & (data.goal <= [1.0, -0.1, 0.5]))
    assert 2 <= len(np.unique(data.goal, axis=0)) <= 3


def test_noise_and_the_hidden_wrench_follow_the_config_and_the_seed(swaying, tmp_path):
    def speeds(name, changes, seed=0):
        config = make_config({"target.kd": 4.0, **changes})
        robot = load_robot(config)
        data, _ = read_logs(rehearse(swaying[0], config, tmp_path / name, 2 / 60, seed), robot)
        return data.obs[-30:, robot.layout.groups["dq"]]

    assert speeds("quiet", STILL | {"target.noise": 0.0}).std() < 0.03
    assert speeds("noisy", STILL | {"target.noise": 2.0}).std() == pytest.approx(0.2, rel=0.15)
    shaken = speeds("shaken", {"target.noise": 0.0})
    assert shaken.std() > 0.06
    assert np.array_equal(shaken, speeds("again", {"target.noise": 0.0}))
    assert not np.array_equal(shaken, speeds("other", {"target.noise": 0.0}, seed=1))


def test_a_run_has_an_accelerometer_and_foot_forces_at_each_state(swaying):
    config = make_config(STILL)
    robot = load_robot(config)
    onboard = take_over(swaying[0], robot)
    world = PlainWorld(robot, config.target, onboard, 0.002)
    bag = record_run(robot, world, onboard, config.hidden, 50, np.random.default_rng(0))
    loads = (bag.accel, bag.foot_force, bag.torque)
    assert [part.shape for part in loads] == [(len(bag.time), size) for size in (3, 4, 12)]
    assert np.linalg.norm(bag.accel.mean(0)) == pytest.approx(9.81, abs=0.3)
    assert bag.foot_force.mean(0).min() > 10


def test_logs_are_matched_with_the_policy_that_made_them_and_no_other(tmp_path):
    world = world_of("go2_payload")
    robot = world.robot
    terms = (
        Term("velocity_commands", (1.0,) * 3),
        Term("gait_phase", (1.0,) * 2, period=0.5),
        Term("joint_pos_rel", (1.0,) * 12, history=3),
        Term("last_action", (1.0,) * 12, history=2),
    )
    actor = random_actor("go2_payload", gain=0.3, kp=(60.0,) * 12, kd=(2.0,) * 12, terms=terms)
    write_bundle(tmp_path / "bundle", robot, actor, Network.of(actor).run)
    bags = rehearse(tmp_path / "bundle", make_config(STILL), tmp_path / "bags", 2 / 60, 0)
    logs = take(read_logs(bags, robot)[0], slice(7, None))  # so that the phase is not known
    policy = as_policy(actor)
    assert action_mismatch(world.robot, policy, logs).error < 1e-3
    # A robot's policy sees other samples than the logged ones, and its joystick may be unlogged.
    obs = logs.obs.copy()
    obs[:, :12] += SENSOR_NOISE["q"] * np.random.default_rng(0).normal(size=(len(obs), 12))
    rough = logs._replace(obs=obs, goal=logs.goal * np.nan)
    assert action_mismatch(world.robot, policy, rough).share < LIMIT
    for scale in (0.5, 0.0):
        other = actor._replace(spec=dataclasses.replace(actor.spec, action_scale=(scale,) * 12))
        assert action_mismatch(world.robot, as_policy(other), logs).share > LIMIT
    assert action_mismatch(world.robot, policy, take(logs, slice(5))) is None


@pytest.mark.slow
def test_a_fall_starts_a_new_bag(tmp_path):
    crouch = np.array([[0, 4, -8] * 4, [0] * 12], float)
    bundle = linear_bundle(
        tmp_path / "bundle", (Term("gait_phase", (1.0, 1.0), period=60.0),), crouch
    )
    config = make_config(STILL)
    data, _ = read_logs(rehearse(bundle, config, tmp_path / "bags", 0.15, 0), load_robot(config))
    lengths = np.bincount(data.recording)
    assert len(lengths) >= 2 and 90 < lengths[0] < 350


@pytest.mark.parametrize(
    ("config", "minutes", "named"),
    [
        (make_config({"target.kp": 0.0}), 1, "fell within"),
        (make_config(), float("nan"), "minutes"),
        (load_config("r5_free"), 1, "walking robot"),
    ],
)
def test_a_rehearsal_that_cannot_work_says_why_and_leaves_nothing(
    swaying, tmp_path, config, minutes, named
):
    with pytest.raises(UserError, match=named):
        rehearse(swaying[0], config, tmp_path / "bags", minutes, 0)
    assert not list(tmp_path.iterdir())
