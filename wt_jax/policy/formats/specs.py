"""Between a bundle's description and a `PolicySpec`."""

import dataclasses
from typing import Any

import numpy as np

from wt_jax.policy.controller import REACHER_TERMS, joint_settings
from wt_jax.policy.formats.description import (
    ADVICE,
    PER_JOINT,
    SWITCHES,
    ArmDescription,
    Description,
    check_description,
    places_of,
    term_name,
)
from wt_jax.policy.formats.plain_yaml import FORMAT, parse_table
from wt_jax.policy.observations import CLIP_TERMS, PHASES
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, HeldJoint, PolicySpec, Term, UserError

BASE_TERMS = (
    *("base_ang_vel", "base_lin_vel", "projected_gravity", "height_scan"),
    *("velocity_commands", "command_lin_vel", "command_ang_vel", *CLIP_TERMS),
)
OF_THE_NETWORK = (
    "hidden_sizes",
    "activation",
    "input_clip",
    "squash",
    "state_size",
    "graph",
    "clip",
)
RANGE_KEYS = ("lin_vel_x", "lin_vel_y", "ang_vel_z")


def make_spec(description: Description, robot: Robot, origin: str) -> PolicySpec:
    """With no network yet."""
    _check_robot(description, robot, origin)
    motors = description.joints if isinstance(description, ArmDescription) else robot.sdk_joints
    mapped = [motors[index] for index in description.joint_ids_map]
    with_gains = [motors[index] for index in description.gain_motors]
    pose = dict(zip(mapped, description.default_joint_pos, strict=True))
    kp = dict(zip(with_gains, description.stiffness, strict=True))
    kd = dict(zip(with_gains, description.damping, strict=True))
    driven = tuple(mapped[place] for place in description.driven)
    # A stiffness of zero stands in for a motor that the policy's robot did not have.
    held = tuple(
        HeldJoint(name, pose.get(name), kp.get(name) or None, kd[name] if kp.get(name) else None)
        for name in motors
        if name not in driven and (name in pose or kp.get(name))
    )
    action = description.actions.JointPositionAction
    return PolicySpec(
        joints=driven,
        kp=tuple(kp[name] for name in driven),
        kd=tuple(kd[name] for name in driven),
        default_pose=tuple(pose[name] for name in driven),
        action_scale=action.scale or (1.0,) * len(driven),
        action_offset=action.offset or (0.0,) * len(driven),
        target_clip=action.clip,
        terms=tuple(_term(description, key, mapped) for key in description.observations),
        control_dt=description.step_dt,
        command_ranges=description.command_ranges,
        hidden_sizes=(),
        activation="elu",
        input_clip=None,
        held=held,
        history_by_frame=description.use_gym_history,
        newest_first=description.newest_first,
    )


def export_table(actor: Actor, robot: Robot) -> dict[str, Any]:
    """The description that the policy came with if it still holds, with target clips.

    Unitree's controller throws on a missing key, so each is written out with its default.
    """
    spec = actor.spec
    table = _own_table(actor, robot) or spec_table(spec, robot)
    places = [(group, name) for _, group, name in places_of(table) if name not in SWITCHES]
    for term, (group, name) in zip(spec.terms, places, strict=True):
        defaults = {"clip": None, "scale": list(term.scale), "history_length": 1}
        group[name] = {"params": {}, **defaults, **(group[name] or {})}
    action = table["actions"]["JointPositionAction"]
    action["clip"] = np.array(spec.target_clip or _default_clip(spec, robot)).tolist()
    action.setdefault("scale", list(spec.action_scale))
    action.setdefault("offset", list(spec.action_offset))
    action.setdefault("joint_ids", None)
    return table


def spec_table(spec: PolicySpec, robot: Robot) -> dict[str, Any]:
    """A description of `spec` from nothing else. Every held joint gets its pose and gains."""
    settings = joint_settings(robot, spec)
    undriven = [name for name in robot.sdk_joints if name not in spec.joints]
    mapped = [*spec.joints, *undriven]

    def listed(names: Any, own: tuple[float, ...], every: Any) -> list[float]:
        values = dict(zip(robot.layout.joints, np.asarray(every, float).round(6), strict=True))
        values |= dict(zip(spec.joints, own, strict=True))
        return [float(values[name]) for name in names]

    table: dict[str, Any] = {
        "joint_ids_map": [robot.sdk_joints.index(name) for name in mapped],
        "step_dt": spec.control_dt,
        "stiffness": listed(robot.sdk_joints, spec.kp, settings.kp),
        "damping": listed(robot.sdk_joints, spec.kd, settings.kd),
        "default_joint_pos": listed(mapped, spec.default_pose, settings.pose),
    }
    if spec.command_ranges is not None:
        ranges = dict(zip(RANGE_KEYS, map(list, spec.command_ranges), strict=True))
        table["commands"] = {"base_velocity": {"ranges": ranges | {"heading": None}}}
    action = {
        "clip": spec.target_clip,
        "joint_names": [".*"],
        "scale": list(spec.action_scale),
        "offset": list(spec.action_offset),
        "joint_ids": list(range(len(spec.joints))) if undriven else None,
    }
    table["actions"] = {"JointPositionAction": action}
    groups = {group: _entries(spec, group, mapped) for group in spec.input_sizes}
    table["observations"] = groups.get("", groups)
    if not any(term.name in REACHER_TERMS for term in spec.terms):
        return table
    compensated = bool(robot.model.body_gravcomp.any())
    arm = {"format": FORMAT, "joints": list(robot.sdk_joints)}
    return arm | table | {"gravity_compensation": compensated}


