"""The trials that score a bundle, and the comparison of two bundles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stand_in.body import Conditions
from stand_in.controller import OnboardController
from stand_in.errors import StandInError
from stand_in.robot import StandIn
from stand_in.tracking import CLIP_TRIALS, ERRORS, score_clip
from stand_in.walks import StepMeasures, Walk, WalkPlan, walk

Line = dict[str, Any]

NOMINAL = np.array(
    [
        (0.5, 0, 0),
        (1, 0, 0),
        (0.8, 0, 0.5),
        (-0.4, 0, 0),
        (0, 0.3, 0),
        (0.3, -0.2, -0.7),
        (0, 0, 0.8),
    ]
)
SLOW = np.array(
    [
        (0.25, 0, 0),
        (-0.25, 0, 0),
        (-0.4, 0, 0),
        (0, 0.3, 0),
        (0, -0.3, 0),
        (0, 0, 0.4),
        (0, 0, -0.4),
    ]
)
PUSHES = (60, 120, 180, 240, 300)  # N


def _nominal_plans(robot: StandIn) -> list[WalkPlan]:
    return [WalkPlan(command[None]) for command in NOMINAL]


def _slow_plans(robot: StandIn) -> list[WalkPlan]:
    return [WalkPlan(command[None]) for command in SLOW]


def _joystick_plans(robot: StandIn) -> list[WalkPlan]:
    """The bundle's whole range, with sudden changes."""
    least, greatest = robot.controller.joystick
    return [WalkPlan(commands, 9.0) for commands in robot.rng.uniform(least, greatest, (10, 3, 3))]


def _push_plans(robot: StandIn) -> list[WalkPlan]:
    return [
        WalkPlan(np.array([(vx, 0, 0)]), 2.8, side * size)
        for size in PUSHES
        for vx in (0, 0.5)
        for side in (1, -1)
    ]


def _mean(name: str, steps: list[StepMeasures], power: float = 1.0) -> float:
    values = [getattr(step, name) for step in steps]
    return round(float(np.mean(values or np.nan) ** power), 3)


def _mean_velocity(run: Walk) -> np.ndarray:
    """Zero where the robot fell before anything was measured."""
    return np.mean([step.velocity for step in run.steps] or [np.zeros(3)], 0)


def _nominal_details(robot: StandIn, runs: list[Walk]) -> Line:
    """The gait, then how the robot stands under no command, then each command's velocity."""
    steps = [step for run in runs for step in run.steps]
    gait = ("height", "tilt_deg", "power_w", "calf_nm", "duty", "touchdown_hz")
    standing = ("spin", "height", "touchdown_hz", "power_w")
    fell, still = walk(robot, 0, WalkPlan(np.zeros((1, 3)), 6.0))
    drift = None if fell else round(float(np.linalg.norm(still[-1].xy - still[0].xy)), 3)
    return {
        **{name: _mean(name, steps) for name in gait},
        "target_step_rms": _mean("squared_target_step", steps, 0.5),
        "still_fell": fell,
        "still_drift_m": drift,
        **{f"still_{name}": _mean(name, still) for name in standing},
        "commands": NOMINAL.tolist(),
        "mean_velocity": [_mean_velocity(run).round(3).tolist() for run in runs],
    }


def _slow_details(robot: StandIn, runs: list[Walk]) -> Line:
    """The share of each command that is carried out."""
    shares = [
        _mean_velocity(run) @ command / (command @ command)
        for command, run in zip(SLOW, runs, strict=True)
    ]
    return {"followed": [round(float(share), 2) for share in shares]}


def _push_details(robot: StandIn, runs: list[Walk]) -> Line:
    falls = np.reshape([run.fell for run in runs], (len(PUSHES), -1)).sum(1)
    return {"falls_of_4_by_newtons": dict(zip(PUSHES, falls.tolist(), strict=True))}


class TrialKind(NamedTuple):
    conditions: Conditions = Conditions()
    plans: Callable[[StandIn], list[WalkPlan]] = _nominal_plans
    details: Callable[[StandIn, list[Walk]], Line] | None = None


