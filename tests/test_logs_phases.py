"""Only the policy's steps are kept, and the report and its plot say what became of the rest."""

import dataclasses

import logs_motion as motion
import numpy as np
import pytest
from logs_motion import DT, assert_motion, by_axis, by_joint, save, table, times, without

from wt_jax.data.logs import read_logs, write_bag
from wt_jax.report.import_plot import import_figure, save_import_plot
from wt_jax.types import UserError

GO2 = motion.robot_of()
LYING = GO2.default_pose + np.tile([0, 0.5, -1.1], 4)
T = times(2, 100)


def session(folder, phases, stand_kp=70, ramp_rate=500):
    """A bag of (phase, seconds) as Unitree's controller sends them, at 500 Hz."""
    t = times(sum(seconds for _, seconds in phases), 500)
    run = motion.bag_run(GO2, t, t)
    run.kp[:] = 25
    start = 0.0
    for phase, seconds in phases:
        rows = t > start - 1e-9
        since = t[rows] - start
        if phase == "passive":
            run.kp[rows] = 0
            run.target[rows] = run.q[rows]
        elif phase == "policy":
            run.kp[rows] = 25
            run.target[rows] = motion.q(GO2, start + np.floor(since / DT + 1e-6) * DT) + 0.01
        else:
            share = np.floor(since * ramp_rate + 1e-6) / ramp_rate / 0.3 if phase == "ramp" else 1
            run.kp[rows] = stand_kp
            run.target[rows] = LYING + np.minimum(share, 1)[..., None] * (GO2.default_pose - LYING)
        start += seconds
    write_bag(folder / "bag", GO2, run, "mcap")
    return read_logs([folder], GO2)


def assert_only_the_policy(found):
    """In `session`, a policy's target is 0.01 past the pose at the start of its step."""
    assert (found.command.kp == 25).all() and np.ptp(found.command.target, axis=1).max() == 0
    np.testing.assert_allclose(found.command.target[:, 0], found.obs[:, :12] + 0.01, atol=1e-5)


@pytest.mark.parametrize(("stand_kp", "ramp_rate"), [(70, 500), (25, 500), (25, 50)])
def test_a_bag_from_power_on_gives_only_the_policys_steps(tmp_path, stand_kp, ramp_rate):
    phases = [("passive", 1.006), ("ramp", 0.6), ("policy", 0.6), ("passive", 0.2)]
    found, report = session(tmp_path, phases, stand_kp, ramp_rate)
    assert_only_the_policy(found)
    assert len(found.step) == 29
    dropped = {"motors off": 60, "stand-up": 30, "no previous command": 1}
    assert dict(report.recordings[0].dropped) == dropped


def test_each_run_of_the_policy_is_aligned_on_its_own_beat(tmp_path):
    phases = [("hold", 0.2), ("policy", 0.6), ("ramp", 0.408), ("policy", 0.6)]
    found, _ = session(tmp_path, phases)
    assert_only_the_policy(found)
    assert len(found.step) == 2 * 29


def test_a_stand_up_alone_gives_nothing(tmp_path):
    with pytest.raises(UserError, match=r"\(stand-up\)"):
        session(tmp_path, [("passive", 0.2), ("ramp", 0.6)])


def read(folder, frame, **options):
    return read_logs([save(frame, folder / "run.csv")], GO2, **options)


def test_a_fast_sweep_after_a_passive_phase_is_kept(tmp_path):
    t = times(2, 500)
    columns = by_joint(GO2, "q_des", motion.q(GO2, 3 * t))
    columns |= by_joint(GO2, "kp", 25.0 * (t[:, None] > 0.199))
    found, report = read(tmp_path, table(GO2, t).assign(**columns))
    assert found.step.tolist() == list(range(11, 100))
    assert "do not change at the control rate" in report.lines()[-1]


@pytest.mark.parametrize("swinging", [True, False])
@pytest.mark.parametrize("shape", ["linear", "damped"])
def test_a_limp_robot_is_dropped_while_it_sinks(tmp_path, shape, swinging):
    t = times(3, 100)
    since = np.maximum(t - 1, 0)[:, None]
    share = np.minimum(since, 1) if shape == "linear" else 1 - np.exp(-3 * since)
    start = motion.q(GO2, [1.0])
    noise = np.random.default_rng(0).normal(0, 1e-4, (len(t), 12))
    q = np.where(since > 0, start + share * (LYING - start) + noise, motion.q(GO2, t))
    target = motion.target(GO2, t if swinging else np.minimum(t, 1))
    columns = by_joint(GO2, "q", q) | by_joint(GO2, "q_des", target)
    found, _ = read(tmp_path, table(GO2, t).assign(**columns))
    assert 35 < len(found.step) == found.step.max() < 50


def test_torque_control_is_named_and_not_taken_for_motors_off(tmp_path):
    torque = by_joint(GO2, "tau_ff", motion.dq(GO2, T) * (T[:, None] > 0.999))
    kp = by_joint(GO2, "kp", 25.0 * (T[:, None] < 0.999))
    found, report = read(tmp_path, table(GO2, T).assign(**torque, **kp))
    assert_motion(GO2, found)
    assert dict(report.recordings[0].dropped) == {"torque control": 50, "no previous command": 1}
    with pytest.raises(UserError, match="torque control cannot be imported"):
        read(tmp_path, table(GO2, T).assign(**torque, **kp)[100:])


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """On its back at first; then two falls, of which one bounces. Forward speeds of 0 to 0.6."""
    t = times(8, 50)
    down = (t < 0.5) | (abs(t - 3) < 0.2) | (abs(t - 3.6) < 0.1) | (abs(t - 6) < 0.2)
    frame = table(GO2, t).assign(**by_axis("quat", motion.quat(t, lambda _: 1.2 * down)))
    frame = without(frame, "gyro")
    frame["cmd_vx"] = t % 1 * 0.6
    ranges = [(-1, 1), (-0.5, 0.5), (0, 0)]
    return read(tmp_path_factory.mktemp("eventful"), frame, command_ranges=ranges)[1]


def test_the_report_gives_falls_and_coverage(eventful):
    assert "Falls: 2." in eventful.lines()
    covered = "Commands covered: forward 30% of -1 to 1 m/s; sideways 10% of -0.5 to 0.5 m/s."
    assert covered in eventful.lines()


def test_the_plot_shows_what_was_kept(eventful, tmp_path):
    named = dataclasses.replace(eventful.recordings[0], name=r"$\nonsense$.csv")
    report = dataclasses.replace(eventful, recordings=(named,))
    timeline, forward, _ = import_figure(report).axes
    bars = timeline.collections[0]
    widths = np.array([path.get_extents().width for path in bars.get_paths()])
    key = timeline.get_legend().legend_handles[0]
    kept = (bars.get_facecolor() == key.get_facecolor()).all(-1)
    assert key.get_label() == "kept" and widths[kept].sum() == pytest.approx(report.kept * DT)
    assert sum(bar.get_height() for bar in forward.patches) == pytest.approx(report.kept * DT)
    save_import_plot(tmp_path / "plot.png", dataclasses.replace(report, coverage=()))
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
