"""What each task is judged by: its errors, a policy's trials, and the limits on a simulator."""

from typing import NamedTuple

import numpy as np

from wt_jax.sim import course
from wt_jax.types import Array

# Commands, as shares of the ends of the policy's ranges.
EACH_WAY = np.concatenate([np.eye(3), -np.eye(3)])
MIXED = np.array(
    [*EACH_WAY * [[1], [0.8], [0.8], [0.5], [0.8], [0.8]], [0.5, 0, 0], [0.7, -0.4, 0.5]]
)


class TrackingError(NamedTuple):
    words: str
    unit: str
    negligible: float  # too small to matter, however it compares


class TrialPlan(NamedTuple):
    share: int  # of the runs
    commands: Array = MIXED
    ground: int = course.FLAT
    pushed: bool = False
    slippery: bool = False
    unloaded: bool = False
    late: bool = False
    is_usual: bool = False  # whether a gain here is what fine-tuning is for
    is_judged: bool = True  # else it is only reported
    only_falls: bool = False  # are judged, and not the errors


class Severity(NamedTuple):
    push_speed: float = 0.0  # m/s, the largest kick along each horizontal axis
    relief: float = 0.0  # m, of the bumps
    slope: float = 0.0  # degrees, at most


class Limit(NamedTuple):
    """On how far a simulator's closed loop may be from the recordings'."""

    most: float
    words: str
    unit: str
    axes: tuple[int, ...] | slice = ()  # of the command, where the measure is their mean under each
    least_scale: float = 0.0  # where it is relative: to the recordings' value, or at least to this


class Pace(NamedTuple):
    """Factors on the config's settings for fine-tuning."""

    step: float = 1.0  # `robust.target_kl`
    horizon: float = 1.0  # 1 / (1 - `ppo.discount`)
    trust_in_critic: float = 1.0  # 1 - `ppo.gae_lambda`
    wide_share: float = 1.0  # `robust.wide_share`


class Standards(NamedTuple):
    axes: tuple[str, ...]  # the command's components, with their units
    errors: dict[str, TrackingError]
    trials: dict[str, TrialPlan]
    severity: Severity
    penalties: dict[str, str]  # the reward term that holds each kind of loss down
    limits: dict[str, Limit]
    pace: Pace = Pace()

    def judges(self, hazard: str) -> bool:
        """Whether tracking counts in a trial that has `hazard`, a field of `TrialPlan`."""
        judged = [plan for plan in self.trials.values() if plan.is_judged and not plan.only_falls]
        return any(getattr(plan, hazard) for plan in judged)


FALLS = "falls"
DRIFT = "drift"
EFFORTS = {"power": "power", "jerk": "action_rate", "torque": "torque"}
TORQUE = Limit(0.3, "torque", "(relative)", least_scale=1e-3)
TRACKING = Limit(1.0, "tracking error", "(relative)", least_scale=1e-3)
WALKING = Standards(
    axes=("forward speed, m/s", "sideways speed, m/s", "yaw rate, rad/s"),
    errors={
        "lin_vel_rmse": TrackingError("speed error", "m/s", 0.04),
        "yaw_rate_rmse": TrackingError("yaw-rate error", "rad/s", 0.06),
    },
    trials={
        "full_speed": TrialPlan(2, is_usual=True),
        "slow": TrialPlan(2, EACH_WAY * [0.3, 0.6, 0.4], is_usual=True),
        "standing": TrialPlan(1, np.zeros((1, 3))),
        "pushes": TrialPlan(4, np.array([[0, 0, 0], [0.5, 0, 0]]), pushed=True),
        "slippery": TrialPlan(2, slippery=True),
        "bumps": TrialPlan(2, ground=course.BUMPS),
        "slopes": TrialPlan(1, ground=course.SLOPES),
        "no_load": TrialPlan(1, unloaded=True),
        "more_delay": TrialPlan(1, late=True),
    },
    severity=Severity(push_speed=1.5, relief=0.05, slope=10.0),
    penalties=EFFORTS | {"height": "height", FALLS: FALLS},
    limits={
        "velocity": Limit(0.12, "mean velocity under each command", "(m/s)", axes=(0, 1)),
        "yaw_rate": Limit(0.15, "mean yaw rate under each command", "(rad/s)", axes=(2,)),
        "height": Limit(0.025, "height", "(m)"),
        "tilt": Limit(3.0, "tilt", "(deg)"),
        "step_rate": Limit(0.35, "step rate", "(relative)", least_scale=1.0),
        "torque": TORQUE,
        "tracking": TRACKING,
        FALLS: Limit(0.1, "rate of falls", "(a run)"),
        DRIFT: Limit(0.08, "drift under no command", "(m/s)"),
    },
)
ON_TWO_LEGS = WALKING._replace(severity=Severity(push_speed=0.8, relief=0.03, slope=5.0))
REACHING = Standards(
    axes=("tip x, m", "tip y, m", "tip z, m"),
    errors={"position_rmse": TrackingError("tip error", "m", 0.001)},
    trials={
        "nominal": TrialPlan(2, is_usual=True),
        # An arm that has learned to hold up a load aims too high without it.
        "no_load": TrialPlan(1, unloaded=True, is_judged=False),
        "more_delay": TrialPlan(1, late=True),
    },
    severity=Severity(),
    penalties=EFFORTS,
    limits={
        "tip": Limit(0.01, "mean place of the tip", "(m)", axes=(0, 1, 2)),
        "torque": TORQUE,
        "tracking": TRACKING,
    },
)
ALONG_A_CLIP = Standards(
    axes=(),
    errors={
        "joint_rmse": TrackingError("joint error", "rad", 0.01),
        "torso_rmse": TrackingError("torso error", "rad", 0.02),
        "base_rmse": TrackingError("position error", "m", 0.02),
    },
    trials={
        "nominal": TrialPlan(3, is_usual=True),
        "pushes": TrialPlan(2, pushed=True),
        "slippery": TrialPlan(1, slippery=True),
        # Without a history, a policy that leans against its load must lean without it too.
        "no_load": TrialPlan(1, unloaded=True, only_falls=True),
        "more_delay": TrialPlan(1, late=True),
    },
    severity=Severity(push_speed=0.5),
    # A review's few runs cannot show that falls are rare, and a growing penalty drowns the rest.
    penalties=EFFORTS | {"base_rmse": "base_drift"},
    limits={
        "pose": Limit(0.04, "mean pose along the clip", "(rad)", axes=slice(None)),
        **{name: WALKING.limits[name] for name in ("height", "tilt", "torque", "tracking", FALLS)},
    },
    # A tracker is near its best. The noise of larger steps, or the critic's bias, undoes it.
    # It slips at a few places of its clip, which it must often meet on a slippery floor.
    pace=Pace(step=0.08, horizon=0.375, trust_in_critic=0.0, wide_share=4.0),
)
ERRORS = WALKING.errors | REACHING.errors | ALONG_A_CLIP.errors
LIMITS = REACHING.limits | ALONG_A_CLIP.limits | WALKING.limits
