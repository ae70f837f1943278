"""Bags such as a robot would record, made by running a bundle in a simulated target."""

import math
from pathlib import Path

import jax
import numpy as np
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from wt_jax.config.schema import Config, HiddenConfig
from wt_jax.data.logs import BagRun, write_bag
from wt_jax.deploy.onboard import Onboard, SensorReading
from wt_jax.deploy.trial import take_over
from wt_jax.deploy.world import Loads, PlainWorld
from wt_jax.estimation.limbs import imu_pose
from wt_jax.files import new_folder
from wt_jax.policy.clips import clip_seconds
from wt_jax.sim.domain import draw_wrenches
from wt_jax.sim.robot import Robot, load_robot
from wt_jax.types import Array, UserError

STATE_PERIOD_US = 2000  # /lowstate at 500 Hz
LEAST_TIMESTEP_US = 100
BAG_SECONDS = 30.0
LEAST_SECONDS = 2.0  # a run that falls sooner is not kept
FALSE_STARTS = 10  # this many such runs in a row end the rehearsal
HOLD_SECONDS = (2.0, 5.0)  # how long the joystick stays in one place
USUAL_RANGE = (-0.5, 0.5)  # of each command, for a policy whose files give none
MAX_MINUTES = 600


def rehearse(bundle: Path, config: Config, out: Path, minutes: float, seed: int) -> list[Path]:
    """Writes `minutes` of walking in `config.target` to the new folder `out`, in bags."""
    robot = load_robot(config)
    if config.target is None or not robot.layout.floating:
        raise UserError(
            f"A rehearsal needs a walking robot and a [target], unlike {config.name}. "
            "Check --config."
        )
    if not 0 < minutes <= MAX_MINUTES:
        raise UserError(
            f"A rehearsal lasts more than 0 minutes and at most {MAX_MINUTES}, not {minutes}."
        )
    onboard = take_over(bundle, robot)
    step_dt = onboard.file.step_dt
    random = np.random.default_rng(seed)
    timestep = _timestep_us(step_dt) / 1e6
    world = PlainWorld(robot, config.target, onboard, timestep, int(random.integers(2**31)))
    left = max(round(60 * minutes / step_dt), 1)
    least = round(LEAST_SECONDS / step_dt)
    longest = clip_seconds(onboard.clip) if onboard.clip else BAG_SECONDS
    names: list[str] = []
    with (
        new_folder(out) as staged,
        tqdm(total=left, desc="rehearsal", unit="step", disable=None) as progress,
    ):
        while left > 0:
            steps = min(max(left, least), round(longest / step_dt))
            run = _lasting_run(robot, world, onboard, config.hidden, steps, random)
            names.append(f"run_{len(names):04d}")
            write_bag(staged / names[-1], robot, run, "mcap" if len(names) % 2 else "sqlite")
            progress.update(min(len(run.command_time), left))
            left -= len(run.command_time)
    return [out / name for name in names]


def _timestep_us(step_dt: float) -> int:
    timestep = math.gcd(STATE_PERIOD_US, round(step_dt * 1e6))
    if timestep < LEAST_TIMESTEP_US:
        raise UserError(
            f"A rehearsal needs a step_dt that is a multiple of 0.1 ms, not {step_dt} s. Round it."
        )
    return timestep


def _lasting_run(
    robot: Robot,
    world: PlainWorld,
    onboard: Onboard,
    hidden: HiddenConfig,
    steps: int,
    random: np.random.Generator,
) -> BagRun:
    for _ in range(FALSE_STARTS):
        run = record_run(robot, world, onboard, hidden, steps, random)
        if len(run.command_time) >= round(LEAST_SECONDS / onboard.file.step_dt):
            return run
    raise UserError(
        f"The robot fell within {LEAST_SECONDS:g} s in {FALSE_STARTS} runs in a row. "
        "Choose a milder [target], or a policy that walks in it."
    )


def record_run(
    robot: Robot,
    world: PlainWorld,
    onboard: Onboard,
    hidden: HiddenConfig,
    steps: int,
    random: np.random.Generator,
) -> BagRun:
    """One run from standing, until it has lasted `steps` control steps or the robot falls."""
    world.reset()
    onboard.reset()
    step_us = round(onboard.file.step_dt * 1e6)
    timestep_us = _timestep_us(onboard.file.step_dt)
    joystick = _joystick(onboard, steps, random)
    wrenches = np.asarray(draw_wrenches(hidden, jax.random.key(random.integers(2**31)), steps))
    readings = [world.sense()]
    loads = [world.loads()]
    targets: list[Array] = []
    while len(targets) < steps and not world.fallen():
        step = len(targets)
        world.push(wrenches[step])
        targets.append(onboard.act(onboard.observe(readings[-1], joystick[step])))
        for now in range(step * step_us + timestep_us, (step + 1) * step_us + 1, timestep_us):
            world.step(targets[-1])
            if now % STATE_PERIOD_US == 0:
                readings.append(world.sense())
                loads.append(world.loads())
    series: list[Array] = [np.array(own) for own in zip(*readings, strict=True)]
    sensed = SensorReading(*series)
    order = [robot.sdk_joints.index(name) for name in robot.layout.joints]
    target = np.array(targets)[:, order]
    stacked = Loads(*map(np.array, zip(*loads, strict=True)))
    quat, gyro = _in_imu_frame(robot, sensed, order)
    return BagRun(
        time=np.arange(len(readings)) * STATE_PERIOD_US / 1e6,
        q=sensed.q[:, order],
        dq=sensed.dq[:, order],
        quat=quat,
        gyro=gyro,
        command_time=np.arange(len(target)) * step_us / 1e6,
        target=target,
        kp=np.broadcast_to(onboard.kp[order], target.shape),
        kd=np.broadcast_to(onboard.kd[order], target.shape),
        velocity_command=joystick[: len(target)],
        **stacked._asdict(),
    )


def _in_imu_frame(robot: Robot, sensed: SensorReading, order: list[int]) -> tuple[Array, Array]:
    """The policy sees the base's orientation and gyro, and a log holds the IMU's own."""
    imu = imu_pose(robot, robot.imu, sensed.q[:, order])
    turn = Rotation.from_matrix(imu.rotation)
    orientation = Rotation.from_quat(sensed.quat, scalar_first=True) * turn
    by_joints = np.einsum("tn,tni->ti", sensed.dq[:, order][:, imu.joints], imu.axes)
    return orientation.as_quat(scalar_first=True), turn.apply(sensed.gyro + by_joints, inverse=True)


def _joystick(onboard: Onboard, steps: int, random: np.random.Generator) -> Array:
    """[steps, 3] commands within the policy's ranges and a stick's travel, each held a while."""
    step_dt = onboard.file.step_dt
    count = int(steps * step_dt / HOLD_SECONDS[0]) + 1
    holds = np.ceil(random.uniform(*HOLD_SECONDS, count) / step_dt).astype(int)
    low, high = np.clip(onboard.file.command_ranges or [USUAL_RANGE] * 3, -1, 1).T
    return np.repeat(random.uniform(low, high, (len(holds), 3)), holds, 0)[:steps]
