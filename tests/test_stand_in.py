"""The stand-in robot: true to its reference, apart from the project, and plain about mistakes."""

import ast
import importlib.util
import json
import sys
from pathlib import Path

import mujoco
import numpy as np
import onnx
import pandas as pd
import pytest
import yaml
from scipy.spatial.transform import Rotation

from wt_jax import load_config
from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.smoother import estimate
from wt_jax.sim.robot import load_robot

pb = pytest.importorskip("pybullet", reason="needs the `stand-in` extra")

from stand_in import recording, trials  # noqa: E402
from stand_in.body import Body, Conditions  # noqa: E402
from stand_in.cli import main  # noqa: E402
from stand_in.designs import G1, GO2  # noqa: E402
from stand_in.motors import Motors  # noqa: E402
from stand_in.robot import StandIn  # noqa: E402
from stand_in.units import draw_unit  # noqa: E402
from stand_in.walks import WalkPlan, walk  # noqa: E402

ROOT = Path(__file__).parents[1]
TRUTH = ["lin_vel_x", "lin_vel_y", "lin_vel_z", "height"]
ACCEL = ["accel_x", "accel_y", "accel_z"]
IMU_PLACES = {"go2": (-0.02557, 0, 0.04232), "g1": (0.04525, 0, -0.08339)}


