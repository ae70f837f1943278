"""What the motors were told, whichever way the log says it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wt_jax.data.logs import phases
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.grid import SLACK, StepGrid, gaps, make_grid, mean_between, overlaps
from wt_jax.data.logs.phases import Spans, spans_where
from wt_jax.data.logs.signals import (
    CHUNK,
    Quantity,
    Signal,
    Signals,
    UnreadableLog,
    changes,
    usual_interval,
)
from wt_jax.policy.controller import joint_settings
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, PolicySpec, UserError

NO_TARGET = 1e4  # Unitree's SDK sends 2.146e9 rad and 16,000 rad/s for "no target"
_MAX_CTRL_ERROR = 0.5  # rad, on average; a `ctrl` further from the joints is not their target
TORQUE_CONTROL = (
    "torque control cannot be imported, since the simulator drives each joint by a position "
    "target; record with kp above zero"
)


class LoggedCommands(NamedTuple):
    stamps: Array  # when commands were logged
    sent: Signal  # the changes of the targets
    target: Signal  # the same, with feed-forward terms folded in
    kp: Signal
    kd: Signal
    unusable: dict[str, Spans]  # by the reason
    gains_from: str
    notes: list[str]

    @property
    def assumes_gains(self) -> bool:
        return "config" in self.gains_from or "policy" in self.gains_from

    def beats(self) -> Array:
        """When the policy changed the targets. The first command only shows when logging began."""
        moments = self.target.time[1:]
        return moments[~np.any([spans.contain(moments) for spans in self.unusable.values()], 0)]

    def grid(self, start: float, end: float, dt: float) -> StepGrid:
        restarts = np.sort(np.concatenate([spans.ends for spans in self.unusable.values()]))
        return make_grid(start, end, self.beats(), restarts, dt)


class StepCommands(NamedTuple):
    command: Command  # over K steps
    unusable: dict[str, Array]  # [K] by the reason


def gather_commands(signals: Signals, name: str, names: ColumnNames) -> LoggedCommands:
    logged = signals["target"]
    new = changes(logged.values)
    target = logged if new.all() else logged.rows(new)
    kp, kp_from = _gain("kp", signals, name, names)
    kd, kd_from = _gain("kd", signals, name, names)
    if kp.values.min() < 0 or kd.values.min() < 0:
        raise UserError(f"{name} has a negative gain. Check which columns are kp and kd.")
    if max(target.values.max(), -target.values.min()) > NO_TARGET:
        stopped = Signal(target.time, np.abs(target.values) > NO_TARGET)
        time = np.union1d(kp.time, target.time[changes(stopped.values)])
        kp = Signal(time, np.where(stopped.held(time), 0, kp.held(time)))
        target = Signal(target.time, np.where(stopped.values, 0, target.values))
    dt = names.robot.control_dt
    unusable = {
        "two publishers": phases.clashes(target, dt),
        "torque control": Spans(np.zeros(0), np.zeros(0)),
        "motors off": spans_where(kp.time, ~kp.values.any(-1)),
        "stand-up": phases.stand_ups(target, kp, kd, dt, names.robot.layout.floating),
    }
    speed = _extra(signals, "dq_target")
    torque = _extra(signals, "feedforward")
    sent = target
    notes = []
    if speed or torque:
        target, unusable["torque control"] = _fold(target, kp, kd, speed, torque)
        notes.append(
            "feed-forward torques and target speeds were folded into the targets, "
            "which gives the same torque"
        )
    gains_from = " and ".join(dict.fromkeys((kp_from, kd_from)))
    return LoggedCommands(logged.time, sent, target, kp, kd, unusable, gains_from, notes)


def sample_commands(commands: LoggedCommands, grid: StepGrid, robot: Robot) -> StepCommands:
    dt = robot.control_dt

    def mean(signal: Signal, parts: int) -> Array:
        time = grid.snap(signal.time, dt)
        for spans in commands.unusable.values():
            _move_with_edges(time, signal.time, spans, grid, dt)
        return mean_between(Signal(np.maximum.accumulate(time), signal.values), grid.time, parts)

    target = mean(commands.target, robot.substeps)
    command = Command(target, mean(commands.kp, 1)[:, 0], mean(commands.kd, 1)[:, 0])
    period = usual_interval(commands.stamps)
    first = min(commands.stamps[0], grid.snap(commands.target.time[:2], dt)[0])
    stamps = np.append(first, commands.stamps)
    unusable = {"no command": gaps(grid.time, stamps, 2.25 * max(dt, period), 1.25 * period)}
    for reason, spans in commands.unusable.items():
        unusable[reason] = overlaps(grid.time, *(grid.nearest(edges, dt) for edges in spans))
    return StepCommands(command, unusable)


def sample_goal(signals: Signals, time: Array, spec: PolicySpec | None) -> Array:
    """[K, 3] the velocity command as each step starts; NaN until the first is given."""
    if "goal" not in signals:
        return np.full((len(time) - 1, 3), np.nan, np.float32)
    moments = time[:-1] + SLACK
    is_given = moments[:, None] >= signals["goal"].time[0]
    goal = np.where(is_given, signals["goal"].held(moments), np.nan)
    if spec and spec.command_ranges:
        return np.clip(goal, *np.array(spec.command_ranges, np.float32).T)
    return goal


def expected_gain(key: str, robot: Robot, spec: PolicySpec | None) -> Array:
    """The policy's `kp` or `kd`, and the config's where it gives none."""
    return np.array(getattr(joint_settings(robot, spec) if spec else robot, key))


def other_gains(command: Command, robot: Robot, spec: PolicySpec | None) -> Iterator[str]:
    for key in ("kp", "kd"):
        used = getattr(command, key)
        expected = expected_gain(key, robot, spec)
        if (differs := ~np.isclose(used, expected, rtol=0.01)).any():
            owner = "policy" if spec else "config"
            theirs = _span(expected[differs.any(0)])
            yield f"{key} is {_span(used[differs])} where the {owner} has {theirs}"


def _span(values: Array) -> str:
    low = values.min()
    high = values.max()
    return f"{low:.4g} to {high:.4g}" if high > low else f"{low:.4g}"


def _move_with_edges(moved: Array, time: Array, spans: Spans, grid: StepGrid, dt: float) -> None:
    """Keeps the changes of a dropped span within it, when its edges move onto the steps'."""
    if not len(spans.starts):
        return
    index: Array = np.searchsorted(spans.starts, time, "right") - 1
    inside = np.flatnonzero((index >= 0) & (time <= spans.ends[index]))
    starts = grid.nearest(spans.starts, dt)[index[inside]]
    ends = grid.nearest(spans.ends, dt)[index[inside]]
    is_last = time[inside] == spans.ends[index[inside]]
    moved[inside] = np.where(is_last, ends, np.clip(moved[inside], starts, ends))


