"""A policy run as the robot's own controller runs it, from its description alone.

It shares no arithmetic with `policy.controller` on purpose: each is the other's check.
"""

import collections
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.deploy.clip_player import ClipPlayer
from wt_jax.policy.formats.description import term_name
from wt_jax.policy.formats.imported import ImportedPolicy
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, TermName


class SensorReading(NamedTuple):
    """What the sensors report. Joints are in the SDK's order."""

    q: Array
    dq: Array
    quat: Array  # w x y z
    gyro: Array
    tip: Array  # an arm's; zeros on a walker
    lin_vel: Array = None  # in the base's frame, as a perfect estimator would give it
    ground_below: Callable[[Array], Array] | None = None  # how far, at [P, 2] from the base


class Onboard:
    """The controller from when it takes over. `pose`, `kp` and `kd` are in the SDK's order.

    A `zero_below` takes the place of the description's, as a controller's own rule does.
    """

    def __init__(
        self, policy: ImportedPolicy, robot: Robot, zero_below: float | None = None
    ) -> None:
        file = policy.description
        self.file = file
        self.clip = policy.actor.spec.clip
        self._motors = robot.sdk_joints
        self._network = policy.runtime
        self._state_size = policy.actor.spec.state_size
        self._zero_below = zero_below
        listed = getattr(file, "joints", robot.sdk_joints)
        motors = np.array([robot.sdk_joints.index(name) for name in listed])
        self._mapped = motors[list(file.joint_ids_map)]
        self._driven = self._mapped[list(file.driven)]
        order = [robot.layout.joints.index(name) for name in robot.sdk_joints]
        self.pose = np.array(robot.default_pose[order], float)
        self.kp = np.array(robot.kp[order], float)
        self.kd = np.array(robot.kd[order], float)
        self.pose[self._mapped] = file.default_joint_pos
        gains = zip(motors[file.gain_motors], file.stiffness, file.damping, strict=True)
        for motor, kp, kd in gains:
            if kp or motor in self._driven:
                self.kp[motor] = kp
                self.kd[motor] = kd
        self.reset()

    def reset(self) -> None:
        self._action = np.zeros(len(self._driven))
        self._state = np.zeros(self._state_size, np.float32)
        self._readings = 0
        self._frames: dict[str, collections.deque] = {}

    def clamp(self, command: Array) -> Array:
        """`command` within the description's ranges."""
        ranges = self.file.command_ranges
        if ranges is None:
            return np.asarray(command, float)
        return np.clip(command, *np.transpose(ranges))

    def observe(self, reading: SensorReading, command: Array) -> Array:
        """The network's input. Call it once a control step."""
        command = self.clamp(command)
        if self.clip and not self._frames:
            self._player = ClipPlayer(self.clip, self._motors, reading.quat, reading.q)
        if not self._frames:
            self._read(reading, command)  # its reset, which fills the history and moves the phase
        self._read(reading, command)
        frames = []
        for keys in self.file.groups.values():
            histories = [list(self._frames[key]) for key in keys]
            if self.file.newest_first:
                histories = [history[::-1] for history in histories]
            parts = zip(*histories, strict=True) if self.file.use_gym_history else histories
            frames += [frame for part in parts for frame in part]
        return np.concatenate(frames)

    def act(self, obs: Array) -> Array:
        """The motors' targets. One that gets no action stays at its default."""
        term = self.file.actions.JointPositionAction
        self._action, self._state = self._network(self._state, obs)
        target = self._action * np.array(term.scale or 1.0) + np.array(term.offset or 0.0)
        if term.clip is not None:
            target = np.clip(target, *np.transpose(term.clip))
        targets = self.pose.copy()
        targets[self._driven] = target
        return targets

    def clip_errors(self, reading: SensorReading) -> Array:
        """At the last observation: the joints' RMS error and the torso's, in rad."""
        joints = np.sqrt(np.square(reading.q - self._player.angles(self._clip_time)).mean())
        return np.array([joints, self._torso_error(reading).magnitude()])

    @property
    def _clip_time(self) -> float:
        return (self._readings - 2) * self.file.step_dt

    def _torso_error(self, reading: SensorReading) -> Rotation:
        return self._player.torso_error(self._clip_time, reading.quat, reading.q)

    def _wanted(self) -> Array:
        """[2, A] the clip's angles and speeds."""
        both = [self._player.angles(self._clip_time), self._player.speeds(self._clip_time)]
        return np.array(both)[:, self._driven]

    def _read(self, reading: SensorReading, command: Array) -> None:
        """Adds a frame to the history of each term."""
        self._readings += 1
        for key, entry in self.file.observations.items():
            value = self._term(key, reading, command)
            bounds = entry.clip or (-np.inf, np.inf)
            scale = np.array(entry.scale or 1.0)
            if self.file.scales_first(key):
                value = np.clip(value * scale, *bounds)
            else:
                value = np.clip(value, *bounds) * scale
            length = entry.history_length or 1
            self._frames.setdefault(key, collections.deque([value] * length, length)).append(value)

    def _term(self, key: str, reading: SensorReading, command: Array) -> Array:
        terms: dict[TermName, Callable[[], Array]] = {
            "base_ang_vel": lambda: reading.gyro,
            "base_lin_vel": lambda: reading.lin_vel,
            "projected_gravity": lambda: _gravity(reading.quat),
            "velocity_commands": lambda: command,
            "joint_pos_rel": lambda: (reading.q - self.pose)[self._observed(key)],
            "joint_vel_rel": lambda: reading.dq[self._observed(key)],
            "last_action": lambda: self._action,
            "command_lin_vel": lambda: command[:2],
            "command_ang_vel": lambda: command[2:],
            "gait_phase": lambda: self._phase(key, command).ravel(),
            "sin_phase": lambda: self._phase(key, command)[:, 0],
            "cos_phase": lambda: self._phase(key, command)[:, 1],
            "height_scan": lambda: self._scan(key, reading),
            "motion_command": lambda: self._wanted().ravel(),
            "motion_joint_pos": lambda: self._wanted()[0],
            "motion_joint_vel": lambda: self._wanted()[1],
            "motion_anchor_ori_b": lambda: self._torso_error(reading).as_matrix()[:, :2].ravel(),
            "tip_target": lambda: np.concatenate([command, np.zeros(3)]),
            "tip_error": lambda: command - reading.tip,
        }
        return terms[term_name(key)]()

    def _observed(self, key: str) -> Array:
        return self._mapped[list(self.file.observed(key))]

    def _phase(self, key: str, command: Array) -> Array:
        """[legs, 2] the sine and the cosine."""
        params = self.file.params(key)
        assert params.period
        zero_below = params.zero_below if self._zero_below is None else self._zero_below
        cycles = self._readings * self.file.step_dt / params.period + params.offset
        legs = cycles + np.array(params.leg_offsets)
        if np.linalg.norm(command) < (zero_below or 0.0):
            if params.rest_phase is None:
                return np.zeros((len(legs), 2))
            legs[:] = params.rest_phase
        return np.column_stack([np.sin(2 * np.pi * legs), np.cos(2 * np.pi * legs)])

    def _scan(self, key: str, reading: SensorReading) -> Array:
        assert reading.ground_below
        scan = self.file.params(key).scan
        ahead, left = (np.arange(-size / 2, size / 2 + 1e-9, scan.resolution) for size in scan.size)
        points = ahead + 1j * left[:, None]
        w, x, y, z = reading.quat
        nose = complex(1 - 2 * (y * y + z * z), 2 * (w * z + x * y))
        turned = points.ravel("C" if scan.ordering == "xy" else "F") * nose / abs(nose)
        return reading.ground_below(np.column_stack([turned.real, turned.imag])) - scan.offset


def _gravity(quat: Array) -> Array:
    w, x, y, z = quat
    return np.array([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1])
