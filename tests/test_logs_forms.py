"""Other tools' names and arrays, spreadsheets' errors, and the limits."""

import dataclasses
import gzip
import io
import os
import zipfile
from pathlib import Path

import logs_motion as motion
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs_motion import DT, assert_motion, by_axis, by_joint, save, table, times, without

from wt_jax.data import arrays
from wt_jax.data.logs import limits, lines, read_logs
from wt_jax.types import UserError

GO2 = motion.robot_of()
T = times(0.3, 100)
Q, DQ, TARGET = (
    motion.ordered(GO2, form(GO2, T), GO2.sdk_joints)
    for form in (motion.q, motion.dq, motion.target)
)
QPOS = np.hstack([np.tile([1, 2, 0.3], (len(T), 1)), motion.quat(T), Q])
QVEL = np.hstack([np.tile([0, 0, -2], (len(T), 1)), motion.gyro(T), DQ])
CSV = table(GO2, T).to_csv(index=False)


def read(folder, mapping='joints = "sdk"', robot=GO2, **options):
    (folder / "mapping.toml").write_text(mapping)
    return read_logs([folder], robot, **options)


@pytest.mark.parametrize("form", ["npz", "npy"])
def test_mujocos_arrays(tmp_path, form):
    if form == "npz":
        np.savez(tmp_path / "run", time=T, qpos=QPOS, qvel=QVEL, ctrl=TARGET)
    else:
        np.save(tmp_path / "run", np.column_stack([T, QPOS, QVEL, TARGET]))
    found, _ = read(tmp_path)
    assert_motion(GO2, found, atol=1e-5)
    np.testing.assert_allclose(found.obs[:, 30:33], 2 * motion.gravity(found.step * DT), atol=1e-5)
    np.testing.assert_allclose(found.obs[:, 33], 0.3)


def test_mujocos_arrays_of_a_fixed_base(tmp_path):
    np.savez(tmp_path / "run", time=T, qpos=Q, qvel=DQ, ctrl=TARGET)
    rig = motion.robot_of("go2_rig")
    assert_motion(rig, read(tmp_path, robot=rig)[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ctrl": 25 * (TARGET - Q)}, "torque control"),
        ({"qpos": np.hstack([QPOS, QPOS[:, :7]])}, "qpos should have 12 columns, or 19"),
        ({"qvel": QVEL[:, 3:]}, "qvel should have 12 columns, or 18"),
    ],
)
def test_mujocos_arrays_that_mean_something_else_are_refused(tmp_path, change, message):
    np.savez(tmp_path / "run", **{"time": T, "qpos": QPOS, "qvel": QVEL, "ctrl": TARGET} | change)
    with pytest.raises(UserError, match=message):
        read(tmp_path)


def test_isaac_labs_arrays(tmp_path):
    joints = {"joint_pos": motion.q, "joint_vel": motion.dq, "joint_pos_target": motion.target}
    data = {key: motion.ordered(GO2, form(GO2, T), motion.ISAAC) for key, form in joints.items()}
    data |= {"root_quat_w": motion.quat(T), "root_ang_vel_w": motion.world_gyro(T)}
    np.savez(tmp_path / "run", time=T, **{key: value[:, None] for key, value in data.items()})
    assert_motion(GO2, read(tmp_path, f"joints = {motion.ISAAC}")[0])
    with pytest.raises(UserError, match="which joint its column 'joint_pos_0' is"):
        read(tmp_path, "")


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    order=st.permutations(["time", "q", "dq", "target", "quat", "gyro", "other"]),
    form=st.sampled_from(["C", "F", "text"]),
)
def test_a_matrix_by_ranges_of_columns(tmp_path_factory, order, form):
    parts = {"time": T[:, None], "q": Q, "dq": DQ, "target": TARGET, "other": 7 + Q[:, :5]}
    parts |= {"quat": np.roll(motion.quat(T), -1, -1), "gyro": motion.gyro(T)}
    mapping = ['joints = "sdk"', 'quaternion = "xyzw"']
    start = 0
    for key in order:
        stop = start + parts[key].shape[1]
        if key != "other":
            mapping.append(
                f"columns.{key} = " + (f"{start}" if key == "time" else f'"{start}:{stop}"')
            )
        start = stop
    folder = tmp_path_factory.mktemp("matrix")
    matrix = np.hstack([parts[key] for key in order])
    if form == "text":
        np.savetxt(folder / "run.csv", matrix, header="time and the rest")
    else:
        np.save(folder / "run", np.asarray(matrix, order=form))
    found, _ = read(folder, "\n".join(mapping))
    assert_motion(GO2, found, atol=1e-5)
    assert len(found.step) == 14


