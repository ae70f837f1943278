"""Deploy bundles: what is read, what is refused, and what is written."""

import dataclasses
import functools
import time

import jax
import mujoco
import numpy as np
import onnx
import pytest
import yaml
from policy_files import (
    GRAPH,
    ISAAC_YAML,
    PLAIN,
    USUAL_TERMS,
    YAML,
    as_policy,
    deploy_table,
    inputs_of_both_controllers,
    isaac_bundle,
    jax_policy,
    mjlab_metadata,
    random_actor,
    robot_of,
    run_onnx,
    save_bundle,
    squashed_actor,
)

from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.trial import take_over, try_bundle
from wt_jax.policy.controller import Controller
from wt_jax.policy.formats.bundle import is_bundle, read_bundle, write_bundle
from wt_jax.policy.network import Network
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.types import Actor, UserError

G1_23_MOTORS = [*range(13), *range(15, 20), *range(22, 27)]


def read_go2(folder):
    return read_bundle(folder, robot_of("go2_flat"))


def as_perceptron(spec, like):
    kept = {key: getattr(like, key) for key in ("hidden_sizes", "activation", "input_clip")}
    return dataclasses.replace(spec, graph=None, **kept)


def written_table(folder):
    return yaml.safe_load((folder / YAML).read_text())


def export_again(folder, robot):
    """Beside `folder`, checked against its own graph."""
    out = folder.with_name("again")
    write_bundle(out, robot, read_bundle(folder, robot), functools.partial(run_onnx, folder))
    return out


def assert_commands_agree(folder, robot):
    actor = read_bundle(folder, robot)
    onboard = take_over(folder, robot)
    to_model = [robot.sdk_joints.index(name) for name in robot.layout.joints]
    seen = 3 * np.random.default_rng(0).normal(size=(1, actor.spec.input_size))
    command = jax.jit(Controller(robot, actor.spec).command)(run_onnx(folder, seen))
    target, kp, kd = (np.asarray(part)[0] for part in command)
    np.testing.assert_allclose(target[0], onboard.act(seen[0])[to_model], atol=1e-5)
    np.testing.assert_allclose([kp, kd], [onboard.kp[to_model], onboard.kd[to_model]], rtol=1e-6)
    return dict(zip(robot.layout.joints, zip(target[0], kp, strict=True), strict=True))


def test_an_isaac_lab_bundle_acts_the_same_in_both_controllers_and_once_exported(tmp_path):
    robot = robot_of("go2_flat")
    folder = isaac_bundle(tmp_path / "isaac")
    spec = read_go2(folder).spec
    assert spec.joints[:3] == ("FL_hip_joint", "FR_hip_joint", "RL_hip_joint")
    assert spec.kp[:3] == (23, 20, 29)
    assert_commands_agree(folder, robot)
    again = export_again(folder, robot)
    assert read_go2(again).spec == spec
    before, after = (inputs_of_both_controllers(path, robot) for path in (folder, again))
    np.testing.assert_allclose(before, after, atol=1e-5)


def test_a_fork_s_names_and_training_s_parameters_are_kept_on_export(tmp_path):
    terms = [term.replace("velocity_c", "keyboard_velocity_c") for term in USUAL_TERMS]
    table = deploy_table(terms=terms)
    table["observations"]["base_ang_vel"]["params"] = {"sensor_name": "robot/imu_ang_vel"}
    folder = save_bundle(tmp_path / "in", table)
    spec = read_go2(folder).spec
    assert spec.terms[2].name == "velocity_commands"
    assert not spec.packaging.warnings
    written = written_table(export_again(folder, robot_of("go2_flat")))["observations"]
    assert list(written) == terms
    assert written["base_ang_vel"]["params"] == {"sensor_name": "robot/imu_ang_vel"}


def test_a_parameter_that_is_not_known_is_named(tmp_path):
    table = deploy_table()
    table["observations"]["base_ang_vel"]["params"] = {"low_pass": 0.5}
    (warning,) = read_go2(save_bundle(tmp_path, table)).spec.packaging.warnings
    assert "base_ang_vel.params.low_pass" in warning


