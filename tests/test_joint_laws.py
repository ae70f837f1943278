"""Polynomial springs and dampers, and an actuator's delay, against MuJoCo on the unedited file."""

import mujoco
import numpy as np
import pytest
from made_up_models import read_config, save

from wt_jax.cli.main import main
from wt_jax.sim.domain import make_domain
from wt_jax.sim.engines.table import engine_for
from wt_jax.sim.physics import make_physics
from wt_jax.sim.robot import load_robot
from wt_jax.types import Command, State, f32

START = (0.6, -4.0)  # rad, rad/s
TENDON = '<tendon><fixed {}><joint joint="hinge" coef="1"/></fixed></tendon>'
POLYNOMIALS = {
    "damper": {"joint": 'damping="0 0.1 0.02"'},
    "spring": {"joint": 'stiffness="0 3 5"'},
    "geared actuator's damper": {"actuator": 'damping="0 0.02 0.005"'},
    "tendon": {"rest": TENDON.format('stiffness="0 3 5"')},
}


def pendulum(joint="", actuator="", rest=""):
    """With a servo of kp 20 and kd 0.4 at the joint."""
    return f"""<mujoco><option timestep="0.005" integrator="implicitfast"/><worldbody>
      <body name="hand"><joint name="hinge" axis="0 1 0" armature="0.05" {joint}/>
        <geom size="0.05" pos="0 0 -0.2"/></body></worldbody>
      <actuator><position joint="hinge" gear="2" kp="5" kv="0.1" {actuator}/></actuator>
      {rest}</mujoco>"""


def described(folder, text):
    out = folder / "pendulum.toml"
    assert main(["describe", str(save(folder, text)), f"--out={out}"]) == 0
    return out


def mujocos_speed(text, target):
    """After one control step."""
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.qpos, data.qvel = START
    data.ctrl = 2 * target
    mujoco.mj_step(model, data, 4)
    return data.qvel[0]


def our_speed(config, backend, target):
    robot = load_robot(config)
    held = np.zeros((1, 4, 1), np.float32)
    qpos, qvel = f32(START).reshape(2, 1, 1)
    command = Command(held + target, robot.kp[None], robot.kd[None])
    physics = make_physics(robot, backend, 4, 1)
    state = State(qpos, qvel, 0 * qvel, held, None)
    after, _ = physics(make_domain(robot, config.source), state, command, f32(np.zeros((1, 6))))
    return after.qvel[0, 0]


@pytest.mark.parametrize("parts", POLYNOMIALS.values(), ids=POLYNOMIALS)
def test_a_polynomial_goes_to_an_engine_that_has_it(parts, tmp_path, capsys):
    text = pendulum(**parts)
    config = read_config(described(tmp_path, text))
    expected = mujocos_speed(text, 0.0)
    assert abs(expected - mujocos_speed(pendulum(), 0.0)) > 0.1
    for backend in ("tree", "mjx"):
        assert engine_for(load_robot(config), backend) == "mujoco"
        assert "polynomial" in capsys.readouterr().err
    assert our_speed(config, "mujoco", 0.0) == pytest.approx(expected, abs=1e-4)


def test_an_actuators_delay_becomes_the_sources_or_is_warned_of(tmp_path, capsys):
    text = pendulum(actuator='delay="0.01" nsample="4"')
    path = described(tmp_path, text)
    capsys.readouterr()
    config = read_config(path)
    expected = mujocos_speed(text, 0.5)
    assert abs(expected - mujocos_speed(pendulum(), 0.5)) > 0.1
    assert our_speed(config, "mujoco", 0.5) == pytest.approx(expected, abs=1e-4)
    assert config.target.delay == 0.01
    assert not capsys.readouterr().err

    load_robot(read_config(path, {"source.delay": 0.0}))
    assert "Set source.delay = 0.01" in capsys.readouterr().err
