import sys

import numpy as np
import pytest
from helpers import world
from PIL import Image, ImageSequence

from wt_jax.report.video import check_format, write_video
from wt_jax.sim.robot import compose
from wt_jax.types import UserError


def film(out):
    """Two arms, of which only the second moves."""
    config, poses = world("r5_free").config, np.zeros((2, 2, 1, 6))
    poses[1, 1, 0, 1] = 1.0
    write_video(
        out, compose(config.robot, config.sim, 0.0)[0], poses, [["still", "moving"]] * 2, 0.06
    )


def test_each_panel_shows_its_own_poses(tmp_path):
    try:
        film(tmp_path / "arms.gif")
    except UserError as error:
        pytest.skip(str(error))
    with Image.open(tmp_path / "arms.gif") as video:
        first, second = (np.array(frame.convert("L")) for frame in ImageSequence.Iterator(video))
    left, right = np.split(first != second, 2, axis=1)
    assert not left.any()
    assert right.mean() > 0.005
    film(tmp_path / "arms.mp4")
    assert (tmp_path / "arms.mp4").read_bytes()[4:8] == b"ftyp"


def test_without_opengl_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(UserError, match="apt install libegl1"):
        film(tmp_path / "arms.gif")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(UserError, match=r"\.\[video\]"):
        check_format(tmp_path / "arms.mp4")
