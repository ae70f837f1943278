"""Policies that track a clip: their files, their inputs, their logs and their job."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import onnx
import pandas as pd
import pytest
from helpers import QUICK_FLAGS, command, world
from onnx import helper, numpy_helper
from scipy.spatial.transform import Rotation

from stand_in.body import Conditions
from stand_in.controller import OnboardController
from stand_in.recording import columns, drive, record
from stand_in.robot import StandIn
from stand_in.sensors import Measurement
from stand_in.trials import compare
from wt_jax.cli.main import main
from wt_jax.config.load import with_files
from wt_jax.deploy.export import export
from wt_jax.deploy.onboard import SensorReading
from wt_jax.deploy.trial import take_over
from wt_jax.policy.clips import clip_frames
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.report.page import write_report
from wt_jax.runs import logs
from wt_jax.sim.channels import observe
from wt_jax.targets.logged import named_policies, read_target_logs
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World
from wt_jax.types import State, UserError, f32

SQUAT = Path(__file__).parents[1] / "checkpoints/g1_squat"
CLIP = "params/squat_and_wave.csv"
ROWS = np.loadtxt(SQUAT / CLIP, delimiter=",")
G1 = world("g1")


def bundle(folder, rows=ROWS, fps=True):
    shutil.copytree(SQUAT, folder)
    np.savetxt(folder / CLIP, rows, "%.5f", ",")
    if not fps:
        deploy = folder / "params/deploy.yaml"
        deploy.write_text(deploy.read_text().replace("{fps: 50}", "{}"))
    return folder


def frames_of(path):
    return clip_frames(find_policy(G1, str(path)).agent.spec.clip, G1.robot.layout, 0.02)


def tables():
    """As mjlab's converter leaves them."""
    return {
        "joint_pos": f32(ROWS[:, 7:]),
        "joint_vel": f32(np.gradient(ROWS[:, 7:], 0.02, axis=0)),
        "body_pos_w": f32(np.stack([ROWS[:, :3], ROWS[:, :3] + 1], 1)),
        "body_quat_w": f32(np.stack([ROWS[:, [6, 3, 4, 5]]] * 2, 1)),
    }


def as_npz(folder):
    (bundle(folder, fps=False) / CLIP).unlink()
    np.savez(folder / "params/squat.npz", fps=[50], **tables())
    return folder


def inside_the_graph(folder):
    (bundle(folder, fps=False) / CLIP).unlink()
    model = onnx.load(folder / "exported/policy.onnx")
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info("time_step", 1, [1, 1]))
    graph.node.append(helper.make_node("Cast", ["time_step"], ["index"], to=7))
    for name, table in tables().items():
        graph.initializer.append(numpy_helper.from_array(table, f"all_{name}"))
        graph.node.append(helper.make_node("Gather", [f"all_{name}", "index"], [name]))
        graph.output.append(helper.make_tensor_value_info(name, 1, [1, 1, *table.shape[1:]]))
    onnx.save(model, folder / "exported/policy.onnx")
    return folder


@pytest.mark.parametrize("make", [bundle, as_npz, inside_the_graph])
def test_each_form_of_a_clip_is_read_alike_and_goes_out_unchanged(make, tmp_path):
    given = make(tmp_path / "given")
    frames = frames_of(given)
    np.testing.assert_allclose(frames.q, ROWS[:, 7:], atol=1e-5)
    np.testing.assert_allclose(frames.position, ROWS[:, :3], atol=1e-5)
    np.testing.assert_allclose(
        frames.rotation, Rotation.from_quat(ROWS[:, 3:7]).as_matrix(), 0, 1e-5
    )
    np.testing.assert_allclose(OnboardController(given).clip.at(1.0).q, ROWS[50, 7:], atol=1e-5)

    save_policy(tmp_path / "stored", find_policy(G1, str(given)))
    said = export(G1, load_policy(tmp_path / "stored"), tmp_path / "out")
    assert "tracked its clip for 6.0 s" in said[1]
    for path in given.glob("*/*.[cno]*"):
        assert (tmp_path / "out" / path.relative_to(given)).read_bytes() == path.read_bytes()