def test_gym_history_holds_whole_frames(tmp_path):
    table = deploy_table()
    table["observations"] = {"use_gym_history": True} | {
        term: {"history_length": 3} for term in USUAL_TERMS
    }
    folder = save_bundle(tmp_path / "in", table, inputs=135)
    seen = inputs_of_both_controllers(folder, robot_of("go2_flat"))
    np.testing.assert_array_equal(seen[1:, :90], seen[:-1, 45:])
    assert read_go2(export_again(folder, robot_of("go2_flat"))).spec.history_by_frame


@pytest.mark.parametrize(("switch", "largest"), [({}, 10.0), ({"scale_first": True}, 0.1)])
def test_a_term_is_clipped_before_it_is_scaled_unless_the_file_says(tmp_path, switch, largest):
    table = deploy_table()
    table["observations"]["base_ang_vel"] = {"clip": [-0.1, 0.1], "scale": [100] * 3}
    table["observations"] = switch | table["observations"]
    seen = inputs_of_both_controllers(save_bundle(tmp_path, table), robot_of("go2_flat"))
    assert np.abs(seen[:, :3]).max() == pytest.approx(largest)


def test_a_phase_may_be_offset_and_zero_at_rest(tmp_path):
    table = deploy_table()
    params = {"period": 0.08, "offset": 0.25, "zero_below": 0.01}
    table["observations"]["gait_phase"] = {"params": params}
    folder = export_again(save_bundle(tmp_path / "in", table, inputs=47), robot_of("go2_flat"))
    seen = inputs_of_both_controllers(folder, robot_of("go2_flat"), steps=5)
    expected = [[-1, 0], [0, 1], [1, 0], [0, 0], [-1, 0]]  # the fourth has no command
    np.testing.assert_allclose(seen[:, -2:], expected, atol=1e-9)


def test_the_base_s_velocity_is_given(tmp_path):
    folder = save_bundle(tmp_path, deploy_table(terms=("base_lin_vel", *USUAL_TERMS)), inputs=48)
    assert inputs_of_both_controllers(folder, robot_of("go2_flat"))[:, :3].all()


@pytest.mark.parametrize("motors", [list(range(12)), G1_23_MOTORS], ids=["12", "23"])
def test_a_g1_with_fewer_joints_has_the_others_held(tmp_path, motors):
    robot = robot_of("g1_flat")
    count = len(motors)
    table = deploy_table("g1_flat", motors)
    folder = save_bundle(tmp_path / "in", table, inputs=9 + 3 * count, actions=count)
    inputs_of_both_controllers(folder, robot, steps=2)
    commands = assert_commands_agree(folder, robot)
    for index, name in enumerate(robot.layout.joints):
        motor = robot.sdk_joints.index(name)
        if motor in motors:
            assert commands[name][1] == 50 + motor
        else:
            assert commands[name] == (robot.default_pose[index], robot.kp[index])
    assert written_table(export_again(folder, robot))["joint_ids_map"] == motors


def test_actions_and_terms_may_select_joints(tmp_path):
    robot = robot_of("g1_flat")
    table = deploy_table("g1_flat")
    table["default_joint_pos"][18] = 0.123
    table["actions"]["JointPositionAction"] = {"joint_ids": list(range(12))}
    table["observations"]["joint_vel_rel"]["params"] = {"asset_cfg": {"joint_ids": [3, 1]}}
    folder = save_bundle(tmp_path, table, inputs=9 + 29 + 2 + 12)
    inputs_of_both_controllers(folder, robot, steps=2)
    held = assert_commands_agree(folder, robot)[robot.sdk_joints[18]]
    assert held == pytest.approx((0.123, 68))


