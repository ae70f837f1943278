"""What a robot's controller does around the network: it builds the input and the commands."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.policy.observations import (
    TermInputs,
    history_parts,
    term_frames,
    term_size,
    with_other_phase_rule,
)
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, Metrics, PolicySpec, Term, TermName, UserError, f32, where

REACHER_TERMS: tuple[TermName, ...] = ("tip_target", "tip_error")
JOINT_TERMS: tuple[TermName, ...] = ("joint_pos_rel", "joint_vel_rel", "last_action")
WARM_UP = 40  # control steps; the log importer's windows hold 50


def new_spec(
    robot: Robot,
    task_terms: tuple[TermName, ...],
    hidden_sizes: tuple[int, ...],
    period: float | None = None,
    command_ranges: tuple[tuple[float, float], ...] | None = None,
) -> PolicySpec:
    """The policy that `pretrain` makes. `period` is that of its gait clock."""

    def term(name: TermName) -> Term:
        scale = (1.0,) * term_size(name, len(robot.kp))
        return Term(name, scale, period=period if name == "gait_phase" else None)

    def plain(values: Array) -> tuple:
        return tuple(np.asarray(values, np.float64).round(6).tolist())

    return PolicySpec(
        joints=robot.layout.joints,
        kp=plain(robot.kp),
        kd=plain(robot.kd),
        default_pose=plain(robot.default_pose),
        action_scale=plain(robot.action_scale),
        action_offset=plain(robot.default_pose),
        target_clip=tuple(map(plain, np.clip(robot.limits, -1e3, 1e3))),
        terms=tuple(map(term, task_terms + JOINT_TERMS)),
        control_dt=robot.control_dt,
        command_ranges=command_ranges,
        hidden_sizes=hidden_sizes,
        activation="elu",
        input_clip=8.0,
    )


class JointSettings(NamedTuple):
    """The default pose and the gains of every joint of the robot, in the model's order."""

    pose: Array
    kp: Array
    kd: Array


def joint_settings(robot: Robot, spec: PolicySpec) -> JointSettings:
    """The policy's where it gives them, and the robot's elsewhere."""
    if strange := sorted({*spec.joints, *(j.name for j in spec.held)} - {*robot.layout.joints}):
        raise UserError(
            f"The policy is for another robot: this one has no '{strange[0]}'. Check --config."
        )
    table = np.array([robot.default_pose, robot.kp, robot.kd], np.float32)
    driven = zip(spec.joints, spec.default_pose, spec.kp, spec.kd, strict=True)
    for name, *values in (*driven, *map(dataclasses.astuple, spec.held)):
        for row, value in zip(table, values, strict=True):
            if value is not None:
                row[robot.layout.joints.index(name)] = value
    return JointSettings(*table)


@dataclasses.dataclass(frozen=True)
class Controller:
    robot: Robot
    spec: PolicySpec
    either_phase_rule: bool = False  # every second environment has the other one

    def __post_init__(self) -> None:
        joint_settings(self.robot, self.spec)
        if abs(self.spec.control_dt - self.robot.control_dt) > 1e-9:
            raise UserError(
                f"The policy acts every {self.spec.control_dt} s. Set sim.control_dt to that."
            )

    def in_model_order(self, values: Array, undriven: Array = 0.0) -> Array:
        """[..., A] over the policy's joints to [..., J] over the robot's."""
        driven = self.spec.joints
        joints = self.robot.layout.joints
        order = np.array([driven.index(name) if name in driven else 0 for name in joints])
        ordered = jnp.asarray(values)[..., order]
        if len(driven) == len(joints):
            return ordered
        return jnp.where(np.isin(joints, driven), ordered, undriven)

    def command(self, action: Array) -> Command:
        """For every joint of the robot. Those that the policy does not drive are held."""
        spec = self.spec
        settings = joint_settings(self.robot, spec)
        target = f32(spec.action_offset) + f32(spec.action_scale) * action
        if spec.target_clip is not None:
            target = jnp.clip(target, *f32(spec.target_clip).T)
        target = self.in_model_order(target, settings.pose)
        return Command(
            target=jnp.repeat(target[:, None], self.robot.substeps, 1),
            kp=jnp.broadcast_to(settings.kp, target.shape),
            kd=jnp.broadcast_to(settings.kd, target.shape),
        )

    def frames(
        self,
        obs: Array,
        last_action: Array,
        time: Array,
        task_terms: Metrics,
        height_over: Callable[[Array], Array] | None = None,
    ) -> tuple[Array, ...]:
        """The newest frame [N, size] of each part of the input that has a history of its own."""
        pose = joint_settings(self.robot, self.spec).pose
        known = (obs, last_action, time, task_terms, jnp, height_over)
        inputs = TermInputs(self.spec, self.robot.layout, pose, *known)
        if not self.either_phase_rule:
            return term_frames(inputs)
        other = inputs._replace(spec=with_other_phase_rule(self.spec))
        return where(jnp.arange(len(obs)) % 2 == 1, term_frames(other), term_frames(inputs))

    def first_history(self, frames: tuple[Array, ...]) -> tuple[Array, ...]:
        lengths = history_lengths(self.spec)
        return tuple(jnp.tile(frame, count) for frame, count in zip(frames, lengths, strict=True))

    def push_history(
        self, history: tuple[Array, ...], frames: tuple[Array, ...]
    ) -> tuple[Array, ...]:
        def push(old: Array, new: Array) -> Array:
            if self.spec.newest_first:
                return jnp.concatenate([new, old[:, : -new.shape[1]]], -1)
            return jnp.concatenate([old[:, new.shape[1] :], new], -1)

        return tuple(push(old, new) for old, new in zip(history, frames, strict=True))


def history_lengths(spec: PolicySpec) -> list[int]:
    """How many steps of each of `Controller.frames` the input holds."""
    return [part[0].history for part in history_parts(spec)]


def warm_up_steps(spec: PolicySpec) -> int:
    """How many earlier steps of a log stand in for all that a policy's state has seen."""
    return WARM_UP if spec.state_size else 0
