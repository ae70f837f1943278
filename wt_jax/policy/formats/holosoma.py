"""What holosoma's exporter writes into an ONNX file. Each value is JSON."""

import json
from typing import Any

MARK = "dof_names"
# Its controller holds both feet's phases at half a cycle under a command below 0.01.
PHASE = {"leg_offsets": [0.0, 0.5], "zero_below": 0.01, "rest_phase": 0.5}
# Of its G1's walking task, for a file that was exported without its config.
USUAL_SCALES = {
    "actions": 1.0,
    "base_ang_vel": 0.25,
    "command_ang_vel": 1.0,
    "command_lin_vel": 1.0,
    "cos_phase": 1.0,
    "dof_pos": 1.0,
    "dof_vel": 0.05,
    "projected_gravity": 1.0,
    "sin_phase": 1.0,
}
USUAL_PERIOD = 1.0  # s


def read_metadata(entries: dict[str, str]) -> dict[str, Any]:
    """As much of a sidecar's table as the metadata give."""
    keys = {"joints": MARK, "stiffness": "kp", "damping": "kd", "action_scale": "action_scale"}
    table = {
        ours: json.loads(entries[theirs]) for ours, theirs in keys.items() if theirs in entries
    }
    if ranges := json.loads(entries.get("command_ranges", "null")):
        table["command_ranges"] = {
            "lin_vel_x": ranges["lin_vel_x"],
            "lin_vel_y": ranges["lin_vel_y"],
            "ang_vel_z": ranges["ang_vel_yaw"],
        }
    if "experiment_config" not in entries:
        return table
    return _from_config(json.loads(entries["experiment_config"]), table) | table


def guesses() -> dict[str, Any]:
    """For a sidecar's template."""
    terms = {name: {"scale": scale} for name, scale in USUAL_SCALES.items()}
    return {"action_scale": 0.25, "observations": _observations(terms, 1, USUAL_PERIOD)}


def _from_config(config: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    robot = config["robot"]
    sim = config["simulator"]["config"]["sim"]
    group = config["observation"]["groups"]["actor_obs"]
    gait = config["command"]["setup_terms"].get("locomotion_gait", {})
    period = gait.get("params", {}).get("gait_period")
    scale = robot["control"]["action_scale"]
    if robot["control"].get("action_scales_by_effort_limit_over_p_gain"):
        motors = zip(robot["dof_effort_limit_list"], known["stiffness"], strict=True)
        scale = [scale * effort / kp if kp else 0.0 for effort, kp in motors]
    pose = robot["init_state"]["default_joint_angles"]
    return {
        "default_joint_pos": [pose[name] for name in known["joints"]],
        "action_scale": scale,
        "step_dt": sim["control_decimation"] / sim["fps"],
        "observations": _observations(group["terms"], group["history_length"], period),
    }


def _observations(terms: dict[str, Any], history: int, period: float | None) -> dict[str, Any]:
    """The input holds the terms sorted by name."""
    entries = {}
    for name in sorted(terms):
        entry = {key: terms[name][key] for key in ("scale", "clip") if terms[name].get(key)}
        entries[name] = entry | {"scale": terms[name].get("scale", 1.0), "history_length": history}
        if name.endswith("_phase"):
            entries[name]["params"] = {"period": period} | PHASE
    return entries