def test_metadata_that_disagree_with_the_description_are_named(tmp_path):
    table = deploy_table(motors=[3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8])
    table["stiffness"] = [43, 44, 45, 40, 41, 42, 49, 50, 51, 46, 47, 48]

    def warnings(**changes):
        folder = save_bundle(tmp_path, table, metadata=mjlab_metadata(**changes))
        return " ".join(read_go2(folder).spec.packaging.warnings)

    assert not warnings()
    assert "action_scale of FL_hip_joint (0.25 against 0.5, and 11" in warnings(action_scale="0.5")
    assert "the joints' order" in warnings(joint_names=",".join(robot_of("go2_flat").sdk_joints))
    assert "the observations" in warnings(observation_names="actions,base_ang_vel")


GRAPHS = {
    "MatMul and Add": "Mul std x; Add x mean; MatMul x w0; Add b0 x; Relu x; MatMul x w1; Relu x; "
    "Gemm x w2; Add x b2",
    "SiLU": "Gemm x w0 b0; Sigmoid x; Mul y x; Gemm x w1 b1; Sigmoid x; Mul x y; Gemm x w2 b2; "
    "Identity x",
    "clip and scales": "Add std high >wide; Div x wide; Sub x mean; Clip x low high; Mul x std; "
    "Gemm x w0 b0; Tanh x; Mul x b0; Sub x low; Gemm x w1 b1; Tanh x; Gemm x w2 b2; Mul x high",
    "brax's ending": "Gemm x w0 b0; Selu x; Gemm x w1 b1; Selu x; Gemm x double; Split x; Tanh x",
    "a stretched tanh": "Gemm x w0 b0; LeakyRelu x; Gemm x w1 b1; LeakyRelu x; Gemm x double; "
    "Slice x start stop axis; Tanh x; Mul x b2; Add x high",
    "clipped actions": "Gemm x w0 b0; Elu x; Gemm x w1 b1; Elu x; Gemm x w2 b2; Clip x low high",
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_other_forms_of_an_mlp_come_in_and_go_out(tmp_path, kind):
    folder = save_bundle(tmp_path / "in", deploy_table(), GRAPHS[kind].split("; "), gain=3.0)
    actor = read_go2(folder)
    write_bundle(tmp_path / "out", robot_of("go2_flat"), actor, Network.of(actor).run)
    inputs = 2 * np.random.default_rng(3).normal(size=(20, 45))
    expected = run_onnx(folder, inputs)
    np.testing.assert_allclose(Network.of(actor).run(inputs), expected, atol=2e-5)


@pytest.mark.parametrize("action", ["actions", "continuous_actions"])
def test_of_several_outputs_the_action_s_is_used(tmp_path, action):
    names = ("observation", action)
    folder = save_bundle(tmp_path / "in", deploy_table(), names=names, first_outputs=["value3"])
    actor = read_go2(folder)
    reference = functools.partial(run_onnx, folder, names=names)
    write_bundle(tmp_path / "out", robot_of("go2_flat"), actor, reference)
    graph = onnx.load(tmp_path / "out" / GRAPH).graph
    assert tuple(end.name for end in (*graph.input, *graph.output)) == (names[0], "value3", action)


@pytest.mark.parametrize(("kind", "activation"), [("tanh", "silu"), ("clip", "selu")])
def test_a_squashed_perceptron_goes_out_as_jax_runs_it(tmp_path, kind, activation):
    actor = squashed_actor(kind, activation=activation)
    assert write_bundle(tmp_path, robot_of("go2_flat"), actor, jax_policy(actor)) < 1e-5


def test_a_graph_of_too_many_nodes_is_refused(tmp_path):
    with pytest.raises(UserError, match="1,007 nodes, over the limit of 1,000"):
        read_go2(isaac_bundle(tmp_path, ["Identity x"] * 1000 + PLAIN))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("base_ang_vel", "lidar", "observations.lidar is not a term"),
        ("base_ang_vel", "tip_error", "observations.tip_error"),
        ("base_ang_vel", "projected_gravity", "'projected_gravity' on line .* repeats"),
        ("[3, 0, 9", "[3, 3, 9", "joint_ids_map"),
        ("[3, 0, 9", "[3, 28, 9", "29 joints, and this robot has 12"),
        ("[20, 21,", "[21,", "stiffness has 11"),
        ("[20, 21,", "[.nan, 21,", "stiffness.*finite"),
        ("[20, 21,", "[yes, 21,", "stiffness.*must be a number"),
        ("step_dt: 0.02", "step_dt: 0,02", "step_dt"),
        ("period: 0.13", "", "params.period"),
        ("[-1.0, 0.5]", "[1.0, 0.5]", "joint_vel_rel.clip"),
        ("history_length: 2", "history_length: 3", "229 inputs.*231"),
        ("[null, null, null]", "[0, 6, null]", "slice"),
        ("joint_ids: null", "joint_ids: [1, 12]", "joint_ids"),
        ("joint_ids: null", "rate_limit: 1", "rate_limit"),
        ("observations:", "observations:\n  use_gym_history: true", "same history_length"),
        ("observations:", "use_gym_history: true\nobservations:", "only under observations"),
        ("builtins.slice [null, null, null]", "builtins.len [[]]", "builtins.len"),
    ],
)
def test_a_description_that_we_cannot_follow_is_refused_by_key(tmp_path, old, new, named):
    with pytest.raises(UserError, match=named):
        read_go2(isaac_bundle(tmp_path, text=ISAAC_YAML.replace(old, new)))


ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)
)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("# " + "x" * 100_000, "over the limit of 100,000 bytes"),
        ("a: " + "[" * 40_000, "levels of nesting, over the limit of 20"),
        ("a: &a [*a]", "levels of nesting"),
        (ALIASES, "values, over the limit of 50,000"),
    ],
    ids=["long", "deep", "endless", "aliases"],
)
def test_a_description_past_a_limit_is_refused_at_once(tmp_path, text, named):
    folder = save_bundle(tmp_path, text)
    start = time.process_time()
    with pytest.raises(UserError, match=named):
        read_go2(folder)
    assert time.process_time() - start < 5


