"""Policies in each format, written as other tools write them, and ways to run them."""

import dataclasses
import functools
import itertools
import warnings
from unittest import mock

import jax
import numpy as np
import onnx
import onnxruntime
import yaml
from onnx import helper, numpy_helper
from scipy.spatial.transform import Rotation

from wt_jax.config.load import load_config
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.onboard import SensorReading
from wt_jax.deploy.trial import run_trial, take_over
from wt_jax.policy import observations
from wt_jax.policy.agent import Agent
from wt_jax.policy.controller import history_lengths, joint_settings
from wt_jax.policy.formats.table import import_policy
from wt_jax.policy.network import Network
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World
from wt_jax.types import Actor, Squash

GRAPH = "exported/policy.onnx"
YAML = "params/deploy.yaml"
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
    ranges:
      lin_vel_x: [-0.5, 1.5]
      lin_vel_y: [-0.4, 0.4]
      ang_vel_z: !!python/tuple [-1, 1]
      heading: null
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
  velocity_commands:
    {{params: {{command_name: base_velocity}}, clip: null, scale: [2, 2, 0.25], history_length: 5}}
  joint_pos_rel:
    {{params: {{}}, clip: null, scale: {[1 + i / 10 for i in range(12)]}, history_length: 5}}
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
USUAL_TERMS = (
    "base_ang_vel",
    "projected_gravity",
    "velocity_commands",
    "joint_pos_rel",
    "joint_vel_rel",
    "last_action",
)


@functools.cache
def world_of(name):
    return World(load_config(name, {"backend": "mujoco", "budget": "smoke"}))


def robot_of(name):
    return world_of(name).robot


def save_graph(
    path,
    program=PLAIN,
    inputs=45,
    actions=12,
    names=("obs", "actions"),
    metadata=None,
    gain=1.0,
    first_outputs=(),
    outside=False,
):
    """In `program`, x is the last node's result, y the one before, and `Op a >c` names a result."""
    random = np.random.default_rng(0)
    shapes = {"mean": inputs, "w0": (inputs, 16), "b0": 16, "w1": (16, 8), "b1": 8}
    constants = {name: 0.2 * random.normal(size=shape) for name, shape in shapes.items()}
    shapes = {"w2": (8, actions), "b2": actions, "double": (8, 2 * actions)}
    constants |= {name: 0.2 * gain * random.normal(size=shape) for name, shape in shapes.items()}
    constants |= {"std": random.uniform(0.5, 2, inputs), "low": -0.5, "high": 1.5, "zero": 0.0}
    arrays = {name: np.array(value, np.float32) for name, value in constants.items()}
    arrays |= {"start": np.int64([0]), "stop": np.int64([actions]), "axis": np.int64([1])}
    nodes = []
    results = [names[0]]
    for index, line in enumerate(program):
        line, _, aside = line.partition(" >")
        op, *operands = line.split()
        recent = dict(zip("xy", results[::-1], strict=False))
        operands = [recent.get(name, name) for name in operands]
        if not aside:
            results.append(names[1] if index == len(program) - 1 else f"value{index}")
        outputs = [aside or results[-1], *["unused"] * (op == "Split")]
        attributes = {"Split": {"axis": 1, "num_outputs": 2}, "Concat": {"axis": 1}}.get(op, {})
        nodes.append(helper.make_node(op, operands, outputs, f"step{index}", **attributes))

    def end(name, size):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size])

    outputs = [*(end(name, None) for name in first_outputs), end(names[1], actions)]
    tensors = [numpy_helper.from_array(value, name) for name, value in arrays.items()]
    graph = helper.make_graph(nodes, "actor", [end(names[0], inputs)], outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=outside, location=f"{path.name}.data")
    return path


def save_bundle(folder, description, program=PLAIN, **graph):
    """`description` is a table or its text."""
    save_graph(folder / GRAPH, program, **graph)
    save_yaml(folder / YAML, description)
    return folder


def save_yaml(path, table):
    path.parent.mkdir(exist_ok=True)
    text = table if isinstance(table, str) else yaml.safe_dump(table, sort_keys=False)
    path.write_text(text, encoding="utf-8")


