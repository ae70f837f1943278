"""`wt-jax describe`: the config that it writes loads, and fits the robot."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from made_up_models import JOINTS, LEGS, arm, at_pose, read_config, save, urdf, walker

from wt_jax.cli import flags
from wt_jax.cli.describe import describe
from wt_jax.config.bundled import bundled_folder
from wt_jax.sim.robot import load_robot
from wt_jax.types import UserError

SAMPLES = Path(__file__).parents[1] / "docs" / "samples"


def described(model, folder):
    out = folder / "configs" / "mine.toml"
    describe(flags.parse([str(model), f"--out={out}"]))
    return read_config(out)


def is_same_gait(ours, theirs):
    return np.ptp(np.subtract(ours, theirs) % 1) == 0


@pytest.mark.parametrize(
    "text", [walker('<geom size="0.02" pos="0 0 -0.15"/>'), urdf()], ids=["mjcf", "urdf"]
)
def test_a_quadruped_drawn_with_straight_legs_is_made_to_crouch_and_trot(text, tmp_path, capsys):
    config = described(save(tmp_path, text), tmp_path)
    robot = load_robot(config)
    assert config.robot.joints == tuple(JOINTS)
    assert [foot[0][:2] for foot in config.robot.feet] == list(LEGS)
    assert config.robot.load_body == "trunk"
    assert config.robot.imu == ("imu_link" if "<robot" in text else None)
    assert is_same_gait(config.task.gait_offsets, [0, 0.5, 0.5, 0])
    assert (robot.default_pose[2::3] < -0.5).all()
    standing = at_pose(robot.model, robot.default_pose, config.task.height)
    assert standing.ncon == 4
    assert standing.contact.dist.min() > -0.03
    report = " ".join(capsys.readouterr().out.split())
    assert "It stands" in report
    assert all(sentence in report for sentence in robot.changes)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SAMPLES / "hexapod.xml", SAMPLES / "hexapod.toml"),
        (bundled_folder("envs") / "go2" / "go2.xml", "go2_flat"),
        (bundled_folder("envs") / "g1" / "g1.xml", "g1_flat"),
    ],
    ids=["hexapod", "go2", "g1"],
)
def test_the_guess_agrees_with_a_description_that_trains(model, name, tmp_path):
    guess = described(model, tmp_path)
    known = read_config(name)
    assert set(guess.robot.joints) == set(known.robot.joints)
    assert guess.robot.feet == known.robot.feet
    assert is_same_gait(guess.task.gait_offsets, known.task.gait_offsets)
    assert guess.task.height == pytest.approx(known.task.height, rel=0.2)


def test_an_arm_keeps_its_keyframe_and_servo_gains_and_loses_its_fingers(tmp_path):
    rest = """<actuator><position joint="pitch" kp="200" kv="5"/>
      <position joint="yaw" kp="20" kv="1" gear="2"/><position joint="finger0"/></actuator>
      <keyframe><key name="zero"/><key name="home" qpos="0 -0.5 0 0"/></keyframe>"""
    config = described(save(tmp_path, arm(rest)), tmp_path)
    assert config.robot.joints == ("yaw", "pitch")
    assert config.robot.default_pose == (0, -0.5)
    assert (config.robot.kp, config.robot.kd) == ((80, 200), (4, 5))
    assert config.robot.tip == "hand"
    hand = [0.3 * np.cos(0.5), 0, 0.3 + 0.3 * np.sin(0.5)]
    np.testing.assert_allclose(config.task.centre, hand, atol=1e-3)


def test_a_keyframe_that_would_tip_over_is_balanced(tmp_path):
    leaning = "0 0 0.2 1 0 0 0" + " 0 1.3 -0.4" * 4
    text = walker(rest=f'<keyframe><key qpos="{leaning}"/></keyframe>')
    robot = load_robot(described(save(tmp_path, text), tmp_path))
    data = at_pose(robot.model, robot.default_pose)
    feet = data.geom_xpos[robot.model.geom_contype > 0]
    assert data.subtree_com[1, 0] == pytest.approx(feet[:, 0].mean(), abs=0.02)


def test_a_robot_too_weak_to_stand_is_an_error_but_its_config_is_written(tmp_path):
    model = save(tmp_path, walker().replace("-20 20", "-0.1 0.1"))
    with pytest.raises(UserError, match="does not hold the guessed pose"):
        described(model, tmp_path)
    assert read_config(tmp_path / "configs" / "mine.toml").robot.joints == tuple(JOINTS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dog.urdf", urdf(toe='<mesh filename="toe.dae"/>').encode(), "toe.dae, which is missing"),
        ("dog.xml", walker().replace("trunk", "körper").encode("latin-1"), "Save it as UTF-8"),
        ("dog.mjcf", walker().encode(), "name a model .xml"),
        ("dog.urdf.xacro", urdf().encode(), "Expand it"),
        ("nothing.xml", b"<mujoco/>", "no hinge"),
    ],
    ids=["lost feet", "latin-1", "ending", "xacro", "empty"],
)
def test_a_model_that_cannot_be_described_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        described(tmp_path / name, tmp_path)
    assert not (tmp_path / "configs").exists()


def test_without_out_the_config_alone_is_printed_and_odd_names_stay_text(tmp_path, capsys):
    model = save(tmp_path, arm().replace('"yaw"', '"a &quot;b&quot;\\ #ü"'))
    describe(flags.parse([str(model)]))
    assert tomllib.loads(capsys.readouterr().out)["robot"]["joints"] == ['a "b"\\ #ü', "pitch"]


def test_the_config_moves_with_its_model_and_is_never_overwritten(tmp_path):
    first = tmp_path / "first"
    first.mkdir()
    model = save(first, arm())
    described(model, first)
    with pytest.raises(UserError, match="exists"):
        described(model, first)
    moved = Path(shutil.move(first, tmp_path / "second"))
    assert load_robot(read_config(moved / "configs" / "mine.toml")).model.nu == 2