def test_the_task_and_both_controllers_give_the_policy_the_same_input(tmp_path):
    random = np.random.default_rng(0)
    rows = ROWS.copy()
    turns = np.outer(np.arange(len(rows)), [0.001, 0.002, 0.03]) + np.array([0, 0, 2.5])
    rows[:, 3:7] = (Rotation.from_euler("xyz", turns)).as_quat()
    rows[:, 19:22] = 0.3 * np.sin(np.outer(np.arange(len(rows)), [0.05, 0.03, 0.02]))
    path = bundle(tmp_path / "turning", rows[:100])
    env = G1.env(find_policy(G1, str(path)).agent.spec, G1.source)
    onboard = take_over(path, G1.robot)
    stand_in = OnboardController(path)
    world_turn = Rotation.from_euler("z", -1.0)  # from the clip's frame to the IMU's
    for step in range(40):
        wobble = min(step, 1) * random.normal(0, 0.2, 32)
        base = Rotation.from_quat(rows[step, 3:7]) * Rotation.from_rotvec(wobble[:3])
        q = rows[step, 7:] + wobble[3:]
        qpos = f32([[0, 0, 0.8, *base.as_quat(scalar_first=True), *q]])
        state = State(qpos, np.zeros((1, 35), np.float32), None, None, None)
        terms = env.task.terms(state, f32([[0.02 * step, 1, 0]]), f32([0]))
        ours = np.hstack(env.controller.frames(observe(G1.robot, state), 0 * q[None], 0, terms))
        seen = world_turn * base
        reading = SensorReading(q, 0 * q, seen.as_quat(scalar_first=True), np.zeros(3), None)
        np.testing.assert_allclose(onboard.observe(reading, np.zeros(3)), ours[0], atol=2e-4)
        sensed = Measurement(q, 0 * q, seen.as_quat(), np.zeros(3))
        if not step:
            stand_in.clip.start(sensed.quat, q)
        np.testing.assert_allclose(stand_in._observe(0.02 * step, 0, sensed), ours[0], atol=2e-4)


def test_a_robot_that_is_turned_and_moved_has_those_errors():
    env = G1.env(find_policy(G1, "g1_squat").agent.spec, G1.source)
    env = dataclasses.replace(env, script=jax.device_put(env.task.whole_run[None, 100:]))
    state = env.reset(jax.random.key(0), 1)
    row = ROWS[101]
    quat = (Rotation.from_euler("z", 0.3) * Rotation.from_quat(row[3:7])).as_quat(scalar_first=True)
    qpos = f32([[row[0] + 0.3, row[1] - 0.4, row[2], *quat, *row[7:]]])
    qpos[0, -1] += 0.29**0.5
    moved = state.physics._replace(qpos=qpos)
    conclude = jax.jit(
        lambda x: env.conclude(state, state.last_action, x, np.zeros(1, bool), jax.random.key(1))
    )
    outcome = conclude(moved)[1].outcome
    errors = {name: float(x[0]) ** 0.5 for name, x in outcome.squared_errors.items()}
    assert errors == pytest.approx(
        {"joint_rmse": 0.1, "torso_rmse": 0.3, "base_rmse": 0.5}, abs=1e-3
    )
    assert not outcome.fallen[0]
    assert conclude(moved._replace(qpos=qpos - 0.3 * np.eye(36, dtype="f")[2]))[1].outcome.fallen[0]


def kneeling():
    rows = ROWS.copy()
    rows[200:, 2] = 0.48
    rows[200:, 7:19] = [0, 0, 0, 1.6, 0, 0] * 2
    return rows


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "tracks a clip, and .* holds none"),
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "cut short, in line 301"),
        (lambda path: path.write_bytes(b""), "0 columns"),
        (lambda path: np.savetxt(path, ROWS[:9], delimiter=","), "cut short: it lasts 0.16 s"),
        (lambda path: np.savetxt(path, ROWS[:, :30], delimiter=","), "30 columns.* has 36"),
        (lambda path: np.savetxt(path, ROWS * ([1] * 7 + [57] * 29), delimiter=","), "in radians"),
        (
            lambda path: np.savetxt(path, kneeling(), delimiter=","),
            "knee_link on the ground at 4.0",
        ),
        (lambda path: shutil.copy(path, path.with_stem("other")), "several clips"),
        (lambda path: path.rename(path.with_suffix(".npz")), "not a zip file"),
    ],
)
def test_a_wrong_clip_is_refused_by_its_cause(spoil, message, tmp_path):
    spoil(bundle(tmp_path / "bundle") / CLIP)
    with pytest.raises(UserError, match=message):
        find_policy(G1, str(tmp_path / "bundle"))


def test_the_controllers_own_config_gives_the_rate_and_chooses_the_clip(tmp_path):
    path = bundle(tmp_path / "config/policy/squat", fps=False)
    shutil.copy(path / CLIP, path / "params/other.csv")
    state = f"{{motion_file: config/policy/squat/{CLIP}, fps: 25}}"
    (tmp_path / "config/config.yaml").write_text(f"FSM: {{Passive: {{}}, Squat: {state}}}")
    np.testing.assert_allclose(frames_of(path).q[::2], ROWS[:, 7:], atol=1e-5)


@pytest.fixture(scope="module")
def recorded():
    """One run on the stand-in, and the true heading in the clip's frame at each row."""
    robot = StandIn(SQUAT, 1, 0, Conditions())
    log, up = drive(robot, 6.0)
    assert up
    yaws = np.array([Rotation.from_quat(row.truth.quat).as_euler("ZYX")[0] for row in log])
    return pd.DataFrame(columns(robot, log, truth=False)), yaws - yaws[0]


def read(folder, policy, table):
    table.to_csv(folder / "log.csv", index=False)
    own = World(with_files(G1.config, folder / "log.csv", policy))
    policies = named_policies(own, [None])
    return policies[0], read_target_logs(own, policies)