def isaac_bundle(folder, program=PLAIN, text=ISAAC_YAML):
    return save_bundle(folder, text, program, inputs=ISAAC_INPUTS, outside=True)


def deploy_table(name="go2_flat", motors=None, terms=USUAL_TERMS):
    """A deploy.yaml for some of a robot's motors, in the SDK's order."""
    robot = robot_of(name)
    motors = list(motors or range(len(robot.sdk_joints)))
    order = [robot.layout.joints.index(robot.sdk_joints[motor]) for motor in motors]
    pose = [round(float(angle), 3) for angle in robot.default_pose[order]]
    ranges = {"lin_vel_x": [-1, 1], "lin_vel_y": [-1, 1], "ang_vel_z": [-1, 1]}
    return {
        "joint_ids_map": motors,
        "step_dt": 0.02,
        "stiffness": [50.0 + motor for motor in motors],
        "damping": [1.5] * len(motors),
        "default_joint_pos": pose,
        "commands": {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": {"scale": [0.25] * len(motors), "offset": list(pose)}},
        "observations": {term: {"params": {}} for term in terms},
    }


def sidecar_table(**more):
    robot = robot_of("go2_flat")
    return {
        "joints": list(robot.layout.joints),
        "stiffness": 50,
        "damping": 1.5,
        "default_joint_pos": [round(float(angle), 3) for angle in robot.default_pose],
        "action_scale": 0.25,
        "step_dt": 0.02,
        "observations": {term: {"scale": 0.5} for term in USUAL_TERMS},
    } | more


def mjlab_metadata(**more):
    table = sidecar_table()
    return {
        "joint_names": ",".join(table["joints"]),
        "joint_stiffness": ",".join(f"{40 + index}.000" for index in range(12)),
        "joint_damping": ",".join(["1.500"] * 12),
        "default_joint_pos": ",".join(map(str, table["default_joint_pos"])),
        "action_scale": "0.25",
        "observation_names": "base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions",
    } | more


def torch_mlp(torch, sizes, activation="ELU", seed=0):
    torch.manual_seed(seed)
    modules = []
    for shape in itertools.pairwise(sizes):
        modules += [torch.nn.Linear(*shape), getattr(torch.nn, activation)()]
    return torch.nn.Sequential(*modules[:-1])


def save_torchscript(torch, path, module, trace_inputs=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that TorchScript is deprecated
        if trace_inputs:
            torch.jit.trace(module, torch.zeros(1, trace_inputs)).save(str(path))
        else:
            torch.jit.script(module).save(str(path))
    return path


def rsl_rl_checkpoint(torch, actor, critic, layout="2.x"):
    """With normalisers whose mean is 0.3 and whose deviation is 0.49 before rsl_rl adds 0.01."""

    def under(prefix, values):
        return {prefix + name: value for name, value in values.items()}

    def normaliser(network):
        ones = torch.ones(1, network[0].in_features)
        return {"_mean": 0.3 * ones, "_var": 0.49**2 * ones, "_std": 0.49 * ones}

    std = torch.ones(actor[-1].out_features)
    rest = {"optimizer_state_dict": {"state": {}, "param_groups": []}, "iter": 1500, "infos": None}
    if layout == "4.x":
        states = {
            f"{name}_state_dict": under("mlp.", network.state_dict())
            | under("obs_normalizer.", normaliser(network))
            for name, network in {"actor": actor, "critic": critic}.items()
        }
        states["actor_state_dict"]["distribution.std_param"] = std
        return states | rest
    model = {"std": std} | under("actor.", actor.state_dict())
    model |= under("critic.", critic.state_dict())
    if layout == "3.x":
        model |= under("actor_obs_normalizer.", normaliser(actor))
        model |= under("critic_obs_normalizer.", normaliser(critic))
        return {"model_state_dict": model} | rest
    return rest | {
        "model_state_dict": model,
        "obs_norm_state_dict": normaliser(actor),
        "critic_obs_norm_state_dict": normaliser(critic),
    }


def run_onnx(path, inputs, names=("obs", "actions")):
    """`path` is a graph or a bundle."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path / GRAPH if path.is_dir() else path, options)
    return np.concatenate(
        [session.run([names[1]], {names[0]: np.float32(row[None])})[0] for row in inputs]
    )


def inputs_of_both_controllers(folder, robot, steps=7):
    """Holds training's input equal to the robot's on random readings. Returns it, step by step."""
    actor = import_policy(folder, robot).actor
    spec = actor.spec
    onboard = take_over(folder, robot)
    to_model = [robot.sdk_joints.index(name) for name in robot.layout.joints]
    pose = joint_settings(robot, spec).pose
    random = np.random.default_rng(2)
    action = np.zeros((1, len(spec.joints)))
    frames = []
    seen = []
    for step in range(steps):
        q, dq = random.normal(size=(2, len(to_model)))
        gyro, lin_vel, goal = random.uniform(-0.4, 0.4, (3, 3))
        goal *= step != 3
        turn = Rotation.from_rotvec(random.normal(size=3))
        gravity = turn.inv().apply([0, 0, -1])
        obs = np.concatenate([q[to_model], dq[to_model], gyro, gravity, lin_vel, [0.3]])[None]
        task_terms = {"velocity_commands": goal[None]}
        for tick in [step] if frames else [-1, 0]:  # the reset's reading fills the history
            now = np.array([0.02 * tick])
            known = (spec, robot.layout, pose, obs, action, now, task_terms, np)
            frames.append(observations.term_frames(observations.TermInputs(*known)))
        ours = [
            frames[max(step + 1 - back, 0)][part]
            for part, length in enumerate(history_lengths(spec))
            for back in range(length)[:: 1 if spec.newest_first else -1]
        ]
        reading = SensorReading(q, dq, turn.as_quat(scalar_first=True), gyro, None, lin_vel)
        seen.append(onboard.observe(reading, goal))
        np.testing.assert_allclose(np.hstack(ours)[0], seen[-1], atol=1e-5)
        onboard.act(seen[-1])
        action = Network.of(actor).run(seen)[-1:]
    return np.array(seen)


def walk_and_its_inputs(path, robot):
    """The trial of 200 steps at 0.5 m/s, and what the network was given in it."""
    onboard = take_over(path, robot)
    with mock.patch.object(onboard, "act", wraps=onboard.act) as act:
        trial = run_trial(onboard, robot, DomainConfig(), (0.5, 0.0, 0.0), 4)
    return trial, np.float32([call.args[0] for call in act.call_args_list])


def tuned(actor, factor=1.1):
    """An imported actor as fine-tuning would leave it."""
    names = [tensor.name for tensor in actor.spec.graph.trained]
    changed = {name: np.float32(factor) * actor.arrays[name] + np.float32(0.01) for name in names}
    return actor._replace(arrays=actor.arrays | changed)


def as_policy(actor):
    """With a critic of zeros, which takes no compiling."""
    agent = Agent(actor.spec, 1, (1,), 0.5)
    shapes = jax.eval_shape(agent.init, jax.random.key(0))
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    with mock.patch("wt_jax.policy.agent.program", return_value=lambda *_: zeros):
        weights = agent.from_actor(actor, None)
    return Policy(agent, weights)


def jax_policy(actor):
    agent, weights, _ = as_policy(actor)
    return jax.jit(lambda inputs: agent.distribution(weights, inputs)[0])


def squashed_actor(kind, **changes):
    """A perceptron as format 2 stored an imported one."""
    return random_actor("go2_flat", squash=Squash(kind, (-0.5,) * 12, (1.5,) * 12), **changes)


def random_actor(name, gain=1.0, **changes):
    spec = world_of(name).new_spec()
    spec = dataclasses.replace(spec, hidden_sizes=(8, 8), **changes)
    random = np.random.default_rng(1)
    sizes = (spec.input_size, 8, 8, len(spec.joints))
    layers = [
        (random.normal(size=(a, b)) / a**0.5, random.normal(size=b))
        for a, b in itertools.pairwise(sizes)
    ]
    layers[-1] = tuple(gain * part for part in layers[-1])
    arrays = random.normal(size=sizes[0]), random.uniform(0.1, 2, sizes[0]), tuple(layers)
    return Actor(spec, *jax.tree.map(np.float32, arrays))
