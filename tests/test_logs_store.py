import jax
import logs_motion as motion
import numpy as np
import pytest

from wt_jax.data.logs import read_logs
from wt_jax.data.store import load_transitions, save_transitions
from wt_jax.types import UserError

GO2 = motion.robot_of()


def log(path, start):
    return motion.save(motion.table(GO2, start + motion.times(0.2)), path)


@pytest.fixture
def stored(tmp_path):
    transitions, _ = read_logs([log(tmp_path / "a.csv", 0), log(tmp_path / "b.csv", 1)], GO2)
    save_transitions(tmp_path / "out" / "all.npz", transitions, GO2)
    return tmp_path / "out" / "all.npz", transitions


def test_round_trip(stored):
    path, transitions = stored
    save_transitions(path, transitions, GO2)
    for found in (load_transitions(path, GO2), read_logs([path], GO2)[0]):
        jax.tree.map(
            lambda a, b: np.testing.assert_array_equal(a, b, strict=True), found, transitions
        )
    assert list(path.parent.iterdir()) == [path]


def test_among_other_logs_recordings_are_renumbered_and_not_doubled(stored, tmp_path):
    found, report = read_logs([log(tmp_path / "z.csv", 2), stored[0], tmp_path / "a.csv"], GO2)
    assert report.names == ("a.csv", "out/all.npz#1", "z.csv")
    np.testing.assert_array_equal(found.recording, np.repeat([0, 1, 2], 9))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wt_jax_transitions": 3}, "format 3"),
        ({"control_dt": 0.01}, "control_dt = 0.01"),
        ({"substeps": 10}, "substeps = 10"),
        ({"joints": GO2.sdk_joints}, "joints = "),
        ({"goal": np.zeros((2, 3))}, "damaged"),
        ({"kp": np.full((18, 12), np.inf)}, "'kp' is not finite"),
        ({"goal": np.array([{}])}, "pickled"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(stored, change, message):
    with np.load(stored[0]) as archive:
        arrays = dict(archive) | change
    np.savez(stored[0], **arrays)
    with pytest.raises(UserError, match=message):
        load_transitions(stored[0], GO2)


def test_a_log_is_never_overwritten(stored, tmp_path):
    before = (tmp_path / "a.csv").read_bytes()
    with pytest.raises(UserError, match="Choose another name"):
        save_transitions(tmp_path / "a.csv", stored[1], GO2)
    assert (tmp_path / "a.csv").read_bytes() == before
