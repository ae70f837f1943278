"""Policies with a state, an estimator, experts or further kinds of input, from import to export."""

import dataclasses
import json
import re
import shutil

import jax
import numpy as np
import onnx
import pytest
from policy_files import (
    GRAPH,
    USUAL_TERMS,
    YAML,
    as_policy,
    deploy_table,
    inputs_of_both_controllers,
    robot_of,
    save_bundle,
    save_graph,
    save_yaml,
    sidecar_table,
    tuned,
    walk_and_its_inputs,
    world_of,
)
from random_graphs import Writer, episode_in_onnxruntime, estimator_policy, recurrent_policy
from scipy.spatial.transform import Rotation

from stand_in.controller import OnboardController
from stand_in.errors import StandInError
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.export import export
from wt_jax.deploy.mistakes import usual_mistakes
from wt_jax.deploy.onboard import SensorReading
from wt_jax.deploy.stock import stock_faults
from wt_jax.deploy.trial import take_over
from wt_jax.deploy.walking import check_walks, policy_warnings
from wt_jax.deploy.world import PlainWorld
from wt_jax.policy.controller import Controller
from wt_jax.policy.formats.bundle import read_bundle, write_bundle
from wt_jax.policy.formats.description import check_description
from wt_jax.policy.formats.specs import make_spec, spec_table
from wt_jax.policy.formats.table import import_policy
from wt_jax.policy.mismatch import LIMIT, Decisions, replay, window_length
from wt_jax.policy.network import Network
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.sim import terrain
from wt_jax.sim.channels import height_over
from wt_jax.targets.original import find_policy
from wt_jax.training.recipe import _logged_states
from wt_jax.types import Command, State, Transitions, UserError

PUBLISHED = [
    "policies/go2_experts",
    *(f"cases/policy_{x}" for x in ("lstm", "layer_norm", "height_scan")),
]
UPRIGHT = np.array([1.0, 0, 0, 0])


def go2():
    return robot_of("go2_flat")


def bundle_of(folder, writer, table=None):
    writer.save(folder / GRAPH)
    save_yaml(folder / YAML, table or deploy_table())
    return folder


def with_history(length, **switches):
    return {term: {"params": {}, "history_length": length} for term in USUAL_TERMS} | switches


def assert_describes_itself(spec, robot):
    """The trial of an import runs from a description that is made from the spec."""
    again = make_spec(check_description(spec_table(spec, robot), "a test"), robot, "a test")
    assert dataclasses.replace(again, graph=spec.graph, state_size=spec.state_size) == spec


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_graph_acts_as_in_onnxruntime_walks_and_goes_out_as_it_came(
    shared, tmp_path, name
):
    folder = shared / name
    actor = read_bundle(folder, go2())
    walk, rows = walk_and_its_inputs(folder, go2())
    expected = episode_in_onnxruntime(folder / GRAPH, rows)
    error = np.abs(Network.of(actor).run(rows) - expected).max()
    print(f"\n{name} is within {error:.1e}, and {walk}")
    assert error < 1e-5
    assert not walk.fell and 0.4 < walk.velocity[0] < 0.6
    write_bundle(tmp_path, go2(), actor, Network.of(actor).run)
    assert (tmp_path / GRAPH).read_bytes() == (folder / GRAPH).read_bytes()


def test_only_the_trained_numbers_change_in_a_file_and_its_data_file(tmp_path):
    folder = save_bundle(tmp_path / "in", deploy_table(), outside=True, metadata={"run": "7"})
    actor = tuned(read_bundle(folder, go2()))
    write_bundle(tmp_path / "out", go2(), actor, Network.of(actor).run)
    assert (tmp_path / "out" / f"{GRAPH}.data").is_file()
    before, after = (onnx.load(tmp_path / name / GRAPH) for name in ("in", "out"))
    changed = []
    for old, new in zip(before.graph.initializer, after.graph.initializer, strict=True):
        changed += [old.name] * (old != new)
        old.raw_data = new.raw_data
    assert changed == ["w0", "b0", "w1", "b1", "w2", "b2"]
    assert before == after


