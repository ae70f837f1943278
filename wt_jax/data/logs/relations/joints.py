"""The joints' angles against their range, their targets and their speeds."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from wt_jax.data.logs.relations import repairs
from wt_jax.data.logs.relations.excerpt import Excerpt, rms
from wt_jax.data.logs.relations.repairs import ANGLES, COMMANDS, SPEEDS, STATES, Misfits, Repair
from wt_jax.types import Array

DELAYS = np.arange(0, 0.26, 0.03)  # s that a joint may truly trail its target
SPAN = 10  # samples over which rates are compared
SLOW = 0.5  # rad/s; an error is measured against this where a joint moves less
LOADED = 0.7  # rad; a load seldom holds a joint further from its target
SCATTER = 0.15  # of fitted factors in sound logs, whose sensors filter
SAME = 2e-6  # rad
LEAST_CHANGES = 10


def by_joint(excerpt: Excerpt, values: Array) -> Misfits:
    return dict(zip(excerpt.joints, values.tolist(), strict=True))


def range_misfit(excerpt: Excerpt) -> Misfits:
    """How far each joint is past its range, in rad, for a quarter of the time."""
    q = excerpt["q"][:, ::SPAN]
    low, high = excerpt.robot.limits.T
    return by_joint(excerpt, np.quantile(np.maximum(low - q, q - high).clip(0), 0.75, (0, 1)))


def range_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    for channels in (repairs.JOINTS, STATES, ANGLES):
        yield from repairs.joint_mistakes(excerpt, channels)


def copy_misfit(excerpt: Excerpt) -> Misfits:
    """The share of new targets that equal an angle which was logged in the two steps before."""
    time, target = excerpt.signals["target"]
    begun: Array = np.searchsorted(excerpt.time[:, 0], time)
    inside = begun > np.searchsorted(excerpt.time[:, -1], time)
    rows = 1 + np.flatnonzero(inside[1:])
    rows = rows[:: 1 + len(rows) // 200]
    is_new = (target[rows] != target[rows - 1]) & (excerpt.signals["kp"].held(time[rows]) > 0)
    if len(rows) < LEAST_CHANGES or not is_new.any():
        return {}
    q = excerpt.signals["q"]
    back = np.arange(min(1 + 2 * excerpt.robot.control_dt // q.period, 100), dtype=int)
    latest = np.searchsorted(q.time, time[rows], "right") - 1
    earlier = q.values[np.maximum(latest[:, None] - back, 0)]
    is_copy = (np.abs(earlier - target[rows, None]) < SAME).any(1)
    return {"the targets": float(is_copy[is_new].mean())}


def stuck_misfit(excerpt: Excerpt) -> Misfits:
    """The deviation in rad of each target whose joint's angle never changes."""
    time = excerpt.time[:, ::SPAN]
    target = excerpt.signals["target"].held(time) * (excerpt.signals["kp"].held(time) > 0)
    is_stuck = np.ptp(excerpt.signals["q"].values, axis=0) == 0
    return by_joint(excerpt, target.std((0, 1)) * is_stuck)


def tracking_misfit(excerpt: Excerpt) -> Misfits:
    """Each joint's RMS distance from its target, in rad, at the delay that suits all best."""
    time = excerpt.time[:, ::SPAN]
    driven = excerpt.signals["kp"].held(time) > 0
    q = excerpt["q"][:, ::SPAN]
    errors = [rms((q - excerpt.signals["target"].held(time - delay)) * driven) for delay in DELAYS]
    return by_joint(excerpt, min(errors, key=np.sum))


def tracking_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    q = excerpt["q"][:, ::SPAN]
    target = excerpt.signals["target"].held(excerpt.time[:, ::SPAN] - DELAYS[1])
    orders = [] if excerpt.is_brief else _likely_orders(excerpt, _nearest(q, target))
    if orders and excerpt.robot.layout.floating:
        # A walker's weight can hold a joint nearer to another's target than to its own.
        orders = list(repairs.joint_orders(excerpt))
    yield from _either_order(excerpt, STATES, COMMANDS, orders)
    if max(tracking_misfit(excerpt).values()) > LOADED:
        for channels in (STATES, ANGLES, COMMANDS):
            yield from repairs.joint_mistakes(excerpt, channels)


