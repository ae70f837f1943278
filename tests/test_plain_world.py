"""The motors and the IMU of the plain MuJoCo world, against closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest
from made_up_models import load

from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.world import PlainWorld

INERTIA = 0.1  # kg m²
CURVE = {"driving": 4.0, "braking": 6.0, "knee_speed": 5.0, "top_speed": 15.0}


def controller(robot):
    return SimpleNamespace(pose=robot.default_pose, kp=robot.kp, kd=robot.kd)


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