def test_a_recurrent_policy_is_stored_and_exported_with_its_state(tmp_path, monkeypatch):
    monkeypatch.setattr("wt_jax.deploy.export.TRIAL_SECONDS", 0.1)
    actor = tuned(read_bundle(bundle_of(tmp_path / "in", recurrent_policy()), go2()))
    save_policy(tmp_path / "stored", as_policy(actor))
    shutil.rmtree(tmp_path / "in")
    policy = load_policy(tmp_path / "stored")
    assert policy.agent.spec == actor.spec and actor.spec.state_size == 16
    assert sum(x.size for x in jax.tree.leaves(policy.weights.params.policy)) == 144 + 204 + 12
    said = " ".join(export(world_of("go2_flat"), policy, tmp_path / "out"))
    assert "carries no state" in said and "h_in from h_out, c_in from c_out" in said
    rows = np.random.default_rng(1).normal(size=(20, 45))
    written = episode_in_onnxruntime(tmp_path / "out" / GRAPH, rows)
    np.testing.assert_allclose(written, Network.of(actor).run(rows), atol=1e-6)
    (tmp_path / "stored" / "original.bin").unlink()
    with pytest.raises(UserError, match=r"lost original\.bin"):
        export(world_of("go2_flat"), load_policy(tmp_path / "stored"), tmp_path / "lost")


def test_both_robots_controllers_carry_the_state_and_reset_it(tmp_path):
    folder = bundle_of(tmp_path, recurrent_policy(gain=1.0))
    onboard = take_over(folder, go2())
    stand_in = OnboardController(folder)
    reading = SensorReading(onboard.pose + 0.2, np.ones(12), UPRIGHT, np.zeros(3), None)
    sensed = reading._replace(quat=np.roll(UPRIGHT, -1))
    for _ in range(2):
        onboard.reset()
        stand_in.reset()
        seen = []
        targets = []
        for step in range(5):
            seen.append(onboard.observe(reading, np.zeros(3)))
            targets.append(
                [onboard.act(seen[-1]), stand_in.decide(0.02 * step, np.zeros(3), sensed)]
            )
        expected = onboard.pose + 0.25 * episode_in_onnxruntime(folder / GRAPH, seen)
        np.testing.assert_allclose(targets, np.stack([expected] * 2, 1), atol=1e-6)


@pytest.fixture(scope="module")
def remembered(tmp_path_factory):
    """A recurrent actor, and 100 steps of random readings with its inputs and its targets."""
    table = deploy_table()
    table["observations"] = with_history(2, newest_first=True)
    folder = bundle_of(tmp_path_factory.mktemp("lstm"), recurrent_policy(90, gain=2.0), table)
    onboard = take_over(folder, go2())
    to_model = [go2().sdk_joints.index(name) for name in go2().layout.joints]
    steps = []
    for noise in 0.1 * np.random.default_rng(0).normal(size=(100, 27)):
        q, dq, gyro = onboard.pose + noise[:12], noise[12:24], noise[24:]
        seen = onboard.observe(SensorReading(q, dq, UPRIGHT, gyro, None), np.full(3, 0.3))
        obs = np.concatenate([q[to_model], dq[to_model], gyro, [0, 0, -1, 0, 0, 0, 0.3]])
        steps.append((obs, seen, onboard.act(seen)[to_model]))
    return read_bundle(folder, go2()), *map(np.float32, zip(*steps, strict=True))


def test_the_check_of_a_log_s_author_warms_the_state_up(remembered, monkeypatch):
    actor, obs, _, targets = remembered

    def share(candidate):
        rows = np.arange(100 - window_length(actor.spec), 100)[None]
        logged = Decisions(obs[rows], np.full((*rows.shape, 3), 0.3), targets[rows])
        return replay(go2(), candidate, logged).mismatch.share

    assert share(actor) < 0.01
    assert share(tuned(actor, 1.5)) > LIMIT
    monkeypatch.setattr("wt_jax.policy.controller.WARM_UP", 0)
    assert share(actor) > 0.05


