"""The weights of reward terms, by the names that `tasks.rewards.REWARDS` gives them."""

from pydantic import ConfigDict, Field

from wt_jax.config.checking import Section


class RewardWeights(Section):
    """Any term may be added by its name, and a weight of zero removes one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)


class LocomotionRewards(RewardWeights):
    lin_vel_tracking: float = 1.5
    yaw_rate_tracking: float = 0.75
    vertical_speed: float = -1.0
    roll_pitch_rate: float = -0.05
    tilt: float = -2.5
    action_rate: float = -0.01
    posture: float = -0.1
    height: float = -30.0
    joint_speed: float = -2e-4


class ReachingRewards(RewardWeights):
    tip_fine: float = 1.0
    tip_coarse: float = 1.0
    action_rate: float = -0.05
    posture: float = -0.02
    joint_speed: float = -2e-3


class RobustShaping(RewardWeights):
    """Added to the scored reward in robust fine-tuning, in the place of the task's gait terms."""

    lin_vel_precision: float = 1.5
    yaw_rate_precision: float = 0.9
    following: float = 1.0
    tilt: float = -7.5
    action_rate: float = -0.04
    height: float = -200.0
    torque: float = -0.15
    power: float = -0.03
    joint_limits: float = -10.0
    short_strides: float = -2.0
    moving_at_rest: float = -0.02
