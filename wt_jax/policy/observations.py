"""The terms of an actor's input. A new one needs a row of `TERMS`, and one in `deploy.onboard`."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.policy.clips import torso_error
from wt_jax.types import Array, Layout, Metrics, PolicySpec, Term, TermName, UserError, f32

ZERO_BELOW = 0.1  # the command under which the phase is zero in Unitree's mjlab tasks
PHASES = {"gait_phase": ("sin", "cos"), "sin_phase": ("sin",), "cos_phase": ("cos",)}
CLIP_TERMS = ("motion_command", "motion_joint_pos", "motion_joint_vel", "motion_anchor_ori_b")


class TermInputs(NamedTuple):
    """All that a term may read."""

    spec: PolicySpec
    layout: Layout
    default_pose: Array  # [J] in the model's order
    obs: Array  # [N, D]
    last_action: Array  # [N, A]
    time: Array  # [N] s since the controller took over
    task_terms: Metrics
    xp: Any = jnp  # or `numpy`, outside compiled programs
    # The base's height [N, P] over points [P, 2] ahead and to the left of it. None on flat ground.
    height_over: Callable[[Array], Array] | None = None


class TermKind(NamedTuple):
    read: Callable[[Term, TermInputs], Array | None]  # [N, size]; None if the task lacks it
    size: int | None  # for each leg or point, if it has those. None: one for each joint
    aliases: tuple[str, ...] = ()  # its names in other controllers, Isaac Lab, mjlab and holosoma
    per_joint: int = 1


def _channels(group: str) -> Callable[[Term, TermInputs], Array | None]:
    def read(term: Term, inputs: TermInputs) -> Array | None:
        groups = inputs.layout.groups
        return inputs.obs[:, groups[group]] if group in groups else None

    return read


def _joints_read(term: Term, inputs: TermInputs) -> Array:
    return np.array(
        [inputs.layout.joints.index(name) for name in term.joints or inputs.spec.joints]
    )


def joint_pos_rel(term: Term, inputs: TermInputs) -> Array:
    joints = _joints_read(term, inputs)
    return inputs.obs[:, inputs.layout.groups["q"]][:, joints] - inputs.default_pose[joints]


def joint_vel_rel(term: Term, inputs: TermInputs) -> Array:
    return inputs.obs[:, inputs.layout.groups["dq"]][:, _joints_read(term, inputs)]


def last_action(term: Term, inputs: TermInputs) -> Array:
    return inputs.last_action


def from_task(term: Term, inputs: TermInputs) -> Array | None:
    return inputs.task_terms.get(term.name)


def _command(part: slice) -> Callable[[Term, TermInputs], Array | None]:
    def read(term: Term, inputs: TermInputs) -> Array | None:
        command = inputs.task_terms.get("velocity_commands")
        return None if command is None else command[:, part]

    return read


def gait_phase(term: Term, inputs: TermInputs) -> Array | None:
    """For each leg, the sine, the cosine or both of a clock that is two steps ahead of `time`.

    Unitree's controller advances it before each reading, and reads it once as it resets.
    """
    xp = inputs.xp
    cycles = (inputs.time + 2 * inputs.spec.control_dt) / term.period + term.phase_offset
    cycles = cycles[:, None] + f32(term.leg_offsets)

    def waves(cycles: Array) -> Array:
        parts = [getattr(xp, wave)(2 * np.pi * cycles) for wave in PHASES[term.name]]
        return xp.stack(parts, -1).reshape(len(cycles), -1)

    if not term.zero_below:
        return waves(cycles)
    command = inputs.task_terms.get("velocity_commands")
    if command is None:
        return None
    moves = xp.linalg.norm(command, axis=-1, keepdims=True) >= term.zero_below
    if term.rest_phase is None:
        return waves(cycles) * moves
    return waves(xp.where(moves, cycles, term.rest_phase))


def height_scan(term: Term, inputs: TermInputs) -> Array | None:
    """From the rear right corner of the grid, as Isaac Lab's `grid_pattern` orders it."""
    scan = term.scan
    assert scan
    if "height" not in inputs.layout.groups:
        return None
    x, y = (
        scan.resolution * np.arange(count) - length / 2
        for count, length in zip(scan.counts, scan.size, strict=True)
    )
    grid = np.meshgrid(x, y, indexing="xy" if scan.ordering == "xy" else "ij")
    points = f32(np.stack(grid, -1).reshape(-1, 2))
    if inputs.height_over is None:
        return inputs.obs[:, inputs.layout.groups["height"]].repeat(len(points), 1) - scan.offset
    return inputs.height_over(points) - scan.offset


