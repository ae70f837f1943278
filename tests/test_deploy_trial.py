"""Policies in closed loop: the public ones, the check of an import, and the plain world."""

import dataclasses
import functools
import shutil

import jax
import numpy as np
import onnx
import pytest
import yaml
from policy_files import (
    GRAPH,
    YAML,
    as_policy,
    deploy_table,
    isaac_bundle,
    robot_of,
    run_onnx,
    save_bundle,
    world_of,
)

from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.export import export
from wt_jax.deploy.trial import take_over, try_bundle
from wt_jax.deploy.walking import check_walks, policy_warnings
from wt_jax.deploy.world import PlainWorld
from wt_jax.errors import Refused
from wt_jax.policy.formats.bundle import read_bundle, write_bundle
from wt_jax.policy.network import Network
from wt_jax.sim.channels import observe
from wt_jax.targets.original import find_policy
from wt_jax.tasks.rollout import play
from wt_jax.types import Command, State, UserError

PUBLIC = {"go2_velocity": "go2_flat", "g1_mjlab": "g1_flat", "g1_velocity": "g1_flat"}
FORWARD = (0.5, 0.0, 0.0)
AT_REST = (0.0, 0.0, 0.0)


@pytest.mark.parametrize(
    "name", ["go2_velocity", "g1_mjlab", pytest.param("g1_velocity", marks=pytest.mark.slow)]
)
def test_a_public_policy_walks_stands_still_and_exports_with_the_same_actions(
    shared, tmp_path, name
):
    folder = shared / "policies" / name
    robot = robot_of(PUBLIC[name])
    actor = read_bundle(folder, robot)
    write_bundle(tmp_path, robot, actor, functools.partial(run_onnx, folder))
    inputs = Network.of(actor).plausible_inputs()
    difference = np.abs(run_onnx(tmp_path, inputs) - run_onnx(folder, inputs)).max()
    walk, rest = (try_bundle(folder, robot, DomainConfig(), goal, 4) for goal in (FORWARD, AT_REST))
    print(f"\n{name} {walk}\nat rest: {rest!r}\nexported actions differ by {difference:.1e}")
    assert difference < 1e-5
    assert not walk.fell and 0.3 < walk.velocity[0] < 0.6 and np.abs(walk.velocity[1:]).max() < 0.1
    assert 0.5 - walk.velocity[0] <= walk.lin_vel_rmse < 0.2
    assert not rest.fell and rest.lin_vel_rmse < 0.02 and rest.joint_speed < 0.1
    again = try_bundle(tmp_path, robot, DomainConfig(), FORWARD, 4)
    assert again.velocity == pytest.approx(walk.velocity, abs=0.005)
    before, after = (yaml.safe_load((path / YAML).read_text()) for path in (folder, tmp_path))
    assert list(after["observations"]) == list(before["observations"])
    assert np.shape(after["actions"]["JointPositionAction"]["clip"]) == (len(robot.kp), 2)
    assert all(after[key] == before[key] for key in before.keys() - {"actions", "observations"})


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
@pytest.mark.parametrize("goal", [FORWARD, AT_REST], ids=["forward", "at rest"])
def test_a_public_policy_follows_its_command_in_our_environment(shared, name, goal):
    world = world_of(PUBLIC[name])
    agent, weights, _ = find_policy(world, str(shared / "policies" / name))
    env = world.env(agent.spec, world.source)

    class Fixed(type(env.task)):
        def draw_goal(self, key, count):
            return np.tile(np.float32(goal), (count, 1))

    env = dataclasses.replace(env, task=Fixed(**vars(env.task)))

    @jax.jit
    def walk(key):
        states, steps = play(env, agent.act(weights), key, 2, 250)
        return observe(world.robot, states.physics)[50:], steps.outcome.fallen

    obs, fallen = map(np.asarray, walk(jax.random.key(0)))
    forward = obs[..., world.robot.layout.groups["lin_vel"].start].mean(0)
    print(f"\n{name} under {goal}: {forward} m/s")
    assert not fallen.any() and np.all(np.abs(forward - goal[0]) < 0.15)


@pytest.mark.slow
def test_clips_at_the_bare_joint_limits_would_slow_unitrees_policy(shared, tmp_path):
    folder = shared / "policies" / "g1_velocity"
    robot = robot_of("g1_flat")
    actor = read_bundle(folder, robot)
    bare = actor._replace(spec=dataclasses.replace(actor.spec, target_clip=robot.limits.tolist()))
    for name, clipped in {"widened": actor, "bare": bare}.items():
        write_bundle(tmp_path / name, robot, clipped, functools.partial(run_onnx, folder))
    free, widened, bare = (
        try_bundle(path, robot, DomainConfig(), (1.0, 0.0, 0.0), 10).velocity[0]
        for path in (folder, tmp_path / "widened", tmp_path / "bare")
    )
    print(f"\nno clips: {free:.3f} m/s, widened: {widened:.3f}, at the limits: {bare:.3f}")
    assert bare < free - 0.05
    assert widened == pytest.approx(free, abs=0.005)


