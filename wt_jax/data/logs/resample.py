"""From one recording's signals to its transitions."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wt_jax.data.logs import angles, limits
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.commands import TORQUE_CONTROL, as_targets, other_gains
from wt_jax.data.logs.mapping import short
from wt_jax.data.logs.recording import Recording
from wt_jax.data.logs.report import RecordingReport
from wt_jax.data.logs.sensor_runs import sensor_runs
from wt_jax.data.logs.signals import AUXILIARY, Signals, usual_interval
from wt_jax.data.logs.states import SampledStates, Sampler, joint_sampler, standardise
from wt_jax.data.sensors import SensorRun
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, Command, PolicySpec, Transitions, UserError, take

_SLOWEST_ARM = 24  # Hz. A servo is slow enough for its angles to be interpolated from that rate.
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


def prepare(
    signals: Signals, name: str, names: ColumnNames, fall_tilt: float, actor: Actor | None
) -> Recording | str:
    """The recording, or why there is none."""
    if not signals:
        return "the log is empty"
    _check_complete(signals, name, names.robot)
    signals = dict(signals)
    angles.rescale(signals, names.mapping)
    angles.check_radians(signals, name, names.robot)
    joints = joint_sampler(signals, names.robot)
    if len(joints.fresh) < 3:
        return "the state has fewer than three different rows"
    _check_clock(joints, name, names.robot)
    if actor and actor.spec.clip:
        signals.pop("goal", None)  # it does not read the joystick
    notes = as_targets(signals, name, names)
    notes += angles.unwrap(signals, names.robot)
    standardise(signals, names, name)
    return Recording(signals, name, names, fall_tilt, actor, tuple(notes))


def resample(recording: Recording) -> Imported:
    """Empties the recording's signals, whose memory the transitions need."""
    robot = recording.names.robot
    report = _report_rates(recording)
    time = recording.grid.time
    if len(time) < 3:
        warning = "the log is shorter than two control steps"
        return Imported(None, report.with_remarks(warnings=[warning]))

    cuts = recording.cuts
    states = recording.states
    goal = recording.goal
    recording.signals.clear()
    sensors, lacking = sensor_runs(time, cuts.kept, recording.samplers, robot)
    recording.samplers.clear()
    transitions = _transitions(states, recording.steps.command, goal, cuts.kept)

    notes = [*recording.notes, *recording.commands.notes, *states.notes, *lacking]
    warnings = [_ADVICE_ON_CUTS[reason] for reason, _ in cuts.dropped if reason in _ADVICE_ON_CUTS]
    warnings += [repair.mistake for repair in recording.repairs if repair.discards]
    if recording.commands.assumes_gains:
        warnings.append(
            "the gains are assumed; if the robot had others, give kp and kd in a mapping file"
        )
    mended = tuple(repair.mistake for repair in recording.repairs if not repair.discards)
    report = dataclasses.replace(
        report, dropped=cuts.dropped, timeline=cuts.timeline, falls=cuts.falls, mended=mended
    )
    report = describe(
        report.with_remarks(notes, warnings), transitions, robot, recording.names.spec
    )
    return Imported(transitions if report.kept else None, report, sensors)


def describe(
    report: RecordingReport, kept: Transitions, robot: Robot, spec: PolicySpec | None
) -> RecordingReport:
    """`report` with what the transitions themselves show."""
    groups = robot.layout.groups
    unmeasured = tuple(name for name in groups if not kept.measured[:, groups[name]].all())
    report = dataclasses.replace(report, kept=len(kept.step), unmeasured=unmeasured)
    notes = other_gains(kept.command, robot, spec)
    return report.with_remarks(notes, _cautions(report, robot))


def _cautions(report: RecordingReport, robot: Robot) -> Iterator[str]:
    if "gravity" in report.unmeasured:
        yield "there is no orientation; if the base was fixed, set sim.fixed_base = true"
    if report.repeats and report.repeats > 0.4:
        yield f"most rows are repeats: the state is new at only {report.true_rate:.0f} Hz"
    if report.kept and report.command_rate and robot.layout.floating and not report.aligned:
        yield (
            f"the targets do not change at the control rate of {1 / robot.control_dt:.3g} Hz, so "
            "they were averaged over each substep; check that one policy sent them, at that rate"
        )


def _report_rates(recording: Recording) -> RecordingReport:
    joints = recording.samplers["q"]
    commands = recording.commands
    beat = usual_interval(commands.beats())
    return RecordingReport(
        recording.name,
        row_rate=1 / joints.signal.period,
        true_rate=1 / max(joints.period, joints.signal.period),
        repeats=1 - len(joints.fresh) / len(joints.signal.time),
        command_rate=1 / beat if beat else 0.0,
        aligned=recording.grid.aligned,
        gains_from=commands.gains_from,
        auxiliary=tuple(key for key in AUXILIARY if key in recording.signals),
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


def _check_clock(joints: Sampler, name: str, robot: Robot) -> None:
    dt = robot.control_dt
    longest = 1.5 * dt if robot.layout.floating else max(1.5 * dt, 1 / _SLOWEST_ARM)
    period = joints.signal.period
    if not 1e-5 <= period <= longest:
        raise UserError(
            f"In {name} rows are {period:.3g} s apart, and a control step is {dt} s. If time is "
            'not in seconds, say so in a mapping file, as in units.time = "ms"; otherwise record '
            "at a higher rate."
        )
    if joints.period > longest:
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


def _transitions(states: SampledStates, command: Command, goal: Array, kept: Array) -> Transitions:
    obs = states.obs
    return Transitions(
        obs=obs[kept],
        next_obs=obs[kept + 1],
        command=take(command, kept),
        previous=command.target[kept - 1],
        goal=goal[kept],
        recording=np.zeros(len(kept), np.int32),
        step=kept.astype(np.int32),
        measured=np.isfinite(obs[kept]) & ~states.estimated,
    )