def _driven(robot: Robot, spec: PolicySpec) -> list[int]:
    return [robot.layout.joints.index(joint) for joint in spec.joints]


def as_targets(signals: Signals, name: str, names: ColumnNames) -> list[str]:
    """Turns raw actions or MuJoCo's `ctrl` into targets, where there are none. Returns notes."""
    action = signals.pop("action", None)
    ctrl = signals.pop("ctrl", None)
    if "target" in signals:
        return []
    if action:
        signals["target"] = Signal(action.time, _from_actions(action.values, name, names))
        return ["targets were computed from raw actions, as offset + scale × action"]
    assert ctrl
    sample = ctrl.rows(slice(None, None, 1 + len(ctrl.time) // 5000))
    if np.abs(sample.values - signals["q"].held(sample.time)).mean() > _MAX_CTRL_ERROR:
        raise UnreadableLog(
            f"In {name}, ctrl is far from the joints' angles. If it holds torques, "
            f"{TORQUE_CONTROL}. If it holds actions, set columns.action in a mapping file."
        )
    signals["target"] = ctrl
    return ["ctrl was read as position targets"]


def _gain(key: Quantity, signals: Signals, name: str, names: ColumnNames) -> tuple[Signal, str]:
    """The gain's changes, and where it was found."""
    if key in signals:
        return signals[key].rows(changes(signals[key].values)), "the log"
    if (value := getattr(names.mapping, key)) is not None:
        origin = "the mapping"
    elif (value := _gain_in_name(key, name)) is not None:
        origin = "the file's name"
    else:
        value = expected_gain(key, names.robot, names.spec)
        origin = "the policy" if names.spec else "the config"
    values = np.full((1, len(names.robot.kp)), value, np.float32)
    return Signal(signals["q"].time[:1], values), origin


def _gain_in_name(key: str, name: str) -> float | None:
    match = re.search(rf"(?<![a-z]){key}[=_-]?(\d+)(?:([.,p_-])(\d+))?", Path(name).name.lower())
    if match and match[2] in ("_", "-"):
        raise UserError(
            f"In the name {name}, '{match[0]}' could mean {match[1]} or {match[1]}.{match[3]}. "
            f"Write it with a decimal point, or give {key} in a mapping file."
        )
    return float(f"{match[1]}.{match[3] or 0}") if match else None


def _from_actions(actions: Array, name: str, names: ColumnNames) -> Array:
    """Joints that the policy does not drive are taken to be held at their default."""
    robot = names.robot
    spec = names.spec
    mapping = names.mapping
    driven: Any = sorted(_driven(robot, spec)) if spec else slice(None)
    order = np.argsort(_driven(robot, spec)) if spec else None
    if spec and actions.shape[1] > len(driven):
        actions = actions[:, driven]

    def setting(key: str) -> Array:
        if getattr(mapping, key) is not None:
            return np.array(getattr(mapping, key), np.float32)[driven]
        if spec is None:
            raise UserError(
                f"{name} has raw actions. "
                f"Give the policy with --policy, or {key} in a mapping file."
            )
        return np.array(getattr(spec, key), np.float32)[order]

    wanted = setting("action_offset") + setting("action_scale") * actions
    if spec and spec.target_clip:
        wanted = np.clip(wanted, *np.array(spec.target_clip, np.float32)[order].T)
    target = np.tile(
        joint_settings(robot, spec).pose if spec else robot.default_pose, (len(actions), 1)
    )
    target[:, driven] = wanted
    return target


def _extra(signals: Signals, key: Quantity) -> Signal | None:
    """A target speed or a feed-forward torque, unless it is always zero."""
    if key not in signals:
        return None
    time, values = signals[key]
    values = np.where(np.abs(values) > NO_TARGET, 0, values)
    return Signal(time, values) if values.any() else None


def _fold(
    target: Signal, kp: Signal, kd: Signal, speed: Signal | None, torque: Signal | None
) -> tuple[Signal, Spans]:
    """kp (target - q) + kd (speed - dq) + torque is kp (target' - q) - kd dq, unless kp is zero."""
    given = [signal for signal in (target, kp, kd, speed, torque) if signal]
    every = np.unique(np.concatenate([signal.time[changes(signal.values)] for signal in given]))
    folded = []
    lost = []
    for time in np.split(every, range(CHUNK, len(every), CHUNK)):
        stiffness = kp.held(time)
        extra = np.zeros_like(stiffness)
        if speed:
            extra += kd.held(time) * speed.held(time)
        if torque:
            extra += torque.held(time)
        shift = np.divide(extra, stiffness, out=np.zeros_like(extra), where=stiffness > 1e-6)
        folded.append(target.held(time) + shift)
        lost.append(((stiffness <= 1e-6) & (extra != 0)).any(-1))
    return Signal(every, np.concatenate(folded)), spans_where(every, np.concatenate(lost))