def speed_misfit(excerpt: Excerpt) -> Misfits:
    """The RMS of each joint's speed less its angle's rate, over the RMS of that rate."""
    if not excerpt.has("dq"):
        return {}
    rate, speed = _rates(excerpt)
    return by_joint(excerpt, rms(speed - rate) / np.hypot(rms(rate), SLOW))


def speed_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    rate, speed = _rates(excerpt)
    names = excerpt.joints
    yield from _either_order(
        excerpt, ANGLES, SPEEDS, _likely_orders(excerpt, _nearest(rate, speed))
    )
    # A servo that takes its speed from its last angles is a row or so behind them.
    allowed = max(repairs.SOUND_LAG, 1.5 * excerpt.samplers["q"].period)
    yield from repairs.fitted_lag(excerpt, speed_misfit, SPEEDS, allowed)
    yield from repairs.fitted_lag(excerpt, speed_misfit, ANGLES)
    factors = fitted_factors(rate, speed, SLOW / 5)
    if (factors != 1).any():
        # A small factor on every joint is as likely to be the clock's.
        may_be_clock = np.ptp(factors) == 0 and 0 < factors[0] < 5 and not excerpt.on_beat
        repair = repairs.scaled(SPEEDS, factors, names)
        doubt = Repair(
            f"{repair.mistake}, or its clock runs at the wrong rate", repair.apply, False
        )
        yield doubt if may_be_clock else repair
        yield repairs.scaled(ANGLES, 1 / factors, names)


def fitted_factors(truth: Array, logged: Array, least: float) -> Array:
    """[K] what each column of `logged` is of `truth`. It is 1 unless the data plainly say else."""
    power = np.square(truth).mean((0, 1))
    product = (truth * logged).mean((0, 1))
    slope = product / np.maximum(power, 1e-12)
    is_clear = (power > least**2) & (product**2 > 0.7 * power * np.square(logged).mean((0, 1)))
    if not is_clear.any():
        return np.ones(len(slope))
    common = product[is_clear].sum() / power[is_clear].sum()
    if is_clear.sum() > 1 and np.allclose(slope[is_clear], common, rtol=SCATTER, atol=0):
        return np.full(len(slope), repairs.usual_factor(common) if abs(common - 1) > SCATTER else 1)
    return np.where(is_clear & (np.abs(slope - 1) > 2 * SCATTER), repairs.usual_factor(slope), 1)


def running_mean(values: Array) -> Array:
    """Of [W, N, K] from each sample to the one `SPAN` later, at every second sample."""
    area = np.cumsum(values, 1) - values / 2
    return (area[:, SPAN::2] - area[:, :-SPAN:2]) / SPAN


def _rates(excerpt: Excerpt) -> tuple[Array, Array]:
    q = excerpt["q"]
    span = excerpt.time[0, SPAN] - excerpt.time[0, 0]
    return (q[:, SPAN::2] - q[:, :-SPAN:2]) / span, running_mean(excerpt["dq"])


def _nearest(first: Array, second: Array) -> Array:
    """[K] for each column of `first`, the column of `second` that is its own."""
    first = first.reshape(-1, first.shape[-1])
    second = second.reshape(first.shape)
    gain = first.T @ second / len(first)
    # Columns that hardly differ stay in their places.
    return linear_sum_assignment(gain + 0.002 * np.eye(len(gain)), maximize=True)[1]


def _likely_orders(excerpt: Excerpt, fitted: Array) -> list[Array]:
    """Joints that hardly move cannot be told apart, so a known order replaces one that is near."""
    moved = (fitted != np.arange(len(fitted))).sum()
    known = list(repairs.joint_orders(excerpt)) if moved else []
    is_new = moved and all((order != fitted).sum() >= moved / 2 for order in known)
    return [*known, fitted] if is_new else known


def _either_order(
    excerpt: Excerpt, first: repairs.Channels, second: repairs.Channels, orders: list[Array]
) -> Iterator[Repair]:
    for order in orders:
        yield repairs.reordered(second, order, excerpt.joints)
        yield repairs.reordered(first, np.argsort(order), excerpt.joints)