def test_a_graph_past_a_limit_is_refused_before_it_is_loaded(tmp_path):
    folder = isaac_bundle(tmp_path)
    model = onnx.load(folder / GRAPH, load_external_data=False)
    model.graph.initializer[1].dims[:] = [10**6, 10**6]
    (folder / GRAPH).write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match="weights, over the limit of 10,000,000"):
        read_go2(folder)
    with (folder / GRAPH).open("r+b") as file:
        file.truncate(100_000_001)
    with pytest.raises(UserError, match="bytes, over the limit of 100,000,000"):
        read_go2(folder)


def test_a_description_saved_on_windows_reads_the_same(tmp_path):
    folder = isaac_bundle(tmp_path)
    spec = read_go2(folder).spec
    for encoding in ("utf-8-sig", "utf-16"):
        (folder / YAML).write_text(ISAAC_YAML, encoding, newline="\r\n")
        assert read_go2(folder).spec == spec


def test_a_missing_file_or_the_wrong_base_is_named(tmp_path):
    assert not is_bundle(tmp_path)
    folder = isaac_bundle(tmp_path)
    with pytest.raises(UserError, match="free base"):
        try_bundle(folder, robot_of("go2_rig"), DomainConfig(), (0, 0, 0), 1)
    for name in (f"{GRAPH}.data", YAML):
        (folder / name).unlink()
        assert is_bundle(folder) and not is_bundle(folder / GRAPH)
        with pytest.raises(UserError, match=name.split("/")[1]):
            read_go2(folder)


def test_an_export_has_the_form_that_the_controller_loads(tmp_path):
    actor = random_actor("go2_flat")
    folder = tmp_path / "new" / "bundle"
    assert write_bundle(folder, robot_of("go2_flat"), actor, jax_policy(actor)) < 1e-5
    model = onnx.load(folder / GRAPH)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version <= 10 and [opset.version for opset in model.opset_import] == [18]
    ends = [*model.graph.input, *model.graph.output]
    shapes = {end.name: [size.dim_value for size in end.type.tensor_type.shape.dim] for end in ends}
    assert shapes == {"obs": [1, actor.spec.input_size], "actions": [1, 12]}
    back = read_go2(folder)
    assert as_perceptron(back.spec, actor.spec) == actor.spec
    np.testing.assert_array_equal(back.arrays["wt/dense0.kernel"], actor.layers[0][0])


