"""The whole robot: a controller, sensors, motors and a body, stepped together."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stand_in import sensors
from stand_in.body import DT, Body, Conditions, TrueBase
from stand_in.controller import OnboardController
from stand_in.motors import Motors
from stand_in.units import draw_unit

TICKS_A_ROW = 2
DELAY_JITTER = 0.002  # s either way
CLOCK_JITTER = 3e-4  # s
UPRIGHT = 0.6  # the least cosine of the tilt
LEASH_AT = (0, 0, 0.08)  # m


class LogRow(NamedTuple):
    time: float
    sensed: sensors.Measurement
    target: np.ndarray
    torque: np.ndarray
    accel: np.ndarray
    foot_force: np.ndarray
    command: np.ndarray
    truth: TrueBase


class Leash:
    """Slack for a second or so, then a short level pull."""

    def __init__(self) -> None:
        self.force = np.zeros(3)
        self.until = 1.0

    def pull(self, time: float, rng: np.random.Generator) -> np.ndarray:
        if time < self.until:
            return self.force
        angle = rng.uniform(0, 2 * np.pi)
        if self.force.any():
            self.force = np.zeros(3)
            self.until += rng.uniform(0.3, 1.5)
        else:
            self.force = np.array([np.cos(angle), np.sin(angle), 0]) * rng.uniform(30, 70)
            self.until += rng.uniform(0.1, 0.3)
        return self.force


class StandIn:
    """Unit `number` of the make that `bundle` drives. Call `reset` before the first step."""

    def __init__(self, bundle: Path, number: int, seed: int, conditions: Conditions) -> None:
        self.controller = OnboardController(bundle)
        self.design = self.controller.design
        self.unit = draw_unit(self.design, number)
        self.conditions = conditions
        self.body = Body(self.unit, conditions)
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.ticks = 0

    @property
    def time(self) -> float:
        return self.ticks * DT

    def reset(self) -> None:
        controller = self.controller
        controller.reset()
        self.motors = Motors(self.unit, controller.kp, controller.kd, controller.default_pose)
        self.leash = Leash()
        self.ticks = 0
        heading = self.rng.uniform(-0.5, 0.5)
        self.body.place(self.rng.uniform(-1, 1, 2), heading, controller.default_pose)

    def step(self, command: np.ndarray, push: float = 0, log: list[LogRow] | None = None) -> bool:
        """One control step, pushed to the left by `push` N. Returns whether the robot is up."""
        sensed = self._measure()
        target = self.controller.decide(self.time, command, sensed)
        jitter = self.rng.uniform(-DELAY_JITTER, DELAY_JITTER)
        delay = self.unit.delay + jitter + self.conditions.latency
        self.motors.send(target, self.ticks + round(delay / DT))
        stamp = self._stamp()
        for tick in range(round(self.controller.step_dt / DT)):
            if log is None or tick % TICKS_A_ROW:
                self._tick(push)
                continue
            if tick:
                sensed = self._measure()
                stamp = self._stamp()
            truth = self.body.base()
            before = self.body.world_velocity(self.design.imu_at)
            self._tick(push)
            change = self.body.world_velocity(self.design.imu_at) - before
            accel = sensors.accelerometer(self.unit, sensed.quat, change, self.rng)
            foot_force = self.body.contact_forces()[0].round()
            torque = self.motors.torque
            log.append(LogRow(stamp, sensed, target, torque, accel, foot_force, command, truth))
        base = self.body.base()
        return bool(base.rotation[2, 2] > UPRIGHT and base.position[2] > self.design.fallen_height)

    def _measure(self) -> sensors.Measurement:
        return sensors.measure(self.unit, self.body.base(), self.motors, self.rng)

    def _stamp(self) -> float:
        return self.time + self.rng.uniform(0, CLOCK_JITTER)

    def _tick(self, push: float) -> None:
        torque = self.motors.advance(self.ticks, *self.body.joint_states())
        self.ticks += 1
        if push:
            self.body.push(np.array([0, push, 0]))
        if self.conditions.tugs:
            self.body.push(self.leash.pull(self.time, self.rng), LEASH_AT)
        self.body.advance(torque)
