import dataclasses
import functools
import itertools

import jax
import mujoco
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from onnx import helper, numpy_helper
from scipy.spatial.transform import Rotation

from wt_jax.config.load import load_config
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.bundle import is_bundle, read_bundle, write_bundle
from wt_jax.deploy.onboard import Onboard, Reading
from wt_jax.deploy.trial import try_bundle
from wt_jax.deploy.world import World
from wt_jax.ppo.agent import Agent
from wt_jax.sim.channels import observe
from wt_jax.sim.domain import make_domain
from wt_jax.sim.physics import make_dynamics, make_physics
from wt_jax.sim.robot import load_robot
from wt_jax.tasks.controller import Controller, default_spec, push_history
from wt_jax.tasks.env import make_env, play
from wt_jax.types import Actor, Command, State, UserError

GRAPH, YAML = "exported/policy.onnx", "params/deploy.yaml"
ISAAC_MAP = [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8]
ISAAC_INPUTS = 5 * (3 + 3 + 3 + 12 + 12 + 12) + 2 * 2
ISAAC_YAML = f"""
joint_ids_map: {ISAAC_MAP}
step_dt: 0.02
stiffness: {list(range(20, 32))}
damping: {[0.5 + i / 100 for i in range(12)]}
default_joint_pos: [0.1, -0.1, 0.1, -0.1, 0.8, 0.8, 1.0, 1.0, -1.5, -1.5, -1.5, -1.5]
commands:
  base_velocity:
    ranges: {{lin_vel_x: [-0.5, 1.5], lin_vel_y: [-0.4, 0.4], ang_vel_z: !!python/tuple [-1, 1], heading: null}}
actions:
  JointPositionAction:
    clip: {[[-1.6 + i / 50, 0.9 - i / 50] for i in range(12)]}
    joint_names: [.*]
    scale: {[0.2 + i / 100 for i in range(12)]}
    offset: [0.12, -0.1, 0.1, -0.1, 0.8, 0.8, 1.0, 1.0, -1.5, -1.5, -1.5, -1.4]
    joint_ids: null
observations:
  joint_vel_rel:
    params:
      asset_cfg:
        name: robot
        joint_ids: !!python/object/apply:builtins.slice [null, null, null]
    clip: [-1.0, 0.5]
    scale: [{", ".join(["5e-2"] * 12)}]
    history_length: 5
  base_ang_vel: {{params: {{}}, clip: [-0.3, 0.3], scale: [0.2, 0.3, 0.4], history_length: 5}}
  projected_gravity: {{params: {{}}, clip: [-.inf, .inf], scale: null, history_length: 5}}
  gait_phase: {{params: {{period: 0.13}}, clip: null, scale: [1, 1], history_length: 2}}
  velocity_commands: {{params: {{command_name: base_velocity}}, clip: null, scale: [2, 2, 0.25], history_length: 5}}
  joint_pos_rel: {{params: {{}}, clip: null, scale: {[1 + i / 10 for i in range(12)]}, history_length: 5}}
  last_action: {{params: {{}}, clip: [-0.5, 0.5], scale: null, history_length: 5}}
"""
PLAIN = [
    "Sub x mean",
    "Div x std",
    "Gemm x w0 b0",
    "Elu x",
    "Gemm x w1 b1",
    "Elu x",
    "Gemm x w2 b2",
]


@functools.cache
def setting(name):
    config = load_config(name, {"backend": "mujoco", "budget": "smoke"})
    return config, load_robot(config)


