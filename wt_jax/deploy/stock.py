"""The rules of Unitree's stock controller, as one check on a policy's files.

They follow the C++ under `deploy/` in unitree_rl_lab and unitree_rl_mjlab. None has been tried on
a robot.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wt_jax.deploy.phase_at_rest import phase_faults
from wt_jax.policy.formats.description import (
    ARM,
    DEPLOY,
    GRAPH,
    SWITCHES,
    ArmDescription,
    Description,
    groups_of,
    places_of,
    term_name,
)
from wt_jax.policy.formats.imported import graph_module
from wt_jax.policy.formats.plain_yaml import load_table
from wt_jax.policy.formats.table import import_policy, locate
from wt_jax.policy.observations import CLIP_TERMS
from wt_jax.sim.robot import Robot
from wt_jax.types import Graph

if TYPE_CHECKING:  # ONNX is an extra
    from wt_jax.policy.formats.onnx_graphs import GraphInterface

STOCK_TERMS = (
    "base_ang_vel",
    "projected_gravity",
    "velocity_commands",
    "gait_phase",
    "joint_pos_rel",
    "joint_vel_rel",
    "last_action",
    *CLIP_TERMS,
)
NOT_MEASURED = {
    "base_lin_vel": "an estimator",
    "height_scan": "the robot to supply the scan from a map of the ground",
}
ACTION = "actions.JointPositionAction"
# The newest that its onnxruntime 1.22 loads.
MAX_OPSET = 22
MAX_IR_VERSION = 10


def stock_faults(path: Path, robot: Robot) -> list[str]:
    """Why the stock controller would not run these files as we do, each with what it needs.

    `path` is a bundle or a network's file. The list is empty if nothing stands in the way.
    """
    path = locate(path)
    if path.parts[-2:] == GRAPH.parts and (path.parent.parent / DEPLOY).is_file():
        path = path.parent.parent
    policy = import_policy(path, robot)
    file = policy.description
    if isinstance(file, ArmDescription):
        return [f"No stock controller runs an arm. It needs one of your own, as {ARM} describes."]
    faults = [*_missing_terms(file), *_joints(file, robot), *phase_faults(policy, robot)]
    if not path.is_dir():
        is_recurrent = policy.actor.spec.state_size > 0
        converting = "since it is recurrent too" if is_recurrent else "or converting to that form"
        return [
            f"The stock controller loads only {GRAPH} with {DEPLOY}. {path.name} needs the "
            f"controller that it was made for, {converting}.",
            *faults,
        ]
    table = load_table(path / DEPLOY)
    graph = graph_module().read_interface(path / GRAPH)
    return [
        *_graph(graph, policy.actor.spec.graph, _group(table) or "obs"),
        *_keys(table),
        *_terms(file),
        *faults,
        *_newer_features(table, file, graph),
    ]


def _graph(graph: "GraphInterface", network: Graph | None, input_name: str) -> Iterator[str]:
    assert network
    states = [state.name for state in network.states]
    read = [tensor.name for tensor in network.inputs]
    observed = [end for end in graph.inputs if end.name in read]
    for end in graph.inputs:
        if end.name not in (*states, *read):
            yield (
                f"The stock controller throws on the input '{end.name}', and reads a clip from a "
                "file of its own. The graph needs the controller that it was made for."
            )
    if states:
        pairs = ", ".join(f"{a} from {b}" for a, b in zip(states, network.next_states, strict=True))
        yield (
            "The policy is recurrent, and the stock controller carries no state: it throws on the "
            f"input '{states[0]}'. It needs a controller that starts the state at zero, and at "
            f"each step takes {pairs}."
        )
    if len(observed) == 1 and observed[0].name != input_name:
        yield (
            f"The graph's input is named '{observed[0].name}', and the stock controller throws "
            f"unless it is '{input_name}'. Rename the input."
        )
    if graph.output.name != graph.action:
        yield (
            f"The stock controller takes the graph's first output, '{graph.output.name}', for the "
            f"action. Put '{graph.action}' first."
        )
    for end in (*observed, graph.output):
        if not end.is_one_row:
            yield (
                f"The stock controller sizes its buffers from the graph, so '{end.name}' needs "
                "float32 and a fixed shape [1, N]. Export it so from your training code."
            )
    if graph.opset > MAX_OPSET or graph.ir_version > MAX_IR_VERSION:
        yield (
            f"The graph has opset {graph.opset} and IR version {graph.ir_version}. The stock "
            f"controller's onnxruntime needs at most {MAX_OPSET} and {MAX_IR_VERSION}. "
            "Export it so from your training code."
        )


def _keys(table: dict[str, Any]) -> Iterator[str]:
    """Where the controller's parser is stricter than ours."""
    action = table["actions"]["JointPositionAction"]
    needed = ("clip", "scale", "offset", "joint_ids")
    missing = [f"{ACTION}.{key}" for key in needed if key not in action]
    for name, entry in _term_entries(table).items():
        missing += [f"observations.{name}.{key}" for key in ("clip", "scale") if key not in entry]
        if entry.get("history_length") == 0:
            yield (
                f"observations.{name}.history_length is 0, so the stock controller leaves the term "
                "out of the input. Set it to 1."
            )
    if missing:
        yield (
            f"The stock controller throws on a missing key, and {DEPLOY} lacks "
            f"{', '.join(missing)}. `wt-jax export` writes them out."
        )
    name, first = next(iter(table["observations"].items()))
    if not _group(table) and not (isinstance(first, dict) and "params" in first):
        yield (
            f"The observations begin with '{name}'. The stock controller throws unless they begin "
            "with a term that has `params`. Put them all in one group, named as the graph's input."
        )