@pytest.fixture(scope="module")
def reference(shared):
    spec = importlib.util.spec_from_file_location("reference", shared / "stand_in/bullet_robot.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def standing_bundle(folder, pose=(0, 0.8, -1.5) * 4, term="base_ang_vel", inputs=3):
    """A bundle whose actions are all zero."""
    joints = len(pose)
    (folder / "params").mkdir(parents=True)
    (folder / "exported").mkdir()
    ranges = {key: [-1, 1] for key in ("lin_vel_x", "lin_vel_y", "ang_vel_z")}
    deploy = {
        "joint_ids_map": list(range(joints)),
        "step_dt": 0.02,
        "stiffness": [60] * joints,
        "damping": [2] * joints,
        "default_joint_pos": list(pose),
        "commands": {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": {"scale": [1] * joints, "offset": list(pose)}},
        "observations": {term: {"params": {}}},
    }
    (folder / "params/deploy.yaml").write_text(yaml.safe_dump(deploy))
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        policy (float[1, {inputs}] obs) => (float[1, {joints}] actions)
        <float[{inputs}, {joints}] weights = {{{", ".join(["0"] * inputs * joints)}}}>
        {{ actions = MatMul(obs, weights) }}"""
    )
    onnx.save(model, folder / "exported/policy.onnx")
    return folder


def test_it_imports_nothing_of_the_project():
    paths = list((ROOT / "stand_in").glob("*.py"))
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "wt_jax" not in ast.unparse(node), path


@pytest.mark.parametrize(("unit", "trial"), [(0, "nominal"), (1, "tugs"), (3, "bumps")])
def test_the_go2s_logs_equal_the_references(shared, reference, unit, trial):
    bundle = shared / "policies/go2_velocity"
    command = np.array([0.6, -0.1, 0.4])
    robot = StandIn(bundle, unit, 100, trials.TRIALS[trial].conditions)
    robot.reset()
    log = []
    for _ in range(65):
        robot.step(command, log=log)
    table = pd.DataFrame(recording.columns(robot, log, truth=True))

    other = reference.Robot(bundle, reference.Unit(unit), 100, **reference.TRIALS[trial])
    other.reset()
    rows = []
    levers = []
    tick = other.tick

    def lever_velocity():
        _, rotation, _, spin = other.truth()
        return rotation @ np.cross(spin, IMU_PLACES["go2"])

    def watched_tick(push):
        before = lever_velocity()
        tick(push)
        levers.append((lever_velocity() - before) / reference.DT)

    other.tick = watched_tick
    for _ in range(65):
        other.step(command, rows=rows)
    # The reference's IMU is at the base's origin. All else is the same to the last digits.
    theirs = pd.DataFrame(rows, columns=table.columns)
    seen = Rotation.from_quat(theirs.filter(like="quat").to_numpy(copy=True))
    theirs[ACCEL] += seen.apply(levers[::2], inverse=True)
    np.testing.assert_allclose(table, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", IMU_PLACES)
def test_the_estimator_and_the_stand_in_both_have_the_imu_where_unitree_does(shared, name):
    """The logs fit the legs best with the maker's place, and the shipped model names that one."""
    walker = StandIn(shared / f"policies/{name}_velocity", 1, 0, Conditions())
    walker.reset()
    log = []
    for _ in range(100):
        walker.step(np.array([0.5, 0, 0.5]), log=log)
    table = pd.DataFrame(recording.columns(walker, log, truth=True))
    robot = load_robot(load_config(f"{name}_flat", {}))
    np.testing.assert_allclose(robot.imu.pos, IMU_PLACES[name])

    def by_joint(signal):
        return table[[f"{joint}_{signal}" for joint in robot.layout.joints]].to_numpy()

    quat = table[[f"quat_{axis}" for axis in "wxyz"]].to_numpy()
    imu = (quat, table.filter(like="gyro").to_numpy(), table[ACCEL].to_numpy())
    signals = (by_joint("q"), by_joint("dq"), *imu, None, by_joint("tau_est"))
    sensors = SensorLog(table["time"].to_numpy(), *signals)

    def error_over_20_ms(mount):
        error = estimate(robot, sensors, mount).lin_vel - table[TRUTH[:3]].to_numpy()
        return np.sqrt(np.square(error[260:] - error[250:-10]).mean())

    assert error_over_20_ms(robot.imu) < 0.5 * error_over_20_ms(None)


@pytest.mark.slow
@pytest.mark.parametrize("trial", list(trials.TRIALS))
def test_the_go2s_scores_equal_the_references(shared, reference, trial):
    bundle = shared / "policies/go2_velocity"
    ours = trials.score(bundle, 2, 1, trial)
    other = reference.Robot(bundle, reference.Unit(2), 1, **reference.TRIALS[trial])
    theirs = reference.score(other, trial)
    assert {key: ours[key] for key in theirs} == theirs


@pytest.mark.parametrize("design", [GO2, G1], ids=["go2", "g1"])
def test_the_links_are_where_mujoco_puts_them(design):
    model = mujoco.MjModel.from_xml_path(str(ROOT / "envs" / design.name / f"{design.name}.xml"))
    data = mujoco.MjData(model)
    angles = np.random.default_rng(0).uniform(-0.5, 0.5, len(design.joints))
    body = Body(draw_unit(design, 0), Conditions(loaded=False))
    body.place(np.zeros(2), 0, angles)
    data.qpos[:3] = body.base().position
    for name, angle in zip(design.joints, angles, strict=True):
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    for name, link in zip(design.joints, body.joints, strict=True):
        index = model.joint(name).bodyid[0]
        centre = pb.getLinkState(body.id, link, computeForwardKinematics=True)[0]
        np.testing.assert_allclose(centre, data.xipos[index], atol=1e-4)
        assert pb.getDynamicsInfo(body.id, link)[0] == pytest.approx(model.body_mass[index], 1e-4)


@pytest.mark.parametrize(
    ("speed", "torque"), [(1, 111), (14.5, 111), (18.6, 55.5), (23, 0), (-5, 131)]
)
def test_the_g1s_knee_follows_its_torque_speed_curve(speed, torque):
    zeros = np.zeros(29)
    motors = Motors(draw_unit(G1, 1), zeros, zeros, zeros)
    motors.dq = zeros + speed
    knee = G1.joints.index("left_knee_joint")
    assert motors.limited(zeros + 1000)[knee] == pytest.approx(torque)


def test_the_g1_walks_and_logs_no_foot_force(shared):
    robot = StandIn(shared / "policies/g1_velocity", 1, 0, Conditions())
    fell, steps = walk(robot, 0, WalkPlan(np.array([(0.5, 0, 0)]), 3.0))
    assert not fell
    assert 0.3 < np.mean([step.velocity[0] for step in steps]) < 0.7
    names = recording.columns(robot, recording.drive(robot, 0.1)[0], truth=False)
    assert "left_knee_joint_tau_est" in names
    assert not [name for name in names if "foot" in name or name in TRUTH]


def test_a_standing_robots_log_shows_its_weight_and_gravity(tmp_path, capsys):
    bundle = standing_bundle(tmp_path / "bundle")
    assert main(["record", str(bundle), str(tmp_path / "logs"), "--minutes=0.03", "--truth"]) == 0
    assert json.loads(capsys.readouterr().out) == {"recording": 0, "seconds": 1.8, "fell": False}
    (path,) = (tmp_path / "logs").iterdir()
    table = pd.read_csv(path)
    assert len(table) == 900
    assert list(table)[-4:] == TRUTH
    settled = table[500:].mean()
    assert settled.filter(like="foot_force").sum() == pytest.approx(9.81 * (15.21 + 4.5), rel=0.02)
    assert settled["accel_z"] == pytest.approx(9.81 + draw_unit(GO2, 0).accel_bias[2], abs=0.05)


def test_the_seed_decides_the_recording(tmp_path):
    bundle = standing_bundle(tmp_path / "bundle")

    def text(name, seed):
        main(["record", str(bundle), str(tmp_path / name), "--minutes=0.002", f"--seed={seed}"])
        return (tmp_path / name / "walk_00.csv").read_text()

    assert text("a", 1) == text("b", 1) != text("c", 2)


def test_changes_are_the_new_bundles_over_the_olds():
    def lines(error, fallen):
        shared = {"yaw_rate_rmse": 0.2, "power_w": 100 * error, "target_step_rms": 0.1}
        varied = {"lin_vel_rmse": error, "height": error, "followed": [1, error]}
        varied |= {"falls": len(fallen), "fallen_runs": fallen}
        return [{"trial": name, **shared, **varied} for name in trials.TRIALS]

    after = lines(0.1, [3])
    after[list(trials.TRIALS).index("slope")]["lin_vel_rmse"] = 0.6
    assert trials.changes(lines(0.2, [2, 3, 5]), after) == {
        "speed_error": 0.5,
        "yaw_error": 1.0,
        "worst_other_speed_error": 3.0,
        "falls": [30, 10],
        "falls_where_the_other_stood": [20, 0],
        "least_followed": [0.2, 0.1],
        "height_change_m": -0.1,
        "power": 0.5,
        "target_steps": 1.0,
    }


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"pose": (0,) * 6}, "drives 6 joints"),
        ({"term": "base_lin_vel"}, "no observation 'base_lin_vel'"),
        ({"inputs": 4}, "does not run on the 3 observations"),
    ],
)
def test_a_bundle_that_the_robot_cannot_run_is_refused(tmp_path, capsys, fault, message):
    assert main(["score", str(standing_bundle(tmp_path, **fault))]) == 2
    assert message in capsys.readouterr().err


def test_other_mistakes_are_named_and_lose_nothing(tmp_path, capsys, monkeypatch):
    go2 = standing_bundle(tmp_path / "go2")
    g1 = standing_bundle(tmp_path / "g1", pose=(0,) * 29)

    def refusal(*words):
        assert main([str(word) for word in words]) == 2
        return capsys.readouterr().err

    assert "Give a bundle's folder" in refusal("score", tmp_path)
    assert "different robots" in refusal("compare", go2, g1)
    assert "is in use" in refusal("record", go2, g1)
    assert sorted(path.name for path in g1.iterdir()) == ["exported", "params"]
    monkeypatch.setitem(sys.modules, "pybullet", None)
    assert ".[stand-in]" in refusal("score", go2)
