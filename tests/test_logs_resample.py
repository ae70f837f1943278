"""Timing, cuts and the report, against motions known in closed form."""

import logs_motion as motion
import numpy as np
import pandas as pd
import pytest
from logs_motion import DT, assert_motion, by_axis, by_joint, save, table, times, without

from wt_jax.data.logs import read_logs, write_bag
from wt_jax.types import UserError

GO2 = motion.robot_of()
RIG = motion.robot_of("go2_rig")
T = times(2)


@pytest.fixture
def read(tmp_path):
    def run(frame, robot=GO2, **options):
        found, report = read_logs([save(frame, tmp_path / "run_kp25_kd0.5.csv")], robot, **options)
        return found, report.recordings[0]

    return run


def absent(found):
    return sorted(set(range(100)) - set(found.step.tolist()))


@pytest.mark.parametrize(
    ("name", "rate"), [("go2_payload", 50), ("go2_rig", 500), ("g1_flat", 200), ("r5_free", 100)]
)
def test_a_sound_log_is_kept_whole_without_warnings(read, name, rate):
    robot = motion.robot_of(name)
    found, report = read(table(robot, times(2, rate)), robot)
    assert_motion(robot, found, atol=1e-5)
    assert (
        absent(found) == [0] and report.warnings == () and report.true_rate == pytest.approx(rate)
    )


def test_steps_start_where_targets_change(read):
    found, report = read(table(GO2, times(1, 500)[3:]))
    assert report.aligned
    assert_motion(GO2, found, start=DT)


@pytest.mark.parametrize("seed", range(4))
def test_a_drifting_jittery_controller_still_gives_one_target_a_step(tmp_path, seed):
    rng = np.random.default_rng(seed)
    period = DT * rng.uniform(0.99, 1.01)
    count = 300
    beats = 0.507 + period * np.arange(count)
    ramp = np.arange(0, 0.49, 0.002)  # standing up, with a new target in every message
    run = motion.bag_run(
        GO2, times(6.4, 500), np.concatenate([ramp, beats + rng.uniform(-1e-3, 1e-3, count)])
    )
    run.target[:] = motion.q(GO2, np.concatenate([ramp, beats]))
    write_bag(tmp_path / "bag", GO2, run, "mcap")
    found, _ = read_logs([tmp_path / "bag"], GO2)
    targets = found.command.target[-250:]
    q = found.obs[-250:, :12]
    assert np.ptp(targets, axis=1).max() == 0 and np.diff(found.step).max() == 1
    np.testing.assert_allclose(q, targets[:, 0], atol=1.5e-3)  # 1 ms at the highest speed


