"""The relations that hold between a robot's signals, whatever its physics.

A new one is a measure of its misfit, the mistakes that may explain that, and a row here.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from wt_jax.data.logs.relations import imu, joints, legs, policy, torque
from wt_jax.data.logs.relations.excerpt import Excerpt
from wt_jax.data.logs.relations.repairs import Measure, Repair
from wt_jax.policy import mismatch


class Relation(NamedTuple):
    name: str
    measure: Measure
    usual: float  # the misfit of sound logs; above it, repairs are tried
    limit: float  # the misfit that no sound log has
    broken: str  # what to say then, of the {parts} that are past the limit
    repairs: Callable[[Excerpt], Iterable[Repair]] = lambda _: ()
    last_resort: Callable[[Excerpt], Repair | None] = lambda _: None  # if no repair fits
    remainder: float = 0.6  # the most that a repair may leave of the misfit that it explains


POLICY = Relation(
    "targets follow from the policy",
    policy.misfit,
    usual=policy.USUAL,
    limit=mismatch.LIMIT,
    broken=(
        "none of the given policies made these targets from these states; "
        "give the one that did with --policy, or as a further one with --logged_by"
    ),
    repairs=policy.policy_repairs,
    last_resort=policy.last_resort,
    remainder=0.8,  # a slow log lacks the very readings that the policy had
)
# Those that point to one cause come first.
RELATIONS = (
    Relation(
        "targets are not copies of the angles",
        joints.copy_misfit,
        usual=0.9,
        limit=0.9,
        broken="the targets equal the measured angles; log what was sent to the motors",
    ),
    Relation(
        "encoders are alive",
        joints.stuck_misfit,
        usual=0.05,
        limit=0.05,
        broken="the angle never changes at {parts}, though its target does; check the encoder",
    ),
    Relation(
        "speeds follow angles",
        joints.speed_misfit,
        usual=0.12,
        limit=0.7,
        broken=(
            "the speed is not the rate of change of the angle at {parts}; "
            "look for a stuck or noisy sensor, a wrong column, or a wrong unit of time"
        ),
        repairs=joints.speed_repairs,
    ),
    Relation(
        "angles are within their range",
        joints.range_misfit,
        usual=0.2,
        limit=0.2,
        broken="the angle is out of range at {parts}; check the joints' order, signs and unit",
        repairs=joints.range_repairs,
    ),
    Relation(
        "gyro follows orientation",
        imu.gyro_misfit,
        usual=0.2,
        limit=0.7,
        broken="the gyro does not follow the orientation in {parts}; check for a frozen sensor",
        repairs=imu.gyro_repairs,
    ),
    Relation(
        "accelerometer shows gravity",
        imu.gravity_misfit,
        usual=0.15,
        limit=0.3,
        broken="the accelerometer's mean is not 1 g upward; check its unit and axes, or remove it",
        repairs=imu.gravity_repairs,
    ),
    Relation(
        "base is upright",
        imu.upright_misfit,
        usual=1.2,
        limit=1.2,
        broken="the orientation is never upright; the robot lay, or its IMU is mounted another way",
        repairs=imu.upright_repairs,
    ),
    Relation(
        "angles follow targets",
        joints.tracking_misfit,
        usual=0.05,
        limit=1.0,
        broken="the angle is far from its target at {parts}; check the targets' order and zero",
        repairs=joints.tracking_repairs,
    ),
    Relation(
        "feet carry the weight",
        legs.support_misfit,
        usual=1.0,
        limit=1.0,
        broken=(
            "the feet do not carry the robot {parts} on: it was carried or hung, or its IMU is "
            "frozen; cut that part out, or set sim.fixed_base = true for a robot on a stand"
        ),
    ),
    POLICY,
    Relation(
        "legs agree with the accelerometer",
        legs.stance_misfit,
        usual=0.12,
        limit=1.1,
        broken=(
            "by the legs and the IMU, {parts} never rests on the ground; "
            "check that leg's order and signs, and the IMU's axes"
        ),
        repairs=legs.stance_repairs,
        remainder=0.8,  # slipping feet leave much of it
    ),
    Relation(
        "torque follows the PD law",
        torque.misfit,
        usual=0.12,
        limit=torque.LIMIT,
        broken=(
            "the torque does not follow the PD law at {parts}; check the gains, the targets' scale "
            "and zero, and for a feed-forward torque that is not logged"
        ),
        repairs=torque.torque_repairs,
        last_resort=torque.last_resort,
    ),
    Relation(
        "foot forces follow the legs",
        legs.force_misfit,
        usual=0.7,
        limit=0.95,
        broken="the force on {parts} does not rise when that foot is down; check the legs' order",
        repairs=legs.force_repairs,
        last_resort=legs.force_last_resort,
    ),
)
