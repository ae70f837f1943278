"""The sensors' constant errors, fitted to a bounded sample of all the recordings."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.sensors import SensorLog
from wt_jax.estimation.limbs import apply
from wt_jax.estimation.records import SensorErrors
from wt_jax.estimation.smoother import smooth
from wt_jax.estimation.soles import fit_to_floors, floor_evidence
from wt_jax.estimation.support import Support, find_support
from wt_jax.sim.robot import ImuMount, Robot

STRETCH = 10.0  # s
MOST_STRETCHES = 18
BLOCK = 1.0  # s, over which a bias adds up to one equation

# Deviations of what is fitted, and of one equation's error.
GYRO_BIAS = 0.02  # rad/s
GYRO_TURN = 0.03  # rad, between the gyro's frame and the orientation's
GYRO_ERROR = 0.005  # rad/s
ACCEL_BIAS = 0.2  # m/s²
ACCEL_ERROR = 0.05  # m/s²


def fit_sensor_errors(
    robot: Robot, logs: Sequence[SensorLog], imu: ImuMount | None
) -> SensorErrors:
    """One fit for recordings of one robot. What they do not show stays near zero.

    All but the biases need torques, and the robot's feet on an even floor.
    """
    logs = [log for log in logs if len(log.time) and np.ptp(log.time) > BLOCK]
    errors = SensorErrors.zero(len(robot.layout.joints))
    stretches = _stretches(logs)
    if not stretches:
        return errors

    gyro_blocks = [_gyro_equations(log) for log in stretches]
    gyro = _regress(gyro_blocks, np.repeat([GYRO_BIAS, GYRO_TURN], 3), GYRO_ERROR)
    errors = errors._replace(gyro_bias=gyro[:3])

    accel_blocks = []
    floors = []
    for log in stretches:
        support = find_support(robot, log, imu, errors)
        path = smooth(support)
        accel_blocks.append(_accel_equations(support, path.velocity))
        if log.torque is not None:
            floors.append(floor_evidence(support, path))
    accel_bias = _regress(accel_blocks, np.full(3, ACCEL_BIAS), ACCEL_ERROR)
    errors = errors._replace(accel_bias=accel_bias)
    return fit_to_floors(floors, errors) if floors else errors


def _stretches(logs: Sequence[SensorLog]) -> list[SensorLog]:
    """Spread evenly over the recordings."""
    spans = []
    for log in logs:
        count = max(1, round(np.ptp(log.time) / STRETCH))
        edges = np.linspace(0, len(log.time), count + 1).astype(int)
        spans += [(log, edges[index], edges[index + 1]) for index in range(count)]
    if len(spans) > MOST_STRETCHES:
        spans = [spans[index * len(spans) // MOST_STRETCHES] for index in range(MOST_STRETCHES)]
    return [log.rows(start, stop) for log, start, stop in spans]


def _block_means(values: np.ndarray, dt: float) -> np.ndarray:
    count = max(1, round(len(values) * dt / BLOCK))
    return np.stack([block.mean(0) for block in np.array_split(values, count)])


def _gyro_equations(log: SensorLog) -> np.ndarray:
    """[blocks, 3, 6 + 1] for gyro - ω = bias + turn × ω, where ω is the orientation's rate."""
    orientation = Rotation.from_quat(log.quat, scalar_first=True)
    rate = _block_means((orientation[:-1].inv() * orientation[1:]).as_rotvec() / log.dt, log.dt)
    gyro = _block_means((log.gyro[:-1] + log.gyro[1:]) / 2, log.dt)
    by_turn = np.cross(np.eye(3), rate[:, None]).mT
    by_bias = np.broadcast_to(np.eye(3), by_turn.shape)
    return np.concatenate([by_bias, by_turn, (gyro - rate)[..., None]], -1)


def _accel_equations(support: Support, velocity: np.ndarray) -> np.ndarray:
    """[blocks, 3, 3 + 1] for acceleration - dv/dt = bias, in the IMU's frame."""
    posture = support.posture
    dt = support.dt
    excess = posture.acceleration - np.gradient(velocity, dt, axis=0)
    bias = _block_means(apply(posture.imu.rotation.mT, excess), dt)
    by_bias = np.broadcast_to(np.eye(3), (len(bias), 3, 3))
    on_its_feet = _block_means(support.firmness.max(1) > 0, dt) > 0.2
    return np.concatenate([by_bias, bias[..., None]], -1)[on_its_feet]


def _regress(blocks: list[np.ndarray], prior: np.ndarray, error: float) -> np.ndarray:
    """Least squares with a prior at zero, in which blocks that fit badly count for less."""
    equations = np.concatenate(blocks) / error
    design = equations[..., :-1]
    target = equations[..., -1]
    weight = np.ones(len(equations))
    for _ in range(10):
        normal = np.einsum("b,bik,bil->kl", weight, design, design) + np.diag(prior**-2)
        values = np.linalg.solve(normal, np.einsum("b,bik,bi->k", weight, design, target))
        weight = 1 / (1 + ((design @ values - target) ** 2).mean(1) / 9)
    return values
