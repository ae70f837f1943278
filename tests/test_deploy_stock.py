"""Exports against the rules of Unitree's stock controller, and the gait phase against its clock."""

import functools
import re
import shutil

import numpy as np
import onnx
import pytest
from policy_files import (
    GRAPH,
    USUAL_TERMS,
    YAML,
    deploy_table,
    random_actor,
    robot_of,
    save_bundle,
    save_graph,
    save_yaml,
    sidecar_table,
    world_of,
)

from stand_in.controller import OnboardController
from wt_jax.deploy.onboard import SensorReading
from wt_jax.deploy.phase_at_rest import COMMANDS, stop_and_go
from wt_jax.deploy.stock import stock_faults
from wt_jax.deploy.trial import take_over
from wt_jax.policy.formats.bundle import read_bundle, write_bundle
from wt_jax.policy.formats.plain_yaml import load_table
from wt_jax.policy.formats.table import import_policy
from wt_jax.policy.network import Network
from wt_jax.policy.observations import TermInputs, gait_phase
from wt_jax.targets.original import find_policy

PERIOD = 0.13
UPRIGHT = np.array([1.0, 0, 0, 0])


def write(folder, actor, config="go2_flat"):
    write_bundle(folder, robot_of(config), actor, Network.of(actor).run)
    return folder


def exported(tmp_path, table, config="go2_flat", **graph):
    """A user's bundle, once it has come in and gone out."""
    folder = save_bundle(tmp_path / "in", table, **graph)
    return write(tmp_path / "out", read_bundle(folder, robot_of(config)), config)


def go2_faults(path):
    return stock_faults(path, robot_of("go2_flat"))


def with_term(name, entry):
    table = deploy_table()
    table["observations"][name] = entry
    return table


def with_terms(old, new):
    return deploy_table(terms=[new if term == old else term for term in USUAL_TERMS])


def with_phase(**params):
    return with_term("gait_phase", {"params": {"period": PERIOD} | params})


def with_action(**keys):
    table = deploy_table()
    table["actions"]["JointPositionAction"] |= keys
    return table


def grouped(name):
    table = deploy_table()
    return table | {"observations": {name: table["observations"]}}


def switch_first():
    table = deploy_table()
    return table | {"observations": {"scale_first": True} | table["observations"]}


def test_a_sound_bundle_has_no_faults_once_its_missing_keys_are_written(tmp_path):
    folder = exported(tmp_path, with_action(joint_ids=list(range(12))))
    assert go2_faults(folder) == go2_faults(folder / GRAPH) == []
    (fault,) = go2_faults(tmp_path / "in")
    assert "lacks actions.JointPositionAction.clip, observations.base_ang_vel.clip" in fault


