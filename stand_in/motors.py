"""The motors. Bullet has no armature, so each rotor is integrated here.

A rotor drives its link through a stiff gearbox. The encoder and the friction are on the rotor.
"""

import collections

import numpy as np

from stand_in.body import DT
from stand_in.units import Unit


class Motors:
    def __init__(self, unit: Unit, kp: np.ndarray, kd: np.ndarray, pose: np.ndarray) -> None:
        kinds = unit.design.joint_motors
        self.unit = unit
        self.kp = kp
        self.kd = kd
        # The damper's step is explicit, so a lighter rotor would swing from tick to tick.
        self.inertia = np.maximum(unit.rotor, DT * kd)
        self.driving = np.array([kind.driving for kind in kinds])
        self.braking = np.array([kind.braking for kind in kinds])
        self.top_speed = np.array([kind.top_speed for kind in kinds])
        self.fading = np.array([kind.fading for kind in kinds])
        self.gear_stiffness = np.array([kind.gear_stiffness for kind in kinds])
        self.gear_damping = np.array([kind.gear_damping for kind in kinds])
        self.q = pose
        self.dq = np.zeros_like(pose)
        self.target = pose
        self.torque = np.zeros_like(pose)  # as reported, which leaves out the unit's weakness
        self.on_the_way: collections.deque[tuple[int, np.ndarray]] = collections.deque()

    def send(self, target: np.ndarray, arrival: int) -> None:
        self.on_the_way.append((arrival, target))

    def advance(self, tick: int, angle: np.ndarray, speed: np.ndarray) -> np.ndarray:
        """Moves the rotors one step. Returns the torques on links at `angle` and `speed`."""
        unit = self.unit
        while self.on_the_way and self.on_the_way[0][0] <= tick:
            self.target = self.on_the_way.popleft()[1]
        wanted = self.kp * (self.target - self.q - unit.encoder) - self.kd * self.dq
        self.torque = self.limited(wanted)
        gear = self.gear_stiffness * (self.q - angle) + self.gear_damping * (self.dq - speed)
        net = unit.strength * self.torque - gear - unit.damping * self.dq
        frictionless = self.dq + DT * net / self.inertia
        lost = DT * unit.friction / self.inertia
        self.dq = np.sign(frictionless) * np.maximum(0, abs(frictionless) - lost)
        self.q = self.q + DT * self.dq
        return gear

    def limited(self, wanted: np.ndarray) -> np.ndarray:
        """`wanted`, within the torque-speed curve."""
        along = np.sign(wanted) * self.dq
        share = np.minimum(1, np.maximum(0, (1 - along / self.top_speed) / self.fading))
        most = np.where(along > 0, self.driving, self.braking) * share
        return np.minimum(most, np.maximum(-most, wanted))