def test_the_logged_states_of_fine_tuning_have_the_state_that_the_robot_had(
    remembered, monkeypatch
):
    monkeypatch.setattr("wt_jax.training.recipe.LOGGED_STATES", 100)
    monkeypatch.setattr("wt_jax.ppo.urging.RAISE", 0.0)
    actor, obs, seen, targets = remembered
    world = world_of("go2_flat")
    previous = np.vstack([go2().default_pose, targets[:-1]])[:, None]
    goal = np.full((100, 3), 0.3, np.float32)
    command = Command(None, None, None)
    logs = Transitions(obs, None, command, previous, goal, np.zeros(100, int), np.arange(100), None)
    agent, weights, _ = as_policy(actor)
    env = world.env(actor.spec, world.source)
    logged = _logged_states(env, agent, weights, logs, jax.random.key(0))
    np.testing.assert_allclose(logged.inputs, seen, atol=1e-4)
    expected = Network.of(actor).run(seen)
    np.testing.assert_allclose(logged.actions[:40], expected[:40], atol=1e-4)
    np.testing.assert_allclose(logged.actions, expected, atol=0.02)


@pytest.mark.parametrize("by_frame", [False, True])
def test_a_history_may_have_its_newest_frame_first(tmp_path, by_frame):
    table = deploy_table()
    table["observations"] = with_history(3, newest_first=True, use_gym_history=by_frame)
    folder = save_bundle(tmp_path, table, inputs=135)
    seen = inputs_of_both_controllers(folder, go2())
    size = 45 if by_frame else 3
    np.testing.assert_array_equal(seen[1:, size : 3 * size], seen[:-1, : 2 * size])
    assert_describes_itself(read_bundle(folder, go2()).spec, go2())
    assert "oldest frame of a history first" in " ".join(stock_faults(folder, go2()))


def test_groups_of_terms_go_to_the_inputs_of_their_names(tmp_path):
    groups = {"history": with_history(3, use_gym_history=True), "obs": with_history(1)}
    folder = bundle_of(
        tmp_path / "in", estimator_policy(), deploy_table() | {"observations": groups}
    )
    actor = read_bundle(folder, go2())
    assert actor.spec.input_sizes == {"history": 135, "obs": 45}
    seen = inputs_of_both_controllers(folder, go2())
    np.testing.assert_array_equal(seen[:, 90:135], seen[:, 135:])
    expected = episode_in_onnxruntime(folder / GRAPH, np.roll(seen, 45, 1))
    np.testing.assert_allclose(Network.of(actor).run(seen), expected, atol=1e-5)
    assert_describes_itself(actor.spec, go2())
    write_bundle(tmp_path / "out", go2(), actor, Network.of(actor).run)
    (fault,) = stock_faults(tmp_path / "out", go2())
    assert "cannot follow: several inputs" in fault


@pytest.mark.parametrize(
    ("observations", "named"),
    [
        (with_history(4), "reads obs, history. The observations need one group of each name"),
        ({"obs": with_history(3), "history": with_history(1)}, r"45 \+ 135 inputs.*135 \+ 45"),
        ({"obs": with_history(2), "history": with_history(3, newest_first=True)}, "the same in"),
        ({"obs": with_history(1), "history": {"lidar": {}}}, "history.lidar is not a term"),
    ],
)
def test_groups_that_do_not_fit_the_inputs_are_refused(tmp_path, observations, named):
    table = deploy_table() | {"observations": observations}
    with pytest.raises(UserError, match=named):
        read_bundle(bundle_of(tmp_path, estimator_policy(), table), go2())


