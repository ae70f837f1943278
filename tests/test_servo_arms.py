"""A hobby arm's logs as people save them, and its identification without a policy."""

import json

import mujoco
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK

from wt_jax import Problem, load_config
from wt_jax.cli.main import main
from wt_jax.data.logs import read_logs
from wt_jax.sim.channels import place
from wt_jax.tasks.world import World
from wt_jax.types import Command, UserError, f32

ARM = """<mujoco><compiler angle="radian"/>
  <default><joint axis="0 1 0" range="-2 2" damping="0.6" armature="0.02" frictionloss="0.05"/>
    <geom type="capsule" fromto="0 0 0 0.15 0 0" size="0.02" mass="0.2" contype="0"/></default>
  <worldbody><body name="upper"><joint name="shoulder"/><geom/>
    <body name="lower" pos="0.15 0 0"><joint name="elbow"/><geom/>
      <body name="hand" pos="0.15 0 0"><joint name="gripper" range="0 1.5"/><geom mass="0.03"/>
        <site name="tip"/></body></body></body></worldbody>
  <actuator><position joint="shoulder" kp="800" kv="2"/><position joint="elbow" kp="800" kv="2"/>
    <position joint="gripper" kp="800" kv="2"/></actuator></mujoco>"""
JOINTS = ("shoulder", "elbow", "gripper")
TICK = 2 * np.pi / 4096
SPEEDS = np.sqrt([0.37, 0.53, 0.75])  # rad/s
KP, DAMPING, DELAY = 14.0, 0.9, 0.025


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    (folder / "arm.xml").write_text(ARM)
    assert main(["describe", str(folder / "arm.xml"), f"--out={folder / 'arm.toml'}"]) == 0
    return load_config(str(folder / "arm.toml"), QUICK | {"calibration.iterations": 6})


@pytest.fixture(scope="module")
def robot(config):
    return World(config).robot