def isaac_bundle(folder, program=PLAIN, text=ISAAC_YAML):
    """In `program`, x is the last node's result, y the one before, and `Op a b >c` names a constant result."""
    random = np.random.default_rng(0)
    shapes = {
        "mean": ISAAC_INPUTS,
        "w0": (ISAAC_INPUTS, 16),
        "b0": 16,
        "w1": (16, 8),
        "b1": 8,
        "w2": (8, 12),
        "b2": 12,
    }
    constants = {name: 0.2 * random.normal(size=shape) for name, shape in shapes.items()}
    constants |= {
        "std": random.uniform(0.5, 2, ISAAC_INPUTS),
        "low": -0.5,
        "high": 1.5,
        "zero": 0.0,
    }
    nodes, results = [], ["obs"]
    for index, line in enumerate(program):
        line, _, constant = line.partition(" >")
        op, *names = line.split()
        inputs = [
            results[-1] if name == "x" else results[-2] if name == "y" else name for name in names
        ]
        results += [] if constant else ["actions" if index == len(program) - 1 else f"value{index}"]
        nodes.append(helper.make_node(op, inputs, [constant or results[-1]], f"step{index}"))
    ends = [
        [helper.make_tensor_value_info(*end)]
        for end in (("obs", 1, [1, ISAAC_INPUTS]), ("actions", 1, [1, 12]))
    ]
    tensors = [
        numpy_helper.from_array(np.array(value, np.float32), name)
        for name, value in constants.items()
    ]
    graph = helper.make_graph(nodes, "actor", *ends, tensors)
    for part in ("exported", "params"):
        (folder / part).mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, folder / GRAPH, save_as_external_data=True, location="policy.onnx.data")
    (folder / YAML).write_text(text)
    return folder


