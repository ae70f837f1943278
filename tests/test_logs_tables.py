"""Tables in every form give the transitions of the motion that they record."""

import gzip
import shutil
from pathlib import Path

import jax
import logs_motion as motion
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs_motion import assert_motion, by_axis, by_joint, save, table, times, without

from wt_jax.data.logs import limits, lines, read_logs, text
from wt_jax.types import UserError

SAMPLES = Path(__file__).resolve().parents[1] / "docs" / "samples"
GO2 = motion.robot_of()
T = times(0.3)


def read(folder, frame, mapping="", spec=None):
    (folder / "mapping.toml").write_text(mapping)
    save(frame, folder / "run.csv")
    return read_logs([folder], GO2, spec)


def numbered(stem, values, first=0):
    return {f"{stem}{first + i}": column for i, column in enumerate(values.T)}


def test_the_documented_samples_hold_the_motion():
    plain, report = read_logs([SAMPLES / "go2.csv"], GO2, mapping=SAMPLES / "gains.toml")
    mapped, _ = read_logs([SAMPLES / "other_names.csv"], GO2, mapping=SAMPLES / "other_names.toml")
    for found in (plain, mapped):
        assert_motion(GO2, found, atol=1e-4)
        np.testing.assert_array_equal(found.step, np.arange(1, 10))
        np.testing.assert_array_equal(found.command.kp, np.tile([20, 20, 40], (9, 4)))
        np.testing.assert_allclose(found.goal, np.tile(motion.GOAL, (9, 1)))
        assert {leaf.dtype.name for leaf in jax.tree.leaves(found)} == {"float32", "int32", "bool"}
        assert (
            found.measured[:, :30].all()
            and not found.measured[:, 30:].any()
            and np.isnan(found.obs[:, 30:]).all()
        )
    assert "\n".join(report.lines()) in (SAMPLES.parent / "logs.md").read_text()


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    marks=st.sampled_from(
        [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ","), (" ", ".")]
    ),
    spell=st.sampled_from(
        [str, str.upper, lambda name: f" {name} ", lambda name: name.replace("_", " ").title()]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], ["Run 3, für Zoë; time 12:00", ""], ["# exported"]]),
    filler=st.sampled_from([None, "", "SEP" * 5, "# a pause"]),
    zipped=st.booleans(),
    seed=st.integers(0, 99),
)
def test_tables_as_people_save_them(
    tmp_path_factory, marks, spell, encoding, newline, title, filler, zipped, seed
):
    frame = (
        table(GO2, T)
        .assign(remark="fine")
        .sample(frac=1, axis=1, random_state=seed)
        .rename(columns=spell)
    )
    rows = frame.to_csv(index=False, sep=marks[0], decimal=marks[1]).splitlines()
    if filler is not None:
        rows.insert(1 + seed % len(rows), filler.replace("SEP", marks[0]))
    data = newline.join([*title, *rows]).encode(encoding)
    path = tmp_path_factory.mktemp("saved") / ("run.CSV.gz" if zipped else "run.tsv")
    path.write_bytes(gzip.compress(data) if zipped else data)
    found, _ = read_logs([path.parent], GO2)
    assert_motion(GO2, found, atol=1e-5)
    assert len(found.step) == 14


def _time_as(name, values):
    return table(GO2, T).assign(time=values).rename(columns={"time": name})


def _replace(pattern, columns):
    return pd.concat([without(table(GO2, T), pattern), pd.DataFrame(columns)], axis=1)


