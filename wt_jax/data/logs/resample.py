"""From one recording's signals to its transitions."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wt_jax.data.logs import checks, limits
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.commands import (
    TORQUE_CONTROL,
    LoggedCommands,
    gather_commands,
    sample_commands,
    sample_goal,
)
from wt_jax.data.logs.cuts import cut_steps
from wt_jax.data.logs.grid import StepGrid
from wt_jax.data.logs.mapping import short
from wt_jax.data.logs.report import RecordingReport
from wt_jax.data.logs.sensor_runs import sensor_runs
from wt_jax.data.logs.signals import AUXILIARY, Signals, usual_interval
from wt_jax.data.logs.states import Sampler, joint_sampler, name_world_frames, sample_states
from wt_jax.data.sensors import SensorRun
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, PolicySpec, Transitions, UserError, take

_MAX_ANGLE = 4 * np.pi
_ADVICE_ON_CUTS = {
    "two publishers": (
        "two publishers sent commands at once, and the targets jump between theirs; "
        "stop the other one, such as the built-in sport mode, before recording"
    ),
    "torque control": TORQUE_CONTROL,
}


class Imported(NamedTuple):
    transitions: Transitions | None
    report: RecordingReport
    sensors: Sequence[SensorRun] = ()


def resample(signals: Signals, name: str, names: ColumnNames, fall_tilt: float) -> Imported:
    """Empties `signals`, whose memory the transitions need."""
    robot = names.robot
    if not signals:
        return Imported(None, RecordingReport(name, warnings=("the log is empty",)))
    _check_complete(signals, name, robot)
    auxiliary = tuple(key for key in AUXILIARY if key in signals)
    name_world_frames(signals, names)
    joints = joint_sampler(signals)
    if len(joints.fresh) < 3:
        warning = "the state has fewer than three different rows"
        return Imported(None, RecordingReport(name, warnings=(warning,)))
    _check_clock(joints, name, robot.control_dt)
    commands = gather_commands(signals, name, names)
    grid = commands.grid(joints.signal.time[0], joints.signal.time[-1], robot.control_dt)
    report = _report_rates(name, joints, commands, grid, auxiliary)
    if len(grid.time) < 3:
        warning = "the log is shorter than two control steps"
        return Imported(None, report.with_remarks(warnings=[warning]))

    states = sample_states(signals, joints, grid.time, robot, name)
    goal = sample_goal(signals, grid.time, names.spec)
    steps = sample_commands(commands, grid, robot)
    report = report.with_remarks([*commands.notes, *states.notes])
    del commands

    cuts = cut_steps(states, steps, robot, fall_tilt)
    doubts = checks.contradictions(states, steps.command, cuts.commanded, robot)
    advice = [_ADVICE_ON_CUTS[reason] for reason, _ in cuts.dropped if reason in _ADVICE_ON_CUTS]
    report = report.with_remarks(warnings=[*advice, *doubts])
    measured = np.isfinite(states.obs[cuts.kept])
    sensors, notes = sensor_runs(grid.time, cuts.kept, signals, joints, robot)
    report = report.with_remarks(notes)
    signals.clear()
    del joints
    transitions = _transitions(states.obs, measured, steps.command, goal, cuts.kept)
    report = dataclasses.replace(
        report, dropped=cuts.dropped, timeline=cuts.timeline, falls=cuts.falls
    )
    report = describe(report, transitions, robot, names.spec)
    return Imported(transitions if report.kept else None, report, sensors)


def describe(
    report: RecordingReport, kept: Transitions, robot: Robot, spec: PolicySpec | None
) -> RecordingReport:
    """`report` with what the transitions themselves show."""
    groups = robot.layout.groups
    unmeasured = tuple(name for name in groups if not kept.measured[:, groups[name]].all())
    report = dataclasses.replace(report, kept=len(kept.step), unmeasured=unmeasured)
    notes = checks.other_gains(kept.command, robot, spec)
    return report.with_remarks(notes, _cautions(report, robot))


def _cautions(report: RecordingReport, robot: Robot) -> Iterator[str]:
    if "gravity" in report.unmeasured:
        yield "there is no orientation; if the base was fixed, set sim.fixed_base = true"
    if report.gains_from and ("config" in report.gains_from or "policy" in report.gains_from):
        yield "the gains are assumed; if the robot had others, give kp and kd in a mapping file"
    if report.repeats and report.repeats > 0.4:
        yield f"most rows are repeats: the state is new at only {report.true_rate:.0f} Hz"
    if report.kept and report.command_rate and robot.layout.floating and not report.aligned:
        yield (
            f"the targets do not change at the control rate of {1 / robot.control_dt:.3g} Hz, so "
            "they were averaged over each substep; check that one policy sent them, at that rate"
        )


def _report_rates(
    name: str, joints: Sampler, commands: LoggedCommands, grid: StepGrid, auxiliary: tuple[str, ...]
) -> RecordingReport:
    beat = usual_interval(commands.beats())
    return RecordingReport(
        name,
        row_rate=1 / joints.signal.period,
        true_rate=1 / max(joints.period, joints.signal.period),
        repeats=1 - len(joints.fresh) / len(joints.signal.time),
        command_rate=1 / beat if beat else 0.0,
        aligned=grid.aligned,
        gains_from=commands.gains_from,
        auxiliary=auxiliary,
    )


def _check_complete(signals: Signals, name: str, robot: Robot) -> None:
    joint = short(robot.sdk_joints[0])
    advice = (
        "Name them in a mapping file; if they are in another file, "
        "call the two files like run_state.csv and run_cmd.csv."
    )
    if "q" not in signals:
        raise UserError(f"{name} has no joint angles (columns like {joint}_q). {advice}")
    if signals.keys().isdisjoint(("target", "action", "ctrl")):
        if "feedforward" in signals:
            raise UserError(f"{name} has torques and no position targets: {TORQUE_CONTROL}.")
        raise UserError(
            f"{name} has no commands (columns like {joint}_q_des or {joint}_action). {advice}"
        )
    for key in ("q", "target"):
        if key not in signals:
            continue
        sample = np.abs(signals[key].values[:: 1 + len(signals[key].time) // 1000])
        if ((sample > _MAX_ANGLE) & (sample < 1e4)).mean() > 0.1:
            raise UserError(
                f"In {name}, {key} is too large for radians. "
                f'In a mapping file, set units.{key} = "deg".'
            )


def _check_clock(joints: Sampler, name: str, dt: float) -> None:
    period = joints.signal.period
    if not 1e-5 <= period <= 1.5 * dt:
        raise UserError(
            f"In {name} rows are {period:.3g} s apart, and a control step is {dt} s. If time is "
            'not in seconds, say so in a mapping file, as in units.time = "ms"; otherwise record '
            "at a higher rate."
        )
    if joints.period > 1.5 * dt:
        raise UserError(
            f"In {name} the state is new at only {1 / joints.period:.3g} Hz; the other rows "
            f"repeat it. Record it at the control rate, {1 / dt:.3g} Hz, or faster."
        )
    hours = np.ptp(joints.signal.time) / 3600
    if hours > limits.MAX_HOURS:
        raise UserError(
            f"{name} spans {hours:.1f} hours, more than the limit of {limits.MAX_HOURS}. "
            "Split it into shorter recordings, or remove the rows before its clock was set."
        )


def _transitions(
    obs: Array, measured: Array, command: Command, goal: Array, kept: Array
) -> Transitions:
    return Transitions(
        obs=obs[kept],
        next_obs=obs[kept + 1],
        command=take(command, kept),
        previous=command.target[kept - 1],
        goal=goal[kept],
        recording=np.zeros(len(kept), np.int32),
        step=kept.astype(np.int32),
        measured=measured,
    )