def _terms(file: Description) -> Iterator[str]:
    for key in file.observations:
        name = term_name(key)
        given_name = key.rpartition(".")[2]
        if given_name == "keyboard_velocity_commands":
            yield (
                f"Only the G1's stock controller has the term '{key}', and it commands ±1 whatever "
                "the ranges. Rename it to 'velocity_commands', which reads the joystick."
            )
        elif given_name != name and name in STOCK_TERMS:
            yield f"The stock controller throws on the term '{key}'. Rename it to '{name}'."
        if name == "gait_phase" and file.params(key).offset:
            yield (
                f"The stock controller ignores the offset of {key}, so its phase starts "
                f"{file.params(key).offset:g} cycles from ours. Add the offset to the controller, "
                "or take it out of the file and try the policy again."
            )
        if name == "gait_phase" and (own := {"leg_offsets", "rest_phase"} & _given(file, key)):
            yield (
                f"The stock controller has one phase, and ignores {' and '.join(sorted(own))} in "
                f"{key}. It needs a controller that follows them."
            )
    if file.newest_first:
        yield (
            "The stock controller puts the oldest frame of a history first, and throws on "
            "newest_first. It needs a controller with that order."
        )
    names = {term_name(key) for key in file.observations}
    if file.command_ranges is None and names & {"velocity_commands", "gait_phase"}:
        yield (
            "The stock controller throws without commands.base_velocity.ranges. Add lin_vel_x, "
            "lin_vel_y and ang_vel_z there, as the policy was trained."
        )


def _given(file: Description, key: str) -> set[str]:
    return file.params(key).model_fields_set


def _missing_terms(file: Description) -> Iterator[str]:
    for key in file.observations:
        if need := NOT_MEASURED.get(term_name(key)):
            yield (
                f"The policy reads {key}, which the robot does not measure and the stock "
                f"controller throws on. It gets the true value here, and needs {need} there."
            )
    known = (*STOCK_TERMS, *NOT_MEASURED)
    if others := [key for key in file.observations if term_name(key) not in known]:
        yield f"The stock controller throws on {', '.join(others)}. It needs those terms added."


def _joints(file: Description, robot: Robot) -> Iterator[str]:
    if file.driven != tuple(range(len(file.joint_ids_map))):
        yield (
            f"{ACTION}.joint_ids selects joints, but the stock controller sends action i to the "
            "motor joint_ids_map[i], for the whole map. It needs a controller that follows "
            "joint_ids and holds the other joints."
        )
    if file.gain_motors != list(range(len(file.stiffness))):
        yield (
            "stiffness and damping are read here as skipping the motors that joint_ids_map leaves "
            "out, but the stock controller gives entry i to motor i. List every motor's gains."
        )
    motors = enumerate(robot.sdk_joints)
    if unmapped := [name for motor, name in motors if motor not in file.joint_ids_map]:
        yield (
            f"The stock controller sends no target to {', '.join(unmapped)}, which are held at the "
            "robot's default pose here. If your robot has them, they need that pose in the "
            "controller's FixStand state, and a stiffness above 0."
        )


def _newer_features(
    table: dict[str, Any], file: Description, graph: "GraphInterface"
) -> Iterator[str]:
    action = table["actions"]["JointPositionAction"]
    parts = [action, *_term_entries(table).values()]
    speeds = [key for key in file.observations if term_name(key) == "joint_vel_rel"]
    features = {
        "several inputs" if len(file.groups) > 1 else "a group of observations": _group(table),
        **{
            name: True
            for _, _, name in places_of(table)
            if name in ("use_gym_history", "scale_first")
        },
        "a null scale or offset": any(
            part.get(key, ()) is None for part in parts for key in ("scale", "offset")
        ),
        "joint_ids in joint_vel_rel": any(
            file.observed(key) != tuple(range(len(file.joint_ids_map))) for key in speeds
        ),
        "an action that is not named 'actions'": graph.action != "actions",
    }
    if used := [name for name, present in features.items() if present]:
        yield (
            f"unitree_rl_lab's controller of July 2025 cannot follow: {'; '.join(used)}. "
            "It needs unitree_rl_mjlab's, or one as recent."
        )


def _group(table: dict[str, Any]) -> str:
    """The name of the first group of terms, if they are in groups."""
    return next(iter(groups_of(table)))


def _term_entries(table: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {key: group[name] or {} for key, group, name in places_of(table) if name not in SWITCHES}
