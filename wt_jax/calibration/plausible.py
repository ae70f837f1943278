"""Whether a fit can be true of a robot. One that cannot has explained a mistake away."""

from collections.abc import Iterator

import numpy as np

from wt_jax.calibration.parameters import nominal, unknowns, values_of
from wt_jax.config.schema import DomainConfig
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Check

WEAKEST = 0.3  # of a motor's gain, over the source's
MOST_FRICTION = 0.5  # of a joint, over its torque limit
AT_BOUND = 0.01  # the share of an unknown's spread within which it has reached a bound
GAINS = "the gains in the logs or the policy, the joints' order, and the units of the targets"
SPEEDS = "the units and signs of the joints' speeds, and the model's inertias"
# What to check, for a value at its upper bound. The others may be as large as they like: a foot
# that never slips and a motor that never reaches its curve show nothing more.
TOO_LARGE = {
    "delay": "that targets and states are stamped by one clock, and the gains",
    "kp": GAINS,
    "kd": GAINS,
    "armature": SPEEDS,
    "damping": SPEEDS,
    "joint_friction": "that no joint was blocked or switched off, and the gains",
    "payload": "the model's masses, and that nothing held or leant on the robot",
}
TOO_SMALL = {
    "motor_torque": "source.motors, the gains, and the battery",
    "motor_speed": "source.motors, and the units of the joints' speeds",
    "friction": "that the IMU is mounted as the model has it, and that the robot was not carried",
}


def plausibility(robot: Robot, source: DomainConfig, fitted: DomainConfig) -> list[Check]:
    """Against `source`, so a robot that truly is like this can be described there."""
    faults = [*_weak_motors(robot, source, fitted), *_stuck_joints(robot, source, fitted)]
    faults += _at_bounds(robot, source, fitted)
    return [Check("fit", False, f"The fit cannot be true: {fault}.") for fault in faults] or [
        Check("fit", True, "The fitted parameters are those of a possible robot.")
    ]


def _weak_motors(robot: Robot, source: DomainConfig, fitted: DomainConfig) -> Iterator[str]:
    share = np.broadcast_to(np.divide(fitted.kp, np.maximum(source.kp, 1e-9)), robot.kp.shape)
    if (weak := (share < WEAKEST) & (np.array(source.kp) > 0)).any():
        least = share[weak].min()
        yield f"the gain of {_named(robot, weak)} is {least:.2g} of its own. Check {GAINS}"


def _stuck_joints(robot: Robot, source: DomainConfig, fitted: DomainConfig) -> Iterator[str]:
    def friction(domain: DomainConfig) -> Array:
        return (
            nominal(robot, "joint_friction") * domain.joint_friction + domain.added_joint_friction
        )

    limits = robot.model.actuator_forcerange[:, 1]
    most = np.maximum(MOST_FRICTION * np.where(limits > 0, limits, np.inf), 2 * friction(source))
    if (stuck := friction(fitted) > most).any():
        yield (
            f"friction takes {(friction(fitted)[stuck] / limits[stuck]).max():.0%} of the torque "
            f"limit of {_named(robot, stuck)}. Check {TOO_LARGE['joint_friction']}"
        )


def _at_bounds(robot: Robot, source: DomainConfig, fitted: DomainConfig) -> Iterator[str]:
    every = unknowns(robot, source, by_joint=True)
    for unknown, value in zip(every, values_of(robot, fitted, every), strict=True):
        key = unknown.key.removeprefix("added_")
        margin = AT_BOUND * unknown.spread
        ends = ((TOO_LARGE, unknown.high), (TOO_SMALL, unknown.low))
        for advice, bound in ends:
            if key in advice and abs(value - bound) < margin < abs(unknown.start - bound):
                yield f"{unknown.name} is at its bound of {bound:.3g}. Check {advice[key]}"


def _named(robot: Robot, chosen: Array) -> str:
    names = [name for name, is_chosen in zip(robot.layout.joints, chosen, strict=True) if is_chosen]
    return "every joint" if chosen.all() else ", ".join(names)