def motion_command(term: Term, inputs: TermInputs) -> Array | None:
    if "motion_joint_pos" not in inputs.task_terms:
        return None
    parts = [inputs.task_terms[name] for name in ("motion_joint_pos", "motion_joint_vel")]
    return inputs.xp.concatenate(parts, -1)


def motion_anchor_ori_b(term: Term, inputs: TermInputs) -> Array | None:
    """The first two columns of the turn from the robot's torso to the clip's, row by row."""
    if not inputs.spec.clip:
        return None
    known = (inputs.obs, inputs.task_terms["heading"], inputs.task_terms["clip_torso"])
    turn = torso_error(inputs.spec.clip, inputs.layout, *known, inputs.xp)
    return turn[..., :2].reshape(-1, 6)


def with_other_phase_rule(spec: PolicySpec) -> PolicySpec:
    """Of the stock controllers' two: at rest the phase runs on, or it is (0, 0)."""
    zero_below = 0.0 if any(term.zero_below for term in spec.terms) else ZERO_BELOW
    terms = tuple(
        dataclasses.replace(term, zero_below=zero_below) if term.period else term
        for term in spec.terms
    )
    return dataclasses.replace(spec, terms=terms)


TERMS: dict[TermName, TermKind] = {
    "base_ang_vel": TermKind(_channels("gyro"), 3),
    "base_lin_vel": TermKind(_channels("lin_vel"), 3),  # which a robot can only estimate
    "projected_gravity": TermKind(_channels("gravity"), 3),
    "velocity_commands": TermKind(
        from_task, 3, ("keyboard_velocity_commands", "twist_commands", "command")
    ),
    "command_lin_vel": TermKind(_command(slice(2)), 2),
    "command_ang_vel": TermKind(_command(slice(2, 3)), 1),
    "gait_phase": TermKind(gait_phase, 2, ("phase",)),
    "sin_phase": TermKind(gait_phase, 1),
    "cos_phase": TermKind(gait_phase, 1),
    "height_scan": TermKind(height_scan, 1),
    "joint_pos_rel": TermKind(joint_pos_rel, None, ("dof_pos",)),
    "joint_vel_rel": TermKind(joint_vel_rel, None, ("joint_vel", "dof_vel")),
    "last_action": TermKind(last_action, None, ("actions",)),
    "motion_command": TermKind(motion_command, None, per_joint=2),
    "motion_joint_pos": TermKind(from_task, None),
    "motion_joint_vel": TermKind(from_task, None),
    "motion_anchor_ori_b": TermKind(motion_anchor_ori_b, 6),
    "tip_target": TermKind(from_task, 6),  # an arm's wanted position and velocity
    "tip_error": TermKind(from_task, 3),  # the wanted position less the present one
}


def term_size(name: TermName, joints: int, repeats: int = 1) -> int:
    return (TERMS[name].size or TERMS[name].per_joint * joints) * repeats


def history_parts(spec: PolicySpec) -> list[tuple[Term, ...]]:
    """What has a history of its own: each term, or each input if history goes by frame."""
    if not spec.history_by_frame:
        return [(term,) for term in spec.terms]
    return [tuple(terms) for _, terms in itertools.groupby(spec.terms, lambda term: term.group)]


def term_frames(inputs: TermInputs) -> tuple[Array, ...]:
    """The newest frame of each of `history_parts`."""
    parts = [[_frame(term, inputs) for term in part] for part in history_parts(inputs.spec)]
    return tuple(inputs.xp.concatenate(part, -1) if part[1:] else part[0] for part in parts)


def _frame(term: Term, inputs: TermInputs) -> Array:
    value = TERMS[term.name].read(term, inputs)
    if value is None:
        raise UserError(
            f"The policy reads '{term.name}', which this task does not have. Check --config."
        )
    scale = f32(term.scale)
    if term.clip is None:
        return value * scale
    if term.scale_first:
        return inputs.xp.clip(value * scale, *term.clip)
    return inputs.xp.clip(value, *term.clip) * scale