def test_each_leg_may_have_a_phase_and_hold_it_at_rest(tmp_path):
    table = deploy_table()
    legs = {"period": 0.08, "leg_offsets": [0, 0.25], "zero_below": 0.01}
    table["observations"]["gait_phase"] = {"params": legs}
    table["observations"]["cos_phase"] = {"params": legs | {"rest_phase": 0.5}}
    folder = save_bundle(tmp_path, table, inputs=51)
    seen = inputs_of_both_controllers(folder, go2(), steps=4)[2:, -6:]
    np.testing.assert_allclose(seen, [[0, 1, 1, 0, 1, 0], [0, 0, 0, 0, -1, -1]], atol=1e-9)
    assert_describes_itself(read_bundle(folder, go2()).spec, go2())


@pytest.mark.parametrize("params", [{}, {"size": [0.4, 0.2], "ordering": "yx", "offset": 0.1}])
def test_a_height_scan_turns_with_the_heading_and_runs_as_isaac_lab_s_does(tmp_path, params):
    if params:
        points = np.array([(x / 10, y / 10) for x in range(-2, 3) for y in range(-1, 2)])
    else:
        points = np.array([(x / 10, y / 10) for y in range(-5, 6) for x in range(-8, 9)])
    table = deploy_table(terms=()) | {"observations": {"height_scan": {"params": params}}}
    folder = save_bundle(tmp_path, table, inputs=len(points))
    corners = np.arange(141) * terrain.CELL - terrain.HALF_WIDTH
    robot = dataclasses.replace(go2(), ground=np.float32(0.1 * corners + 0.03 * corners[:, None]))
    quat = Rotation.from_euler("ZYX", [np.pi / 2, 0.3, -0.2]).as_quat(scalar_first=True)
    qpos = np.concatenate([[1, 2, 0.6], quat, robot.default_pose])
    ahead, left = points.T
    expected = 0.6 - (0.1 * (1 - left) + 0.03 * (2 + ahead)) - params.get("offset", 0.5)

    onboard = take_over(folder, robot)
    plain = PlainWorld(robot, DomainConfig(), onboard, 0.005)
    plain._data.qpos[:] = qpos
    np.testing.assert_allclose(onboard.observe(plain.sense(), np.zeros(3)), expected, atol=1e-5)

    actor = read_bundle(folder, robot)
    state = State(qpos[None], None, None, None, None)
    known = (
        np.zeros((1, robot.layout.size)),
        None,
        None,
        {},
        lambda x: height_over(robot, state, x),
    )
    (frame,) = jax.jit(lambda: Controller(robot, actor.spec).frames(*known))()
    np.testing.assert_allclose(frame[0], expected, atol=1e-5)
    assert_describes_itself(actor.spec, robot)
    assert "robot must supply" in " ".join(policy_warnings(world_of("go2_flat"), actor))
    assert "supply the scan" in " ".join(stock_faults(folder, robot))


def holosoma_metadata(with_config):
    joints = list(go2().sdk_joints)
    ranges = {"lin_vel_x": [-1, 1], "lin_vel_y": [-0.5, 0.5], "ang_vel_yaw": [-2, 2]}
    entries = {
        "dof_names": joints,
        "kp": [*range(30, 42)],
        "kd": [1] * 12,
        "command_ranges": ranges,
    }
    names = "base_ang_vel projected_gravity command_lin_vel command_ang_vel dof_pos dof_vel actions"
    terms = {
        name: {"scale": 0.5, "clip": None} for name in [*names.split(), "sin_phase", "cos_phase"]
    }
    config = {
        "robot": {
            "control": {"action_scale": 0.3},
            "init_state": {"default_joint_angles": dict.fromkeys(joints, 0.1)},
        },
        "simulator": {"config": {"sim": {"fps": 200, "control_decimation": 4}}},
        "observation": {"groups": {"actor_obs": {"history_length": 1, "terms": terms}}},
        "command": {"setup_terms": {"locomotion_gait": {"params": {"gait_period": 0.7}}}},
    }
    entries |= {"experiment_config": config} if with_config else {}
    return {key: json.dumps(value) for key, value in entries.items()}