@pytest.mark.parametrize("seed", range(3))
def test_fast_targets_are_averaged_over_each_substep(read, seed):
    rng = np.random.default_rng(seed)
    ticks = np.concatenate([[0], np.cumsum(rng.integers(4, 38, 200))])  # of 0.1 ms
    targets = RIG.default_pose + rng.uniform(-0.1, 0.1, (len(ticks), 12))
    found, report = read(table(RIG, ticks / 1e4).assign(**by_joint(RIG, "q_des", targets)), RIG)
    held = np.repeat(targets[:-1], np.diff(ticks), 0)
    means = held[: len(held) // 200 * 200].reshape(-1, 10, 20, 12).mean(2)
    assert not report.aligned
    np.testing.assert_allclose(found.command.target, means[1:], atol=1e-6)
    np.testing.assert_allclose(found.previous, means[:-1], atol=1e-6)


def test_stale_rows_do_not_delay_the_state(read):
    t = times(2, 500)
    stale = np.random.default_rng(0).random(len(t)) < 0.3
    stale[[0, -1]] = False
    frame = table(GO2, np.maximum.accumulate(np.where(stale, 0, t)))
    found, report = read(frame.assign(time=t, **by_joint(GO2, "q_des", motion.target(GO2, t))))
    assert_motion(GO2, found, atol=2e-3)  # holding a stale row for 2 ms would be wrong by 0.03
    assert report.repeats == pytest.approx(stale.mean()) and report.row_rate == pytest.approx(500)


def test_a_slow_state_in_fast_rows_is_reported(read):
    t = times(2, 500)
    found, report = read(table(GO2, np.floor(t / DT + 1e-6) * DT).assign(time=t))
    assert_motion(GO2, found)
    assert report.true_rate == pytest.approx(50) and "new at only 50 Hz" in report.warnings[0]


@pytest.mark.parametrize("rate", [50, 200])
def test_no_step_spans_a_gap(read, rate):
    t = times(2, rate)
    found, report = read(table(GO2, t[(t < 1.001) | (t > 1.059)]))
    assert_motion(GO2, found)
    assert absent(found) == [0, 50, 51, 52, 53] and dict(report.dropped) == {
        "gap": 3,
        "no previous command": 2,
    }


def test_falls_are_cut(read):
    frame = table(GO2, T).assign(
        **by_axis("quat", motion.quat(T, lambda t: np.where(abs(t - 1) < 0.11, 1.0, 0)))
    )
    frame = without(frame, "gyro")
    found, report = read(frame)
    assert absent(found) == [0, *range(44, 56)] and dict(report.dropped)["fall"] == 12
    assert absent(read(frame, fall_tilt=60)[0]) == [0]


def test_motors_off_are_cut_and_gains_follow_the_log(read):
    kp = np.select([T < 0.499, T < 0.699], [25, 0], 40)[:, None]
    frame = table(GO2, T).assign(**by_joint(GO2, "kp", kp))
    frame.loc[kp[:, 0] == 0, frame.filter(like="q_des").columns] = 2.146e9
    found, report = read(frame)
    assert_motion(GO2, found)
    assert absent(found) == [0, *range(25, 36)] and dict(report.dropped)["motors off"] == 10
    np.testing.assert_array_equal(found.command.kp[:, 3], np.where(found.step < 25, 25, 40))
    assert "kp is 40 where the config has 25" in report.notes


def test_limp_joints_are_cut_where_no_gains_are_logged(read):
    lying = (
        GO2.default_pose
        + np.tile([0, 0.5, -1.1], 4)
        + np.random.default_rng(0).normal(0, 1e-4, (len(T), 12))
    )
    found, _ = read(
        table(GO2, T).assign(
            **by_joint(GO2, "q", np.where(T[:, None] > 1, lying, motion.q(GO2, T)))
        )
    )
    assert absent(found) == [0, *range(50, 100)]


def test_feed_forward_terms_keep_their_torque(read):
    extras = by_joint(GO2, "tau_ff", np.full((len(T), 1), 2.0)) | by_joint(
        GO2, "dq_des", np.full((len(T), 1), 3.0)
    )
    found, _ = read(table(GO2, T).assign(**extras))
    torque = found.command.kp * (found.command.target[:, 0] - motion.target(GO2, found.step * DT))
    np.testing.assert_allclose(torque, 2 + 0.5 * 3, atol=1e-4)


def test_missing_speeds_are_derived_from_a_fast_log_and_unmeasured_in_a_slow_one(read):
    def lacking(rate):
        return without(table(GO2, times(1.01, rate)), "_dq").assign(
            gyro_x=np.nan, gyro_y=np.nan, gyro_z=np.nan
        )

    found, report = read(lacking(500))
    assert_motion(GO2, found)
    assert [note.split()[0] for note in report.notes if "derived" in note] == ["dq", "gyro"]
    found, report = read(lacking(50))
    assert np.isnan(found.obs[:, 12:27]).all() and not found.measured[:, 12:27].any()
    assert report.unmeasured == ("dq", "gyro", "lin_vel", "height")


def test_motion_capture_columns_are_used(read, tmp_path):
    (tmp_path / "m.toml").write_text('lin_vel_frame = "world"\nunits.height = "mm"')
    found, _ = read(
        table(GO2, T).assign(lin_vel_x=0, lin_vel_y=0, lin_vel_z=-2, height=300),
        mapping=tmp_path / "m.toml",
    )
    np.testing.assert_allclose(found.obs[:, 30:33], 2 * motion.gravity(found.step * DT), atol=1e-5)
    assert found.measured.all() and found.obs[:, 33] == pytest.approx(0.3)


def _in_order(f, order):
    return motion.ordered(GO2, f(GO2, LONGER), order)


LONGER = times(3)
MISTAKES = {
    "angles in the wrong order": by_joint(GO2, "q", _in_order(motion.q, motion.ISAAC)),
    "speeds in the wrong order": by_joint(GO2, "dq", _in_order(motion.dq, GO2.sdk_joints)),
    "is x y z w": by_axis("quat", np.roll(motion.quat(LONGER), -1, -1)),
    "is w x y z": by_axis("quat", np.roll(motion.quat(LONGER), 1, -1)),
    "world's frame": by_axis("gyro", motion.world_gyro(LONGER)),
    "gyro multiplied by 57.3": by_axis("gyro", np.degrees(motion.gyro(LONGER))),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_that_the_data_prove_is_mended_and_said(read, message):
    found, report = read(table(GO2, LONGER).assign(**MISTAKES[message]))
    assert_motion(GO2, found)
    assert len(report.mended) == 1 and message in report.mended[0]


def test_where_either_of_two_signals_may_be_wrong_both_are_named(read):
    swapped = by_joint(GO2, "q_des", _in_order(motion.target, GO2.sdk_joints))
    with pytest.raises(UserError, match=r"in the wrong order: FL_hip under FR_hip.*; or else"):
        read(table(GO2, LONGER).assign(**swapped))


@pytest.mark.parametrize(
    ("folder", "kd"), [("go2_chirp", [3, 5, 1.5, 2.5, 3, 4]), ("go2_sweep", [4 / 3] * 6)]
)
def test_real_logs(shared, folder, kd):
    folder = shared / "real_logs" / folder
    found, report = read_logs([folder], RIG)
    assert [
        found.command.kd[found.recording == number].mean() for number in range(6)
    ] == pytest.approx(kd, rel=1e-4)
    assert not report.skipped and not any(entry.mended for entry in report.recordings)
    assert all(
        "gains are assumed" in warning for entry in report.recordings for warning in entry.warnings
    )
    rows = pd.read_csv(folder / report.names[0])
    first = found.recording == 0
    assert first.sum() >= (rows.time.max() - rows.time.min()) / DT - 2
    nearest = np.interp(rows.time[0] + found.step[first] * DT, rows.time, rows.RL_calf_q)
    assert (
        np.median(np.abs(found.obs[first, RIG.layout.joints.index("RL_calf_joint")] - nearest))
        < 1e-6
    )
