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