def run_onnx(folder, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(folder / GRAPH, options)
    return np.concatenate(
        [session.run(["actions"], {"obs": np.float32(row[None])})[0] for row in inputs]
    )


def jax_policy(actor):
    agent = Agent(actor.spec, 1, (1,), 0.5)
    return jax.jit(
        lambda inputs: agent.distribution(agent.from_actor(actor, jax.random.key(0)), inputs)[0]
    )


def random_actor(name, gain=1.0, **changes):
    config, robot = setting(name)
    spec = dataclasses.replace(default_spec(robot, config), hidden_sizes=(8, 8), **changes)
    random, sizes = np.random.default_rng(1), (spec.input_size, 8, 8, len(spec.joints))
    layers = [
        (random.normal(size=(a, b)) / a**0.5, random.normal(size=b))
        for a, b in itertools.pairwise(sizes)
    ]
    layers[-1] = tuple(gain * part for part in layers[-1])
    arrays = random.normal(size=sizes[0]), random.uniform(0.1, 2, sizes[0]), tuple(layers)
    return Actor(spec, *jax.tree.map(np.float32, arrays))


@pytest.fixture(scope="module")
def unitree(shared):
    return shared / "policies" / "g1_velocity"


@pytest.fixture(scope="module")
def exported(unitree, tmp_path_factory):
    folder, robot = tmp_path_factory.mktemp("g1"), setting("g1_flat")[1]
    actor = read_bundle(unitree, robot)
    assert write_bundle(folder, robot, actor, jax_policy(actor)) < 1e-5
    return folder


def test_unitrees_policy_walks_in_plain_mujoco(unitree):
    trial = try_bundle(unitree, setting("g1_flat")[1], DomainConfig(), (0.5, 0.0, 0.0), 6)
    assert not trial.fell and trial.seconds == pytest.approx(6)
    assert 0.4 < trial.velocity[0] < 0.6 and np.abs(trial.velocity[1:]).max() < 0.1
    assert 0.5 - trial.velocity[0] <= trial.lin_vel_rmse < 0.2


def test_unitrees_policy_walks_in_our_environment(unitree):
    config, robot = setting("g1_flat")
    actor = read_bundle(unitree, robot)
    physics = make_physics(robot, "mujoco", config.sim.solver_iterations)
    env = make_env(
        config, actor.spec, make_dynamics(robot, physics, make_domain(robot, config.source))
    )

    class Forward(type(env.task)):
        def draw_goal(self, key, count):
            return np.tile(np.float32([0.5, 0, 0]), (count, 1))

    env, agent = (
        dataclasses.replace(env, task=Forward(**vars(env.task))),
        Agent(actor.spec, 1, (1,), 0.5),
    )

    @jax.jit
    def walk(key):
        states, steps = play(env, agent.act(agent.from_actor(actor, key)), key, 2, 250)
        return observe(robot, states.physics)[
            50:, :, robot.layout.groups["lin_vel"].start
        ], steps.outcome.fallen

    forward, fallen = map(np.asarray, walk(jax.random.key(0)))
    assert not fallen.any() and np.all(np.abs(forward.mean(0) - 0.5) < 0.1)


def test_unitrees_policy_exported_again_acts_and_walks_the_same(unitree, exported):
    robot = setting("g1_flat")[1]
    inputs = 0.3 * np.random.default_rng(5).normal(size=(50, 96))
    np.testing.assert_allclose(run_onnx(exported, inputs), run_onnx(unitree, inputs), atol=1e-5)
    before, after = (yaml.safe_load((folder / YAML).read_text()) for folder in (unitree, exported))
    assert np.shape(after["actions"]["JointPositionAction"]["clip"]) == (29, 2)
    after["actions"]["JointPositionAction"]["clip"] = None
    assert after == before and list(after["observations"]) == list(before["observations"])
    first, second = (
        try_bundle(folder, robot, DomainConfig(), (1.0, 0.0, 0.0), 4)
        for folder in (unitree, exported)
    )
    assert second.velocity == pytest.approx(first.velocity, abs=0.005)


def test_clips_at_the_bare_joint_limits_would_slow_unitrees_policy(unitree, tmp_path):
    robot = setting("g1_flat")[1]
    actor = read_bundle(unitree, robot)
    actor = actor._replace(spec=dataclasses.replace(actor.spec, target_clip=robot.limits.tolist()))
    write_bundle(tmp_path, robot, actor, functools.partial(run_onnx, unitree))
    free, clipped = (
        try_bundle(folder, robot, DomainConfig(), (1.0, 0.0, 0.0), 10)
        for folder in (unitree, tmp_path)
    )
    print(f"\nno clips: {free}\nclips at the limits: {clipped}")
    assert clipped.velocity[0] < free.velocity[0] - 0.05


def test_a_trial_reports_a_fall_and_the_clamped_command(unitree):
    trial = try_bundle(unitree, setting("g1_flat")[1], DomainConfig(kp=0.05), (3.0, 0.0, 0.0), 5)
    assert (
        trial.fell
        and trial.seconds < 3
        and trial.command == (1.0, 0.0, 0.0)
        and "fell after" in str(trial)
    )


@pytest.mark.parametrize("again", [False, True], ids=["imported", "exported again"])
def test_an_isaac_lab_bundle_acts_the_same_in_both_controllers(tmp_path, again):
    robot, folder = setting("go2_flat")[1], isaac_bundle(tmp_path / "isaac")
    actor = read_bundle(folder, robot)
    assert actor.spec.joints[:3] == ("FL_hip_joint", "FR_hip_joint", "RL_hip_joint")
    assert actor.spec.kp[:3] == (23, 20, 29)
    if again:
        write_bundle(tmp_path / "ours", robot, actor, functools.partial(run_onnx, folder))
        folder = tmp_path / "ours"
    ours, theirs, policy = (
        Controller(robot, actor.spec),
        Onboard(folder, robot.sdk_joints),
        jax_policy(actor),
    )
    frames_of, command_of = jax.jit(ours.frames), jax.jit(ours.command)
    to_model = [robot.sdk_joints.index(name) for name in robot.layout.joints]
    random, action, history = np.random.default_rng(2), np.zeros((1, 12), np.float32), None
    for step in range(8):
        (q, dq), (gyro, goal) = random.normal(size=(2, 12)), random.uniform(-0.4, 0.4, (2, 3))
        turn = Rotation.from_rotvec(random.normal(size=3))
        obs = np.concatenate(
            [q[to_model], dq[to_model], gyro, turn.inv().apply([0, 0, -1]), np.zeros(4)]
        )
        frames = frames_of(
            obs[None], action, np.array([0.02 * step]), {"velocity_commands": goal[None]}
        )
        history = ours.first_history(frames) if history is None else push_history(history, frames)
        seen = theirs.observe(Reading(q, dq, turn.as_quat(scalar_first=True), gyro, None), goal)
        np.testing.assert_allclose(np.concatenate(history, -1)[0], seen, atol=1e-5)
        action = policy(np.concatenate(history, -1))
        command = jax.tree.map(np.asarray, command_of(action))
        np.testing.assert_allclose(command.target[0, 0], theirs.act(seen)[to_model], atol=1e-5)
    np.testing.assert_allclose(
        [command.kp[0], command.kd[0]], [theirs.kp[to_model], theirs.kd[to_model]], rtol=1e-6
    )


def test_the_plain_world_moves_as_our_physics_does(tmp_path):
    config, robot = setting("go2_flat")
    domain = config.target.model_copy(update={"delay": 0.007, "kd": tuple(np.linspace(1, 2, 12))})
    onboard = Onboard(isaac_bundle(tmp_path), robot.sdk_joints)
    world, to_model = (
        World(robot, domain, onboard, 0.005),
        [robot.sdk_joints.index(j) for j in robot.layout.joints],
    )
    target, wrench = onboard.pose + np.linspace(-0.3, 0.3, 12), np.array([20.0, -10, 150, 1, 2, 3])
    world.push(wrench)
    for _ in range(4):
        world.step(target)

    def held(values):
        return np.tile(values[to_model], (1, 4, 1))

    qpos = np.concatenate([[0, 0, 1, 1, 0, 0, 0], onboard.pose[to_model]])[None]
    state = State(qpos, np.zeros((1, 18)), np.zeros((1, 18)), held(onboard.pose), np.zeros((1, 0)))
    command = Command(held(target), onboard.kp[None, to_model], onboard.kd[None, to_model])
    after, _ = jax.jit(make_physics(robot, "mujoco", 6))(
        make_domain(robot, domain), state, command, wrench[None]
    )
    reading = world.sense()
    assert np.abs(reading.dq).max() > 1
    np.testing.assert_allclose(
        np.append(reading.gyro, reading.dq[to_model]), after.qvel[0, 3:], atol=0.02
    )


GRAPHS = {
    "MatMul and Add": "Mul std x; Add x mean; MatMul x w0; Add b0 x; Relu x; MatMul x w1; Relu x; Gemm x w2; Add x b2",
    "SiLU": "Gemm x w0 b0; Sigmoid x; Mul y x; Gemm x w1 b1; Sigmoid x; Mul x y; Gemm x w2 b2; Identity x",
    "clip and scales": "Add std high >wide; Div x wide; Sub x mean; Clip x low high; Mul x std; Gemm x w0 b0; Tanh x; "
    "Mul x b0; Sub x low; Gemm x w1 b1; Tanh x; Gemm x w2 b2; Mul x high",
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_other_forms_of_an_mlp_come_in_and_go_out(tmp_path, kind):
    robot, folder = setting("go2_flat")[1], isaac_bundle(tmp_path / "in", GRAPHS[kind].split("; "))
    actor = read_bundle(folder, robot)
    assert write_bundle(tmp_path / "out", robot, actor, jax_policy(actor)) < 1e-5
    inputs = 2 * np.random.default_rng(3).normal(size=(20, ISAAC_INPUTS))
    np.testing.assert_allclose(
        run_onnx(tmp_path / "out", inputs), run_onnx(folder, inputs), atol=2e-5
    )


@pytest.mark.parametrize(
    ("program", "named"),
    [
        ([*PLAIN[:3], "Softplus x", *PLAIN[4:]], r"step3' \(Softplus\)"),
        ([*PLAIN[:3], "Relu x", *PLAIN[4:]], r"step5' \(Elu\)"),
        ([*PLAIN[:3], *PLAIN[4:]], "step3.*no activation"),
        ([*PLAIN[:4], "Add x y", *PLAIN[4:]], "step4"),
        ([*PLAIN, "Elu x"], "no activation after it"),
        ([*PLAIN, "Clip x low high"], r"step7' \(Clip\)"),
        (["Div x zero", *PLAIN], "step0.*zero"),
    ],
)
def test_a_graph_that_is_no_mlp_is_refused_by_node(tmp_path, program, named):
    with pytest.raises(UserError, match=named):
        read_bundle(isaac_bundle(tmp_path, program), setting("go2_flat")[1])


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("base_ang_vel", "base_lin_vel", "observations.base_lin_vel"),
        ("base_ang_vel", "tip_error", "observations.tip_error"),
        ("base_ang_vel", "projected_gravity", "'projected_gravity' on line .* repeats"),
        ("[3, 0, 9", "[3, 3, 9", "joint_ids_map"),
        ("[20, 21,", "[21,", "stiffness has 11"),
        ("[20, 21,", "[.nan, 21,", "stiffness.0"),
        ("period: 0.13", "", "params.period"),
        ("[-1.0, 0.5]", "[1.0, 0.5]", "joint_vel_rel.clip"),
        ("history_length: 2", "history_length: 3", "229 inputs.*231"),
        ("[null, null, null]", "[0, 6, null]", "slice"),
        ("joint_ids: null", "joint_ids: [1, 2]", "joint_ids"),
        ("joint_ids: null", "rate_limit: 1", "rate_limit"),
        ("observations:", "observations:\n  use_gym_history: true", "use_gym_history"),
        ("builtins.slice [null, null, null]", "builtins.len [[]]", "builtins.len"),
    ],
)
def test_a_description_that_we_cannot_follow_is_refused_by_key(tmp_path, old, new, named):
    with pytest.raises(UserError, match=named):
        read_bundle(
            isaac_bundle(tmp_path, text=ISAAC_YAML.replace(old, new)), setting("go2_flat")[1]
        )


