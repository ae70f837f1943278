"""The motors' own torque against the PD law: kp (target - q) - kd dq + feed-forward.

A command delay, a weak motor and saturation are physics. So the law is judged at the delay and
the gains that suit it best, within bounds, and by medians.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wt_jax.data.logs.relations import legs, repairs
from wt_jax.data.logs.relations.excerpt import Excerpt
from wt_jax.data.logs.relations.joints import by_joint
from wt_jax.data.logs.relations.repairs import COMMANDS, STATES, TORQUES, Misfits, Repair
from wt_jax.types import Array

ROWS = 400
LONGEST_DELAY = 0.25  # s
SKEW = 0.002  # s by which the stamps of states and commands may differ anyway
GAINS = (0.4, 2.5)  # what a motor's gains may be of the logged ones
SMALL = (0.01, 0.8)  # rad and rad/s; an error is measured against their torque where there is less
LIMIT = 0.5
UNITS = np.array([1, 100, 1000, 0.01, 0.001])  # of a logged torque, in one N m


class _Law(NamedTuple):
    """[R, J] each, in N m."""

    torque: Array
    spring: Array  # with the feed-forward torque
    damper: Array
    small: Array  # [J]

    def gains(self) -> Array:
        """[2, J] the factors on spring and damper, by least squares without the outliers."""
        terms = np.stack([self.spring, self.damper], -1).swapaxes(0, 1)
        torque = self.torque.T[..., None]
        # A term that never acts keeps a factor of 1.
        prior = 1e-2 * self.small[:, None, None] ** 2
        weights = np.abs(torque) < 0.98 * np.abs(torque).max(1, keepdims=True)  # not saturated
        for _ in range(2):
            weighted = (terms * weights).mT / len(self.torque)
            gains = np.linalg.solve(weighted @ terms + prior * np.eye(2), weighted @ torque + prior)
            error = np.abs(torque - terms @ gains)
            weights = weights & (error <= 2 * error.mean(1, keepdims=True))
        return gains[..., 0].T

    def misfit(self, gains: Array) -> Array:
        error = np.abs(self.torque - gains[0] * self.spring - gains[1] * self.damper)
        size = np.hypot(np.abs(self.torque).mean(0), self.small)
        return np.quantile(error, 0.7, 0) / size


def misfit(excerpt: Excerpt) -> Misfits:
    if not excerpt.has("torque", "dq") or excerpt.is_brief:
        return {}
    law = _best_law(excerpt, -SKEW)[1]
    return by_joint(excerpt, law.misfit(law.gains().clip(*GAINS)))


def torque_repairs(excerpt: Excerpt) -> Iterator[Repair]:
    delay, law = _best_law(excerpt, -LONGEST_DELAY / 2)
    if delay < -SKEW:
        mistake = (
            f"the torques answer the targets {-1000 * delay:.0f} ms before these are logged, so "
            "the targets are late by that and the robot's own delay; only the policy can tell which"
        )
        yield Repair(mistake, repairs.late(COMMANDS, -delay).apply, exact=False)
    yield from repairs.fitted_lag(excerpt, misfit, TORQUES)
    misfits = np.array(list(misfit(excerpt).values()))
    if misfits.max() < LIMIT / 2:
        return
    gains = law.gains()
    is_off = (gains[0] < GAINS[0]) | (gains[0] > GAINS[1])
    if (wrong := is_off & (law.misfit(gains) < LIMIT / 2)).any():
        yield from _scale_repairs(excerpt, law, wrong)
    for order in repairs.joint_orders(excerpt):
        for channels in (TORQUES, COMMANDS, STATES):
            yield repairs.reordered(channels, order, excerpt.joints)


def last_resort(excerpt: Excerpt) -> Repair | None:
    """No transition needs the torque. But where it may be true, the law's terms may be wrong."""
    if excerpt.robot.layout.floating:
        may_be_true = legs.carries_weight(excerpt)
    else:
        may_be_true = excerpt.has_gains and excerpt["torque"].min() < 0  # a current has no sign
    if may_be_true:
        return None
    return repairs.discarded("the torques follow no PD law, and were not used", "torque")


def _scale_repairs(excerpt: Excerpt, law: _Law, wrong: Array) -> Iterator[Repair]:
    """A motor's true gain hides in the factor, so only a sign or a change of unit is proved."""
    factor = np.median(law.gains()[0][wrong])
    unit = np.sign(factor) * UNITS[np.abs(np.log(abs(factor) / UNITS + 1e-30)).argmin()]
    # Joints under little load cannot tell, so they go with the rest unless one is plainly right.
    is_right = law.misfit(np.ones(2)) < law.misfit(np.full(2, unit)) / 2
    if unit == -1 or (unit != 1 and excerpt.has_gains):
        yield repairs.scaled(TORQUES, np.where(wrong | ~is_right.any(), unit, 1), excerpt.joints)


def _best_law(excerpt: Excerpt, least_delay: float) -> tuple[float, _Law]:
    """The delay at which the spring explains most of the torque, and the law there."""
    signals = excerpt.signals
    moments = excerpt.time.ravel()
    # The torque jumps with each target, so it is taken at its own rows, at all phases of a step.
    chosen = moments[np.random.default_rng(0).integers(len(moments), size=ROWS)]
    rows = np.searchsorted(signals["torque"].time, chosen).clip(max=len(signals["torque"].time) - 1)
    time, torque = signals["torque"].rows(rows)
    kp = signals["kp"].held(time)
    kd = signals["kd"].held(time)
    q = excerpt.at("q", time)
    damper = -kd * excerpt.at("dq", time)
    small = SMALL[0] * kp.mean(0) + SMALL[1] * kd.mean(0) + 1e-6

    def spring(delay: float) -> Array:
        sent = time - delay + 1e-6
        return kp * (signals["target"].held(sent) - q) + signals["feedforward"].held(sent)

    def without_damper(values: Array) -> Array:
        return values - damper * (values * damper).sum(0) / (np.square(damper).sum(0) + 1e-12)

    rest = without_damper(torque)

    def explained(delay: float) -> float:
        own = without_damper(spring(delay))
        power = np.square(own).sum(0) * np.square(rest).sum(0)
        return float((np.square((own * rest).sum(0)) / (power + 1e-12)).sum())

    # Of equal fits the least delay that is not negative wins.
    coarse = max(sorted(np.arange(least_delay, LONGEST_DELAY, 0.012), key=abs), key=explained)
    fine = (coarse + np.arange(-0.01, 0.011, 0.002)).clip(least_delay)
    delay = float(max(sorted(fine, key=abs), key=explained))
    return delay, _Law(torque, spring(delay), damper, small)