# For each case: its deploy.yaml, what is special in its graph, and a part of each message.
CASES = {
    "no history": (
        lambda: with_term("last_action", {"history_length": 0}),
        {},
        ["last_action.history_length is 0"],
    ),
    "joints in another order": (
        lambda: with_action(joint_ids=list(range(12))[::-1]),
        {},
        ["joint_ids selects joints"],
    ),
    "an offset": (lambda: with_phase(offset=0.25), {"inputs": 47}, ["starts 0.25 cycles"]),
    "a rule of its own": (lambda: with_phase(zero_below=0.3), {"inputs": 47}, ["below 0.3"]),
    "another name": (
        lambda: with_terms("velocity_commands", "twist_commands"),
        {},
        ["'twist_commands'. Rename it to 'velocity_commands'"],
    ),
    "the keyboard": (
        lambda: with_terms("velocity_commands", "keyboard_velocity_commands"),
        {},
        ["Only the G1's"],
    ),
    "the base's velocity": (lambda: with_terms("base_ang_vel", "base_lin_vel"), {}, ["estimator"]),
    "no ranges": (lambda: deploy_table() | {"commands": None}, {}, ["base_velocity.ranges"]),
    "another input": (deploy_table, {"names": ("x", "actions")}, ["'x'.*unless it is 'obs'"]),
    "another output": (deploy_table, {"names": ("obs", "action")}, ["July 2025.*'actions'"]),
    "the input's group": (lambda: grouped("x"), {"names": ("x", "actions")}, ["July 2025.*group"]),
    "another group": (lambda: grouped("x"), {}, ["unless it is 'x'", "July 2025"]),
    "a switch first": (switch_first, {}, ["begin with 'scale_first'", "July 2025.*scale_first"]),
    "a null scale": (lambda: with_term("last_action", {"scale": None}), {}, ["July 2025.*null"]),
    "some speeds": (
        lambda: with_term("joint_vel_rel", {"params": {"asset_cfg": {"joint_ids": [0]}}}),
        {"inputs": 34},
        ["July 2025.*joint_vel_rel"],
    ),
    "some motors": (
        lambda: deploy_table(motors=[0, 1, 2, 6, 7, 8]),
        {"inputs": 27, "actions": 6},
        ["gives entry i to motor i", "no target to FL_hip_joint"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_user_s_bundle_keeps_what_breaks_a_rule_and_gets_the_message(tmp_path, monkeypatch, case):
    monkeypatch.setattr("wt_jax.deploy.phase_at_rest.SECONDS", 0.02)
    table, graph, expected = CASES[case]
    faults = go2_faults(exported(tmp_path, table(), **graph))
    assert len(faults) == len(expected), faults
    assert all(map(re.search, expected, faults)), faults


def test_a_graph_that_the_controller_cannot_load_is_named(tmp_path):
    folder = exported(tmp_path, deploy_table())
    model = onnx.load(folder / GRAPH)
    model.opset_import[0].version = 23
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    hidden = onnx.helper.make_tensor_value_info("value3", onnx.TensorProto.FLOAT, [1, 16])
    model.graph.output.insert(0, hidden)
    onnx.save(model, folder / GRAPH)
    order, shape, opset = go2_faults(folder)
    assert "Put 'actions' first" in order
    assert "'obs' needs float32 and a fixed shape" in shape
    assert "opset 23" in opset


def test_a_bare_network_and_an_arm_need_another_controller(tmp_path):
    terms = dict.fromkeys(("base_lin_vel", *USUAL_TERMS))
    save_yaml(tmp_path / "walk.yaml", sidecar_table(observations=terms))
    form, velocity = go2_faults(save_graph(tmp_path / "walk.onnx", inputs=48))
    assert "walk.onnx needs the controller that it was made for" in form
    assert "estimator" in velocity
    arm = write(tmp_path / "arm", random_actor("r5_free"), "r5_free")
    (fault,) = stock_faults(arm, robot_of("r5_free"))
    assert "params/description.yaml" in fault


def test_the_phase_is_two_steps_ahead_and_the_reset_s_reading_fills_its_history(tmp_path):
    table = with_phase()
    table["observations"]["gait_phase"]["history_length"] = 3
    folder = save_bundle(tmp_path, table, inputs=51)
    steps = np.arange(8)
    ticks = np.maximum(steps[:, None] + [0, 1, 2], 1)
    angle = 2 * np.pi * ticks * 0.02 / PERIOD
    expected = np.stack([np.sin(angle), np.cos(angle)], -1).reshape(8, 6)

    robot = robot_of("go2_flat")
    reading = SensorReading(np.zeros(12), np.zeros(12), UPRIGHT, np.zeros(3), None)
    onboard = take_over(folder, robot)
    for _ in range(2):
        onboard.reset()
        seen = [onboard.observe(reading, np.zeros(3))[-6:] for _ in steps]
        np.testing.assert_allclose(seen, expected, atol=1e-9)

    spec = read_bundle(folder, robot).spec
    inputs = TermInputs(spec, robot.layout, None, None, None, 0.02 * steps, {}, np)
    np.testing.assert_allclose(gait_phase(spec.terms[-1], inputs), expected[:, -2:], atol=1e-9)

    stand_in = OnboardController(folder)
    for step in steps:
        stand_in.decide(0.02 * step, np.zeros(3), reading)
        np.testing.assert_allclose(np.hstack(stand_in.history["gait_phase"]), expected[step])


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    @functools.cache
    def bundle(config):
        agent, weights, _ = find_policy(world_of(config))
        return write(tmp_path_factory.mktemp(config), agent.to_actor(weights), config)

    return bundle


@pytest.mark.parametrize(
    ("config", "zero_below"),
    [("go2_flat", 0.0), ("go2_flat", 0.1), ("g1_flat", 0.0), ("g1_flat", 0.1)],
)
def test_a_shipped_policy_stands_walks_stops_and_walks_again(shipped, config, zero_below):
    robot = robot_of(config)
    trials = stop_and_go(import_policy(shipped(config), robot), robot, zero_below)
    print(f"\n{config} with zero_below {zero_below}", *map(repr, trials), sep="\n")
    assert [trial.fell for trial in trials] == [False] * 4
    np.testing.assert_allclose([trial.velocity for trial in trials], COMMANDS, atol=0.08)


@pytest.mark.parametrize("config", ["go2_flat", "g1_flat"])
def test_a_shipped_policy_runs_on_the_stock_controller(shipped, config):
    assert stock_faults(shipped(config), robot_of(config)) == []


def test_a_policy_that_stands_still_only_with_a_zero_phase_needs_that_rule(shipped, tmp_path):
    shutil.copytree(shipped("go2_flat"), tmp_path, dirs_exist_ok=True)
    table = load_table(tmp_path / YAML)
    table["observations"]["gait_phase"]["params"]["zero_below"] = 0.1
    save_yaml(tmp_path / YAML, table)
    (fault,) = go2_faults(tmp_path)
    assert "steps on the spot" in fault and fault.endswith("under a command below 0.1.")
