"""Models as their makers wrote them, against what MuJoCo makes of the unedited file."""

import mujoco
import numpy as np
import pytest
from made_up_models import (
    ARM,
    BY_BODY,
    JOINTS,
    LEGS,
    WALKER,
    arm,
    at_pose,
    cuboid,
    load,
    urdf,
    walker,
)
from scipy.spatial.transform import Rotation

from wt_jax.estimation.base import in_base_frame
from wt_jax.sim.kinematics import locate
from wt_jax.types import Transitions, UserError

FLOOR = '<geom name="floor" type="plane" size="1 1 1"/>'
STRAIGHT = np.zeros(12)


def said(robot, words):
    return any(words in sentence for sentence in robot.changes)


def spheres(robot, angles):
    """Their centres, with the base at the origin, and their radii."""
    is_foot = robot.model.geom_contype > 0
    return at_pose(robot.model, angles).geom_xpos[is_foot], robot.model.geom_size[is_foot, 0]


@pytest.mark.parametrize("option", ['iterations="1" ls_iterations="2"', 'solver="PGS"'])
def test_the_solver_converges_whatever_the_file_says(option, tmp_path):
    plain = load(tmp_path, walker())
    robot = load(tmp_path, walker(rest=f"<option {option}/>"))
    expected, found = (at_pose(each.model, plain.default_pose, 0.26) for each in (plain, robot))
    assert expected.ncon == 4
    np.testing.assert_array_equal(found.qacc, expected.qacc)
    assert said(robot, "convergence")
    assert not said(plain, "convergence")


def test_a_foot_has_one_contact_with_the_domains_friction_and_its_pairs_softness(tmp_path):
    pairs = "".join(
        f'<pair geom1="{leg}_toe" geom2="floor" friction="2 2" solref="0.03 1"/>' for leg in LEGS
    )
    robot = load(tmp_path, walker(world=FLOOR, rest=f"<contact>{pairs}</contact>"))
    robot.model.geom_friction[:, 0] = 0.3
    contact = at_pose(robot.model, robot.default_pose, 0.26).contact
    np.testing.assert_allclose(contact.friction[:, 0], [0.3] * 4)
    np.testing.assert_allclose(contact.solref[:, 0], [0.03] * 4)


@pytest.mark.parametrize(("simple", "cone", "dimension"), [(None, 1, 6), (True, 0, 3)])
def test_contacts_are_simplified_only_on_request(simple, cone, dimension, tmp_path):
    foot = '<geom name="LEG_toe" size="0.02" pos="0 0 -0.15" condim="6" priority="1"/>'
    text = walker(foot, rest='<option cone="elliptic" impratio="100"/>')
    robot = load(tmp_path, text, simple_contacts=simple)
    assert robot.model.opt.cone == cone
    assert robot.model.opt.impratio == (1 if simple else 100)
    assert at_pose(robot.model, robot.default_pose, 0.26).contact.dim.tolist() == [dimension] * 4
    assert said(robot, "elliptic")


