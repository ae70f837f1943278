"""The user's policy and the target's data: read, checked, and split into data and truth."""

import dataclasses
import sys
from pathlib import Path

import numpy as np

from wt_jax import devices
from wt_jax.calibration.fit import check_fixed
from wt_jax.config.schema import Config, HiddenConfig, ImportedConfig, LocomotionConfig
from wt_jax.data.logs.read import read_recordings
from wt_jax.data.record import recordings
from wt_jax.data.splits import hold_out
from wt_jax.estimation.base import smooth_base
from wt_jax.estimation.odometry import estimate_base
from wt_jax.evaluation.assessment import Logs
from wt_jax.files import digest
from wt_jax.learning.target import TargetData
from wt_jax.policy.store import Policy
from wt_jax.sim.sensor_bias import SensorBias
from wt_jax.targets.original import InitialPolicy, check_walks, find_policy
from wt_jax.targets.store import StoredTarget, load_target, save_target
from wt_jax.targets.truth import GroundTruth, record_target
from wt_jax.tasks.world import World
from wt_jax.training.memory import check_memory
from wt_jax.types import Array, Results, Transitions, UserError, f32


@dataclasses.dataclass(frozen=True, eq=False)
class RunInputs:
    world: World
    initial: InitialPolicy | None  # a rig has no policy
    logs: Logs | None
    more_policies: tuple[Policy, ...]

    @property
    def policy(self) -> Policy | None:
        return self.initial.policy if self.initial else None

    def known_world(self) -> World:
        """As learners know it: without a simulated target, and with the logs' sensor errors."""
        errors = self.logs.sensor_errors if self.logs else None
        bias = SensorBias(f32(errors.encoder_offset), f32(errors.imu_tilt)) if errors else None
        config = self.world.config
        world = World(config.model_copy(update={"target": None}), bias=bias)
        return world.with_hidden(HiddenConfig()) if config.reads_hidden and not self.logs else world

    def digests(self) -> dict[str, str]:
        """They tell whether a run that goes on was given the same files."""
        actor = self.policy and self.policy.agent.to_actor(self.policy.weights)
        return {
            "logs": digest(self.logs and self.logs.as_logged),
            "policy": digest(actor and actor[1:]),
            "further policies": digest([one.weights.params.policy for one in self.more_policies]),
        }

    def facts(self) -> Results:
        if self.logs is None:
            return {}
        errors = self.logs.sensor_errors
        return {"logs": self.logs.report.lines(), "sensor_errors": errors and errors._asdict()}

    def target(self, workdir: Path) -> tuple[TargetData, GroundTruth | None]:
        """Made once and kept in `workdir`, so that every start and every host has the same."""
        world = self.world
        path = workdir / "target.npz"
        stored = devices.from_leader(load_target(path) if path.exists() else self._make_target())
        if not path.exists():
            save_target(path, stored)
        transitions, held, unlogged = stored
        data = TargetData(world.robot, transitions, held, self._capacity(), world.key("spots"))
        domain = world.config.target
        if not (domain and unlogged):
            return data, None
        return data, GroundTruth(world.domain(domain), unlogged, world.config.hidden)

    def _make_target(self) -> StoredTarget:
        world = self.world
        config = world.config
        if self.logs:
            transitions = self.logs.transitions
            unlogged = None
        else:
            assert config.target and self.policy
            policies = (self.policy, *self.more_policies)
            transitions, unlogged = record_target(world, world.domain(config.target), policies)
        held = _hold_out(config, transitions)
        if self.policy and not np.isfinite(transitions.obs).all():
            agent, weights, _ = self.policy
            act = agent.act(weights, config.data.action_noise)
            transitions = estimate_base(world, agent.spec, act, transitions)
        return StoredTarget(transitions, held, unlogged)

    def _capacity(self) -> int:
        if self.logs:
            return len(self.logs.transitions.step)
        sizes = self.world.config.data
        each = recordings(sizes, self.world.robot.control_dt) * sizes.recording_steps
        return each * (1 + len(self.more_policies))


def read_inputs(config: Config, policy: str | None = None) -> RunInputs:
    """Reads and checks all of the user's files. Nothing slow happens here."""
    world = World(config)
    if not config.data.logs and (config.target is None or config.task is None):
        raise UserError(
            f"The config {config.name} has no simulated target. Give logs with --target_logs=PATH."
        )
    if config.data.logs and config.data.more_policies:
        raise UserError(
            "data.more_policies record in a simulated target. Give their logs with --target_logs."
        )
    world.physics  # noqa: B018 (an engine refuses here what it cannot step)
    check_fixed(world)
    for key in ("critic_warmup", "stay_close") if config.tunes_robustly else ():
        if getattr(config.imported, key) != getattr(ImportedConfig(), key):
            print(f"Warning: imported.{key} is not used here. Set robust.{key}.", file=sys.stderr)
    initial = find_policy(world, policy) if config.task else None
    if initial and not initial.has_critic:
        for warning in check_walks(world, initial.policy):
            print(f"Warning: {warning}", file=sys.stderr)
    check_memory(world, initial.policy.agent if initial else None)
    logs = None
    if config.data.logs:
        logs = read_target_logs(world, initial.policy if initial else None)
        _check_usable(world, logs.transitions, has_policy=initial is not None)
    more = tuple(find_policy(world, name).policy for name in config.data.more_policies)
    return RunInputs(world, initial, logs, more)


def read_target_logs(world: World, policy: Policy | None) -> Logs:
    data = world.config.data
    task = world.config.task
    spec = policy.agent.spec if policy else None
    mapping = Path(data.mapping) if data.mapping else None
    tilt = (task if isinstance(task, LocomotionConfig) else LocomotionConfig()).fall_tilt
    logs = read_recordings(list(map(Path, data.logs)), world.robot, spec, mapping, tilt)
    sensors = logs.sensors if data.base_motion == "smoother" else []
    smoothed = smooth_base(world.robot, logs.transitions, sensors, world.robot.imu)
    return Logs(smoothed.transitions, logs.report, logs.transitions, smoothed.sensor_errors)


def _hold_out(config: Config, data: Transitions) -> Array:
    rule = config.data.held_out_by
    in_stretches = bool(config.data.logs) if rule == "auto" else rule == "stretches"
    return hold_out(data, config.data.held_out, config.seed, in_stretches)


def _check_usable(world: World, data: Transitions, has_policy: bool) -> None:
    layout = world.robot.layout
    _hold_out(world.config, data)
    for name, group in layout.groups.items():
        if np.isfinite(data.obs[:, group]).all() and np.isfinite(data.next_obs[:, group]).all():
            continue
        if group.start < layout.sensed:
            raise UserError(
                f"The logs lack '{name}', without which no step can be replayed. "
                "Name its columns in a mapping file, or use go2_rig if the robot hung still."
            )
        if not has_policy:
            raise UserError(
                f"The logs lack '{name}', and estimating it takes a walking policy. "
                "Use a config with a [task]."
            )
