"""A bundle run as the robot's own controller runs it, from the files alone.

It shares nothing with `tasks.controller` or `PolicySpec` on purpose: each is the other's check.
"""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wt_jax.deploy.description import GRAPH, read_description
from wt_jax.deploy.graph import runtime
from wt_jax.types import Array, TermName


class Reading(NamedTuple):
    """What the sensors report. Joints are in the SDK's order."""

    q: Array
    dq: Array
    quat: Array  # w x y z
    gyro: Array
    tip: Array  # an arm's; zeros on a walker


class Onboard:
    """The controller from the moment that it takes over. `kp` and `kd` are in the order of `motors`."""

    def __init__(self, folder: Path, motors: tuple[str, ...]) -> None:
        self.file = read_description(folder)
        self._network = runtime(folder / GRAPH)
        listed = getattr(self.file, "joints", motors)
        self._ids = [motors.index(listed[i]) for i in self.file.joint_ids_map]
        gains = np.array([self.file.stiffness, self.file.damping])
        self.kp, self.kd = gains[:, [listed.index(name) for name in motors]]
        self.pose = self._to_motors(self.file.default_joint_pos)
        self.reset()

    def reset(self) -> None:
        self._action, self._phase = np.zeros(len(self._ids)), 0.0
        self._frames: dict[TermName, collections.deque] = {}

    def clamp(self, command: Array) -> Array:
        """`command` within the bundle's ranges."""
        ranges = self.file.command_ranges
        return (
            np.asarray(command, float)
            if ranges is None
            else np.clip(command, *np.transpose(ranges))
        )

    def observe(self, reading: Reading, command: Array) -> Array:
        """The network's input. Call it once a control step."""
        for name, term in self.file.observations.items():
            value = self._term(name, reading, command)
            value = value if term.clip is None else np.clip(value, *term.clip)
            value = value if term.scale is None else value * term.scale
            length = term.history_length or 1
            self._frames.setdefault(name, collections.deque([value] * length, length)).append(value)
        return np.concatenate([frame for frames in self._frames.values() for frame in frames])

    def act(self, obs: Array) -> Array:
        """The motors' targets."""
        term = self.file.actions.JointPositionAction
        self._action = self._network(obs)
        target = self._action * np.array(term.scale or 1.0) + np.array(term.offset or 0.0)
        return self._to_motors(
            target if term.clip is None else np.clip(target, *np.transpose(term.clip))
        )

    def _to_motors(self, values: Array) -> Array:
        ordered = np.empty(len(self._ids))
        ordered[self._ids] = values
        return ordered

    def _term(self, name: TermName, reading: Reading, command: Array) -> Array:
        match name:
            case "base_ang_vel":
                return reading.gyro
            case "projected_gravity":
                w, x, y, z = reading.quat
                return np.array(
                    [2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1]
                )
            case "velocity_commands" | "keyboard_velocity_commands":
                return self.clamp(command)
            case "joint_pos_rel":
                return reading.q[self._ids] - self.file.default_joint_pos
            case "joint_vel_rel":
                return reading.dq[self._ids]
            case "last_action":
                return self._action
            case "gait_phase":
                params = self.file.observations[name].params
                assert params and params.period
                self._phase = (self._phase + self.file.step_dt / params.period) % 1
                return np.array([np.sin(2 * np.pi * self._phase), np.cos(2 * np.pi * self._phase)])
            case "tip_target":
                return np.concatenate([command, np.zeros(3)])
            case "tip_error":
                return command - reading.tip
