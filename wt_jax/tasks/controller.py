"""What a robot's controller does around the network: it builds the input, and turns actions into commands."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from wt_jax.config.schema import Config, LocomotionConfig
from wt_jax.sim.channels import split
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, Metrics, PolicySpec, Term, TermName, UserError, f32


def default_spec(robot: Robot, config: Config) -> PolicySpec:
    """The policy that `pretrain` makes for this robot and task."""
    count = len(robot.kp)
    sizes: dict[TermName, int] = {
        "joint_pos_rel": count,
        "joint_vel_rel": count,
        "last_action": count,
    }
    period, ranges = None, None
    if isinstance(config.task, LocomotionConfig):
        sizes = {
            "base_ang_vel": 3,
            "projected_gravity": 3,
            "velocity_commands": 3,
            "gait_phase": 2,
            **sizes,
        }
        period, ranges = (
            config.task.gait_period,
            tuple((-limit, limit) for limit in config.task.command_limits),
        )
    else:
        sizes = {"tip_target": 6, "tip_error": 3, **sizes}

    def plain(values: Array) -> tuple:
        return tuple(np.float64(values).round(6).tolist())  # type: ignore[arg-type]

    return PolicySpec(
        joints=robot.layout.joints,
        kp=plain(robot.kp),
        kd=plain(robot.kd),
        default_pose=plain(robot.default_pose),
        action_scale=plain(robot.action_scale),
        action_offset=plain(robot.default_pose),
        target_clip=tuple(map(plain, np.clip(robot.limits, -1e3, 1e3))),
        terms=tuple(
            Term(name, (1.0,) * n, period=period if name == "gait_phase" else None)
            for name, n in sizes.items()
        ),
        control_dt=robot.control_dt,
        command_ranges=ranges,
        hidden_sizes=config.networks.actor,
        activation="elu",
        input_clip=8.0,
    )


@dataclasses.dataclass(frozen=True)
class Controller:
    robot: Robot
    spec: PolicySpec

    def __post_init__(self) -> None:
        if strange := sorted(set(self.spec.joints) ^ set(self.robot.layout.joints)):
            raise UserError(
                f"The policy is for another robot: only one of them has '{strange[0]}'. Check --config."
            )
        if abs(self.spec.control_dt - self.robot.control_dt) > 1e-9:
            raise UserError(
                f"The policy acts every {self.spec.control_dt} s. Set sim.control_dt to that."
            )

    def in_model_order(self, values: Array) -> Array:
        return jnp.asarray(values)[
            ..., np.array([self.spec.joints.index(name) for name in self.robot.layout.joints])
        ]

    def command(self, action: Array) -> Command:
        spec = self.spec
        target = f32(spec.action_offset) + f32(spec.action_scale) * action
        if spec.target_clip is not None:
            target = jnp.clip(target, *f32(spec.target_clip).T)
        held = jnp.repeat(self.in_model_order(target)[:, None], self.robot.substeps, 1)
        kp, kd = (
            jnp.broadcast_to(self.in_model_order(f32(gain)), action.shape)
            for gain in (spec.kp, spec.kd)
        )
        return Command(held, kp, kd)

    def frames(
        self, obs: Array, last_action: Array, time: Array, task_terms: Metrics
    ) -> tuple[Array, ...]:
        """The newest frame [N, size] of each term."""
        part = split(self.robot.layout, obs)
        order = np.array([self.robot.layout.joints.index(name) for name in self.spec.joints])
        known = task_terms | {
            "base_ang_vel": part.get("gyro"),
            "projected_gravity": part.get("gravity"),
            "joint_pos_rel": part["q"][:, order] - f32(self.spec.default_pose),
            "joint_vel_rel": part["dq"][:, order],
            "last_action": last_action,
        }

        def frame(term: Term) -> Array:
            value = known.get(term.name) if term.period is None else self._phase(time, term.period)
            if value is None:
                raise UserError(
                    f"The policy reads '{term.name}', which this task does not have. Check --config."
                )
            return (value if term.clip is None else jnp.clip(value, *term.clip)) * f32(term.scale)

        return tuple(map(frame, self.spec.terms))

    def first_history(self, frames: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(
            jnp.tile(frame, term.history)
            for frame, term in zip(frames, self.spec.terms, strict=True)
        )

    def _phase(self, time: Array, period: float) -> Array:
        angle = (
            2 * np.pi * (time + self.spec.control_dt) / period
        )  # the controller advances it before reading
        return jnp.stack([jnp.sin(angle), jnp.cos(angle)], -1)


def push_history(history: tuple[Array, ...], frames: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(
        jnp.concatenate([old[:, new.shape[1] :], new], -1)
        for old, new in zip(history, frames, strict=True)
    )
