"""One run of a trial, measured with the truth."""

from typing import NamedTuple

import numpy as np

from stand_in.robot import StandIn

SETTLING = 1.0  # s that are not measured
PUSH_SECONDS = 0.15
TOUCHING = 1.0  # N


class WalkPlan(NamedTuple):
    commands: np.ndarray  # [N, 3], each for an equal time
    seconds: float = 4.0
    push: float = 0  # N to the left


class StepMeasures(NamedTuple):
    velocity: np.ndarray  # vx, vy and wz
    xy: np.ndarray
    squared_speed_error: float
    squared_yaw_error: float
    squared_target_step: float
    height: float
    tilt_deg: float
    power_w: float
    calf_nm: float  # the largest of the knees' torques
    duty: float
    spin: float
    touchdown_hz: float
    knee_down: bool  # anything but a foot touches


class Walk(NamedTuple):
    fell: bool
    steps: list[StepMeasures]


def walk(robot: StandIn, number: int, plan: WalkPlan) -> Walk:
    """A run from standing. Under one seed and `number`, every bundle meets the same start."""
    robot.rng = np.random.default_rng([robot.seed, number])
    robot.reset()
    push_at = robot.rng.uniform(1.0, 1.4)
    steps: list[StepMeasures] = []
    while (time := robot.time) < plan.seconds:
        command = plan.commands[int(time / plan.seconds * len(plan.commands))]
        last_target = robot.motors.target
        was_down = robot.body.contact_forces()[0] > TOUCHING
        if not robot.step(command, plan.push * (push_at <= time < push_at + PUSH_SECONDS)):
            return Walk(True, steps)
        if time >= SETTLING:
            steps.append(_measure(robot, command, last_target, was_down))
    return Walk(False, steps)


def _measure(
    robot: StandIn, command: np.ndarray, last_target: np.ndarray, was_down: np.ndarray
) -> StepMeasures:
    base = robot.body.base()
    motors = robot.motors
    foot_forces, other_force = robot.body.contact_forces()
    down = foot_forces > TOUCHING
    knees = [robot.design.knee in joint for joint in robot.design.joints]
    return StepMeasures(
        velocity=np.array([*base.lin_vel[:2], base.ang_vel[2]]),
        xy=base.position[:2],
        squared_speed_error=((base.lin_vel[:2] - command[:2]) ** 2).sum(),
        squared_yaw_error=(base.ang_vel[2] - command[2]) ** 2,
        squared_target_step=((motors.target - last_target) ** 2).mean(),
        height=base.position[2],
        tilt_deg=np.degrees(np.arccos(base.rotation[2, 2])),
        power_w=abs(motors.torque * motors.dq).sum(),
        calf_nm=abs(motors.torque[knees]).max(),
        duty=down.mean(),
        spin=base.ang_vel[2],
        touchdown_hz=(down & ~was_down).mean() / robot.controller.step_dt,
        knee_down=other_force > TOUCHING,
    )
