import json

import jax
import mujoco
import numpy as np
import pytest
from helpers import smoke
from scipy.spatial.transform import Rotation

from wt_jax.sim import terrain
from wt_jax.sim.channels import clearance, foot_positions, observe, overwrite, place, split
from wt_jax.sim.domain import draw_spot, make_domain
from wt_jax.sim.footing import find_footing
from wt_jax.sim.kinematics import locate
from wt_jax.sim.robot import load_robot
from wt_jax.types import State, UserError

CONFIGS = {"go2": "go2_flat", "g1": "g1_flat", "r5": "r5_free"}
SHEETS = {"g1": "g1_rev_1_0"}
# Unitree's: the two speeds, the driving and braking torque, dry and viscous friction, armature.
N7520_14 = (22.63, 35.52, 71, 83.3, 1.6, 0.16, 0.01018)
N7520_22 = (14.5, 22.7, 111, 131, 2.4, 0.24, 0.0251)
N5020 = (30.86, 40.13, 24.8, 31.9, 0.6, 0.06, 0.00361)
W4010 = (15.3, 24.76, 4.8, 8.6, 0.6, 0.06, 0.00425)


@pytest.fixture(params=CONFIGS)
def robot_and_sheet(request, shared):
    sheet = shared / "robots" / f"{SHEETS.get(request.param, request.param)}.json"
    return load_robot(smoke(CONFIGS[request.param])), json.loads(sheet.read_text())


def test_links_and_joints_have_the_makers_figures(robot_and_sheet):
    robot, sheet = robot_and_sheet
    model = robot.model
    assert model.body_mass.sum() == pytest.approx(sheet["total_mass"], rel=1e-4)
    assert list(robot.sdk_joints) == sheet.get(
        "sdk_joint_order", [f"joint{i}" for i in range(1, 7)]
    )
    for link in sheet["links"]:
        body = model.body(link["name"])
        joint = link.get("joint") or {}
        np.testing.assert_allclose(
            [*body.mass, *body.ipos, *body.pos],
            [link["mass"], *link["com"], *link["pos"]],
            atol=1e-6,
        )
        if joint.get("torque_limit"):
            ours = model.joint(joint["name"])
            found = [*ours.range, model.actuator(joint["name"]).forcerange[1]]
            np.testing.assert_allclose(found, [*joint["range"], joint["torque_limit"]], atol=1e-6)
            for key in {"armature", "damping", "frictionloss"} & set(joint):
                assert getattr(ours, key)[0] == pytest.approx(joint[key], abs=1e-6)
    spheres = sheet.get("foot_spheres") or []
    assert model.geom_contype.sum() == len(spheres)
    if spheres:
        np.testing.assert_allclose(
            robot.points.local, [sphere["pos"] for sphere in spheres], atol=1e-7
        )
        np.testing.assert_allclose(
            robot.points.radius, [sphere["radius"] for sphere in spheres], atol=1e-7
        )


def test_each_of_the_g1s_joints_has_its_motors_figures():
    config = smoke("g1")
    robot = load_robot(config)
    pair = np.multiply(N5020, [1, 1, 2, 2, 2, 2, 2])
    leg = [N7520_14, N7520_22, N7520_14, N7520_22, pair, pair]
    arm = [N5020] * 5 + [W4010] * 2
    curves = make_domain(robot, config.source).motors
    model = robot.model
    losses = (model.dof_frictionloss[6:], model.dof_damping[6:], model.dof_armature[6:])
    found = [curves.knee_speed, curves.top_speed, curves.driving, curves.braking, *losses]
    expected = [*leg, *leg, N7520_14, pair, pair, *arm, *arm]
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-6)


def test_reference_poses_match_the_makers_model(robot_and_sheet):
    robot, sheet = robot_and_sheet
    model = robot.model
    data = mujoco.MjData(model)
    dofs = [model.joint(name).dofadr[0] for name in robot.layout.joints]

    def ordered(values):
        return (
            [values[name] for name in robot.layout.joints]
            if isinstance(values, dict)
            else values[: len(dofs)]
        )

    for pose in sheet["reference_poses"]:
        data.qpos = [
            *([0, 0, 0, 1, 0, 0, 0] if robot.layout.floating else []),
            *ordered(pose["joint_pos"]),
        ]
        mujoco.mj_forward(model, data)
        inertia = np.zeros((model.nv, model.nv))
        for column, unit in zip(inertia, np.eye(model.nv), strict=True):
            mujoco.mj_mulM(model, data, column, unit)
        close = {"rtol": 1e-4, "atol": 1e-5}
        np.testing.assert_allclose(data.subtree_com[1], pose["centre_of_mass"], **close)
        np.testing.assert_allclose(data.qfrc_bias[dofs], ordered(pose["gravity_torque"]), **close)
        np.testing.assert_allclose(
            (np.diag(inertia) - model.dof_armature)[dofs],
            ordered(pose["inertia_diagonal"]),
            **close,
        )


