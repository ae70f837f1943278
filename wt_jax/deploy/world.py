"""One robot in plain MuJoCo, with motors, a delay and sensors. Joints are in the SDK's order."""

import collections
import copy
import functools
from typing import NamedTuple

import jax
import mujoco
import numpy as np

from wt_jax.compiling import program
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.onboard import Onboard, SensorReading
from wt_jax.sim.actuators import torque_range
from wt_jax.sim.channels import ACCEL_NOISE, SENSOR_NOISE
from wt_jax.sim.domain import make_domain, model_fields
from wt_jax.sim.engines.c_engine import COPIED
from wt_jax.sim.models.plain import set_gains, silence_warnings
from wt_jax.sim.robot import ImuMount, Robot
from wt_jax.sim.terrain import height_at
from wt_jax.types import Array, Command, UserError

FALL_TILT = np.radians(53)
FALL_HEIGHT = 0.5  # of the height at the start
FOOT_FORCE_NOISE = 2.0  # N at `noise = 1`: a guess at a Unitree robot's


class Loads(NamedTuple):
    """What the last physics step did, as a walker's further sensors report it."""

    accel: Array  # [3] m/s², the specific force at the IMU, in its frame
    foot_force: Array  # [F] N, normal to the ground, in the order of the description's feet
    torque: Array  # [J] N m, in the model's order


class PlainWorld:
    def __init__(
        self, robot: Robot, domain: DomainConfig, onboard: Onboard, timestep: float, seed: int = 0
    ) -> None:
        if domain.unmodelled:
            raise UserError(
                "Plain MuJoCo has no `unmodelled` effects. Choose a config without them."
            )
        self._robot = robot
        self._pose = onboard.pose
        self._noise = domain.noise
        self._wrench = domain.wrench
        self._motors = [robot.layout.joints.index(name) for name in robot.sdk_joints]
        to_model = np.argsort(self._motors)
        self._model = _make_model(robot, domain, onboard.kp[to_model], onboard.kd[to_model])
        self._model.opt.timestep = timestep
        self._curves = make_domain(robot, domain).motors
        self._data = mujoco.MjData(self._model)
        self._after_step = mujoco.MjData(self._model)
        self._qpos = np.array([self._model.joint(name).qposadr[0] for name in robot.sdk_joints])
        self._qvel = np.array([self._model.joint(name).dofadr[0] for name in robot.sdk_joints])
        self._lag = domain.delay / timestep
        self._random = np.random.default_rng(seed)
        self._load_random = np.random.default_rng([seed, 1])
        silence_warnings()
        self.reset()

    def reset(self) -> None:
        """At rest in the bundle's default pose, with the lowest foot just off the ground."""
        model = self._model
        data = self._data
        mujoco.mj_resetData(model, data)
        data.qpos[self._qpos] = self._pose
        length = int(self._lag) + 2
        self._sent = collections.deque([self._pose] * length, length)
        if self._robot.layout.floating:
            mujoco.mj_kinematics(model, data)
            feet = model.geom_contype > 0
            ground = np.asarray(height_at(self._robot.ground, data.geom_xpos[feet, :2]))
            clearance = data.geom_xpos[feet, 2] - model.geom_size[feet, 0] - ground
            data.qpos[2] += 0.003 - clearance.min()
            self._least_height = FALL_HEIGHT * data.qpos[2]

    def push(self, wrench: Array) -> None:
        self._data.xfrc_applied[self._robot.load_body] = self._wrench * np.asarray(wrench)

    def step(self, target: Array) -> None:
        """One physics step. If the delay ends within it, the motors get a mean of two targets."""
        self._sent.append(target)
        share = self._lag % 1
        self._data.ctrl[self._motors] = share * self._sent[0] + (1 - share) * self._sent[1]
        self._limit_torques()
        mujoco.mj_step(self._model, self._data)

    def sense(self) -> SensorReading:
        data = self._data
        q = self._noisy("q", data.qpos[self._qpos])
        dq = self._noisy("dq", data.qvel[self._qvel])
        if not self._robot.layout.floating:
            return SensorReading(q, dq, np.array([1.0, 0, 0, 0]), np.zeros(3), self.tip())
        quat = data.qpos[3:7].copy()
        mujoco.mju_quatIntegrate(quat, self._noisy("gravity", np.zeros(3)), 1.0)
        gyro = self._noisy("gyro", data.qvel[3:6])
        lin_vel = data.qvel[:3] @ self._rotation()
        ground_below = functools.partial(_ground_below, self._robot.ground, data.qpos[:3].copy())
        return SensorReading(q, dq, quat, gyro, np.zeros(3), lin_vel, ground_below)

    def loads(self) -> Loads:
        model = self._model
        data = self._data
        on_geom = np.zeros(model.ngeom)
        wrench = np.zeros(6)
        for index, geoms in enumerate(data.contact.geom):
            mujoco.mj_contactForce(model, data, index, wrench)
            on_geom[geoms] += wrench[0]
        on_sphere = [on_geom[model.geom(name).id] for name in self._robot.point_names]
        on_foot = np.add.reduceat(on_sphere, np.cumsum([0, *self._robot.foot_sizes[:-1]]))
        noise = self._noise * self._load_random.standard_normal(3 + len(on_foot))
        return Loads(
            accel=self._specific_force() + ACCEL_NOISE * noise[:3],
            foot_force=on_foot + FOOT_FORCE_NOISE * noise[3:],
            torque=data.actuator_force.copy(),
        )

    def tip(self) -> Array:
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.site(self._robot.point_names[0]).xpos.copy()

    def velocity(self) -> Array:
        """The base's true forward, sideways and turning velocity, in its own frame."""
        return np.append((self._data.qvel[:3] @ self._rotation())[:2], self._data.qvel[5])

    def fallen(self) -> bool:
        if self._data.warning.number.any():
            return True
        if not self._robot.layout.floating:
            return False
        tilted = self._rotation()[2, 2] < np.cos(FALL_TILT)
        return bool(tilted or self._data.qpos[2] < self._least_height)

    def joint_speed(self) -> float:
        """The true RMS over the joints, in rad/s."""
        return float(np.sqrt(np.square(self._data.qvel[self._qvel]).mean()))

    def _specific_force(self) -> Array:
        """From the IMU's change of velocity, as `qacc` leaves out what the integrator adds."""
        model = self._model
        after = self._after_step
        after.qpos = self._data.qpos
        after.qvel = self._data.qvel
        mujoco.mj_kinematics(model, after)
        mujoco.mj_comPos(model, after)
        mujoco.mj_comVel(model, after)
        velocity, rotation = _imu_motion(self._robot, after)
        before, _ = _imu_motion(self._robot, self._data)  # a step leaves its starting kinematics
        return ((velocity - before) / model.opt.timestep - model.opt.gravity) @ rotation

    def _limit_torques(self) -> None:
        """To the motors' torque-speed curves at the present speeds, and the model's own limits."""
        if self._curves is None:
            return
        own = self._robot.model
        limits = np.column_stack(torque_range(self._curves, self._data.qvel[-own.nu :]))
        capped = limits.clip(own.actuator_forcerange[:, :1], own.actuator_forcerange[:, 1:])
        self._model.actuator_forcerange = np.where(
            own.actuator_forcelimited[:, None], capped, limits
        )
        self._model.actuator_forcelimited = True

    def _rotation(self) -> Array:
        return _matrix(self._data.qpos[3:7])

    def _noisy(self, group: str, values: Array) -> Array:
        deviation = self._noise * SENSOR_NOISE[group]
        return values + deviation * self._random.standard_normal(len(values))


