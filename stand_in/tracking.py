"""The trials of a bundle that tracks a clip. Each run is the whole clip, from standing."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stand_in.body import Conditions
from stand_in.clips import torso_error
from stand_in.robot import StandIn
from stand_in.walks import PUSH_SECONDS, SETTLING

Line = dict[str, Any]
PUSHES = 3  # in a run
ERRORS = ("joint", "torso", "position")


class ClipTrial(NamedTuple):
    conditions: Conditions = Conditions()
    pushes: tuple[float, ...] = (0, 0)  # N to the left, in each run


CLIP_TRIALS = {
    "nominal": ClipTrial(),
    "push": ClipTrial(pushes=(80, -80, 140, -140)),
    "slippery": ClipTrial(Conditions(friction=0.2)),
    "unloaded": ClipTrial(Conditions(loaded=False), (0,)),
    "latency": ClipTrial(Conditions(latency=0.015), (0,)),
}


def score_clip(bundle: Path, unit: int, seed: int, name: str) -> Line:
    trial = CLIP_TRIALS[name]
    robot = StandIn(bundle, unit, seed, trial.conditions)
    fell, runs = zip(*(_run(robot, *pair) for pair in enumerate(trial.pushes)), strict=True)
    *squares, power = np.mean([step for run in runs for step in run] or [[np.nan] * 4], 0)
    return {
        "trial": name,
        "falls": sum(fell),
        "runs": len(runs),
        "fallen_runs": np.flatnonzero(fell).tolist(),
        **{
            f"{kind}_rmse": round(float(x**0.5), 4) for kind, x in zip(ERRORS, squares, strict=True)
        },
        "power_w": round(float(power), 2),
    }


def _run(robot: StandIn, number: int, push: float) -> tuple[bool, list[list[float]]]:
    """Whether it fell, and at each step the squared errors and the power."""
    clip = robot.controller.clip
    assert clip
    robot.rng = np.random.default_rng([robot.seed, number])
    robot.reset()
    pushed_at = robot.rng.uniform(SETTLING, max(clip.seconds - SETTLING, SETTLING), PUSHES)
    origin = [*robot.body.base().position[:2], 0]
    steps: list[list[float]] = []
    while (time := robot.time) < clip.seconds:
        is_pushed = np.any((pushed_at <= time) & (time < pushed_at + PUSH_SECONDS))
        if not robot.step(np.zeros(3), push * is_pushed):
            return True, steps
        if time >= SETTLING:
            wanted = clip.at(robot.time)
            base = robot.body.base()
            q = robot.body.joint_states()[0]
            cosine = (np.trace(torso_error(base.quat, q, wanted)) - 1) / 2
            errors = [
                np.square(q - wanted.q).mean(),
                np.arccos(np.clip(cosine, -1, 1)) ** 2,
                np.square(base.position - origin - wanted.position).sum(),
            ]
            steps.append([*errors, abs(robot.motors.torque * robot.motors.dq).sum()])
    return False, steps