ISAAC_Q = motion.ordered(GO2, motion.q(GO2, T), motion.ISAAC)
SDK_TARGET = motion.ordered(GO2, motion.target(GO2, T), GO2.sdk_joints)
RPY = {"roll": 0 * T, "pitch": np.degrees(motion.pitch(T)), "yaw": np.degrees(motion.yaw(T))}
FORMS = {
    "unix seconds": (_time_as("timestamp", 1.7e9 + T), ""),
    "unix nanoseconds": (
        _time_as("stamp", 1_700_000_000 * 10**9 + np.round(T * 1e9).astype(np.int64)),
        "",
    ),
    "unit in the heading": (_time_as("Time (ms)", T * 1000), ""),
    "unit in the name": (_time_as("t_us", T * 1e6), ""),
    "dates": (
        _time_as("time", pd.Timestamp("2025-12-31 23:59:59.9") + pd.to_timedelta(T, "s")),
        "",
    ),
    "no time": (without(table(GO2, T), "time"), "rate = 200"),
    "newest first": (table(GO2, T)[::-1], ""),
    "rows twice": (table(GO2, np.repeat(T, 2)), ""),
    "euler angles": (_replace("quat", RPY), 'units.rpy = "deg"'),
    "accelerometer's scale": (_replace("quat", by_axis("gravity", 9.81 * motion.gravity(T))), ""),
    "quaternion's sign": (
        _replace("quat", by_axis("quat", motion.quat(T) * (-1) ** np.arange(61)[:, None])),
        "",
    ),
    "world gyro": (_replace("gyro", by_axis("gyro", motion.world_gyro(T))), 'gyro_frame = "world"'),
    "pattern": (
        _replace("_q$", by_joint(GO2, "angle", motion.q(GO2, T))),
        'columns.q = "{joint}/angle"',
    ),
    "two joint orders": (
        _replace("_q$|q_des", numbered("q", ISAAC_Q, 1) | numbered("u", SDK_TARGET, 1)),
        f'joints = {motion.ISAAC}\ncommand_joints = "sdk"\n'
        'first_index = 1\ncolumns.target = "u{i}"',
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms(tmp_path, form):
    found, _ = read(tmp_path, *FORMS[form])
    assert_motion(GO2, found, atol=1e-4)
    assert len(found.step) == 14


def test_a_row_of_units(tmp_path):
    frame = _replace("_q$", by_joint(GO2, "q", np.degrees(motion.q(GO2, T))))
    units = pd.DataFrame(
        [["[deg]" if name.endswith("_q") else "" for name in frame]], columns=frame.columns
    )
    assert_motion(GO2, read(tmp_path, pd.concat([units, frame]))[0])


def test_raw_actions_take_their_meaning_from_the_policy(tmp_path):
    spec = motion.policy_spec()
    actions = (
        motion.ordered(GO2, motion.target(GO2, T), spec.joints) - spec.action_offset
    ) / spec.action_scale
    frame = _replace("q_des", numbered("action_", actions))
    found, report = read(tmp_path, frame, spec=spec)
    assert_motion(GO2, found)
    np.testing.assert_array_equal(motion.ordered(GO2, found.command.kp[0], spec.joints), spec.kp)
    np.testing.assert_allclose(found.goal[0], [0.4, -0.2, 0.1])
    assert report.recordings[0].gains_from == "the policy"
    with pytest.raises(UserError, match="raw actions"):
        read(tmp_path, frame, 'joints = "sdk"')


def test_states_and_commands_in_separate_files(tmp_path):
    save(without(table(GO2, 100 + times(0.3, 500)), "q_des"), tmp_path / "walk_state.csv")
    save(table(GO2, 100 + times(0.3, 50)).filter(regex="time|q_des"), tmp_path / "walk_cmd.csv")
    found, report = read_logs([tmp_path], GO2)
    assert_motion(GO2, found, start=100)
    assert report.names == ("walk_cmd.csv + walk_state.csv",) and len(found.step) == 14


def test_states_and_commands_in_separate_rows(tmp_path):
    commands = table(GO2, times(0.3, 50)).filter(regex="time|q_des")
    states = table(GO2, times(0.3, 500))
    frame = pd.concat([commands, without(states, "q_des")]).sort_values("time", kind="stable")
    found, report = read(tmp_path, frame, "kp = 25\nkd = 0.5\ncolumns.height = 'misspelt'")
    assert_motion(GO2, found)
    assert report.recordings[0].warnings == (
        "the mapping has columns.height, but the log has no such values",
    )


def test_npz_of_columns_and_of_matrices(tmp_path):
    np.savez(
        tmp_path / "a.npz", **{name: column.to_numpy() for name, column in table(GO2, T).items()}
    )
    q, dq, target = (
        motion.ordered(GO2, f(GO2, T), GO2.sdk_joints) for f in (motion.q, motion.dq, motion.target)
    )
    imu = {"quat": np.roll(motion.quat(T), -1, -1), "gyro": motion.gyro(T)}
    np.savez_compressed(
        tmp_path / "b.npz", t=1.7e9 + T, joint_pos=q, dq=dq, target=target, config={"a": 1}, **imu
    )
    (tmp_path / "b.toml").write_text('joints = "sdk"\nquaternion = "xyzw"\ncolumns.q = "joint_pos"')
    assert_motion(GO2, read_logs([tmp_path / "a.npz"], GO2)[0])
    assert_motion(GO2, read_logs([tmp_path / "b.npz"], GO2, mapping=tmp_path / "b.toml")[0])
    np.savez(tmp_path / "c.npz", time=T.astype(object))
    with pytest.raises(UserError, match=r"c\.npz.*unpickled"):
        read_logs([tmp_path / "c.npz"], GO2)


def test_rows_that_lost_a_cell_are_left_out_and_reported(tmp_path):
    rows = table(GO2, T).to_csv(index=False).splitlines()
    cells = rows[21].split(",")
    rows[21] = ",".join(cells[:3] + cells[4:])
    (tmp_path / "run.csv").write_text("\n".join(rows))
    found, report = read_logs([tmp_path], GO2)
    np.testing.assert_allclose(
        found.obs[:, :30], motion.sensed(GO2, found.step * motion.DT), atol=3e-3
    )
    assert any(warning.endswith("left out: 1") for warning in report.recordings[0].warnings)


def test_a_folder_of_logs(tmp_path):
    (tmp_path / "day2").mkdir()
    save(table(GO2, 1 + T), tmp_path / "day2" / "a.csv")
    (tmp_path / "day2" / "mapping.toml").write_text("kp = 33")
    save(table(GO2, T), tmp_path / "b_kp20_kd1.5.csv.gz")
    shutil.copy(tmp_path / "day2" / "a.csv", tmp_path / "day2" / "copy.csv")
    for name, content in (
        ("LICENSE", "BSD"),
        ("README.md", "#"),
        ("._a.csv", "\0"),
        ("empty.csv", ""),
    ):
        (tmp_path / name).write_text(content)
    found, report = read_logs([tmp_path], GO2)
    assert report.names == ("b_kp20_kd1.5.csv.gz", "day2/a.csv")
    assert [skipped.name for skipped in report.skipped] == ["day2/copy.csv", "empty.csv"]
    np.testing.assert_array_equal(found.recording, np.repeat([0, 1], 14))
    np.testing.assert_array_equal(found.command.kp[:, 0], np.repeat([20, 33], 14))
    np.testing.assert_array_equal(found.command.kd[:, 0], np.repeat([1.5, 0.5], 14))


def _with_cell(value):
    frame = table(GO2, T).astype(object)
    frame.loc[5, "FL_hip_q"] = value
    return frame


MISTAKES = {
    "line 7: 'high' in column 'FL_hip_q'": (_with_cell("high"), ""),
    "line 7: '1,234'": (_with_cell("1,234"), ""),
    "lacks RR_calf_q": (without(table(GO2, T), "RR_calf_q$"), ""),
    "more than one column 'FL_hip_q'": (table(GO2, T).assign(fl_hip_q=0), ""),
    "no column 'time'": (without(table(GO2, T), "time"), ""),
    "has no commands": (without(table(GO2, T), "q_des"), ""),
    "which joint its column 'q_0'": (_replace("_q$", numbered("q_", ISAAC_Q)), ""),
    'units.time = "ms"': (_time_as("time", T * 1000), ""),
    'units.q = "deg"': (_replace("_q$", by_joint(GO2, "q", np.degrees(motion.q(GO2, T)))), ""),
    "time runs backwards": (table(GO2, np.tile(T, 2)), ""),
    "more digits": (_time_as("time", T.round(1)), ""),
    "limit of 3": (_time_as("time", np.where(T > 0, 1.7e9 + T, 0)), ""),
    "no known column": (pd.DataFrame({"a": T, "b": T}), ""),
    "Did you mean 'quaternion'": (table(GO2, T), 'quaternon = "xyzw"'),
    "Did you mean 'gyro'": (table(GO2, T), 'columns.giro = "w"'),
    "mapping format 2": (table(GO2, T), "format = 2"),
    "kp has 2 values": (table(GO2, T), "kp = [1, 2]"),
    "no value for FL_thigh_joint": (table(GO2, T), "kp.hip = 20"),
    "FL_hip_joint 2 times": (table(GO2, T), 'joints = ["FL_hip", "fl_hip_joint"]'),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(tmp_path, message):
    with pytest.raises(UserError, match=r"run\.csv|mapping\.toml") as error:
        read(tmp_path, *MISTAKES[message])
    assert message in str(error.value)


CLEAN = table(GO2, T).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gone.csv", None, "no log at"),
        ("cut.csv.gz", gzip.compress(CLEAN.encode())[:-300], "cut short"),
        ("commas.csv", CLEAN.replace(".", ",").encode(), "more cells than the header"),
        ("kp25_kd0_5.csv", CLEAN.encode(), "could mean 0 or 0.5"),
        ("binary.csv", bytes(range(256)), "not UTF-8"),
        ("text.npz", b"hello", "not an NPZ"),
        ("run.pkl", b"", "Nothing is unpickled"),
        ("empty.csv", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError) as error:
        read_logs([tmp_path / name], GO2)
    assert name in str(error.value) and message in str(error.value)


def test_chunks_join_up_and_an_overlong_table_is_refused_before_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 250)
    path = save(table(GO2, times(6)), tmp_path / "long.csv")
    found, _ = read_logs([path], GO2)
    assert_motion(GO2, found)
    monkeypatch.setattr(lines, "BLOCK", 20_000)
    monkeypatch.setattr(limits, "MAX_ROWS", 500)
    rows = path.read_text().splitlines()
    path.write_text("\n".join([*rows[:300], "unreadable", *rows[300:]]))
    with pytest.raises(UserError, match="limit of 500 rows"):
        read_logs([path], GO2)