def test_a_description_saved_on_windows_reads_the_same(tmp_path):
    robot, folder = setting("go2_flat")[1], isaac_bundle(tmp_path)
    spec = read_bundle(folder, robot).spec
    for encoding in ("utf-8-sig", "utf-16"):
        (folder / YAML).write_text(ISAAC_YAML, encoding, newline="\r\n")
        assert read_bundle(folder, robot).spec == spec


def test_a_missing_file_or_the_wrong_robot_is_named(tmp_path):
    assert not is_bundle(tmp_path)
    folder = isaac_bundle(tmp_path)
    with pytest.raises(UserError, match=r"12 joints.*29"):
        read_bundle(folder, setting("g1_flat")[1])
    with pytest.raises(UserError, match="free base"):
        try_bundle(folder, setting("go2_rig")[1], DomainConfig(), (0, 0, 0), 1)
    for name in (f"{GRAPH}.data", YAML):
        (folder / name).unlink()
        assert is_bundle(folder) and not is_bundle(folder / GRAPH)
        with pytest.raises(UserError, match=name.split("/")[1]):
            read_bundle(folder, setting("go2_flat")[1])


def damage(data, random):
    at, size = random.integers(len(data)), random.integers(1, 12)
    if random.random() < 0.15:
        return data[:at]
    words = [
        b"",
        b"null",
        b"[]",
        b"{",
        b"-",
        b"1e99",
        b".nan",
        b"*a",
        b"\n",
        b"!!int ",
        random.bytes(size),
    ]
    if random.random() < 0.5:
        return data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :]
    return data[:at] + words[random.integers(len(words))] + data[at + size :]


