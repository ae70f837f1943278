"""What the motors were told, whichever way the log says it."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wt_jax.data.logs.grid import SLACK, Grid, gaps, mean_between, overlaps
from wt_jax.data.logs.mapping import Mapping, in_model_order
from wt_jax.data.logs.signals import CHUNK, Quantity, Signal, Signals, changes, usual_interval
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, PolicySpec, UserError

_STOP = 1e4  # Unitree's SDK sends 2.146e9 rad and 16,000 rad/s for "no target"


class Commands(NamedTuple):
    stamps: Array  # when commands were logged
    target: Signal  # only the changes
    kp: Signal
    kd: Signal
    gains_from: str
    notes: list[str]


class Steps(NamedTuple):
    command: Command  # over K steps
    missing: Array  # [K]
    off: Array  # [K]


def gather_commands(
    signals: Signals, name: str, robot: Robot, spec: PolicySpec | None, mapping: Mapping
) -> Commands:
    notes = []
    logged = signals["target"] if "target" in signals else signals["action"]
    new = changes(logged.values)
    target = logged if new.all() else logged.rows(new)
    if "target" not in signals:
        target = Signal(target.time, _from_actions(target.values, name, robot, spec, mapping))
        notes.append("targets were computed from raw actions, as offset + scale × action")
    (kp, kp_from), (kd, kd_from) = (
        _gain(key, signals, name, robot, spec, mapping) for key in ("kp", "kd")
    )
    if kp.values.min() < 0 or kd.values.min() < 0:
        raise UserError(f"{name} has a negative gain. Check which columns are kp and kd.")
    if max(target.values.max(), -target.values.min()) > _STOP:
        stopped = np.abs(target.values) > _STOP
        time = np.union1d(kp.time, target.time[changes(stopped)])
        kp = Signal(time, np.where(Signal(target.time, stopped).held(time), 0, kp.held(time)))
        target = Signal(target.time, np.where(stopped, 0, target.values))
    extras = {
        key: _unstopped(signals[key]) for key in ("dq_target", "feedforward") if key in signals
    }
    if any(signal.values.any() for signal in extras.values()):
        target = _fold(target, kp, kd, extras.get("dq_target"), extras.get("feedforward"))
        notes.append(
            "feed-forward torques and target speeds were folded into the targets, which gives the same torque"
        )
    return Commands(
        logged.time, target, kp, kd, " and ".join(dict.fromkeys((kp_from, kd_from))), notes
    )


def sample_commands(commands: Commands, grid: Grid, robot: Robot) -> Steps:
    dt, time = robot.control_dt, grid.time
    target, kp, kd = (
        Signal(grid.snap(s.time, dt), s.values) for s in (commands.target, commands.kp, commands.kd)
    )
    gains = (mean_between(gain, time, 1)[:, 0] for gain in (kp, kd))
    period = usual_interval(commands.stamps)
    stamps = np.append(min(commands.stamps[0], target.time[0]), commands.stamps)
    limp = ~kp.values.any(-1)
    return Steps(
        Command(mean_between(target, time, robot.substeps), *gains),
        missing=gaps(time, stamps, 2.25 * max(dt, period), hold=1.25 * period),
        off=overlaps(time, kp.time[limp], np.append(kp.time[1:], np.inf)[limp]),
    )


def sample_goal(signals: Signals, time: Array, spec: PolicySpec | None) -> Array:
    """[K, 3] the velocity command as each step starts; NaN until the first is given."""
    if "goal" not in signals:
        return np.full((len(time) - 1, 3), np.nan, np.float32)
    moments = time[:-1] + SLACK
    goal = np.where(
        moments[:, None] >= signals["goal"].time[0], signals["goal"].held(moments), np.nan
    )
    return (
        np.clip(goal, *np.array(spec.command_ranges, np.float32).T)
        if spec and spec.command_ranges
        else goal
    )


def expected_gain(key: str, robot: Robot, spec: PolicySpec | None) -> Array:
    return in_model_order(getattr(spec, key), spec.joints, robot) if spec else getattr(robot, key)


def _gain(
    key: Quantity,
    signals: Signals,
    name: str,
    robot: Robot,
    spec: PolicySpec | None,
    mapping: Mapping,
) -> tuple[Signal, str]:
    if key in signals:
        return signals[key].rows(changes(signals[key].values)), "the log"
    if getattr(mapping, key) is not None:
        value, origin = getattr(mapping, key), "the mapping"
    elif (value := _gain_in_name(key, name)) is not None:
        origin = "the file's name"
    else:
        value, origin = expected_gain(key, robot, spec), "the policy" if spec else "the config"
    return Signal(signals["q"].time[:1], np.full((1, len(robot.kp)), value, np.float32)), origin


def _gain_in_name(key: str, name: str) -> float | None:
    match = re.search(rf"(?<![a-z]){key}[=_-]?(\d+)(?:([.,p_-])(\d+))?", Path(name).name.lower())
    if match and match[2] in ("_", "-"):
        raise UserError(
            f"In the name {name}, '{match[0]}' could mean {match[1]} or {match[1]}.{match[3]}. "
            f"Write it with a decimal point, or give {key} in a mapping file."
        )
    return float(f"{match[1]}.{match[3] or 0}") if match else None


def _from_actions(
    actions: Array, name: str, robot: Robot, spec: PolicySpec | None, mapping: Mapping
) -> Array:
    def setting(key: str) -> Array:
        if getattr(mapping, key) is not None:
            return np.float32(getattr(mapping, key))
        if spec is None:
            raise UserError(
                f"{name} has raw actions. Give the policy with --policy, or {key} in a mapping file."
            )
        return in_model_order(np.float32(getattr(spec, key)), spec.joints, robot)

    target = setting("action_offset") + setting("action_scale") * actions
    if spec and spec.target_clip:
        return np.clip(
            target, *in_model_order(np.array(spec.target_clip, np.float32), spec.joints, robot).T
        )
    return target


def _unstopped(signal: Signal) -> Signal:
    return Signal(signal.time, np.where(np.abs(signal.values) > _STOP, 0, signal.values))


def _fold(
    target: Signal, kp: Signal, kd: Signal, speed: Signal | None, torque: Signal | None
) -> Signal:
    """kp (target - q) + kd (speed - dq) + torque is kp (target' - q) - kd dq."""
    every = np.unique(
        np.concatenate([s.time[changes(s.values)] for s in (target, kp, kd, speed, torque) if s])
    )
    parts = []
    for time in np.split(every, range(CHUNK, len(every), CHUNK)):
        extra = (kd.held(time) * speed.held(time) if speed else 0) + (
            torque.held(time) if torque else 0
        )
        stiffness = kp.held(time)
        parts.append(
            target.held(time)
            + np.divide(extra, stiffness, out=np.zeros_like(stiffness), where=stiffness > 0)
        )
    return Signal(every, np.concatenate(parts))