def record(rate=50, seconds=16, rests=False):
    """Time, angles and targets from plain MuJoCo, with a far softer servo than the model's."""
    model = mujoco.MjModel.from_xml_string(ARM)
    model.opt.timestep = 1 / 1200
    model.dof_damping[:] = DAMPING
    model.dof_solimp[:, :2] = 0.9999
    model.actuator_gainprm[:, 0] = KP
    model.actuator_biasprm[:, 1:3] = (-KP, 0)
    data = mujoco.MjData(model)
    time = np.arange(rate * seconds) / rate
    phase = time[:, None] * [2.1, 3.3, 4.7]
    targets = 0.3 * np.sin(phase) + 0.15 * np.sin(2.7 * phase) + [0, 0, 0.7]
    if rests:
        targets = targets[np.arange(len(time)) // (2 * rate) * 2 * rate]
    data.qpos = targets[0]
    angles = []
    for _ in time:
        angles.append(np.round(data.qpos / TICK) * TICK)
        for _ in range(1200 // rate):
            data.ctrl = targets[max(int((data.time - DELAY) * rate + 1e-6), 0)]
            mujoco.mj_step(model, data)
    return time, np.array(angles), targets


def save(path, time, angles, targets):
    names = ["time", *(f"{joint}_{stem}" for stem in ("q", "q_des") for joint in JOINTS)]
    pd.DataFrame(np.column_stack([time, angles, targets]), columns=names).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def moving():
    return record()


@pytest.fixture(scope="module")
def plain(moving, robot, tmp_path_factory):
    return read_logs([save(tmp_path_factory.mktemp("logs") / "run.csv", *moving)], robot)[0]


def assert_same(data, expected):
    np.testing.assert_allclose(data.obs, expected.obs, atol=1e-3)
    np.testing.assert_allclose(data.command.target, expected.command.target, atol=1e-5)


@pytest.mark.parametrize("spell", [lambda row: str(row.tolist()), lambda row: str(row)])
def test_lists_in_two_files_with_microseconds_are_read_as_they_are(
    moving, plain, robot, tmp_path, spell
):
    time, angles, targets = moving
    for name, values in (("state_motor", angles), ("control", targets)):
        table = {"type": "X", "timestamp": 1e6 * time, "positions": list(map(spell, values))}
        pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "mapping.toml").write_text('joints = "model"')
    assert_same(read_logs([tmp_path], robot)[0], plain)


def test_a_list_of_another_length_is_refused_with_its_line(robot, tmp_path):
    rows = ['0,"[0, 0, 1]","[0, 0, 1]"', '0.02,"[0, 1]","[0, 0, 1]"']
    (tmp_path / "run.csv").write_text("\n".join(["time,q,target", *rows]))
    (tmp_path / "mapping.toml").write_text('joints = "model"')
    with pytest.raises(UserError, match="line 3: the list in column 'q' has 2 values"):
        read_logs([tmp_path], robot)


def test_speeds_from_angles_alone_are_not_counted_as_measured(plain):
    assert plain.measured.all(0).tolist() == [True] * 3 + [False] * 3
    assert np.isfinite(plain.obs).all()


def test_a_fine_encoder_that_never_slows_and_repeats_readings_is_not_coarse(robot, tmp_path):
    time = np.arange(3000) / 200
    phase = (time[:, None] * SPEEDS) % 2
    angles = np.abs(phase - 1)
    angles[::10, 0] = np.roll(angles, 1, 0)[::10, 0]
    table = pd.read_csv(save(tmp_path / "run.csv", time, angles, np.roll(angles, -8, 0)))
    table[[f"{joint}_dq" for joint in JOINTS]] = np.sign(phase - 1) * SPEEDS
    table.to_csv(tmp_path / "run.csv", index=False)
    assert read_logs([tmp_path], robot)[0].measured.all()


@pytest.mark.parametrize("targets_too", [False, True])
def test_angles_that_wrap_are_unwrapped(moving, plain, robot, tmp_path, targets_too):
    time, angles, targets = moving
    wrapped = (angles % (2 * np.pi), targets % (2 * np.pi) if targets_too else targets)
    data, report = read_logs([save(tmp_path / "run.csv", time, *wrapped)], robot)
    assert_same(data, plain)
    assert "whole turns were taken out of the angles of shoulder, elbow" in str(report.lines())


def test_a_joint_without_limits_may_go_round_and_round(moving, tmp_path):
    (tmp_path / "arm.xml").write_text(ARM.replace('range="0 1.5"', 'limited="false"'))
    assert main(["describe", str(tmp_path / "arm.xml"), f"--out={tmp_path / 'arm.toml'}"]) == 0
    robot = World(load_config(str(tmp_path / "arm.toml"))).robot
    time, *values = moving
    turning = np.outer(time, [0, 0, 2.0])
    data = read_logs([save(tmp_path / "run.csv", time, *(x + turning for x in values))], robot)[0]
    assert data.obs[-1, 2] == pytest.approx(32, abs=1.5)


def test_a_gripper_in_percent_is_named_and_takes_a_scale(moving, plain, robot, tmp_path):
    time, *values = moving
    log = save(tmp_path / "run.csv", time, *(x * [1, 1, 100 / 1.5] for x in values))
    with pytest.raises(UserError, match="the angle of gripper is not in radians") as refusal:
        read_logs([log], robot)
    advice = str(refusal.value).partition("range: ")[2].rstrip(".")
    (tmp_path / "mapping.toml").write_text(advice.replace(" and ", "\n"))
    assert_same(read_logs([tmp_path], robot)[0], plain)


@pytest.mark.slow
def test_a_joint_that_is_only_held_takes_the_others_gain(moving, config, tmp_path):
    """Its friction holds it off its target, and its encoder flickers."""
    time, angles, targets = (part.copy() for part in moving)
    targets[:, 2] = 0.7
    angles[:, 2] = 0.72 + TICK * np.random.default_rng(0).integers(2, size=len(time))
    logs = save(tmp_path / "run.csv", time, angles, targets)
    kp = Problem(config, tmp_path / "work", logs).calibrate()[0].domain.kp
    assert kp[2] == pytest.approx(np.mean(kp[:2]), rel=0.2)


def test_a_rest_is_kept_and_a_frozen_reading_is_not(moving, robot, tmp_path):
    time, angles, targets = record(rests=True)
    assert (np.diff(angles, axis=0) == 0).all(-1).mean() > 0.5
    report = read_logs([save(tmp_path / "rests.csv", time, angles, targets)], robot)[1]
    assert "gap" not in dict(report.recordings[0].dropped)

    time, angles, targets = moving
    frozen = angles.copy()
    frozen[100:130] = frozen[100]
    report = read_logs([save(tmp_path / "frozen.csv", time, frozen, targets)], robot)[1]
    assert dict(report.recordings[0].dropped)["gap"] >= 29


def test_a_servo_fifty_times_softer_than_its_model_is_identified_at_30_hz(config, tmp_path):
    problem = Problem(config, tmp_path / "work", save(tmp_path / "run.csv", *record(rate=30)))
    results = problem.calibrate()[1]
    assert "N m/rad and not 800" in results["finding"]
    assert "Without a policy" in results["unchecked"]
    assert (
        main(["export", f"--workdir={tmp_path / 'work'}", "--to=json", f"--out={tmp_path}/a"]) == 0
    )
    found = json.loads((tmp_path / "a").read_text())
    assert found["delay"]["value"] == pytest.approx(DELAY, abs=0.01)
    for joint in found["joints"].values():
        damping = joint["kd"]["value"] + joint["damping"]["value"]
        assert joint["kp"]["value"] / damping == pytest.approx(KP / DAMPING, rel=0.15)
        assert joint["commanded_kp"] == joint["kp"]["value"]


def settled(config, steps, error, **effects):
    """The elbow's angle and speed, without gravity, under a target that is `error` away."""
    weightless = config.robot.model_copy(update={"gravity_compensation": True})
    arm = World(config.model_copy(update={"robot": weightless}))
    losses = {"kp": 0.02, "kd": 0.0, "joint_friction": 0.0}
    dynamics = arm.dynamics(arm.domain(config.source.model_copy(update=losses | effects)))
    target = np.tile(f32([0, error, 0.5]), (1, arm.robot.substeps, 1))
    state = place(arm.robot, f32([[0, 0, 0.5, 0, 0, 0]]), target, np.zeros((1, 3)))
    for _ in range(steps):
        state = dynamics(
            state, Command(target, arm.robot.kp[None], arm.robot.kd[None]), f32([[0] * 6])
        )[0]
    return state.qpos[0, 1], state.qvel[0, 1]


def test_each_servo_effect_has_its_closed_form(config):
    assert settled(config, 25, 1.5, speed_limit=1.2)[1] == pytest.approx(1.2, rel=0.02)
    assert settled(config, 60, 0.1, backlash=0.04, damping=3.0)[0] == pytest.approx(0.08, abs=1e-3)
    # At its limit the motor gives a steady torque, of which friction takes the share.
    rubbing = settled(config, 25, 1.5, speed_limit=1.2, load_friction=0.25)[1]
    assert rubbing == pytest.approx(0.75 * 1.2, rel=0.03)