@pytest.mark.filterwarnings("error")
def test_a_damaged_bundle_gives_a_policy_or_a_message(tmp_path):
    robot, folder, random = setting("go2_flat")[1], isaac_bundle(tmp_path), np.random.default_rng(4)
    refused, rounds = 0, 120
    for index in range(rounds):
        path = folder / (YAML, GRAPH, YAML, GRAPH, f"{GRAPH}.data")[index % 5]
        whole = path.read_bytes()
        path.write_bytes(damage(whole, random))
        try:
            actor = read_bundle(folder, robot)
            assert all(np.isfinite(array).all() for array in jax.tree.leaves(actor[1:]))
            assert actor.layers[0][0].shape[0] == actor.spec.input_size
        except UserError:
            refused += 1
        path.write_bytes(whole)
    assert 0 < refused < rounds


def test_an_export_has_the_form_that_the_controller_loads(tmp_path):
    robot, actor, folder = (
        setting("go2_flat")[1],
        random_actor("go2_flat"),
        tmp_path / "new" / "bundle",
    )
    assert write_bundle(folder, robot, actor, jax_policy(actor)) < 1e-5
    model = onnx.load(folder / GRAPH)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version <= 10 and [opset.version for opset in model.opset_import] == [18]
    ends = [*model.graph.input, *model.graph.output]
    shapes = {end.name: [size.dim_value for size in end.type.tensor_type.shape.dim] for end in ends}
    assert shapes == {"obs": [1, actor.spec.input_size], "actions": [1, 12]}
    back = read_bundle(folder, robot)
    assert back.spec == actor.spec
    jax.tree.map(np.testing.assert_array_equal, back[1:], actor[1:])


