"""Between an `Actor` and Unitree's deploy bundle: an ONNX graph and a YAML description."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wt_jax.deploy import graph
from wt_jax.deploy.description import (
    ALIASES,
    ARM,
    ARM_FORMAT,
    ARM_TERMS,
    BASE_TERMS,
    DEPLOY,
    GRAPH,
    ArmDescription,
    Description,
    check,
    read_description,
    write_description,
)
from wt_jax.files import new_folder
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, PolicySpec, Term, TermName, UserError

TOLERANCE = 1e-5


def is_bundle(path: Path) -> bool:
    """Whether `path` is meant as a bundle. One file is enough, so that `read_bundle` can name the missing one."""
    return any((path / part).is_file() for part in (GRAPH, DEPLOY, ARM))


def read_bundle(folder: Path, robot: Robot) -> Actor:
    """The bundle's policy, with the layers checked against onnxruntime."""
    description = read_description(folder)
    _check_robot(folder, description, robot)
    network = graph.read_network(folder / GRAPH)
    spec = _spec(description, network, robot)
    found, wanted = (
        (len(network.mean), len(network.layers[-1][1])),
        (spec.input_size, len(spec.joints)),
    )
    if found != wanted:
        raise UserError(
            f"{folder / GRAPH} maps {found[0]} inputs to {found[1]} actions, but the observations and joints of its "
            f"description make {wanted[0]} and {wanted[1]}. Take both files from the same export."
        )
    return Actor(spec, network.mean, network.std, network.layers)


def write_bundle(
    folder: Path, robot: Robot, actor: Actor, reference: Callable[[Array], Array]
) -> float:
    """Writes a new bundle, and returns onnxruntime's largest error against `reference`: [N, inputs] to actions."""
    description = _describe(actor.spec, robot)
    network = graph.Network(
        actor.mean, actor.std, actor.spec.input_clip, actor.layers, actor.spec.activation
    )
    inputs = network.plausible_inputs()
    with new_folder(folder) as staged:
        with jax.default_matmul_precision("highest"):  # a GPU's default is good to 1e-3 only
            expected = np.asarray(reference(inputs))
        write_description(staged, description)
        graph.write_network(staged / GRAPH, network)
        return graph.compare(staged / GRAPH, inputs, expected, TOLERANCE)


def _check_robot(folder: Path, description: Description, robot: Robot) -> None:
    count = len(description.joint_ids_map)
    if count != len(robot.sdk_joints):
        raise UserError(
            f"{folder} drives {count} joints, and this robot has {len(robot.sdk_joints)}. Check --config."
        )
    is_arm = isinstance(description, ArmDescription)
    if isinstance(description, ArmDescription) and sorted(description.joints) != sorted(
        robot.sdk_joints
    ):
        raise UserError(
            f"The joints of {folder} are not this robot's, {', '.join(robot.sdk_joints)}. Check --config."
        )
    if foreign := [
        name for name in description.observations if name in (BASE_TERMS if is_arm else ARM_TERMS)
    ]:
        raise UserError(
            f"In {folder}: observations.{foreign[0]} is not for this kind of robot. See docs/bundles.md."
        )


def _spec(description: Description, network: graph.Network, robot: Robot) -> PolicySpec:
    motors, action = description.joint_ids_map, description.actions.JointPositionAction
    names = description.joints if isinstance(description, ArmDescription) else robot.sdk_joints
    return PolicySpec(
        joints=tuple(names[motor] for motor in motors),
        kp=tuple(description.stiffness[motor] for motor in motors),
        kd=tuple(description.damping[motor] for motor in motors),
        default_pose=description.default_joint_pos,
        action_scale=action.scale or (1.0,) * len(motors),
        action_offset=action.offset or (0.0,) * len(motors),
        target_clip=action.clip,
        terms=tuple(_term(description, name) for name in description.observations),
        control_dt=description.step_dt,
        command_ranges=description.command_ranges,
        hidden_sizes=tuple(len(bias) for _, bias in network.layers[:-1]),
        activation=network.activation,
        input_clip=network.clip,
    )


def _term(description: Description, name: TermName) -> Term:
    entry = description.observations[name]
    period = entry.params.period if entry.params and name == "gait_phase" else None
    scale = entry.scale or (1.0,) * description.term_size(name)
    alias = name if name in ALIASES else None
    history = max(entry.history_length, 1)
    return Term(ALIASES.get(name, name), scale, entry.clip, history, period, alias)


def _describe(spec: PolicySpec, robot: Robot) -> Description:
    if strange := sorted(set(spec.joints) ^ set(robot.sdk_joints)):
        raise UserError(
            f"The policy is for another robot: only one of them has '{strange[0]}'. Check --config."
        )
    by_motor = [spec.joints.index(name) for name in robot.sdk_joints]
    clip = spec.target_clip or _default_clip(spec, robot)
    action = {"clip": clip, "scale": spec.action_scale, "offset": spec.action_offset}
    table: dict[str, Any] = {
        "joint_ids_map": [robot.sdk_joints.index(name) for name in spec.joints],
        "step_dt": spec.control_dt,
        "stiffness": [spec.kp[joint] for joint in by_motor],
        "damping": [spec.kd[joint] for joint in by_motor],
        "default_joint_pos": spec.default_pose,
        "actions": {"JointPositionAction": action},
        "observations": {term.alias or term.name: _observation(term) for term in spec.terms},
    }
    if any(term.name in ARM_TERMS for term in spec.terms):
        compensated = bool(robot.model.body_gravcomp.any())
        table |= {
            "format": ARM_FORMAT,
            "joints": robot.sdk_joints,
            "gravity_compensation": compensated,
        }
        return check(ArmDescription, table, "the policy")
    if spec.command_ranges is not None:
        ranges = dict(
            zip(("lin_vel_x", "lin_vel_y", "ang_vel_z"), spec.command_ranges, strict=True)
        )
        table["commands"] = {"base_velocity": {"ranges": ranges}}
    return check(Description, table, "the policy")


def _default_clip(spec: PolicySpec, robot: Robot) -> list[list[float]]:
    """The joint limits, widened to where a motor at the limit gives its full torque, by half a turn at most.

    A policy trained without clips gets torque by aiming past a limit, so the bare limits would weaken it.
    """
    model, order = robot.model, [robot.layout.joints.index(name) for name in spec.joints]
    torque = np.where(
        model.actuator_forcelimited[:, None], model.actuator_forcerange, [-np.inf, np.inf]
    )[order]
    margin = np.clip(torque / np.maximum(spec.kp, 1e-9)[:, None], -np.pi, np.pi)
    return (robot.limits[order] + margin).round(4).tolist()


def _observation(term: Term) -> dict[str, Any]:
    params = {
        "period": term.period,
        "command_name": "base_velocity" if term.name == "velocity_commands" else None,
    }
    return {
        "params": params,
        "clip": term.clip,
        "scale": term.scale,
        "history_length": term.history,
    }
