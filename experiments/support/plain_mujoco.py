"""Logged commands replayed in plain MuJoCo, and `mujoco.sysid` fitted to the same logs."""

import copy
import importlib
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import rollout

from wt_jax.data.splits import earlier_rows
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Transitions

sysid = importlib.import_module("mujoco.sysid")  # by name, or mypy takes all of mujoco for typed

LEAD = 6  # control steps of earlier targets, for a delay
ITERATIONS = 25
NUDGE = 0.02  # share of a value: enough to step over friction's roughness
SETTLED = 0.003  # the share of the cost by which an iteration must lower it
FIELDS = {"armature": "dof_armature", "damping": "dof_damping", "friction": "dof_frictionloss"}
FITTED = ("kp", "kd", *FIELDS, "offset", "delay")


class Stretch(NamedTuple):
    """Of a robot on a fixed base."""

    start: Array  # [2, J] angles and speeds
    targets: Array  # [substeps, J] from `LEAD` control steps before
    gains: Array  # [2, J] kp and kd as they were commanded
    angles: Array  # [steps, J] after each control step


def stretch_of(data: Transitions, rows: Array) -> Stretch:
    joints = data.command.kp.shape[1]
    lead = data.previous[earlier_rows(data, rows[0], LEAD)]
    targets = np.concatenate([lead, data.command.target[rows]]).reshape(-1, joints)
    gains = np.stack([data.command.kp[rows[0]], data.command.kd[rows[0]]])
    start = data.obs[rows[0]].reshape(2, joints)
    return Stretch(start, targets.astype(float), gains, data.next_obs[rows, :joints])


def on_a_fixed_base(path: Path) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_file(str(path))
    for joint in [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]:
        spec.delete(joint)
    return spec.compile()


def replay_file(model: mujoco.MjModel, robot: Robot, one: Stretch, commanded: Array) -> Array:
    """[steps, J] angles. The model's own gains are those for the `commanded` ones [2, J]."""
    model = copy.copy(model)
    joints = [model.joint(name).id for name in robot.layout.joints]
    motors = [list(model.actuator_trnid[:, 0]).index(joint) for joint in joints]
    kp, kd = one.gains / commanded
    model.actuator_gainprm[motors, 0] *= kp
    model.actuator_biasprm[motors, 1:3] *= np.stack([kp, kd], -1)
    data = mujoco.MjData(model)
    places, speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    angles = []
    for step, target in enumerate(one.targets, -LEAD * robot.substeps):
        if step <= 0:
            data.qpos[places], data.qvel[speeds] = one.start
        data.ctrl[motors] = target
        mujoco.mj_step(model, data)
        angles.append(data.qpos[places])
    return np.array(angles[(LEAD + 1) * robot.substeps - 1 :: robot.substeps])


class Rival:
    """It fits each joint's kp, kd, armature, damping, friction and offset, and one delay."""

    def __init__(self, robot: Robot, first_gains: tuple[float, float]) -> None:
        self._robot = robot
        self._model = copy.copy(robot.model)
        self._data = mujoco.MjData(self._model)
        self.values = sysid.ParameterDict()
        ones = np.ones(robot.model.nu)
        starts = dict(zip(("kp", "kd"), np.outer(first_gains, ones), strict=True))
        starts |= {name: getattr(robot.model, field) for name, field in FIELDS.items()}
        self._units = starts | {"offset": 0.1 * ones, "delay": np.array([0.01])}
        for name, unit in self._units.items():
            start = np.ones(len(unit))
            self.values.add(sysid.Parameter(name, start, start / 100, 10 * start))

    def fit(self, stretches: list[Stretch]) -> None:
        def residual(x: Array, values: object) -> tuple[list[Array], None, None]:
            self.values.update_from_vector(x)
            return [(self.replay(one) - one.angles).ravel() for one in stretches], None, None

        options = {"max_iters": ITERATIONS, "diff_step": NUDGE, "ftol": SETTLED}
        self.values = sysid.optimize(self.values, residual, "scipy", False, **options)[0]

    def fitted(self, name: str) -> Array:
        """Every value starts at 1, which for an offset stands for none."""
        return (self.values[name].value - (name == "offset")) * self._units[name]

    def replay(self, one: Stretch) -> Array:
        robot = self._robot
        model = self._model
        for name, field in FIELDS.items():
            getattr(model, field)[:] = self.fitted(name)
        kp, kd = one.gains * [self.fitted("kp"), self.fitted("kd")]
        model.actuator_gainprm[:, 0] = kp
        model.actuator_biasprm[:, 1:3] = -np.stack([kp, kd], -1)
        steps = np.arange(len(one.targets))
        late = steps[LEAD * robot.substeps :] - self.fitted("delay") / model.opt.timestep
        targets = np.stack([np.interp(late, steps, own) for own in one.targets.T], -1)
        start = np.append(0, one.start)
        states = rollout.rollout(model, self._data, start, targets + self.fitted("offset"))[0][0]
        return states[robot.substeps - 1 :: robot.substeps, 1 : 1 + model.nq]