@pytest.mark.parametrize("with_config", [True, False])
def test_holosoma_s_metadata_are_read_and_its_terms_sorted(tmp_path, with_config):
    names = ("actor_obs", "action")
    metadata = holosoma_metadata(with_config)
    path = save_graph(tmp_path / "walk.onnx", inputs=49, names=names, metadata=metadata)
    if not with_config:
        with pytest.raises(UserError, match="Missing: default_joint_pos, action_scale, obs"):
            import_policy(path, go2())
        template = path.with_suffix(".yaml")
        template.write_text(re.sub(r"(?m)^# (?=[a-z_]+:|  )", "", template.read_text()))
    spec = import_policy(path, go2()).actor.spec
    assert (spec.joints, spec.kp) == (go2().sdk_joints, tuple(range(30, 42)))
    assert spec.command_ranges == ((-1, 1), (-0.5, 0.5), (-2, 2))
    names = [term.alias or term.name for term in spec.terms]
    assert names == sorted(names) and len(names) == 9
    phase = spec.terms[-1]
    assert (phase.leg_offsets, phase.rest_phase) == ((0, 0.5), 0.5)
    assert (phase.period, spec.action_scale[0]) == ((0.7, 0.3) if with_config else (1.0, 0.25))
    assert not spec.packaging.warnings
    seen = inputs_of_both_controllers(path, go2())
    assert seen[:3, 15:18].all()


def test_a_policy_that_gives_gains_is_refused(tmp_path):
    g = Writer()
    x = g.input("obs", 1, 45)
    for name in ("actions", "joint_kp"):
        g.output(name, g.dense(x, 45, 12), 1, 12)
    table = deploy_table()
    table["actions"]["JointStiffnessAction"] = {}
    for folder in (
        bundle_of(tmp_path / "an output", g),
        save_bundle(tmp_path / "more actions", deploy_table(), actions=36),
        save_bundle(tmp_path / "described", table),
    ):
        with pytest.raises(UserError, match="gives gains as well as joint targets"):
            read_bundle(folder, go2())


ENV = """
sim: {dt: 0.005, gravity: !!python/tuple [0.0, 0.0, -9.81]}
decimation: 4
scene:
  robot:
    init_state:
      joint_pos: {.*_thigh_joint: 0.8, .*_calf_joint: -1.5}
    actuators:
      legs: {joint_names_expr: [.*], stiffness: 25.0, damping: {.*_joint: 0.5}}
actions:
  joint_pos: {scale: 0.25, joint_ids: !!python/object/apply:builtins.slice [null, null, null]}
observations:
  policy:
    concatenate_terms: true
    history_length: null
    base_ang_vel: {func: a, scale: null, history_length: 0}
    height_scan: null
    joint_pos: {func: b, scale: 1.0, history_length: 0}
"""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("", "", None),
        ("25.0", "40.0", "stiffness of FR_hip_joint (25 against 40, and 11 more)"),
        ("-1.5", "-1.7", "default_joint_pos of FR_calf_joint"),
        ("scale: 0.25", "scale: 0.5", "action_scale"),
        ("decimation: 4", "decimation: 2", "step_dt (0.02 against 0.01)"),
        ("scale: null", "scale: 0.2", "the scale of base_ang_vel"),
        ("history_length: null", "history_length: 5", "the history_length of joint_pos_rel"),
        ("height_scan: null", "height_scan: {func: c}", "the observations"),
        ("25.0", "stiff", "was not compared"),
    ],
)
def test_env_yaml_is_compared_with_deploy_yaml(tmp_path, old, new, named):
    table = deploy_table(terms=("base_ang_vel", "joint_pos_rel"))
    table |= {
        "stiffness": [25] * 12,
        "damping": [0.5] * 12,
        "default_joint_pos": [0, 0.8, -1.5] * 4,
    }
    save_yaml(save_bundle(tmp_path, table, inputs=15) / "params/env.yaml", ENV.replace(old, new))
    warnings = read_bundle(tmp_path, go2()).spec.packaging.warnings
    assert [named in warning for warning in warnings] == [True] * bool(named)


