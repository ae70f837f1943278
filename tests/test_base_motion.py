"""The base's motion and the sensors' errors, against MuJoCo's truth and closed forms."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wt_jax import UserError, load_config
from wt_jax.data.sensors import SensorLog
from wt_jax.estimation import banded, smoother
from wt_jax.estimation.contact import TOUCHING, foot_loads
from wt_jax.estimation.limbs import find_posture
from wt_jax.estimation.records import SensorErrors, check_log, remove_sensor_errors
from wt_jax.estimation.sensor_errors import fit_sensor_errors
from wt_jax.estimation.smoother import estimate
from wt_jax.sim.robot import ImuMount, compose, load_robot

DT = 0.002
BASE = ImuMount("base_link")


class Rollout(NamedTuple):
    log: SensorLog
    lin_vel: np.ndarray
    height: np.ndarray
    gyro: np.ndarray


@functools.cache
def robot_called(name):
    return load_robot(load_config(f"{name}_flat", {}))


def trot(time):
    """Steps forward, turns and sways."""
    phase = 2 * np.pi * 2.5 * time + np.array([0, np.pi, np.pi, 0])
    lift = np.maximum(np.sin(phase), 0) * min(time, 1)
    side = np.array([1, -1, 1, -1])
    front = np.array([1, 1, -1, -1])
    crouch = 0.15 * np.sin(1.3 * time) + 0.08 * front * np.sin(2.1 * time)
    stride = 0.2 * (np.sin(0.5 * time) + 0.4 * side) * np.cos(phase) * min(time, 1)
    hip = 0.1 * side * np.sin(0.9 * time) + 0.1 * np.sin(1.7 * time) * np.cos(phase)
    bend = 0.3 * lift + crouch
    return np.stack([hip, bend + stride, -2 * bend], 1).ravel()


def stretch(time):
    """Crouches, leans and shuffles on four feet."""
    side = np.array([1, -1, 1, -1])
    front = np.array([1, 1, -1, -1])
    bend = 0.2 * np.sin(2.3 * time) + 0.1 * front * np.sin(3.1 * time)
    bend += 0.06 * side * np.sin(4.3 * time)
    hip = 0.1 * np.sin(1.7 * time) + 0.15 * side * np.sin(2.9 * time)
    reach = 0.1 * np.sin(1.3 * time) + 0.15 * front * np.sin(3.7 * time)
    return np.stack([hip, bend + reach, -2 * bend], 1).ravel()


def sway(time):
    """A biped bends its knees and twists and bows at the waist."""
    moves = np.zeros(29)
    moves[[0, 3, 4, 6, 9, 10]] = np.tile([-1, 2, -1], 2) * 0.15 * (1 - np.cos(4 * time))
    moves[12:15] = np.array([0.6, 0.1, 0.1]) * np.sin([4 * time, 3 * time, 5 * time])
    return moves


@functools.cache
def rollout(name, moves, seconds, kp, mount, softness=0.01):
    """What exact sensors read in MuJoCo, after half a second to settle."""
    config = load_config(f"{name}_flat", {})
    spec, *_ = compose(config.robot, config.sim, 0)
    spec.option.timestep = DT
    for motor in spec.actuators:
        motor.set_to_position(kp=kp, kv=kp / 40)
    for geom in spec.geoms:
        geom.solref = (softness, 1)
        geom.solimp[:3] = (0.9, 0.95, 0.001)
    spec.body(mount.body).add_site(name="probe", pos=mount.pos, quat=mount.quat)
    for kind in ("FRAMEQUAT", "GYRO", "FRAMELINVEL"):
        sensor = getattr(mujoco.mjtSensor, f"mjSENS_{kind}")
        spec.add_sensor(name=kind, type=sensor, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="probe")
    model = spec.compile()
    data = mujoco.MjData(model)
    pose = robot_called(name).default_pose
    spheres = [model.geom(sphere).id for foot in config.robot.feet for sphere in foot]
    data.qpos[7:] = pose
    mujoco.mj_kinematics(model, data)
    data.qpos[2] -= (data.geom_xpos[spheres, 2] - model.geom_size[spheres, 0]).min()
    time = np.arange(-0.5, seconds, DT)
    rows = []
    for now in time:
        data.ctrl = pose + moves(max(now, 0))
        state = (data.qpos.copy(), data.qvel.copy())
        mujoco.mj_step(model, data)
        rows.append((*state, data.sensordata[-10:].copy(), data.actuator_force.copy()))
    qpos, qvel, imu, torque = (np.array(signal)[time >= 0] for signal in zip(*rows, strict=True))
    quat, gyro, velocity = np.split(imu, [4, 7], axis=1)
    # MuJoCo's accelerometer leaves out the implicit damping, so it would not sum to the velocity.
    specific_force = np.gradient(velocity, DT, axis=0) + np.array([0, 0, 9.81])
    accel = Rotation.from_quat(quat, scalar_first=True).apply(specific_force, inverse=True)
    log = SensorLog(time[time >= 0], qpos[:, 7:], qvel[:, 6:], quat, gyro, accel, None, torque)
    lin_vel = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).inv().apply(qvel[:, :3])
    return Rollout(log, lin_vel, qpos[:, 2], qvel[:, 3:6])


def trotting(mount=BASE):
    return rollout("go2", trot, 3, 80, mount)


def touching(robot, log):
    return foot_loads(robot, log, find_posture(robot, log, None)) > TOUCHING


def gyro_of_base(robot, log, mount):
    posture = find_posture(robot, log, mount)
    return np.einsum("tji,tj->ti", posture.rotation, posture.spin)


def rms(values):
    return np.sqrt(np.mean(np.square(values), 0))


def with_errors(log, errors):
    tilt = Rotation.from_rotvec(errors.imu_tilt)
    quat = Rotation.from_quat(log.quat, scalar_first=True) * tilt
    return log._replace(
        q=log.q + errors.encoder_offset + errors.gear_give * log.torque,
        dq=log.dq + errors.gear_give * np.gradient(log.torque, DT, axis=0),
        quat=quat.as_quat(scalar_first=True),
        gyro=log.gyro + errors.gyro_bias,
        accel=tilt.inv().apply(log.accel) + errors.accel_bias,
    )


def drawn_errors(seed):
    rng = np.random.default_rng(seed)
    return SensorErrors.zero(12)._replace(
        gyro_bias=rng.normal(0, 0.02, 3),
        accel_bias=rng.normal(0, 0.2, 3),
        imu_tilt=np.array([*rng.choice([-0.02, 0.02], 2), 0]),
        encoder_offset=rng.uniform(-0.02, 0.02, 12),
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_banded_solution_is_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    rows = 6
    system = []
    dense = []
    for keys in ([(0, 0)], [(0, 1), (0, 0)], [(1, 0), (0, 0), (0, 1)], [(1, 1), (0, 0)]):
        count = rows - max(step for step, _ in keys)
        factors = {key: rng.normal() for key in keys}
        equations = banded.Equations(factors, rng.normal(size=(count, 2)), rng.uniform(1, 2, count))
        system.append(equations)
        for row in range(count):
            line = np.zeros((rows, 2))
            for (step, state), factor in factors.items():
                line[row + step, state] = factor
            dense.append(np.sqrt(equations.weight[row]) * np.append(line, equations.target[row]))
    design, target = np.split(np.array(dense), [2 * rows], axis=1)
    solution = np.linalg.lstsq(design, target)[0]
    residual = target - design @ solution
    np.testing.assert_allclose(banded.solve(system).reshape(-1, 2), solution, atol=1e-9)
    np.testing.assert_allclose(banded.residual_products(system), residual.T @ residual, atol=1e-9)


@pytest.mark.parametrize("torques", [True, False])
def test_a_trot_is_followed_with_no_foot_sensor(torques):
    truth = trotting()
    log = truth.log if torques else truth.log._replace(torque=None)
    motion = estimate(robot_called("go2"), log, None)
    assert rms(truth.lin_vel).max() > 0.15
    assert rms(motion.lin_vel - truth.lin_vel).max() < 0.02
    assert rms(motion.height - truth.height) < 0.002


def test_a_foot_sensors_unit_and_offset_do_not_matter_and_a_dead_one_is_ignored():
    robot = robot_called("go2")
    truth = trotting()
    by_torque = estimate(robot, truth.log, None)
    force = np.roll(touching(robot, truth.log), 3, axis=0).astype(float)

    def sensed(reading):
        return estimate(robot, truth.log._replace(foot_force=reading), None)

    plain = sensed(force)
    by_sensor = touching(robot, truth.log._replace(foot_force=force))
    assert (by_sensor == force).mean() > (touching(robot, truth.log) == force).mean()
    scaled = sensed(force * [1, 30, 500, 0.1] + [20, -5, 0, 3])
    np.testing.assert_allclose(scaled.lin_vel, plain.lin_vel, atol=1e-6)
    np.testing.assert_array_equal(sensed(0 * force + 17).lin_vel, by_torque.lin_vel)


def test_an_imu_that_is_moved_and_upside_down_gives_the_bases_motion():
    mount = ImuMount("base_link", (0.2, -0.05, 0.1), (0, 0.6, 0.8, 0))
    truth = trotting(mount)
    motion = estimate(robot_called("go2"), truth.log, mount)
    assert rms(motion.lin_vel - truth.lin_vel).max() < 0.02
    assert rms(motion.height - truth.height) < 0.002
    np.testing.assert_allclose(
        gyro_of_base(robot_called("go2"), truth.log, mount), truth.gyro, atol=1e-6
    )


def test_a_bipeds_imu_may_be_above_its_waist():
    mount = ImuMount("torso_link", (-0.04, 0, 0.15))
    truth = rollout("g1", sway, 2, 600, mount)
    motion = estimate(robot_called("g1"), truth.log, mount)
    assert rms(truth.lin_vel).max() > 0.05
    assert rms(motion.lin_vel - truth.lin_vel).max() < 0.01
    assert rms(motion.height - truth.height) < 0.002
    np.testing.assert_allclose(
        gyro_of_base(robot_called("g1"), truth.log, mount), truth.gyro, atol=1e-5
    )


def test_the_sinking_of_soft_feet_is_found():
    robot = robot_called("go2")
    truth = rollout("go2", stretch, 10, 80, BASE, softness=0.04)
    errors = fit_sensor_errors(robot, [truth.log], None)
    rigid = estimate(robot, truth.log, None).height - truth.height
    soft = estimate(robot, truth.log, None, errors=errors).height - truth.height
    assert rigid.mean() > 0.003
    assert rms(soft) < rms(rigid) / 3


def test_in_flight_the_velocity_falls_at_g():
    robot = robot_called("go2")
    time = np.arange(0, 0.4, DT)
    joints = np.zeros((len(time), 12))
    still = np.zeros((len(time), 3))
    level = np.tile([1.0, 0, 0, 0], (len(time), 1))
    log = SensorLog(time, joints + robot.default_pose, joints, level, still, still, None, joints)
    motion = estimate(robot, log, None)
    assert not touching(robot, log).any()
    np.testing.assert_allclose(np.diff(motion.lin_vel[:, 2]) / DT, -9.81, rtol=0.02)


def test_windows_join_without_a_seam(monkeypatch):
    log = trotting().log
    whole = estimate(robot_called("go2"), log, None)
    monkeypatch.setattr(smoother, "WINDOW", (len(log.time) - 1) * DT / 2)  # The last has one row.
    monkeypatch.setattr(smoother, "MARGIN", 1.0)
    joined = estimate(robot_called("go2"), log, None)
    np.testing.assert_allclose(joined.lin_vel, whole.lin_vel, atol=0.005)
    np.testing.assert_allclose(joined.height, whole.height, atol=5e-4)


@pytest.mark.parametrize("seed", range(2))
def test_sensor_errors_are_found(seed):
    truth = rollout("go2", stretch, 10, 80, BASE)
    true = drawn_errors(seed)._replace(gear_give=np.full(12, 1e-3))
    log = with_errors(truth.log, true)
    robot = robot_called("go2")
    fitted = fit_sensor_errors(robot, [log], None)
    shares = {"gyro_bias": 0.1, "accel_bias": 0.1, "imu_tilt": 0.25, "encoder_offset": 0.45}
    for name, share in shares.items():
        value = getattr(true, name)
        assert rms(getattr(fitted, name) - value) < share * rms(value), name
    before = estimate(robot, log, None).height - truth.height
    after = estimate(robot, log, None, errors=fitted).height - truth.height
    assert rms(after) < rms(before) / 2


def test_removing_errors_undoes_them():
    log = trotting().log
    errors = drawn_errors(0)
    restored = remove_sensor_errors(with_errors(log, errors), errors)
    for name in ("q", "quat", "gyro", "accel"):
        np.testing.assert_allclose(getattr(restored, name), getattr(log, name), atol=1e-9)


def test_what_the_logs_do_not_show_is_left_at_zero():
    robot = robot_called("go2")
    log = with_errors(trotting().log, drawn_errors(0))
    bumps = np.random.default_rng(0).uniform(-0.1, 0.1, (15, 12)).repeat(100, axis=0)
    for logs in (
        [],
        [log.rows(0, 1)],
        [log._replace(torque=None)],
        [log._replace(q=log.q + bumps)],
    ):
        errors = fit_sensor_errors(robot, logs, None)
        assert not np.r_[errors.imu_tilt, errors.encoder_offset, errors.foot_give].any()


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("accel", lambda accel: accel / 9.81, "in m/s² with gravity left in"),
        ("accel", lambda accel: accel - [0, 0, 9.81], "in m/s² with gravity left in"),
        ("quat", lambda quat: np.roll(quat, 1, axis=1), "order of the quaternion's columns"),
        ("gyro", lambda gyro: gyro * np.nan, "gyro is not finite"),
        ("time", lambda time: time + (time > 1), "jumps by 1 s"),
    ],
)
def test_a_faulty_log_is_refused(name, spoil, message):
    log = trotting().log
    log = log._replace(**{name: spoil(getattr(log, name))})
    with pytest.raises(UserError, match=message):
        check_log(log)