def test_feet_are_where_mujoco_puts_them_whatever_the_joints_frames(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(5):
        pos, axis = (" ".join(map(str, rng.uniform(-0.1, 0.1, 3))) for _ in range(2))
        text = walker(knee=f'ref="{rng.uniform(-1, 1)}" pos="{pos}" axis="{axis}"')
        angles = rng.uniform(-1, 1, 12)
        data = at_pose(mujoco.MjModel.from_xml_string(text), angles)
        expected = [data.geom(f"{leg}_toe").xpos for leg in LEGS]
        np.testing.assert_allclose(locate(load(tmp_path, text).points, angles), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "count", "depth"),
    [
        ('size="0.02"', 1, 0.02),
        ('type="box" size="0.05 0.03 0.01"', 4, 0.01),
        ('type="box" size="0.01 0.03 0.05" zaxis="1 0 0"', 4, 0.01),
        ('type="capsule" size="0.015 0.04" zaxis="1 0 0"', 2, 0.015),
        ('type="capsule" size="0.015 0.02"', 1, 0.035),
        ('type="cylinder" size="0.03 0.01"', 4, 0.01),
        ('type="cylinder" size="0.03 0.01" zaxis="0 1 0"', 1, 0.03),
        ('type="ellipsoid" size="0.04 0.03 0.02"', 1, 0.02),
        ('type="mesh" mesh="sole"', 4, 0.01),
    ],
)
def test_an_unnamed_foot_of_any_shape_keeps_its_sole_and_its_mass(shape, count, depth, tmp_path):
    asset = f'<asset><mesh name="sole" vertex="{cuboid([0.05, 0.03, 0.01])}"/></asset>'
    text = walker(f'<geom pos="0 0 -0.15" {shape}/>', rest=asset)
    robot = load(tmp_path, text, **BY_BODY, default_pose=0)
    assert robot.foot_sizes == (count,) * 4
    centres, radii = spheres(robot, STRAIGHT)
    np.testing.assert_allclose(centres[:, 2] - radii, -0.3 - depth, atol=1e-6)
    middles = centres.reshape(4, count, 3).mean(1)
    np.testing.assert_allclose(middles[:, :2], list(LEGS.values()), atol=1e-6)
    original = mujoco.MjModel.from_xml_string(text)
    np.testing.assert_allclose(robot.model.body_mass, original.body_mass)
    np.testing.assert_allclose(robot.model.body_inertia, original.body_inertia)


def test_capsules_that_share_an_end_share_its_sphere(tmp_path):
    foot = "".join(
        f'<geom type="capsule" size="0.01" fromto="-0.05 0 -0.15 0.05 {y} -0.15"/>'
        for y in (-0.03, 0.03)
    )
    assert load(tmp_path, walker(foot), **BY_BODY, default_pose=0).foot_sizes == (3,) * 4


def test_unlisted_fingers_are_welded_and_a_tip_may_be_a_body(tmp_path):
    rest = """<actuator><motor joint="finger0"/></actuator>
      <sensor><jointpos joint="finger1"/></sensor>"""
    robot = load(tmp_path, arm(rest), ARM)
    original = mujoco.MjModel.from_xml_string(arm())
    assert (robot.model.nq, robot.model.neq) == (2, 0)
    assert robot.model.body_mass.sum() == pytest.approx(original.body_mass.sum())
    expected = at_pose(original, [0.4, -0.7, 0, 0]).body("hand").xpos
    np.testing.assert_allclose(locate(robot.points, np.array([0.4, -0.7])), [expected], atol=1e-6)
    assert said(robot, "finger0, finger1")


def test_the_rest_of_a_scene_is_left_out(tmp_path):
    ball = '<body name="ball" pos="1 0 1"><freejoint/><geom size="0.1"/></body>'
    robot = load(tmp_path, walker(world=FLOOR + ball))
    assert robot.model.nq == 7 + 12
    assert said(robot, "removed: ball")


def test_torque_limits_go_by_joint_and_through_the_gears(tmp_path):
    motors = """<actuator><motor joint="pitch" gear="-3" ctrlrange="-1 2"/>
      <position joint="yaw" kp="9" ctrlrange="-1 1" forcerange="-7 7"/></actuator>"""
    model = load(tmp_path, arm(motors), ARM).model
    np.testing.assert_array_equal(model.actuator_forcerange, [[-7, 7], [-6, 3]])


@pytest.mark.parametrize(
    ("text", "changes", "warning"),
    [
        (
            walker(rest='<equality><joint joint1="lf_hip" joint2="lf_knee"/></equality>'),
            {},
            "lf_hip, lf_knee are coupled",
        ),
        (walker(), {"joints": JOINTS[1:], "default_pose": 0}, "are welded: lf_roll"),
        (walker(rest='<option><flag gravity="disable"/></option>'), {}, "gravity"),
        (urdf(trunk_izz=0.1), {}, "inertias of trunk"),
    ],
    ids=["coupled", "welded leg", "flag", "inertia"],
)
def test_a_change_in_how_the_robot_moves_is_warned_of(text, changes, warning, tmp_path, capsys):
    assert said(load(tmp_path, text, **changes), warning)
    assert warning in capsys.readouterr().err