TRIALS = {
    "nominal": TrialKind(details=_nominal_details),
    "slow": TrialKind(plans=_slow_plans, details=_slow_details),
    "joystick": TrialKind(plans=_joystick_plans),
    "push": TrialKind(plans=_push_plans, details=_push_details),
    "slippery": TrialKind(Conditions(friction=0.2)),
    "bumps": TrialKind(Conditions(bumps=0.05)),
    "tugs": TrialKind(Conditions(tugs=True)),
    "slope": TrialKind(Conditions(slope=10)),
    "unloaded": TrialKind(Conditions(loaded=False)),
    "latency": TrialKind(Conditions(latency=0.015)),
}
WORLDS = {
    "flat": Conditions(),
    "bumps": TRIALS["bumps"].conditions,
    "tugs": TRIALS["tugs"].conditions,
}


def trials_of(bundle: Path) -> list[str]:
    return list(CLIP_TRIALS if OnboardController(bundle).clip else TRIALS)


def score(bundle: Path, unit: int, seed: int, name: str) -> Line:
    if name not in (own := trials_of(bundle)):
        raise StandInError(f"{bundle} tracks a clip, and its trials are {', '.join(own)}.")
    if own == list(CLIP_TRIALS):
        return score_clip(bundle, unit, seed, name)
    trial = TRIALS[name]
    robot = StandIn(bundle, unit, seed, trial.conditions)
    runs = [walk(robot, number, plan) for number, plan in enumerate(trial.plans(robot))]
    steps = [step for run in runs for step in run.steps]
    return {
        "trial": name,
        "falls": sum(run.fell for run in runs),
        "runs": len(runs),
        "fallen_runs": [number for number, run in enumerate(runs) if run.fell],
        "lin_vel_rmse": _mean("squared_speed_error", steps, 0.5),
        "yaw_rate_rmse": _mean("squared_yaw_error", steps, 0.5),
        "knee_down": _mean("knee_down", steps),
        **(trial.details(robot, runs) if trial.details else {}),
    }


def compare(old: Path, new: Path, unit: int, seeds: int) -> Line:
    if OnboardController(old).design is not OnboardController(new).design:
        raise StandInError(f"{old} and {new} drive different robots. Give two bundles for one.")
    if trials_of(old) != trials_of(new):
        raise StandInError(f"One of {old} and {new} tracks a clip. Give two bundles for one task.")
    before, after = (
        [score(bundle, unit, seed, name) for name in trials_of(old) for seed in range(seeds)]
        for bundle in (old, new)
    )
    return changes(before, after)


def changes(before: list[Line], after: list[Line]) -> Line:
    """Errors, power and target steps are the new bundle's over the old's. Pairs are [old, new]."""

    def means(key: str, *trials: str) -> list[np.ndarray]:
        return [
            np.mean([line[key] for line in lines if line["trial"] in trials], 0)
            for lines in (before, after)
        ]

    def ratio(key: str, *trials: str) -> float:
        old, new = means(key, *trials)
        return round(float(new / old), 2)

    fallen = [
        (set(old["fallen_runs"]), set(new["fallen_runs"]))
        for old, new in zip(before, after, strict=True)
    ]
    falls = {
        "falls": [sum(line["falls"] for line in lines) for lines in (before, after)],
        "falls_where_the_other_stood": [
            sum(len(old - new) for old, new in fallen),
            sum(len(new - old) for old, new in fallen),
        ],
    }
    if "joint_rmse" in before[0]:
        errors = {f"{kind}_error": ratio(f"{kind}_rmse", "nominal") for kind in ERRORS}
        worst = max(ratio("joint_rmse", name) for name in CLIP_TRIALS if name != "nominal")
        return {
            **errors,
            "worst_other_joint_error": worst,
            **falls,
            "power": ratio("power_w", "nominal"),
        }
    others = [name for name in TRIALS if name not in ("nominal", "slow", "push")]
    old_height, new_height = means("height", "nominal")
    return {
        "speed_error": ratio("lin_vel_rmse", "nominal", "slow"),
        "yaw_error": ratio("yaw_rate_rmse", "nominal", "slow"),
        "worst_other_speed_error": float(np.max([ratio("lin_vel_rmse", name) for name in others])),
        **falls,
        "least_followed": [round(float(shares.min()), 2) for shares in means("followed", "slow")],
        "height_change_m": round(float(new_height - old_height), 3),
        "power": ratio("power_w", "nominal"),
        "target_steps": ratio("target_step_rms", "nominal"),
    }
