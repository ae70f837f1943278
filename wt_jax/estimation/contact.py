"""How much of the robot each foot carries: from foot sensors, else torques, else heights.

A load of 1 is an equal share of the model's weight. The torques leave out the legs' own.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.limbs import Posture, Sole
from wt_jax.estimation.records import GRAVITY
from wt_jax.sim.robot import Robot

TOUCHING = 0.3  # the load from which a foot is in contact
SMOOTHING = 0.004  # s
SHORTEST_LEVER = 0.01  # m: a force with less leverage on every joint does not show in the torques
LIFTED = 0.01  # m above the lowest foot
LEAST_EVIDENCE = 0.1  # s of stance, and of swing, to tell a foot sensor's two levels


def foot_loads(robot: Robot, log: SensorLog, posture: Posture) -> np.ndarray:
    """[T, feet]"""
    if log.torque is None:
        loads = np.exp(-((posture.clearances() / LIFTED) ** 2))
    else:
        share = robot.model.body_mass.sum() * GRAVITY[2] / len(posture.soles)
        loads = np.stack([_upward_force(sole, log.torque) for sole in posture.soles], 1) / share
    loads = gaussian_filter1d(loads, SMOOTHING / log.dt, axis=0)
    if log.foot_force is None:
        return loads
    readings = gaussian_filter1d(log.foot_force, SMOOTHING / log.dt, axis=0)
    pairs = zip(readings.T, loads.T, strict=True)
    return np.stack([_sensed_load(reading, guess, log.dt) for reading, guess in pairs], 1)


def _upward_force(sole: Sole, torque: np.ndarray) -> np.ndarray:
    """[T] the total of the least forces f on the spheres with Jᵀ f = -torque, by damped inverse."""
    jacobian = sole.jacobian
    gram = (jacobian @ jacobian.mT).mean(1) + SHORTEST_LEVER**2 * np.eye(len(sole.joints))
    multipliers = np.linalg.solve(gram, -torque[:, sole.joints, None])[..., 0]
    return (jacobian[..., 2].mean(1) * multipliers).sum(1)


def _sensed_load(reading: np.ndarray, guess: np.ndarray, dt: float) -> np.ndarray:
    """A sensor's reading, scaled to be zero in the swing of `guess` and to equal it in the stance.

    It is `guess` itself where the sensor is dead, or the foot only stands or only hangs.
    """
    standing = guess > 2 * TOUCHING
    in_stance = reading[standing]
    in_swing = reading[guess < TOUCHING / 2]
    if min(len(in_stance), len(in_swing)) * dt < LEAST_EVIDENCE:
        return guess
    stance = in_stance.mean()
    low, swing = np.quantile(in_swing, [0.05, 0.3])
    if stance - swing <= 5 * (swing - low) + 1e-6 * abs(stance):
        return guess
    return (reading - swing) / (stance - swing) * guess[standing].mean()