def test_a_urdf_with_feet_gets_a_free_base_and_keeps_its_figures(tmp_path):
    visual = '<visual><geometry><mesh filename="package://dog/trunk.dae"/></geometry></visual>'
    robot = load(tmp_path, urdf(visual=visual))
    assert robot.model.nq == 7 + 12
    assert robot.model.body_mass.sum() == pytest.approx(4 + 4 * 0.95)
    assert robot.model.body_mass[robot.load_body] == pytest.approx(4)
    np.testing.assert_array_equal(robot.model.actuator_forcerange, [[-25, 25]] * 12)
    expected = [(x, y, -0.3 * np.cos(0.6)) for x, y in LEGS.values()]
    np.testing.assert_allclose(spheres(robot, robot.default_pose)[0], expected, atol=1e-6)
    np.testing.assert_allclose(locate(robot.points, robot.default_pose), expected, atol=1e-6)


def test_a_mesh_is_found_in_its_ros_package(tmp_path):
    for folder in ("meshes", "urdf"):
        (tmp_path / folder).mkdir()
    corners = "v 0 0 -0.03\nv 0.02 0 0\nv -0.01 0.02 0\nv -0.01 -0.02 0\n"
    (tmp_path / "meshes" / "toe.obj").write_text(corners + "f 1 3 2\nf 1 4 3\nf 1 2 4\nf 2 3 4\n")
    text = urdf(toe='<mesh filename="package://dog/meshes/toe.obj"/>')
    centres, radii = spheres(load(tmp_path / "urdf", text, default_pose=0), STRAIGHT)
    np.testing.assert_allclose(centres[:, 2] - radii, [-0.33] * 4, atol=1e-6)


def test_the_imu_is_placed_in_the_bases_frame(tmp_path):
    head = """<body name="head" pos="0.2 0 0"><joint name="neck" axis="0 0 1"/><geom size="0.03"/>
      <site name="sensor" pos="0.1 0 0" euler="0.3 0 0"/></body>"""
    joints = {"joints": [*JOINTS, "neck"], "default_pose": [0] * 12 + [np.pi / 2]}
    robot = load(tmp_path, walker(trunk=head), imu="sensor", **joints)
    assert robot.imu.body == robot.model.body("head").id

    # The base is level and turns about x. The head looks left, so its x is the base's y.
    turn = Rotation.from_euler("ZX", [np.pi / 2, 0.3])
    seen = [turn.apply(vector, inverse=True) for vector in ([1, 0, 0], [0, 0, -1])]
    obs = np.float32([[*robot.default_pose, *[0] * 13, *seen[0], *seen[1], 0, 0, 0, 0]])
    data = in_base_frame(robot, Transitions(obs, obs, *[None] * 6), robot.imu)
    np.testing.assert_allclose(data.obs[0, 26:32], [1, 0, 0, 0, 0, -1], atol=1e-5)

    np.testing.assert_allclose(load(tmp_path, urdf(), imu="imu_link").imu.pos, [0.03, 0, 0.02])
    assert load(tmp_path, urdf()).imu is None


REFUSALS = {
    "is a slide joint": (arm(), ARM | {"joints": ["yaw", "finger0"]}),
    "Did you mean 'hand'": (arm(), ARM | {"tip": "hands"}),
    "robot.imu: .* no site or body 'gyro'": (walker(), WALKER | {"imu": "gyro"}),
    "no geom or body 'lf_toe'.* lf_shin": (walker('<geom size="0.02"/>'), WALKER),
    "names a geom twice": (walker(), WALKER | {"feet": [["lf_toe"], ["lf_shin"]]}),
    "needs robot.feet": (walker(), WALKER | {"feet": []}),
    "'root' has no mass": (urdf(), WALKER | {"load_body": "root"}),
    "toe.dae, which is missing": (urdf(toe='<mesh filename="toe.dae"/>'), WALKER),
    "welding lf_roll would jam": (
        walker(rest='<equality><joint joint1="lf_hip" joint2="lf_roll"/></equality>'),
        WALKER | {"joints": JOINTS[1:], "default_pose": 0},
    ),
    "MuJoCo cannot load": (walker()[:200], WALKER),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_loaded_is_refused_with_its_cause(message, tmp_path):
    with pytest.raises(UserError, match=message):
        load(tmp_path, *REFUSALS[message])
