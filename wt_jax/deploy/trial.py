"""A policy in closed loop in plain MuJoCo, from its files alone."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.onboard import Onboard
from wt_jax.deploy.world import PlainWorld
from wt_jax.policy.clips import clip_seconds
from wt_jax.policy.formats.description import ArmDescription
from wt_jax.policy.formats.table import import_policy
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, UserError

SETTLING = 1.0  # s left out of the figures, or half of a run shorter than twice this


@dataclasses.dataclass(frozen=True)
class BundleTrial:
    """What happened under one command. An arm has `position_rmse` alone, a walker the rest."""

    fell: bool  # or the simulation blew up
    seconds: float  # until the end or the fall
    command: tuple[float, ...]  # after the bundle's ranges have clamped it
    velocity: tuple[float, ...] | None = None  # the mean: forward and sideways m/s, yaw rad/s
    lin_vel_rmse: float | None = None
    yaw_rate_rmse: float | None = None
    position_rmse: float | None = None  # m
    joint_speed: float | None = None  # rad/s, the RMS over joints and time
    clip_rmse: tuple[float, ...] | None = None  # rad, a tracker's: of its joints and its torso

    def __str__(self) -> str:
        asked = _triple(self.command)
        if self.clip_rmse:
            errors = "an RMSE of {:.3f} rad in its joints and {:.3f} in its torso"
            did = (
                "fell after {:.2f} s of its clip" if self.fell else "tracked its clip for {:.1f} s"
            )
            return f"{did.format(self.seconds)}, with {errors.format(*self.clip_rmse)}"
        if self.fell:
            ending = "blew up" if self.velocity is None else "fell"
            return f"{ending} after {self.seconds:.2f} s under {asked}"
        if self.velocity is None:
            return (
                f"held its tip on {asked} m for {self.seconds:g} s "
                f"with an RMSE of {self.position_rmse:.3f} m"
            )
        return (
            f"stayed up for {self.seconds:g} s at a mean velocity of {_triple(self.velocity)} "
            f"under {asked}, with an RMSE of {self.lin_vel_rmse:.3f} m/s and "
            f"{self.yaw_rate_rmse:.3f} rad/s"
        )


def take_over(path: Path, robot: Robot, clip_rate: float | None = None) -> Onboard:
    """The controller for a policy's files, once they are known to suit the robot."""
    policy = import_policy(path, robot)
    if clip_rate and (clip := policy.actor.spec.clip):
        policy = policy.tracking(dataclasses.replace(clip, rate=clip_rate))
    is_arm = isinstance(policy.description, ArmDescription)
    if is_arm == robot.layout.floating or (is_arm and len(robot.points.local) != 1):
        needs = "a fixed base and a tip" if is_arm else "a free base"
        raise UserError(f"{path} is for a robot with {needs}. Check --config.")
    return Onboard(policy, robot)


def try_bundle(
    folder: Path,
    robot: Robot,
    domain: DomainConfig,
    command: tuple[float, float, float],
    seconds: float,
) -> BundleTrial:
    """Tries a bundle, or a policy's file of any other format.

    `command` is a walker's forward, sideways and turning velocity, or the place of an arm's tip.
    """
    if not (0 < seconds < np.inf and np.isfinite(command).all()):
        raise UserError(
            f"A trial needs a finite command and a positive length, not {command} and {seconds} s."
        )
    return run_trial(take_over(folder, robot), robot, domain, command, seconds)


def run_trial(
    onboard: Onboard, robot: Robot, domain: DomainConfig, command: Array, seconds: float
) -> BundleTrial:
    """A tracker is tried on its whole clip."""
    seconds = clip_seconds(onboard.clip) if onboard.clip else seconds
    return run_sequence(onboard, robot, domain, [command], seconds)[0]


def run_sequence(
    onboard: Onboard, robot: Robot, domain: DomainConfig, commands: Sequence[Array], seconds: float
) -> list[BundleTrial]:
    """Each command in turn for `seconds`, with no reset between them. A fall ends the list."""
    onboard.reset()
    world = PlainWorld(robot, domain, onboard, onboard.file.step_dt / _substeps(onboard, robot))
    trials = []
    for command in commands:
        trials.append(_follow(onboard, robot, world, command, seconds))
        if trials[-1].fell:
            break
    return trials


def _follow(
    onboard: Onboard, robot: Robot, world: PlainWorld, command: Array, seconds: float
) -> BundleTrial:
    step_dt = onboard.file.step_dt
    wanted = onboard.clamp(command)
    track: list[Array] = []
    joint_speeds = []
    clip_errors: list[Array] = []
    for _ in range(max(round(seconds / step_dt), 1)):
        reading = world.sense()
        target = onboard.act(onboard.observe(reading, wanted))
        clip_errors += [onboard.clip_errors(reading)] if onboard.clip else []
        for _ in range(_substeps(onboard, robot)):
            world.step(target)
        track.append(world.velocity() if robot.layout.floating else world.tip())
        joint_speeds.append([world.joint_speed()])
        if world.fallen():
            break
    start = min(round(SETTLING / step_dt), len(track) // 2)
    settled = np.array(track[start:])
    trial = BundleTrial(world.fallen(), len(track) * step_dt, tuple(wanted.tolist()))
    if onboard.clip:
        rms = np.sqrt(np.square(clip_errors[start:]).mean(0))
        return dataclasses.replace(trial, clip_rmse=tuple(rms.tolist()))
    if not robot.layout.floating:
        return dataclasses.replace(trial, position_rmse=_rms(settled - wanted))
    return dataclasses.replace(
        trial,
        velocity=tuple(settled.mean(0).tolist()),
        lin_vel_rmse=_rms((settled - wanted)[:, :2]),
        yaw_rate_rmse=_rms((settled - wanted)[:, 2:]),
        joint_speed=_rms(joint_speeds[start:]),
    )


def _substeps(onboard: Onboard, robot: Robot) -> int:
    return max(round(onboard.file.step_dt / robot.model.opt.timestep), 1)


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.square(errors).sum(-1).mean()))


def _triple(values: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:z.2f}' for value in values)})"