def random_state(robot, count=16):
    rng = np.random.default_rng(0)
    joints = len(robot.kp)
    quat = Rotation.from_euler("ZYX", rng.uniform(-1, 1, (count, 3)) * [3, 0.6, 0.6]).as_quat(
        scalar_first=True
    )
    base = np.concatenate([rng.uniform(-2, 2, (count, 2)), np.ones((count, 1)), quat], -1)
    qpos = np.concatenate(
        [
            base[:, : 7 * robot.layout.floating],
            robot.default_pose + rng.uniform(-0.5, 0.5, (count, joints)),
        ],
        -1,
    )
    qvel = rng.normal(size=(count, robot.model.nv))
    return State(
        np.float32(qpos),
        np.float32(qvel),
        0 * qvel,
        np.zeros((count, 4, joints)),
        np.zeros((count, 0)),
    )


@pytest.mark.parametrize("name", CONFIGS.values())
def test_feet_and_tips_are_where_mujoco_has_them(name):
    robot = load_robot(smoke(name))
    state = random_state(robot)
    data = mujoco.MjData(robot.model)
    ours = (
        foot_positions(robot, state) if robot.layout.floating else locate(robot.points, state.qpos)
    )
    for qpos, points in zip(state.qpos, ours, strict=True):
        data.qpos = qpos
        mujoco.mj_kinematics(robot.model, data)
        theirs = (
            data.geom_xpos[robot.model.geom_contype > 0]
            if robot.layout.floating
            else [data.site("tip").xpos]
        )
        np.testing.assert_allclose(points, theirs, atol=1e-5)


def test_channels_are_in_the_bases_frame():
    robot = load_robot(smoke("go2_flat"))
    state = random_state(robot)
    part = split(robot.layout, observe(robot, state))
    turn = Rotation.from_quat(state.qpos[:, 3:7], scalar_first=True)
    np.testing.assert_allclose(part["gravity"], turn.inv().apply([0, 0, -1]), atol=1e-5)
    np.testing.assert_allclose(part["lin_vel"], turn.inv().apply(state.qvel[:, :3]), atol=1e-5)


@pytest.mark.parametrize("name", ["go2_flat", "g1_uneven", "r5_free"])
def test_overwriting_a_state_with_its_own_observation_changes_nothing(name):
    robot = load_robot(smoke(name))
    state = random_state(robot)
    again = jax.jit(lambda state: overwrite(robot, state, observe(robot, state)))(state)
    np.testing.assert_allclose(again.qpos, state.qpos, atol=2e-5)
    np.testing.assert_allclose(again.qvel, state.qvel, atol=2e-5)


def test_the_terrains_height_is_where_a_ray_meets_it():
    robot = load_robot(smoke("g1_uneven"))
    data = mujoco.MjData(robot.model)
    points = np.random.default_rng(0).uniform(-5, 5, (50, 2))
    mujoco.mj_forward(robot.model, data)
    ground = robot.model.geom("wt_ground").id
    down = np.array([0.0, 0, -1])
    rays = [
        1 - mujoco.mj_rayHfield(robot.model, data, ground, np.r_[point, 1], down)
        for point in points
    ]
    np.testing.assert_allclose(terrain.height_at(robot.ground, points), rays, atol=1e-5)
    assert np.ptp(rays) > 0.02


def test_a_standing_robot_is_given_ground_that_meets_its_feet():
    robot = load_robot(smoke("g1_uneven"))
    obs = np.zeros((32, robot.layout.size), np.float32)
    obs[:, robot.layout.groups["q"]] = robot.default_pose
    obs[:, robot.layout.groups["gravity"]] = (0, 0, -1)
    obs[:, -1] = 0.7842

    @jax.jit
    def gap(spot):
        return clearance(robot, foot_positions(robot, place(robot, obs, None, spot))).mean()

    assert gap(find_footing(robot, jax.random.key(0), obs)) < 0.3 * gap(
        draw_spot(jax.random.key(0), 32)
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"robot__load_body": "base"}, "Did you mean 'base_link'"),
        ({"robot__mjcf": "nowhere.xml"}, "no file nowhere.xml"),
    ],
)
def test_a_description_that_does_not_fit_its_model_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        load_robot(smoke("go2_flat", **overrides))