def test_a_failed_export_changes_nothing(tmp_path):
    robot = robot_of("go2_flat")
    actor = random_actor("go2_flat")
    policy = Network.of(actor).run
    for wrong in (lambda inputs: policy(inputs) + 1e-4, lambda inputs: policy(inputs) * np.nan):
        for folder in (tmp_path, tmp_path / "new" / "bundle"):
            with pytest.raises(UserError, match="differ"):
                write_bundle(folder, robot, actor, wrong)
            assert not list(tmp_path.iterdir())
    for name in ("params", "sub/note.txt"):
        with pytest.raises(UserError, match="name of its own"):
            write_bundle(tmp_path / "bundle", robot, actor, policy, {name: "text"})
    (tmp_path / "notes").write_text("mine")
    for folder in (tmp_path, tmp_path / "notes", tmp_path / "notes" / "bundle"):
        with pytest.raises(UserError, match="Choose"):
            write_bundle(folder, robot, actor, policy)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_stored_policy_has_the_newer_format_only_if_it_needs_it(tmp_path):
    program = GRAPHS["brax's ending"].split("; ")
    folder = save_bundle(tmp_path / "in", deploy_table(), program, metadata={"run": "première"})
    for version, actor in enumerate(
        (random_actor("go2_flat"), squashed_actor("tanh"), read_go2(folder)), 1
    ):
        path = tmp_path / str(version) / "policy.json"
        save_policy(path.parent, as_policy(actor))
        assert f'"format": {version}' in path.read_text()
        spec = load_policy(path.parent).agent.spec
        assert (spec, spec.packaging) == (actor.spec, actor.spec.packaging)
    sound = path.read_text()
    for old, named in (("last_action", "no observation term 'lidar'"), ("Selu", "damaged.*lidar")):
        path.write_text(sound.replace(f': "{old}"', ': "lidar"'))
        with pytest.raises(UserError, match=named):
            load_policy(path.parent)


def test_an_arm_is_exported_with_a_description_and_holds_a_target(tmp_path):
    robot = robot_of("r5_free")
    data = mujoco.MjData(robot.model)
    jacobian = np.zeros((3, 6))
    data.qpos[:] = robot.default_pose
    mujoco.mj_forward(robot.model, data)
    mujoco.mj_jacSite(robot.model, data, jacobian, None, robot.model.site("tip").id)
    # One Newton step on the tip's error, added to the last action. A bias lifts both past the Relu.
    inverse = np.linalg.pinv(jacobian * robot.action_scale)
    kernel = np.concatenate([np.zeros((6, 6)), 0.1 * inverse.T, np.zeros((12, 6)), np.eye(6)])
    layers = jax.tree.map(np.float32, ((kernel, np.full(6, 4.0)), (np.eye(6), np.full(6, -4.0))))
    spec = dataclasses.replace(random_actor("r5_free").spec, hidden_sizes=(6,), activation="relu")
    actor = Actor(spec, np.zeros(27, np.float32), np.ones(27, np.float32), layers)
    write_bundle(tmp_path, robot, actor, Network.of(actor).run)
    assert not (tmp_path / YAML).exists()
    assert as_perceptron(read_bundle(tmp_path, robot).spec, spec) == spec
    target = tuple(data.site("tip").xpos + np.array([0.03, -0.04, 0.03]))
    trial = try_bundle(tmp_path, robot, DomainConfig(), target, 3)
    assert not trial.fell and trial.velocity is None and trial.position_rmse < 0.005
    assert try_bundle(tmp_path, robot, DomainConfig(kp=0.0), target, 3).position_rmse > 0.04
    path = tmp_path / "params" / "description.yaml"
    path.write_text(path.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(UserError, match="format 2"):
        read_bundle(tmp_path, robot)