def test_a_policy_that_stands_still_only_with_a_zero_phase_is_warned_of(shared, tmp_path):
    source = shared / "policies" / "g1_mjlab"
    for part in (GRAPH, YAML):
        (tmp_path / part).parent.mkdir()
        shutil.copyfile(source / part, tmp_path / part)
    model = onnx.load(tmp_path / GRAPH)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / GRAPH)
    world = world_of("g1_flat")
    (warning,) = policy_warnings(world, read_bundle(tmp_path, world.robot))
    assert "only if gait_phase is (0, 0)" in warning
    text = (tmp_path / YAML).read_text().replace("period: 0.6", "period: 0.6, zero_below: 0.1")
    (tmp_path / YAML).write_text(text)
    assert not policy_warnings(world, read_bundle(tmp_path, world.robot))


def test_the_check_passes_a_walker_and_warns_of_a_policy_that_only_stands(tmp_path):
    world = world_of("go2_flat")
    assert check_walks(world, find_policy(world)) == []
    standing = read_bundle(save_bundle(tmp_path, deploy_table(), gain=0.0), world.robot)
    (warning,) = check_walks(world, as_policy(standing))
    assert "hardly follows" in warning


def test_a_fall_is_reported_by_the_trial_the_check_and_the_export(tmp_path):
    world = world_of("go2_flat")
    folder = save_bundle(tmp_path / "in", deploy_table() | {"stiffness": [0.5] * 12})
    trial = try_bundle(folder, world.robot, DomainConfig(), (3.0, 0.0, 0.0), 5)
    assert trial.fell and trial.seconds < 1 and trial.command == (1.0, 0.0, 0.0)
    policy = as_policy(read_bundle(folder, world.robot))
    with pytest.raises(UserError, match=r"falls in the simulator: it fell after.*joint order"):
        check_walks(world, policy)
    with pytest.raises(Refused, match="fell after"):
        export(world, policy, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    forced = export(world, policy, tmp_path / "out", force=True)
    assert "Warning: The policy falls in the simulator." in forced


def test_the_export_is_tried_on_the_identified_robot_with_its_motor_curves(tmp_path):
    world = world_of("go2_flat")
    policy = find_policy(world)
    curves = world_of("go2").config.source
    sound = export(world, policy, tmp_path / "sound", identified=curves)
    assert "the identified robot" in sound[1]
    worn = curves.model_copy(update={"motor_torque": 0.1})
    with pytest.raises(Refused, match="identified robot fell"):
        export(world, policy, tmp_path / "worn", identified=worn)


def test_the_plain_world_moves_as_our_physics_does(tmp_path):
    world = world_of("go2_flat")
    robot = world.robot
    changes = {"delay": 0.007, "kd": tuple(np.linspace(1, 2, 12))}
    domain = world.config.target.model_copy(update=changes)
    onboard = take_over(isaac_bundle(tmp_path), robot)
    plain = PlainWorld(robot, domain, onboard, 0.005)
    to_model = [robot.sdk_joints.index(name) for name in robot.layout.joints]
    target = onboard.pose + np.linspace(-0.3, 0.3, 12)
    wrench = np.array([20.0, -10, 150, 1, 2, 3])
    plain.push(wrench)
    for _ in range(4):
        plain.step(target)

    def held(values):
        return np.tile(values[to_model], (1, 4, 1))

    qpos = np.concatenate([[0, 0, 1, 1, 0, 0, 0], onboard.pose[to_model]])[None]
    state = State(qpos, np.zeros((1, 18)), np.zeros((1, 18)), held(onboard.pose), np.zeros((1, 0)))
    command = Command(held(target), onboard.kp[None, to_model], onboard.kd[None, to_model])
    after, _ = jax.jit(world.physics)(world.domain(domain), state, command, wrench[None])
    reading = plain.sense()
    assert np.abs(reading.dq).max() > 1
    speeds = np.append(reading.gyro, reading.dq[to_model])
    np.testing.assert_allclose(speeds, after.qvel[0, 3:], atol=0.02)


def test_the_accelerometer_and_the_feet_feel_gravity_and_a_push(tmp_path):
    robot = robot_of("go2_flat")
    onboard = take_over(save_bundle(tmp_path, deploy_table() | {"damping": [4] * 12}), robot)
    plain = PlainWorld(robot, DomainConfig(), onboard, 0.005)
    plain.step(onboard.pose)
    assert np.abs(plain.loads().accel).max() < 0.5  # it starts in free fall
    plain.push([0, 0, -50, -6, 0, 0])  # down, and rolling to the left
    for _ in range(300):
        plain.step(onboard.pose)
    loads = plain.loads()
    assert np.linalg.norm(loads.accel) == pytest.approx(9.81, abs=0.05)
    assert loads.accel[2] > 9.5
    assert loads.foot_force.sum() == pytest.approx(
        9.81 * robot.model.body_mass.sum() + 50, rel=0.01
    )
    front_left, front_right, rear_left, rear_right = loads.foot_force
    assert front_left > front_right + 5 and rear_left > rear_right + 5