def test_a_sidecar_says_how_other_joints_are_held_here_and_on_the_stand_in(tmp_path):
    robot = robot_of("g1_flat")
    legs, others = robot.sdk_joints[11::-1], robot.sdk_joints[12:]
    held = {name: {"default_joint_pos": 0.05, "stiffness": 33, "damping": 3} for name in others}
    ranges = dict.fromkeys(("lin_vel_x", "lin_vel_y", "ang_vel_z"), (-1, 1))
    table = sidecar_table(joints=list(legs), stiffness=[*range(50, 62)], command_ranges=ranges)
    path = save_graph(tmp_path / "walk.onnx")
    save_yaml(tmp_path / "walk.yaml", table)
    with pytest.raises(StandInError, match="waist_yaw_joint is neither among the joints nor held"):
        OnboardController(path)
    save_yaml(tmp_path / "walk.yaml", table | {"held": held})
    onboard = take_over(path, robot)
    stand_in = OnboardController(tmp_path)
    reading = SensorReading(
        *np.random.default_rng(0).normal(size=(2, 29)), UPRIGHT, np.ones(3), None
    )
    targets = onboard.act(onboard.observe(reading, np.ones(3)))
    sensed = reading._replace(quat=np.roll(UPRIGHT, -1))
    np.testing.assert_allclose(stand_in.decide(0.0, np.ones(3), sensed), targets, atol=1e-6)
    assert list(targets[12:]) == [0.05] * 17
    assert list(stand_in.kp) == list(onboard.kp) == [*range(61, 49, -1), *[33] * 17]


def test_ppo_s_gradient_reaches_the_trained_weights_alone(remembered):
    actor, _, seen, _ = remembered
    agent, weights, _ = as_policy(actor)
    state = np.full((100, 16), 0.1, np.float32)

    def loss(params):
        (mean, std), after = agent.step(weights._replace(params=params), state, seen)
        return (mean * std).sum(), after

    gradient, after = jax.jit(jax.grad(loss, has_aux=True))(weights.params)
    assert [np.any(x) for x in jax.tree.leaves(gradient.policy)] == [True] * 5
    np.testing.assert_allclose(after, Network.of(tuned(actor)).step(state, seen)[1], atol=1e-6)


def test_a_first_output_that_is_not_named_as_an_action_is_warned_of(tmp_path):
    folder = save_bundle(tmp_path, deploy_table(), names=("obs", "mu"))
    model = onnx.load(folder / GRAPH)
    model.graph.output.append(onnx.helper.make_tensor_value_info("value3", 1, [1, 16]))
    onnx.save(model, folder / GRAPH)
    (warning,) = read_bundle(folder, go2()).spec.packaging.warnings
    assert "its first output, 'mu', and not value3" in warning


def test_the_usual_mistakes_hold_each_order_layout_and_scale(tmp_path):
    table = deploy_table() | {"observations": with_history(2)}
    spec = read_bundle(save_bundle(tmp_path, table, inputs=90), go2()).spec
    variants = [variant for _, variant in usual_mistakes(spec, go2())]
    assert spec not in variants and len(set(variants)) == len(variants)
    isaac = [
        variant for variant in variants if variant.joints[1:3] == ("FR_hip_joint", "RL_hip_joint")
    ]
    assert isaac[0].kp[:3] == (53, 50, 59) and isaac[-1].kp == spec.kp
    assert len({(variant.history_by_frame, variant.newest_first) for variant in variants}) == 4
    assert {variant.terms[0].scale[0] for variant in variants} == {1.0, 0.25, 0.2}


def test_the_mistake_that_makes_a_policy_fall_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("wt_jax.deploy.walking.SECONDS", 1.5)
    world = world_of("go2_flat")
    agent, weights, _ = find_policy(world)
    actor = agent.to_actor(weights)
    wrong = actor._replace(spec=dataclasses.replace(actor.spec, action_scale=(1.0,) * 12))
    write_bundle(tmp_path, go2(), wrong, Network.of(wrong).run)
    with pytest.raises(
        UserError, match=r"falls.*It walks with an action scale of 0\.25: it stayed"
    ):
        check_walks(world, as_policy(read_bundle(tmp_path, go2())))