def test_a_failed_export_changes_nothing(tmp_path):
    robot, actor = setting("go2_flat")[1], random_actor("go2_flat")
    policy = jax_policy(actor)
    for wrong in (lambda inputs: policy(inputs) + 1e-4, lambda inputs: policy(inputs) * np.nan):
        for folder in (tmp_path, tmp_path / "new" / "bundle"):
            with pytest.raises(UserError, match="differ"):
                write_bundle(folder, robot, actor, wrong)
            assert not list(tmp_path.iterdir())
    (tmp_path / "notes").write_text("mine")
    for folder in (tmp_path, tmp_path / "notes", tmp_path / "notes" / "bundle"):
        with pytest.raises(UserError, match="--out"):
            write_bundle(folder, robot, actor, policy)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_arm_is_exported_with_a_description_and_holds_a_target(tmp_path):
    robot, actor = setting("r5_free")[1], random_actor("r5_free", gain=0.0)
    data, jacobian = mujoco.MjData(robot.model), np.zeros((3, 6))
    data.qpos[:] = robot.default_pose
    mujoco.mj_forward(robot.model, data)
    mujoco.mj_jacSite(robot.model, data, jacobian, None, robot.model.site("tip").id)
    # One Newton step on the tip's error, added to the last action. Relu passes both, lifted by a bias.
    inverse = np.linalg.pinv(jacobian * robot.action_scale)
    kernel = np.concatenate([np.zeros((6, 6)), 0.1 * inverse.T, np.zeros((12, 6)), np.eye(6)])
    layers = jax.tree.map(np.float32, ((kernel, np.full(6, 4.0)), (np.eye(6), np.full(6, -4.0))))
    spec = dataclasses.replace(actor.spec, hidden_sizes=(6,), activation="relu")
    actor = Actor(spec, np.zeros(27, np.float32), np.ones(27, np.float32), layers)
    write_bundle(tmp_path, robot, actor, jax_policy(actor))
    assert (
        not (tmp_path / YAML).exists()
        and is_bundle(tmp_path)
        and read_bundle(tmp_path, robot).spec == spec
    )
    target = tuple(data.site("tip").xpos + np.array([0.03, -0.04, 0.03]))
    trial = try_bundle(tmp_path, robot, DomainConfig(), target, 3)
    assert not trial.fell and trial.velocity is None and trial.position_rmse < 0.005
    assert try_bundle(tmp_path, robot, DomainConfig(kp=0.0), target, 3).position_rmse > 0.04
    path = tmp_path / "params" / "description.yaml"
    path.write_text(path.read_text().replace("format: 1", "format: 2"))
    with pytest.raises(UserError, match="format 2"):
        read_bundle(tmp_path, robot)