def test_an_unexplained_matrix_is_refused_alone_and_skipped_among_logs(tmp_path):
    np.save(tmp_path / "other", np.column_stack([T, TARGET, QVEL, QPOS]))
    with pytest.raises(UserError, match=r'50 unnamed columns.*columns\.q = "1:13"'):
        read(tmp_path)
    (tmp_path / "run.csv").write_text(CSV)
    assert [skipped.name for skipped in read(tmp_path)[1].skipped] == ["other.npy"]


@pytest.mark.parametrize(("prefix", "index"), [("/", "[{}]"), ("/go2/rt/", ".{}"), ("", "/{}")])
def test_unitrees_message_paths(tmp_path, prefix, index):
    fields = {
        "lowstate/motor_state#/q": np.hstack([Q, 0 * Q[:, :8]]),
        "lowstate/motor_state#/dq": DQ,
        "lowcmd/motor_cmd#/q": TARGET,
        "lowcmd/motor_cmd#/kp": 33 + 0 * Q,
        "lowstate/imu_state/quaternion#": motion.quat(T),
        "lowstate/imu_state/gyroscope#": motion.gyro(T),
    }
    columns = {"__time": 1.7e9 + T}
    for path, values in fields.items():
        columns |= {prefix + path.replace("#", index.format(i)): v for i, v in enumerate(values.T)}
    for axis, value in {"ly": 0.5, "lx": 0.2, "rx": -0.3}.items():
        columns[f"{prefix}wirelesscontroller/{axis}"] = value
    save(pd.DataFrame(columns), tmp_path / "run.csv")
    found, _ = read(tmp_path, 'joints = "model"\nquaternion = "xyzw"')  # neither applies
    assert_motion(GO2, found, atol=1e-4)
    np.testing.assert_allclose(found.goal[0], motion.GOAL)
    assert (found.command.kp == 33).all()


def test_auxiliary_columns_reach_an_estimator_and_never_stop_an_import(tmp_path):
    forces = {"RL": 1, "FR": 2, "FL": 3, "RR": 4}
    columns = by_joint(GO2, "tau_est", 3 * motion.q(GO2, T)) | by_axis("accel", motion.gravity(T))
    frame = table(GO2, T).assign(**columns, **{f"{k}_foot_force": v for k, v in forces.items()})
    (tmp_path / "mapping.toml").write_text('units.accel = "g"')
    save(frame, tmp_path / "run.csv")
    (readings,) = motion.sensor_readings(tmp_path, GO2)
    np.testing.assert_allclose(readings.torque, 3 * readings.q, atol=1e-5)
    np.testing.assert_allclose(readings.accel, 9.80665 * motion.gravity(readings.time), atol=1e-5)
    assert readings.foot_force[0].tolist() == [forces[leg] for leg in motion.legs_of()]
    save(without(frame, "RR_calf_tau").assign(accel_x="off"), tmp_path / "run.csv")
    found, report = read(tmp_path)
    assert len(found.step) == 14 and report.recordings[0].auxiliary == ("foot_force",)


def test_actions_of_a_policy_that_drives_some_joints(tmp_path):
    spec = motion.policy_spec()
    per_joint = ("joints", "kp", "kd", "default_pose", "action_scale", "action_offset")
    spec = dataclasses.replace(spec, **{key: getattr(spec, key)[4:] for key in per_joint})
    wanted = motion.ordered(GO2, motion.target(GO2, T), spec.joints)
    actions = (wanted - spec.action_offset) / spec.action_scale
    columns = {f"action_{i}": column for i, column in enumerate(actions.T)}
    save(without(table(GO2, T), "q_des").assign(**columns), tmp_path / "run.csv")
    found, _ = read(tmp_path, "", spec=spec)
    expected = motion.target(GO2, found.step * DT)
    expected[:, ::3] = GO2.default_pose[::3]
    np.testing.assert_allclose(found.command.target[:, 0], expected, atol=1e-5)
    assert found.command.kp[0, :3].tolist() == [25, 34, 38]


