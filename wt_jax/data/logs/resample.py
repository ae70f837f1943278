"""From one recording's signals to its transitions."""

import dataclasses

import numpy as np

from wt_jax.data.logs import checks
from wt_jax.data.logs.commands import Steps, gather_commands, sample_commands, sample_goal
from wt_jax.data.logs.grid import make_grid
from wt_jax.data.logs.mapping import Mapping
from wt_jax.data.logs.report import RecordingReport
from wt_jax.data.logs.signals import Signals
from wt_jax.data.logs.states import Sampler, States, joint_sampler, sample_states
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, PolicySpec, Transitions, UserError, take

MAX_HOURS = 3  # from the first state of a recording to its last
_MAX_ANGLE = 4 * np.pi

Imported = tuple[Transitions | None, RecordingReport]


def resample(
    signals: Signals,
    name: str,
    robot: Robot,
    spec: PolicySpec | None,
    mapping: Mapping,
    fall_tilt: float,
) -> Imported:
    """Empties `signals`, whose memory the transitions need."""
    if not signals:
        return None, RecordingReport(name, warnings=("the log is empty",))
    _check_complete(signals, name, robot)
    joints, dt = joint_sampler(signals), robot.control_dt
    start, end = joints.signal.time[[0, -1]]
    if len(joints.fresh) < 3:
        return None, RecordingReport(
            name, warnings=("the state has fewer than three different rows",)
        )
    _check_clock(joints, name, dt)
    commands = gather_commands(signals, name, robot, spec, mapping)
    # The first command's time is when logging began, not when a target changed.
    grid = make_grid(start, end, commands.target.time[1:], dt)
    report = RecordingReport(
        name,
        row_rate=1 / joints.signal.period,
        true_rate=1 / joints.period,
        repeats=1 - len(joints.fresh) / len(joints.signal.time),
        command_rate=1 / commands.target.period if commands.target.period else 0.0,
        aligned=grid.aligned,
        gains_from=commands.gains_from,
    )
    if len(grid.time) < 3:
        return None, dataclasses.replace(
            report, warnings=("the log is shorter than two control steps",)
        )
    states, goal = (
        sample_states(signals, joints, grid.time, robot, mapping, name),
        sample_goal(signals, grid.time, spec),
    )
    signals.clear()
    del joints
    steps, notes = sample_commands(commands, grid, robot), (*commands.notes, *states.notes)
    del commands
    faults = _faults(states, steps, robot, fall_tilt)
    reason = np.argmax([*faults.values(), np.ones(len(goal), bool)], 0)
    counts = np.bincount(reason, minlength=len(faults) + 1).tolist()
    transitions = _transitions(states, steps, goal, np.flatnonzero(reason == len(faults)))
    doubts = checks.contradictions(
        states, steps.command, ~(faults["gap"] | steps.missing | steps.off), robot
    )
    report = dataclasses.replace(
        describe(report, transitions, robot, spec),
        dropped=tuple(
            (fault, count) for fault, count in zip(faults, counts, strict=False) if count
        ),
    )
    report = dataclasses.replace(
        report, notes=(*notes, *report.notes), warnings=(*doubts, *report.warnings)
    )
    return transitions if report.kept else None, report


def describe(
    report: RecordingReport, kept: Transitions, robot: Robot, spec: PolicySpec | None
) -> RecordingReport:
    """`report` with what the transitions themselves show."""
    unmeasured = [
        name for name, group in robot.layout.groups.items() if not kept.measured[:, group].all()
    ]
    warnings = []
    if "gravity" in unmeasured:
        warnings.append(
            "there is no orientation; if the base was fixed, use a config with sim.fixed_base = true"
        )
    if report.gains_from and ("config" in report.gains_from or "policy" in report.gains_from):
        warnings.append(
            "the gains are assumed; if the robot ran with others, give kp and kd in a mapping file"
        )
    if report.repeats and report.repeats > 0.4:
        warnings.append(
            f"most rows are repeats: the state is new at only {report.true_rate:.0f} Hz"
        )
    notes = tuple(checks.other_gains(kept.command, robot, spec))
    return dataclasses.replace(
        report,
        kept=len(kept.step),
        unmeasured=tuple(unmeasured),
        notes=notes,
        warnings=tuple(warnings),
    )


def _check_complete(signals: Signals, name: str, robot: Robot) -> None:
    joint = robot.sdk_joints[0].removesuffix("_joint")
    needs = (
        ("q" in signals, f"joint angles (columns like {joint}_q)"),
        (
            "target" in signals or "action" in signals,
            f"commands (columns like {joint}_q_des or {joint}_action)",
        ),
    )
    for present, what in needs:
        if not present:
            raise UserError(
                f"{name} has no {what}. Name them in a mapping file; "
                "if they are in another file, call the two files like run_state.csv and run_cmd.csv."
            )
    for key in ("q", "target"):
        sample = (
            np.abs(signals[key].values[:: 1 + len(signals[key].time) // 1000])
            if key in signals
            else np.zeros(1)
        )
        if ((sample > _MAX_ANGLE) & (sample < 1e4)).mean() > 0.1:
            raise UserError(
                f'In {name}, {key} is too large for radians. In a mapping file, set units.{key} = "deg".'
            )


def _check_clock(joints: Sampler, name: str, dt: float) -> None:
    if joints.signal.period > 1.5 * dt or joints.signal.period < 1e-5:
        raise UserError(
            f"In {name} rows are {joints.signal.period:.3g} s apart, and a control step is {dt} s. If time is not "
            'in seconds, say so in a mapping file, as in units.time = "ms"; otherwise record at a higher rate.'
        )
    if joints.period > 1.5 * dt:
        raise UserError(
            f"In {name} the state is new at only {1 / joints.period:.3g} Hz; the other rows repeat it. "
            f"Record it at the control rate, {1 / dt:.3g} Hz, or faster."
        )
    if (hours := np.ptp(joints.signal.time) / 3600) > MAX_HOURS:
        raise UserError(
            f"{name} spans {hours:.1f} hours, more than the limit of {MAX_HOURS}. "
            "Split it into shorter recordings, or remove the rows before its clock was set."
        )


def _faults(states: States, steps: Steps, robot: Robot, fall_tilt: float) -> dict[str, Array]:
    """Why steps are dropped. The first reason that applies is counted."""
    groups = robot.layout.groups
    off = steps.off | checks.limp(
        states.obs[:, groups["q"]], steps.command.target[:, 0], robot.control_dt
    )
    fallen = np.zeros(len(states.obs), bool)
    if robot.layout.floating:
        fallen = -states.obs[:, groups["gravity"]][:, 2] < np.cos(np.radians(fall_tilt))
    return {
        "gap": states.missing,
        "no command": steps.missing,
        "motors off": off,
        "fall": fallen[:-1] | fallen[1:],
        "no previous command": np.append(True, (steps.missing | off)[:-1]),
    }


def _transitions(states: States, steps: Steps, goal: Array, kept: Array) -> Transitions:
    obs = states.obs[kept]
    return Transitions(
        obs=obs,
        next_obs=states.obs[kept + 1],
        command=take(steps.command, kept),
        previous=steps.command.target[kept - 1],
        goal=goal[kept],
        recording=np.zeros(len(kept), np.int32),
        step=kept.astype(np.int32),
        measured=np.isfinite(obs),
    )
