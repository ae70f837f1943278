"""One robot in plain MuJoCo, with motors, a command delay and sensors. Joints are in the SDK's order."""

import collections
import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from wt_jax.compiling import jit
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.onboard import Onboard, Reading
from wt_jax.sim.channels import SENSOR_NOISE
from wt_jax.sim.domain import make_domain, model_fields
from wt_jax.sim.engines.c_engine import COPIED
from wt_jax.sim.kinematics import locate
from wt_jax.sim.robot import Robot
from wt_jax.sim.terrain import height_at
from wt_jax.types import Array, Command, UserError

FALL_TILT = np.radians(53)
FALL_HEIGHT = 0.5  # of the height at the start


class World:
    def __init__(
        self, robot: Robot, domain: DomainConfig, onboard: Onboard, timestep: float, seed: int = 0
    ) -> None:
        if domain.unmodelled:
            raise UserError(
                "Plain MuJoCo has none of a domain's `unmodelled` effects. Choose a config without them."
            )
        self._robot, self._pose, self._noise, self._wrench = (
            robot,
            onboard.pose,
            domain.noise,
            domain.wrench,
        )
        self._motors = [robot.layout.joints.index(name) for name in robot.sdk_joints]
        self._model = _make_model(
            robot, domain, *np.array([onboard.kp, onboard.kd])[:, np.argsort(self._motors)]
        )
        self._model.opt.timestep = timestep
        self._data = mujoco.MjData(self._model)
        self._qpos = np.array([self._model.joint(name).qposadr[0] for name in robot.sdk_joints])
        self._qvel = np.array([self._model.joint(name).dofadr[0] for name in robot.sdk_joints])
        self._lag = domain.delay / timestep
        self._tip = None if robot.layout.floating else _find_tip(robot)
        self._random = np.random.default_rng(seed)
        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(
                lambda message: None
            )  # a blow-up counts as a fall, with no MUJOCO_LOG.TXT
        self.reset()

    def reset(self) -> None:
        """At rest in the bundle's default pose, with the lowest foot just off the ground."""
        model, data = self._model, self._data
        mujoco.mj_resetData(model, data)
        data.qpos[self._qpos] = self._pose
        length = int(self._lag) + 2
        self._sent = collections.deque([self._pose] * length, length)
        if self._robot.layout.floating:
            mujoco.mj_kinematics(model, data)
            feet = model.geom_contype > 0
            ground = np.asarray(height_at(self._robot.ground, data.geom_xpos[feet, :2]))
            data.qpos[2] += (
                0.003 - (data.geom_xpos[feet, 2] - model.geom_size[feet, 0] - ground).min()
            )
            self._least_height = FALL_HEIGHT * data.qpos[2]

    def push(self, wrench: Array) -> None:
        self._data.xfrc_applied[self._robot.load_body] = self._wrench * np.asarray(wrench)

    def step(self, target: Array) -> None:
        """One physics step. If the delay ends within it, the motors get the mean of the old target and the new."""
        self._sent.append(target)
        share = self._lag % 1
        self._data.ctrl[self._motors] = share * self._sent[0] + (1 - share) * self._sent[1]
        mujoco.mj_step(self._model, self._data)

    def sense(self) -> Reading:
        data = self._data
        q, dq = self._noisy("q", data.qpos[self._qpos]), self._noisy("dq", data.qvel[self._qvel])
        if not self._robot.layout.floating:
            return Reading(q, dq, np.array([1.0, 0, 0, 0]), np.zeros(3), self.tip())
        quat = data.qpos[3:7].copy()
        mujoco.mju_quatIntegrate(quat, self._noisy("gravity", np.zeros(3)), 1.0)
        return Reading(q, dq, quat, self._noisy("gyro", data.qvel[3:6]), np.zeros(3))

    def tip(self) -> Array:
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.site_xpos[self._tip].copy()

    def velocity(self) -> Array:
        """The base's true forward, sideways and turning velocity, in its own frame."""
        return np.append((self._data.qvel[:3] @ self._rotation())[:2], self._data.qvel[5])

    def fallen(self) -> bool:
        if self._data.warning.number.any():
            return True
        if not self._robot.layout.floating:
            return False
        return bool(
            self._rotation()[2, 2] < np.cos(FALL_TILT) or self._data.qpos[2] < self._least_height
        )

    def _rotation(self) -> Array:
        matrix = np.empty(9)
        mujoco.mju_quat2Mat(matrix, self._data.qpos[3:7])
        return matrix.reshape(3, 3)

    def _noisy(self, group: str, values: Array) -> Array:
        return values + self._noise * SENSOR_NOISE[group] * self._random.standard_normal(
            len(values)
        )


def _make_model(robot: Robot, domain: DomainConfig, kp: Array, kd: Array) -> mujoco.MjModel:
    values = jax.tree.map(jnp.asarray, make_domain(robot, domain))
    fields = jax.tree.map(np.asarray, model_fields(robot, values, Command(None, kp, kd)))
    model = copy.copy(robot.model)
    for name in COPIED:
        getattr(model, name)[:] = getattr(fields, name)
    model.geom_friction[:, 0] = fields.friction
    mujoco.mj_setConst(model, mujoco.MjData(model))
    model.actuator_gainprm[:, 0] = fields.kp
    model.actuator_biasprm[:, 1], model.actuator_biasprm[:, 2] = -fields.kp, -fields.kd
    return model


def _find_tip(robot: Robot) -> int:
    """The site that lies where `robot.points` says the tip does."""
    data = mujoco.MjData(robot.model)
    data.qpos[:] = robot.default_pose
    mujoco.mj_kinematics(robot.model, data)
    tip = np.asarray(jit(lambda q: locate(robot.points, q))(robot.default_pose))[0]
    return int(np.linalg.norm(data.site_xpos - tip, axis=-1).argmin())