def test_a_gyro_of_nan_is_said_to_be_so(tmp_path):
    save(table(GO2, T).assign(**by_axis("spin", np.nan * motion.gyro(T))), tmp_path / "run.csv")
    _, report = read(tmp_path, 'kp = 25\nkd = 0.5\ncolumns.gyro = "spin"')
    (warning,) = report.recordings[0].warnings
    assert warning.startswith("gyro is all NaN")


@pytest.mark.parametrize("delimiter", [",", ";", " "])
@pytest.mark.parametrize("error", ["#N/A", "#NV", "#DIV/0!", "#¡VALOR!", "######"])
def test_a_spreadsheets_error_in_the_first_column_is_a_missing_value(tmp_path, error, delimiter):
    """With a rate in place of a time, a row that vanished would shift all later ones."""
    frame = without(table(GO2, T), "time").astype(object)
    frame.iloc[7, 0] = error
    frame.iloc[11, :] = error
    rows = frame.to_csv(index=False, sep=delimiter).splitlines()
    rows[15:15] = ["#" + rows[15], "######", "#WAIT! a comment"]
    (tmp_path / "run.csv").write_text("\n".join(rows), encoding="utf-8")
    found, report = read(tmp_path, "rate = 100")
    assert_motion(GO2, found)
    assert found.step[-1] == 14 and report.recordings[0].warnings[-1].endswith("left out: 1")


def test_an_impossible_number_is_a_missing_value(tmp_path):
    frame = table(GO2, T)
    frame.loc[8, "FL_hip_q"] = 1e37
    save(frame, tmp_path / "run.csv")
    found, report = read(tmp_path)
    assert_motion(GO2, found)
    assert report.recordings[0].warnings[-1].endswith("left out: 1")


def test_a_latin_1_name_is_shown_as_text(tmp_path):
    path = Path(os.fsdecode(os.fsencode(tmp_path) + b"/l\xe4uft.csv"))
    try:
        path.write_text(CSV)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert read_logs([path], GO2)[1].names == (r"l\xe4uft.csv",)
    path.write_text("a,b\n1,2")
    with pytest.raises(UserError, match=r"l\\xe4uft\.csv has no known column"):
        read_logs([path], GO2)


def test_cells_of_several_lines_and_characters_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 5001)
    frame = table(GO2, T).assign(remark="für\r\n# Zoë")
    save(frame, tmp_path / "run.csv", encoding="utf-16", lineterminator="\r\n")
    found, _ = read(tmp_path)
    assert_motion(GO2, found)
    assert len(found.step) == 14


def _array_header(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def _npz_header(shape):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("q.npy", _array_header(shape))
    return file.getvalue()


LONG = table(GO2, times(1))
REFUSALS = {
    "no heading, and looks transposed": ("a.csv", LONG.T.to_csv(header=False, index=False)),
    "transposed: its names are in the first": ("a.csv", LONG.T.to_csv(header=False)),
    "no heading. Add one": ("a.csv", LONG.to_csv(header=False, index=False)),
    "200,000 characters in one line": ("a.csv.gz", gzip.compress((CSV + "," * 10**6).encode())),
    "10,000 columns": ("a.csv", CSV.replace("time", "time" + ",x" * 10**4)),
    "4,000,000 rows": ("a.csv.gz", gzip.compress(CSV.encode() + b"\n" * 5_000_000)),
    "4 GB for one array": ("a.npz", _npz_header((3_000_000, 3_000_000))),
    "limit of 10,000 columns": ("a.npy", _array_header((20_000, 20_000))),
    "32 levels of nesting": ("mapping.toml", "kp = " + "[" * 5000),
    "1,000 dots in one line": ("mapping.toml", "a." * 5000 + "a = 1"),
    "64,000 bytes": ("mapping.toml", "#" * 65_000),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_cause(tmp_path, message):
    name, content = REFUSALS[message]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if name == "mapping.toml":
        (tmp_path / "a.csv").write_text(CSV)
    with pytest.raises(UserError, match=message):
        read_logs([tmp_path], GO2)


def test_text_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    with pytest.raises(UserError, match="10,000 bytes of text"):
        read_logs([tmp_path], GO2)


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[1] / "docs" / "logs.md").read_text(encoding="utf-8")
    values = [getattr(limits, name) for name in dir(limits) if name.startswith("MAX_")]
    for value in [*values, arrays.MAX_ARRAY_BYTES]:
        forms = (f"{value:,}", f"{value / 1e9:g} GB", f"{value / 1e6:g} MB")
        assert any(f"| {form} " in manual for form in forms), value
