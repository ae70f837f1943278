"""A deploy bundle, run as Unitree's controller runs it."""

import collections
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import yaml

from stand_in.designs import design_with
from stand_in.errors import StandInError
from stand_in.sensors import Measurement
from stand_in.urdf import matrix


class BundleLoader(yaml.SafeLoader):
    """Reads the Python tags that Isaac Lab leaves as null, and runs none of them."""


BundleLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


class OnboardController:
    def __init__(self, bundle: Path) -> None:
        try:
            text = (bundle / "params" / "deploy.yaml").read_bytes()
            self._configure(yaml.load(text, BundleLoader))
        except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError) as error:
            raise StandInError(
                f"Cannot read params/deploy.yaml of {bundle} ({type(error).__name__}: {error}). "
                "Give a bundle's folder, as `wt-jax export` writes it."
            ) from error
        self.network = _open_network(bundle / "exported" / "policy.onnx")
        self.reset()

    def _configure(self, deploy: dict[str, Any]) -> None:
        self.order = deploy["joint_ids_map"]
        self.design = design_with(len(self.order))
        self.step_dt = float(deploy["step_dt"])
        self.kp = np.array(deploy["stiffness"], float)
        self.kd = np.array(deploy["damping"], float)
        self.default_pose = self._in_sdk_order(deploy["default_joint_pos"])
        self.terms = deploy["observations"]
        action = deploy["actions"]["JointPositionAction"]
        self.scale = np.array(action["scale"])
        self.offset = np.array(action["offset"])
        self.clip = np.transpose(action.get("clip") or (-np.inf, np.inf))
        ranges = deploy["commands"]["base_velocity"]["ranges"]
        spans = [ranges[key] for key in ("lin_vel_x", "lin_vel_y", "ang_vel_z")]
        self.joystick = np.clip(spans, -1, 1).T  # the least and the greatest command

    def reset(self) -> None:
        self.action = np.zeros(len(self.order))
        self.history: dict[str, collections.deque[np.ndarray]] = {}

    def decide(self, time: float, command: np.ndarray, sensed: Measurement) -> np.ndarray:
        """The joints' targets."""
        if not self.history:  # Unitree's reads each term once as it resets, which moves the phase.
            self._observe(time - self.step_dt, command, sensed)
        obs = self._observe(time, command, sensed)[None].astype(np.float32)
        try:
            self.action = self.network.run(["actions"], {"obs": obs})[0][0]
        except Exception as error:  # The runtime's errors have no narrower common base.
            raise StandInError(
                f"policy.onnx does not run on the {obs.size} observations of deploy.yaml: {error} "
                "Take both files from one export."
            ) from error
        return self._in_sdk_order(np.clip(self.action * self.scale + self.offset, *self.clip))

    def _observe(self, time: float, command: np.ndarray, sensed: Measurement) -> np.ndarray:
        values = {
            "base_ang_vel": sensed.gyro,
            "projected_gravity": -matrix(sensed.quat)[2],
            "velocity_commands": command,
            "keyboard_velocity_commands": command,
            "joint_pos_rel": (sensed.q - self.default_pose)[self.order],
            "joint_vel_rel": sensed.dq[self.order],
            "last_action": self.action,
        }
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

    def _in_sdk_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.zeros(len(self.order))
        ordered[self.order] = values
        return ordered


def _open_network(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(path, options)
    except Exception as error:  # The runtime's errors have no narrower common base.
        raise StandInError(f"Cannot load {path}: {error} Export the bundle again.") from error