def true_times(data, table):
    """From the rows whose angles each transition holds."""
    angles = table[[f"{name}_q" for name in G1.robot.layout.joints]].to_numpy()
    speeds = table[[f"{name}_dq" for name in G1.robot.layout.joints]].to_numpy()
    return [np.abs(np.hstack([angles, speeds]) - obs[:58]).sum(-1).argmin() for obs in data.obs]


@pytest.mark.parametrize(("first", "last"), [(0, 3000), (800, 3000), (0, 1700)])
def test_the_clips_time_and_the_heading_are_found_in_any_part_of_a_run(
    recorded, first, last, tmp_path
):
    table, yaws = recorded
    _, (data, *_) = read(tmp_path, SQUAT, table[first:last].assign(time=table.time + 77))
    rows = true_times(data, table)
    assert len(rows) > (last - first) / 10 - 12
    np.testing.assert_allclose(data.goal[:, 0], table.time[rows], atol=0.01)
    (check,) = G1.task(find_policy(G1, "g1_squat").agent.spec).coverage(data.goal, None)
    assert ("never reached" in check.text) == (last - first < 3000)
    assert ("to 6.0 s" in check.text) == (last < 3000)
    np.testing.assert_allclose(np.arctan2(data.goal[:, 2], data.goal[:, 1]), yaws[rows], atol=0.1)


def test_steps_under_another_policy_are_dropped_and_a_second_run_is_found(recorded, tmp_path):
    table, _ = recorded
    with_raised_arms = bundle(tmp_path / "other", ROWS + 0.5 * np.isin(range(36), [22, 25, 29, 32]))
    robot = StandIn(with_raised_arms, 1, 0, Conditions())
    other = pd.DataFrame(columns(robot, drive(robot, 2.99)[0], truth=False))
    parts = [other, table.assign(time=table.time + 3), table.assign(time=table.time + 9)]
    _, (data, report, _) = read(tmp_path, SQUAT, pd.concat(parts))
    assert dict(report.recordings[0].dropped)["outside the clip"] == pytest.approx(160, abs=20)
    np.testing.assert_allclose(data.goal[:, 0], table.time[true_times(data, table)], atol=0.01)


def test_a_rate_that_no_file_gives_is_taken_from_the_logs(recorded, tmp_path):
    path = bundle(tmp_path / "bundle", ROWS[::2], fps=False)
    assert find_policy(G1, str(path)).agent.spec.clip.rate == 60
    clip = read(tmp_path, path, recorded[0])[0].agent.spec.clip
    assert (clip.rate, clip.rate_from) == (25, "the logs")


def test_stored_transitions_keep_the_clips_time_and_give_the_true_errors(recorded, tmp_path):
    table, _ = recorded
    table.to_csv(tmp_path / "log.csv", index=False)
    logs.import_logs(with_files(G1.config, tmp_path / "log.csv", SQUAT), tmp_path / "t.npz", None)
    found = logs.assess(with_files(G1.config, tmp_path / "t.npz", SQUAT), [])
    angles = table[[f"{name}_q" for name in G1.robot.sdk_joints]].to_numpy()[::10]
    truth = np.sqrt(np.square(angles - ROWS[:300, 7:]).mean())
    assert found["joint_rmse"] == pytest.approx(truth, rel=0.1)
    with pytest.raises(UserError, match="imported with a tracking policy"):
        logs.assess(with_files(G1.config, tmp_path / "t.npz", "g1"), [])


def test_the_whole_job_on_the_example(tmp_path):
    list(record(StandIn(SQUAT, 1, 0, Conditions()), tmp_path / "logs", 0.3, truth=False))
    flags = ("--config=g1", "--policy=g1_squat", f"--target_logs={tmp_path / 'logs'}")
    results = command("run", tmp_path / "work", *flags, "--methods=calibrated")
    before = results["trials"]["before"]["nominal"]
    assert before["joint_rmse"] < 0.06
    assert before["lasts"] == 6
    assert results["simulators"]["calibrated"]["pose"] < 0.04
    assert "The error along the clip" not in (tmp_path / "work/report.html").read_text()
    results["verdict"]["policy"]["is_original"] = False
    write_report(tmp_path / "approved.html", results)
    assert "The error along the clip" in (tmp_path / "approved.html").read_text()
    out = tmp_path / "out"
    assert (
        main(["export", f"--workdir={tmp_path / 'work'}", f"--out={out}", "--force", *QUICK_FLAGS])
        == 0
    )
    assert (out / CLIP).read_bytes() == (SQUAT / CLIP).read_bytes()


@pytest.mark.slow
def test_the_stand_in_finds_that_a_bundle_equals_itself():
    found = json.loads(json.dumps(compare(SQUAT, SQUAT, 1, 1)))
    assert [found[f"{kind}_error"] for kind in ("joint", "torso", "position")] == [1, 1, 1]
    assert found["falls_where_the_other_stood"] == [0, 0]
