"""What sets one robot apart from the others of its make."""

import dataclasses

import numpy as np

from stand_in.designs import Design

STRENGTH = (0.88, 1.0)
ENCODER = (-0.015, 0.015)
GYRO_BIAS = 0.01  # rad/s, a deviation
ACCEL_BIAS = 0.1  # m/s², a deviation

# The delay, the floor's friction, and the IMU's roll and pitch.
USUAL = (0.010, 0.7, 0.01, -0.015)
LEAST = (0.006, 0.5, -0.02, -0.02)
MOST = (0.022, 0.9, 0.02, 0.02)


@dataclasses.dataclass(frozen=True, eq=False)
class Unit:
    """One robot's quirks, which are the same in every run."""

    design: Design
    rotor: np.ndarray  # [J] kg m²
    friction: np.ndarray  # [J] N m
    damping: np.ndarray  # [J] N m s/rad
    strength: np.ndarray  # [J] the torque given over the torque reported
    encoder: np.ndarray  # [J] rad, the reading less the angle
    gyro_bias: np.ndarray  # [3] rad/s
    accel_bias: np.ndarray  # [3] m/s²
    imu_tilt: np.ndarray  # [3] rad: roll, pitch and yaw from the base's frame
    load: float  # kg
    load_at: np.ndarray  # [3] m
    delay: float  # s, from a decision to the motors
    floor: float  # the coefficient of friction


def draw_unit(design: Design, number: int) -> Unit:
    """The order of the draws is part of the benchmark: another order makes other robots."""
    rng = np.random.default_rng(7 + number)
    motors = design.joint_motors
    rotor = rng.uniform(*np.transpose([motor.rotor for motor in motors]))
    friction = rng.uniform(*np.transpose([motor.friction for motor in motors]))
    damping = rng.uniform(*np.transpose([motor.damping for motor in motors]))
    strength = rng.uniform(*STRENGTH, len(motors))
    encoder = rng.uniform(*ENCODER, len(motors))
    gyro_bias = rng.normal(0, GYRO_BIAS, 3)
    accel_bias = rng.normal(0, ACCEL_BIAS, 3)
    drawn = rng.uniform(design.least_load + LEAST, design.most_load + MOST)
    load, x, y, z, delay, floor, roll, pitch = drawn if number else design.usual_load + USUAL
    return Unit(
        design=design,
        rotor=rotor,
        friction=friction,
        damping=damping,
        strength=strength,
        encoder=encoder,
        gyro_bias=gyro_bias,
        accel_bias=accel_bias,
        imu_tilt=np.array([roll, pitch, 0]),
        load=load,
        load_at=np.array([x, y, z]),
        delay=delay,
        floor=floor,
    )
