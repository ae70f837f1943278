"""A motion tracker's clip: a CSV file, an NPZ file, or tables inside the network's own file."""

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wt_jax.policy.formats.clip_checks import check_clip
from wt_jax.policy.formats.description import ADVICE
from wt_jax.policy.formats.plain_yaml import load_table
from wt_jax.policy.graph.build import MISFITS
from wt_jax.policy.graph.limits import MAX_FILE_BYTES, check_limit
from wt_jax.policy.network import brief
from wt_jax.sim.kinematics import chain_to_base
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Clip, PolicySpec, UserError, f32

TABLES = ("body_pos_w", "body_quat_w", "joint_pos", "joint_vel")  # the base is the first body
SUFFIXES = (".csv", ".npz")
TORSO = "torso_link"
USUAL_RATE = 60.0  # of unitree_rl_lab's CSV files
RATES = (1.0, 1000.0)
CONTROLLER_CONFIG = "config.yaml"


def read_clip(
    folder: Path, inside: Mapping[str, Array], spec: PolicySpec, robot: Robot, fps: float | None
) -> Clip:
    """The one in `folder`, or else the tables `inside` the network. `fps` is the description's."""
    settings = _controller_settings(folder)
    path = _find(folder, settings, is_needed=not inside)
    origin = str(path) if path else "the clip inside the network"
    try:
        clip = _from_file(path, spec, robot) if path else _from_tables(inside, spec, robot)
        given = {
            f"the controller's {CONTROLLER_CONFIG}": settings.get(clip["file_name"]),
            "its description": fps,
        }
        for words, rate in given.items():
            clip |= {"rate": float(rate), "rate_from": words} if rate else {}
        if not RATES[0] <= clip["rate"] <= RATES[1]:
            raise ValueError(f"its rate cannot be {clip['rate']:g} frames a second")
        found = Clip(waist=_waist(spec, robot), **clip)
        check_clip(found, robot)
    except (*MISFITS, OSError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot use {origin}: {brief(error)}. See docs/tracking.md.") from error
    return found


def write_clip(folder: Path, clip: Clip | None) -> None:
    if clip and clip.file_name:
        (folder / clip.file_name).write_bytes(clip.original)


def _find(folder: Path, settings: dict[str, Any], is_needed: bool) -> Path | None:
    files = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
    files = [path for path in files if path.name in settings] or files
    if len(files) > 1:
        names = ", ".join(path.name for path in files)
        raise UserError(f"{folder} holds several clips: {names}. Keep only the policy's own there.")
    if is_needed and not files:
        raise UserError(
            f"The policy tracks a clip, and {folder} holds none. Copy its CSV or NPZ file there: "
            f"the controller's {CONTROLLER_CONFIG} names it under motion_file. {ADVICE}"
        )
    return files[0] if files else None


def _controller_settings(folder: Path) -> dict[str, Any]:
    """The `fps` of each clip's file, if the bundle lies under the controller's own folder."""
    for parent in folder.resolve().parents:
        if parent.name == "config" and (parent / CONTROLLER_CONFIG).is_file():
            machine = load_table(parent / CONTROLLER_CONFIG).get("FSM")
            states = machine.values() if isinstance(machine, dict) else ()
            return {
                Path(str(state["motion_file"])).name: state.get("fps")
                for state in states
                if isinstance(state, dict) and "motion_file" in state
            }
    return {}


def _from_file(path: Path, spec: PolicySpec, robot: Robot) -> dict[str, Any]:
    check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
    content = path.read_bytes()
    file = {"file_name": path.name, "original": content}
    if path.suffix.lower() == ".csv":
        return _from_csv(content, path.name, robot) | file
    with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
        assert archive.zip
        check_limit(sum(one.file_size for one in archive.zip.filelist), MAX_FILE_BYTES, "bytes")
        clip = _from_tables(archive, spec, robot) | file
        if "fps" in archive:
            clip |= {"rate": float(archive["fps"].item()), "rate_from": "its own file"}
    return clip


def _from_csv(content: bytes, name: str, robot: Robot) -> dict[str, Any]:
    """The position, the quaternion as x y z w, and the angles in the SDK's order."""
    lines = content.decode("utf-8-sig").strip().splitlines()
    widths = [line.count(",") + 1 for line in lines]
    if widths and widths[-1] < widths[0]:
        raise ValueError(f"it is cut short, in line {len(lines)}")
    if not widths or widths[0] != 7 + len(robot.sdk_joints):
        raise ValueError(
            f"it has {widths[0] if widths else 0} columns, and a clip of this robot has "
            f"{7 + len(robot.sdk_joints)}. Check that it is for this robot"
        )
    table = np.loadtxt(lines, np.float32, delimiter=",", ndmin=2)
    table[:, 3:7] = np.roll(table[:, 3:7], 1, -1)
    named = re.search(r"(\d+) ?(hz|fps)", name.lower())
    return {
        "joints": robot.sdk_joints,
        "frames": table.tobytes(),
        "rate": float(named[1]) if named else USUAL_RATE,
        "rate_from": "",
    }


def _from_tables(tables: Any, spec: PolicySpec, robot: Robot) -> dict[str, Any]:
    """Their joints are in the policy's order, and they have a frame for each control step."""
    if missing := [name for name in TABLES if name not in tables]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    position, quat, q, dq = (f32(tables[name]) for name in TABLES)
    if len({len(table) for table in (position, quat, q, dq)}) > 1:
        raise ValueError("it is cut short: its tables differ in length")
    if not q.shape[1] == dq.shape[1] == len(spec.joints) == len(robot.sdk_joints):
        raise ValueError(
            f"it has {q.shape[1]} joints, the policy {len(spec.joints)} and this robot "
            f"{len(robot.sdk_joints)}. Check that it is for this robot"
        )
    return {
        "joints": spec.joints,
        "frames": np.hstack(
            [position[:, 0].reshape(-1, 3), quat[:, 0].reshape(-1, 4), q, dq]
        ).tobytes(),
        "has_speeds": True,
        "file_name": "",
        "rate": 1 / spec.control_dt,
        "rate_from": "the policy's own rate",
    }


def _waist(spec: PolicySpec, robot: Robot) -> tuple[tuple[str, tuple[float, ...]], ...]:
    """A robot without a torso of its own has none."""
    model = robot.model
    bodies = [model.body(index).name for index in range(model.nbody)]
    usual = TORSO if TORSO in bodies else bodies[model.jnt_bodyid[0]]
    anchor = dict(spec.packaging.metadata).get("anchor_body_name", usual)
    if anchor not in bodies:
        raise ValueError(f"this robot has no body '{anchor}', which the policy tracks")
    links = chain_to_base(model, robot.layout.joints, bodies.index(anchor))[::-1]
    if not all(np.isclose(abs(link.quat[0]), 1) for link in links):
        raise ValueError(f"the frames from the base to '{anchor}' must be parallel at rest")
    hinges = [link for link in links if link.axis.any()]
    return tuple((robot.layout.joints[link.joint], tuple(link.axis.tolist())) for link in hinges)
