"""A policy's files, run as Unitree's controller runs a bundle."""

import collections
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from stand_in.clips import Reference, torso_error
from stand_in.descriptions import BY_JOINT, find_files, read_description
from stand_in.designs import design_with
from stand_in.errors import StandInError
from stand_in.networks import open_network
from stand_in.sensors import Measurement
from stand_in.urdf import matrix

MISREADINGS = (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError)


class OnboardController:
    def __init__(self, bundle: Path) -> None:
        self._files = network, description = find_files(bundle)
        try:
            self._configure(read_description(description))
        except MISREADINGS as error:
            raise StandInError(
                f"Cannot read {description} ({type(error).__name__}: {error}). Give a bundle's "
                "folder, as `wt-jax export` writes it, or a network with its YAML file."
            ) from error
        self.network = open_network(network)
        self.reset()

    def _configure(self, deploy: dict[str, Any]) -> None:
        self.order = deploy["joint_ids_map"]
        self.design = design_with(len(self.order))
        self.step_dt = float(deploy["step_dt"])
        self.kp = np.array(deploy["stiffness"], float)
        self.kd = np.array(deploy["damping"], float)
        self.default_pose = self._in_sdk_order(deploy["default_joint_pos"])
        self.terms = deploy["observations"]
        params = {name: self.terms.get(name, {}).get("params") or {} for name in BY_JOINT}
        self.observed = {
            name: self._selected(x.get("asset_cfg") or {}) for name, x in params.items()
        }
        action = deploy["actions"]["JointPositionAction"]
        self.driven = self._selected(action)
        self.scale = np.array(action["scale"])
        self.offset = np.array(action["offset"])
        self.limits = np.transpose(action.get("clip") or (-np.inf, np.inf))
        self.clip = None
        if any(name.startswith("motion_") for name in self.terms):
            network, description = self._files
            self.clip = Reference(network, description.parent, self.order, deploy)
            self.joystick = np.zeros((2, 3))
            return
        ranges = deploy["commands"]["base_velocity"]["ranges"]
        spans = [ranges[key] for key in ("lin_vel_x", "lin_vel_y", "ang_vel_z")]
        self.joystick = np.clip(spans, -1, 1).T  # the least and the greatest command

    def reset(self) -> None:
        self.network.reset()
        self.action = np.zeros(len(self.driven))
        self.history: dict[str, collections.deque[np.ndarray]] = {}

    def decide(self, time: float, command: np.ndarray, sensed: Measurement) -> np.ndarray:
        """The joints' targets. One that gets no action is held at its default."""
        if self.clip and not self.history:
            self.clip.start(sensed.quat, sensed.q)
        if not self.history:  # Unitree's reads each term once as it resets, which moves the phase.
            self._observe(time - self.step_dt, command, sensed)
        obs = self._observe(time, command, sensed).astype(np.float32)
        try:
            self.action = self.network(obs)
        except Exception as error:  # The runtime's errors have no narrower common base.
            network, description = (path.name for path in self._files)
            raise StandInError(
                f"{network} does not run on the {obs.size} observations of {description}: {error} "
                "Take both files from one export."
            ) from error
        targets = self.default_pose.copy()
        targets[self.driven] = np.clip(self.action * self.scale + self.offset, *self.limits)
        return targets

    def _observe(self, time: float, command: np.ndarray, sensed: Measurement) -> np.ndarray:
        values = {
            "base_ang_vel": sensed.gyro,
            "projected_gravity": -matrix(sensed.quat)[2],
            "velocity_commands": command,
            "keyboard_velocity_commands": command,
            "joint_pos_rel": (sensed.q - self.default_pose)[self.observed["joint_pos_rel"]],
            "joint_vel_rel": sensed.dq[self.observed["joint_vel_rel"]],
            "last_action": self.action,
        }
        if self.clip:
            wanted = self.clip.at(time)
            values["motion_joint_pos"] = wanted.q[self.order]
            values["motion_joint_vel"] = wanted.dq[self.order]
            values["motion_command"] = np.append(wanted.q[self.order], wanted.dq[self.order])
            values["motion_anchor_ori_b"] = torso_error(sensed.quat, sensed.q, wanted)[
                :, :2
            ].ravel()
        frames: list[np.ndarray] = []
        for name, term in self.terms.items():
            if name == "gait_phase":
                phase = 2 * np.pi * (time + 2 * self.step_dt) / term["params"]["period"]
                values[name] = np.array([np.sin(phase), np.cos(phase)])
            if name not in values:
                raise StandInError(
                    f"The robot's controller has no observation '{name}'. "
                    f"Use a policy that sees only {', '.join(values)} and gait_phase."
                )
            value = np.clip(values[name], *term["clip"]) if term.get("clip") else values[name]
            value = value * np.array(term.get("scale") or 1)
            length = term.get("history_length") or 1
            history = self.history.setdefault(name, collections.deque([value] * length, length))
            history.append(value)
            frames += history
        return np.concatenate(frames)

    def _selected(self, entry: dict[str, Any]) -> list[int]:
        """The motors that its `joint_ids` choose from the map."""
        return [self.order[place] for place in entry.get("joint_ids") or range(len(self.order))]

    def _in_sdk_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.zeros(len(self.order))
        ordered[self.order] = values
        return ordered
