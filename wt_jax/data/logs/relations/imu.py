"""The IMU against itself: the gyro against the orientation, and that against the accelerometer."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.relations import repairs
from wt_jax.data.logs.relations.excerpt import TICK, Excerpt, rms
from wt_jax.data.logs.relations.joints import SPAN, fitted_factors, running_mean
from wt_jax.data.logs.relations.repairs import ACCEL, GYRO, ORIENTATION, Misfits, Repair
from wt_jax.data.logs.signals import Signal, Signals
from wt_jax.data.logs.states import DOWN
from wt_jax.types import Array

GRAVITY = 9.81
SLOW = 0.15  # rad/s; an error is measured against this where the base turns less
AXES = ("x", "y", "z")


def gyro_misfit(excerpt: Excerpt) -> Misfits:
    """The RMS of the gyro less the orientation's rate, over the RMS of that rate."""
    if not excerpt.has("gyro") or not (excerpt.has("quat") or excerpt.has("gravity")):
        return {}
    rate, gyro = _rates(excerpt)
    error = uniform_filter1d(gyro - rate, SPAN // 2, 1)  # without the orientation's noise
    # Without the worst windows, since a heading may be reset.
    misfits = np.quantile(rms(error, 1) / np.hypot(rms(rate, 1), SLOW), 0.75, 0)
    return dict(zip(AXES, misfits.tolist(), strict=True))


def gyro_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    for channels in (GYRO, ORIENTATION):
        yield from repairs.fitted_lag(excerpt, gyro_misfit, channels)
    if max(gyro_misfit(excerpt).values()) < 0.2:
        return
    yield from orientation_repairs(excerpt)
    rate, gyro = _rates(excerpt)
    order, signs = _matching_axes(rate, gyro)
    if (order == range(3)).all():
        factors = fitted_factors(rate, gyro, SLOW / 3)
        if (factors != 1).any():
            yield repairs.scaled(GYRO, factors, AXES)
    else:
        named = ", ".join(
            f"{'-' * int(sign < 0)}{AXES[i]}" for i, sign in zip(order, signs, strict=True)
        )
        mistake = f"the log has the gyro's x, y, z under {named}"
        yield repairs.changed(mistake, ["gyro"], lambda values: values[:, order] * signs)
    matrix = np.eye(3)[order] * signs[:, None]
    if np.linalg.det(matrix) > 0 and np.trace(matrix) < 3:
        yield repairs.turned(ORIENTATION, Rotation.from_matrix(matrix.T))
    if excerpt.has("quat"):
        yield Repair("the log has the gyro in the world's frame", _gyro_into_body)


def orientation_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    if not excerpt.has("quat"):
        yield repairs.changed("the log has gravity pointing up", ["gravity"], np.negative)
        return
    forms = {
        "is inverted: it turns the world into the body": lambda quat: quat * (1, -1, -1, -1),
        "was read as w x y z, and is x y z w": lambda quat: np.roll(quat, 1, -1),
        "was read as x y z w, and is w x y z": lambda quat: np.roll(quat, -1, -1),
    }
    for mistake, change in forms.items():
        yield repairs.changed(f"the quaternion {mistake}", ["quat"], change)


def gravity_misfit(excerpt: Excerpt) -> Misfits:
    """How far the accelerometer's mean is from 1 g, straight up in the world, in g."""
    if not excerpt.has("accel", "quat") or excerpt.is_brief:
        return {}
    mean = excerpt.turn.apply(excerpt["accel"]).mean((0, 1))
    return {"the accelerometer": float(np.linalg.norm(mean / GRAVITY + DOWN))}


def gravity_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    yield from orientation_repairs(excerpt)
    for factor in (-1, 1 / 9.80665, -1 / 9.80665, 9.80665, 1000 / 9.80665):
        yield repairs.scaled(ACCEL, np.full(3, factor), AXES)
    yield repairs.scaled(ACCEL, np.array([1, 1, -1]), AXES)
    yield Repair("the log has the accelerometer without gravity", _with_gravity)
    if np.linalg.norm(excerpt["accel"].mean((0, 1))) > GRAVITY / 2:
        for turn in Rotation.create_group("O"):
            if turn.as_matrix()[2, 2] < 0.5:
                yield repairs.turned(ACCEL, turn)


def upright_misfit(excerpt: Excerpt) -> Misfits:
    """The base's median tilt, in rad."""
    if not (excerpt.has("quat") or excerpt.has("gravity")):
        return {}
    layout = excerpt.robot.layout
    down = excerpt.obs(excerpt.time[:, ::SPAN])[..., layout.groups["gravity"]]
    return {"the orientation": float(np.median(np.arccos(np.clip(down @ DOWN, -1, 1))))}


def upright_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    yield from orientation_repairs(excerpt)
    for turn in repairs.mountings(excerpt):
        yield repairs.turned(repairs.IMU, turn)


def _rates(excerpt: Excerpt) -> tuple[Array, Array]:
    """Gravity alone does not show a turn about itself, so there the gyro is taken at its word."""
    gyro = running_mean(excerpt["gyro"])
    if excerpt.has("quat"):
        quat = excerpt["quat"] / np.linalg.norm(excerpt["quat"], axis=-1, keepdims=True)
        before, after = quat[:, :-SPAN:2], quat[:, SPAN::2]
        side = np.sign((before * after).sum(-1, keepdims=True))
        half = before[..., :1] * after[..., 1:] - after[..., :1] * before[..., 1:]
        half -= np.cross(before[..., 1:], after[..., 1:])
        return 2 * side * half / (SPAN * TICK), gyro
    down = excerpt["gravity"] / (np.linalg.norm(excerpt["gravity"], axis=-1, keepdims=True) + 1e-9)
    middle = running_mean(down)
    tilting = np.cross(down[:, SPAN::2], down[:, :-SPAN:2]) / (SPAN * TICK)
    return tilting + middle * (middle * gyro).sum(-1, keepdims=True), gyro


def _matching_axes(truth: Array, logged: Array) -> tuple[Array, Array]:
    """For each axis of `truth`, the axis of `logged` that follows it, and with which sign."""
    product = np.einsum("wni,wnj->ij", truth, logged) / (np.outer(rms(truth), rms(logged)) + 1e-12)
    order = linear_sum_assignment(np.abs(product), maximize=True)[1]
    return order, np.where(product[range(3), order] < 0, -1, 1)


def _turn_at(signals: Signals, time: Array) -> Rotation:
    return Rotation.from_quat(signals["quat"].held(time), scalar_first=True)


def _gyro_into_body(signals: Signals) -> Signals:
    time, values = signals["gyro"]
    in_body = _turn_at(signals, time).apply(values.astype(float), inverse=True)
    return signals | {"gyro": Signal(time, in_body.astype(np.float32))}


def _with_gravity(signals: Signals) -> Signals:
    time, values = signals["accel"]
    up = _turn_at(signals, time).apply(-GRAVITY * DOWN, inverse=True)
    return signals | {"accel": Signal(time, (values + up).astype(np.float32))}