def _own_table(actor: Actor, robot: Robot) -> dict[str, Any] | None:
    spec = actor.spec
    if not spec.packaging.description:
        return None
    origin = "the policy's stored description"
    table = parse_table(spec.packaging.description, origin)
    described = make_spec(check_description(table, origin), robot, origin)
    undescribed = {key: getattr(spec, key) for key in (*OF_THE_NETWORK, "target_clip")}
    return table if dataclasses.replace(described, **undescribed) == spec else None


def _check_robot(description: Description, robot: Robot, origin: str) -> None:
    motors = robot.sdk_joints
    count = max(*description.joint_ids_map, *description.gain_motors) + 1
    if count > len(motors):
        raise UserError(
            f"{origin} is for {count} joints, and this robot has {len(motors)}. Check --config."
        )
    is_arm = isinstance(description, ArmDescription)
    if isinstance(description, ArmDescription) and sorted(description.joints) != sorted(motors):
        raise UserError(
            f"The joints of {origin} are not this robot's, {', '.join(motors)}. Check --config."
        )
    for key in description.observations:
        if term_name(key) in (BASE_TERMS if is_arm else REACHER_TERMS):
            raise UserError(
                f"In {origin}: observations.{key} is not for this kind of robot. {ADVICE}"
            )


def _term(description: Description, key: str, mapped: list[str]) -> Term:
    entry = description.observations[key]
    name = term_name(key)
    group, _, given_name = key.rpartition(".")
    observed = description.observed(key)
    term = Term(
        name=name,
        scale=entry.scale or (1.0,) * description.size(key),
        clip=entry.clip,
        history=max(entry.history_length, 1),
        scale_first=description.scales_first(key),
        joints=None if observed == description.driven else tuple(mapped[i] for i in observed),
        alias=None if given_name == name else given_name,
        group=group,
    )
    params = description.params(key)
    if name == "height_scan":
        return dataclasses.replace(term, scan=params.scan)
    if name not in PHASES:
        return term
    return dataclasses.replace(
        term,
        period=params.period,
        phase_offset=params.offset,
        zero_below=params.zero_below or 0.0,
        leg_offsets=params.leg_offsets,
        rest_phase=params.rest_phase,
    )


def _entries(spec: PolicySpec, group: str, mapped: list[str]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    first_scaled = next((term for term in spec.terms if term.scale_first), None)
    for term in (term for term in spec.terms if term.group == group):
        if term is first_scaled:
            entries["scale_first"] = True
        places = [mapped.index(name) for name in term.joints or spec.joints]
        entries[term.alias or term.name] = {
            "params": _params(term, places, mapped),
            "clip": term.clip and list(term.clip),
            "scale": list(term.scale),
            "history_length": term.history,
        }
    switches = {"use_gym_history": spec.history_by_frame, "newest_first": spec.newest_first}
    return entries | {key: True for key, is_on in switches.items() if is_on}


def _params(term: Term, places: list[int], mapped: list[str]) -> dict[str, Any]:
    if term.scan:
        return dataclasses.asdict(term.scan) | {"size": list(term.scan.size)}
    selects = term.name in PER_JOINT and places != list(range(len(mapped)))
    params = {
        "command_name": term.name == "velocity_commands" and "base_velocity",
        "period": term.period,
        "offset": term.phase_offset,
        "zero_below": term.zero_below,
        "leg_offsets": term.leg_offsets != (0.0,) and list(term.leg_offsets),
        "asset_cfg": selects and {"joint_ids": places},
    }
    given = {key: value for key, value in params.items() if value}
    return given if term.rest_phase is None else given | {"rest_phase": term.rest_phase}


def _default_clip(spec: PolicySpec, robot: Robot) -> list[list[float]]:
    """The joint limits, widened to where a motor at one gives its full torque, by pi at most.

    A policy trained without clips gets torque by aiming past a limit, so bare limits weaken it.
    """
    model = robot.model
    order = [robot.layout.joints.index(name) for name in spec.joints]
    limited = model.actuator_forcelimited[:, None]
    torque = np.where(limited, model.actuator_forcerange, [-np.inf, np.inf])[order]
    margin = np.clip(torque / np.maximum(spec.kp, 1e-9)[:, None], -np.pi, np.pi)
    return np.clip(robot.limits[order] + margin, -1e6, 1e6).round(4).tolist()