def _ground_below(ground: Array | None, base: Array, offsets: Array) -> Array:
    if ground is None:
        return np.full(len(offsets), base[2])
    return base[2] - np.asarray(program(height_at, optimize=False)(ground, base[:2] + offsets))


def _matrix(quat: Array) -> Array:
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, quat)
    return matrix.reshape(3, 3)


def _imu_motion(robot: Robot, data: mujoco.MjData) -> tuple[Array, Array]:
    """The IMU's velocity and its rotation, in the world."""
    mount = robot.imu or ImuMount(body=robot.model.jnt_bodyid[0])
    body = data.body(mount.body)
    twist = np.empty(6)
    mujoco.mj_objectVelocity(robot.model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, twist, 0)
    rotation = body.xmat.reshape(3, 3)
    return twist[3:] + np.cross(twist[:3], rotation @ mount.pos), rotation @ _matrix(mount.quat)


def _make_model(robot: Robot, domain: DomainConfig, kp: Array, kd: Array) -> mujoco.MjModel:
    arguments = (robot, make_domain(robot, domain), Command(None, kp, kd))
    fields = jax.device_get(program(model_fields, optimize=False)(*arguments))
    model = copy.copy(robot.model)
    for name in COPIED:
        getattr(model, name)[:] = getattr(fields, name)
    model.geom_friction[:, 0] = fields.friction
    mujoco.mj_setConst(model, mujoco.MjData(model))
    set_gains(model, fields.kp, fields.kd)
    return model
