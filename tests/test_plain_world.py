"""The motors and the IMU of the plain MuJoCo world, against closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import smoke
from made_up_models import JOINTS, load, walker
from scipy.spatial.transform import Rotation

from wt_jax.config.schema import DomainConfig, HiddenConfig
from wt_jax.data.sensors import SensorLog
from wt_jax.deploy.world import PlainWorld
from wt_jax.estimation.smoother import estimate
from wt_jax.sim.robot import load_robot
from wt_jax.targets.rehearsal import record_run

INERTIA = 0.1  # kg m²
CURVE = {"driving": 4.0, "braking": 6.0, "knee_speed": 5.0, "top_speed": 15.0}


def controller(robot):
    order = [robot.layout.joints.index(name) for name in robot.sdk_joints]
    return SimpleNamespace(pose=robot.default_pose[order], kp=robot.kp[order], kd=robot.kd[order])


def flywheel(folder, limit="", **domain):
    text = f"""<mujoco><worldbody><body name="wheel"><joint name="axle" {limit}/>
      <inertial pos="0 0 0" mass="1" diaginertia="{INERTIA} {INERTIA} {INERTIA}"/>
    </body></worldbody></mujoco>"""
    parts = {"joints": ["axle"], "default_pose": 0, "load_body": "wheel", "tip": "wheel"}
    robot = load(folder, text, parts)
    return PlainWorld(robot, DomainConfig(motors=CURVE, **domain), controller(robot), 0.001)


def speed_after(world, target, seconds):
    for _ in range(round(1000 * seconds)):
        world.step(np.array([target]))
    return world.sense().dq[0]


@pytest.mark.parametrize("way", [1, -1])
def test_a_flywheel_spins_up_and_brakes_along_its_motors_curve(tmp_path, way):
    world = flywheel(tmp_path, motor_torque=0.5, motor_speed=2.0)
    # 2 N m up to 10 rad/s, which takes 0.5 s. Then I dw/dt = 2 (30 - w) / 20.
    assert speed_after(world, 1e3 * way, 0.5) == pytest.approx(10 * way, abs=0.02)
    assert speed_after(world, 1e3 * way, 1.0) == pytest.approx((30 - 20 / np.e) * way, rel=1e-3)
    world.reset()
    speed_after(world, 1e3 * way, 0.5)
    assert speed_after(world, -1e3 * way, 0.2) == pytest.approx(4 * way, abs=0.02)  # at 3 N m


def test_the_models_own_torque_limit_holds_under_a_higher_curve(tmp_path):
    world = flywheel(tmp_path, 'actuatorfrcrange="-1 1"')
    assert speed_after(world, 1e3, 0.2) == pytest.approx(0.2 / INERTIA)


@pytest.mark.parametrize(
    ("name", "place"), [("go2_flat", (-0.02557, 0, 0.04232)), ("g1_flat", (0.04525, 0, -0.08339))]
)
def test_the_accelerometer_is_where_unitree_mounts_it(name, place):
    """From rest, a point r of the base accelerates by dω/dt × r more than its origin does."""
    robot = load_robot(smoke(name))
    onboard = controller(robot)
    world = PlainWorld(robot, DomainConfig(), onboard, 1e-4)
    world.push([0, 0, 0, 30, -40, 50])
    world.step(onboard.pose + 0.3)
    reading = world.sense()
    of_origin = reading.lin_vel / 1e-4 + [0, 0, 9.81]
    of_lever = np.cross(reading.gyro / 1e-4, place)
    assert np.linalg.norm(of_lever) > 5
    np.testing.assert_allclose(world.loads().accel, of_origin + of_lever, atol=0.01)


def test_a_rehearsal_logs_an_imu_on_a_nodding_head_in_its_own_frame(tmp_path):
    head = """<body name="head" pos="0.2 0 0"><joint name="neck"/><geom size="0.03"/>
      <site name="sensor" pos="0.1 0 0" euler="2 0 1"/></body>"""
    joints = {"joints": [*JOINTS, "neck"], "default_pose": [0, 0.6, -1.2] * 4 + [0]}
    robot = load(tmp_path, walker(trunk=head), imu="sensor", kd=2, **joints)
    onboard = controller(robot)
    nods = iter(0.5 * np.sin(0.2 * np.arange(75)))
    onboard.file = SimpleNamespace(step_dt=0.02, command_ranges=None)
    onboard.reset = onboard.observe = lambda *_: None
    onboard.act = lambda _: onboard.pose + np.eye(13)[-1] * next(nods)
    world = PlainWorld(robot, DomainConfig(), onboard, 0.002)
    run = record_run(robot, world, onboard, HiddenConfig(), 75, np.random.default_rng(0))

    neck = run.q[:, robot.layout.joints.index("neck"), None]
    mounted = Rotation.from_euler("y", neck) * Rotation.from_euler("XYZ", [2, 0, 1])
    assert (Rotation.from_quat(run.quat, scalar_first=True) * mounted.inv()).magnitude().max() < 0.1
    log = SensorLog(run.time, run.q, run.dq, run.quat, run.gyro, run.accel, accel_is_mean=True)
    assert np.abs(run.gyro).max() > 3  # so the IMU moves at 0.3 m/s, and the base hardly at all
    assert np.abs(estimate(robot, log, robot.imu).lin_vel[400:]).max() < 0.03
