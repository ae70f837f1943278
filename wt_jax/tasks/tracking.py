"""Following a clip. The simulator's world is the clip's frame."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from scipy import ndimage

from wt_jax.config.schema import LocomotionConfig, RewardWeights
from wt_jax.policy.clips import ClipFrames, clip_frames, clip_terms, squared_angle, torso_error
from wt_jax.sim.channels import observe, split
from wt_jax.sim.kinematics import heading, locate, orientation
from wt_jax.sim.limbs import leg_joints
from wt_jax.sim.robot import Robot
from wt_jax.tasks.rewards import TRACKING_TERMS, Reward, RewardInputs, square, weighted_terms
from wt_jax.tasks.standards import ALONG_A_CLIP, TrialPlan
from wt_jax.tasks.task import Move, Outcome
from wt_jax.types import Array, Check, Key, Metrics, PolicySpec, State, Transitions, f32

SCORED = {
    "joint_precision": 4.0,
    "torso_precision": 2.0,
    "base_position": 0.5,
    "base_velocity": 1.0,
    "base_spin": 0.5,
    "feet_position": 0.5,
    "action_rate": -0.05,
}
FINE_TUNING = {"base_drift": -6.0, "torque": -0.15, "power": -0.05}  # added to the scored reward
# The most by which a start differs from the clip, in each group's unit.
START_NOISE = {"q": 0.03, "gyro": 0.2, "lin_vel": 0.1}
HEADING_NOISE = 0.1  # rad
FALLEN_HEIGHT = 0.25  # m from the clip's
FALLEN_TILT = 0.8  # the distance between the two directions of gravity
CLOSENESS = 25.0  # a tracker has no new gait to find, and much to lose
LEAST_GAP = 1.0  # s of the clip, from which a part that no log reached is named


@struct.dataclass
class Tracking:
    """A goal is the clip's time, and the cosine and sine of the heading to start with."""

    standards: ClassVar = ALONG_A_CLIP
    guide: ClassVar = None
    first_command: ClassVar = (0.0, 0.0, 0.0)
    robot: Robot
    config: LocomotionConfig = struct.field(pytree_node=False)
    spec: PolicySpec = struct.field(pytree_node=False)
    reward: Reward = struct.field(pytree_node=False)
    frames: ClipFrames

    @property
    def pose(self) -> Array:
        return self.robot.default_pose

    @property
    def seconds(self) -> float:
        return (len(self.frames.q) - 1) * self.robot.control_dt

    @property
    def whole_run(self) -> Array:
        heading = self.frames.heading[:-1]
        time = np.arange(len(heading)) * self.robot.control_dt
        return f32(np.column_stack([time, np.cos(heading), np.sin(heading)]))

    def at(self, goal: Array) -> ClipFrames:
        return self.frames.at(goal[:, 0] / self.robot.control_dt, jnp)

    def after(self, move: Move) -> ClipFrames:
        return self.at(self._advanced(move.goal))

    def start(self, key: Key, goal: Array) -> Array:
        """Near the clip's own state, and with no foot in the ground."""
        robot = self.robot
        own = self.at(goal)
        gravity = -own.rotation[:, 2]
        obs = jnp.hstack([own.q, own.dq, own.gyro, gravity, own.lin_vel, own.position[:, 2:]])
        most = np.zeros(robot.layout.size, np.float32)
        for name, size in START_NOISE.items():
            most[robot.layout.groups[name]] = size
        obs += most * jax.random.uniform(key, obs.shape, minval=-1.0)
        feet = locate(robot.points, obs[:, robot.layout.groups["q"]])
        standing = ((feet * gravity[:, None]).sum(-1) + robot.points.radius).max(-1)
        return obs.at[:, -1].max(standing)

    def spot(self, goal: Array, anywhere: Array) -> Array:
        return jnp.hstack([self.at(goal).position[:, :2], jnp.arctan2(goal[:, 2:], goal[:, 1:2])])

    def draw_goal(self, key: Key, count: int) -> Array:
        time_key, turn_key = jax.random.split(key)
        steps = jax.random.randint(time_key, (count,), 0, len(self.frames.q) - 1)
        turn = HEADING_NOISE * jax.random.uniform(turn_key, (count,), minval=-1.0)
        return _goal(steps * self.robot.control_dt, jnp.asarray(self.frames.heading)[steps] + turn)

    def next_goal(self, key: Key, goal: Array) -> Array:
        return self._advanced(goal)

    def command(self, goal: Array, time: Array) -> Array:
        return self._as_rms(self.at(goal).q)

    def logged_goal(self, state: State, goal: Array, time: Array) -> Array:
        return _goal(goal[:, 0], heading(state.qpos[:, 3:7]))

    def achieved(self, state: State) -> Array:
        return self._as_rms(state.qpos[:, 7:])

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        return clip_terms(self.spec, self.robot.layout, self.at(goal), heading(state.qpos[:, 3:7]))

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        own = self.at(goal)
        drift = state.qpos[:, :3] - own.position
        in_base_frame = (own.rotation * drift[..., None]).sum(1)
        misses = [in_base_frame, state.qpos[:, 7:] - own.q, own.lin_vel, own.gyro]
        return jnp.hstack([*misses, goal[:, :1] / self.seconds])

    def assess(self, move: Move) -> Outcome:
        own = self.after(move)
        obs = observe(self.robot, move.after)
        part = split(self.robot.layout, obs)
        place = jnp.hstack([move.after.qpos[:, :2], part["height"]])
        errors = self.logged_errors(
            obs, self.logged_goal(move.after, self._advanced(move.goal), move.time)
        )
        errors["base_rmse"] = square(place - own.position)
        scored, extra, terms = self.reward(RewardInputs(self, move, errors))
        is_low = own.position[:, 2] - place[:, 2] > FALLEN_HEIGHT
        fallen = is_low | (square(part["gravity"] + own.rotation[:, 2]) > FALLEN_TILT**2)
        finished = move.goal[:, 0] > self.seconds - 1.5 * self.robot.control_dt
        lag = self._lag_of_arms(own.q - part["q"])
        reward = jnp.maximum(scored, 0.0)
        shaping = jnp.maximum(scored + extra, 0.0) - reward
        return Outcome(reward * ~fallen, shaping * ~fallen, fallen, errors, terms, finished, lag)

    def logged_errors(self, obs: Array, goal: Array) -> Metrics:
        """Those that a robot's own sensors show, squared."""
        layout = self.robot.layout
        assert self.spec.clip
        own = self.at(goal)
        facing = jnp.arctan2(goal[:, 2], goal[:, 1])
        turn = torso_error(self.spec.clip, layout, obs, facing, own.torso, jnp)
        joints = jnp.square(obs[:, layout.groups["q"]] - own.q).mean(-1)
        return {"joint_rmse": joints, "torso_rmse": squared_angle(turn, jnp)}

    def script(self, commands: Array) -> Array:
        """The clip leads up to each last time, also where its log began later."""
        back = np.arange(commands.shape[1])[::-1] * self.robot.control_dt
        time = np.maximum(commands[:, -1:, 0] - back, 0)
        steps = (np.nan_to_num(x) / self.robot.control_dt for x in (time, commands[..., 0]))
        wanted, logged = (self.frames.at(x, np).heading for x in steps)
        turned = np.arctan2(commands[..., 2], commands[..., 1]) + wanted - logged
        return f32(np.stack([time, np.cos(turned), np.sin(turned)], -1))

    def trial_script(self, spec: PolicySpec, plans: list[TrialPlan]) -> Array:
        return None

    def coverage(self, goals: Array, achieved: Array) -> list[Check]:
        dt = self.robot.control_dt
        reached = np.zeros(len(self.frames.q), bool)
        reached[
            np.round(goals[np.isfinite(goals[:, 0]), 0] / dt).astype(int).clip(0, len(reached) - 1)
        ] = True
        gaps = [gap for (gap,) in ndimage.find_objects(ndimage.label(~reached)[0])]
        named = [
            f"{gap.start * dt:.1f} to {(gap.stop - 1) * dt:.1f} s"
            for gap in gaps
            if (gap.stop - gap.start) * dt >= LEAST_GAP
        ]
        if not named:
            return [Check("coverage", True, "The logs reach every part of the clip.")]
        text = (
            f"The logs never reached {', '.join(named)} of the clip, so nothing shows that the "
            "simulator is right there."
        )
        return [Check("coverage", bool(reached.any()), text)]

    def ghost(self, goal: Array) -> Array:
        own = self.at(goal)
        return jnp.hstack([own.position, orientation(-own.rotation[:, 2], own.heading), own.q])

    def for_pretraining(self) -> "Tracking":
        return self

    def for_fine_tuning(
        self, spec: PolicySpec, logged: Transitions, shaping: RewardWeights
    ) -> "Tracking":
        weights = FINE_TUNING | dict(shaping) | dict(self.config.shaping)
        terms = weighted_terms(weights, TRACKING_TERMS)
        return dataclasses.replace(self, reward=self.reward._replace(shaping=terms))

    def closeness(self, spec: PolicySpec) -> Array:
        return np.full(len(spec.joints), CLOSENESS, np.float32)

    def _lag_of_arms(self, lag: Array) -> Array:
        """The legs and the waist keep the balance, for which they must leave the clip."""
        assert self.spec.clip
        joints = self.robot.layout.joints
        order = np.array([joints.index(name) for name in self.spec.joints])
        balances = leg_joints(self.robot) | np.isin(joints, list(dict(self.spec.clip.waist)))
        scale = f32([scale or np.inf for scale in self.spec.action_scale])
        return (lag * ~balances)[:, order] / scale

    def _advanced(self, goal: Array) -> Array:
        return goal + f32([self.robot.control_dt, 0, 0])

    def _as_rms(self, q: Array) -> Array:
        """So that the distance between two poses is the RMS over their joints."""
        return q / f32(np.sqrt(q.shape[-1]))


def make_tracking(robot: Robot, config: LocomotionConfig, spec: PolicySpec) -> Tracking:
    assert spec.clip
    reward = Reward(
        scored=weighted_terms(SCORED | dict(config.rewards), TRACKING_TERMS),
        shaping=weighted_terms(dict(config.shaping), TRACKING_TERMS),
    )
    frames = clip_frames(spec.clip, robot.layout, robot.control_dt)
    return Tracking(robot, config, spec, reward, frames)


def _goal(time: Array, heading: Array) -> Array:
    return jnp.stack([time, jnp.cos(heading), jnp.sin(heading)], -1)
