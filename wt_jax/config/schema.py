"""Every key of a config, with its default and its range."""

from typing import Annotated, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wt_jax.config.checking import Section
from wt_jax.config.numbers import traced
from wt_jax.config.robot import RobotConfig
from wt_jax.types import is_on

MAX_DELAY = 0.2  # s
JOINT_LOSSES = ("armature", "damping", "joint_friction")
ADDED_LOSSES = tuple(f"added_{name}" for name in JOINT_LOSSES)
SERVO_EFFECTS = ("speed_limit", "backlash", "load_friction")
Share = Annotated[float, Field(ge=0, le=1)]
Vector = tuple[float, float, float]
Deviations = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
# One for all joints, or one each in the model's order.
Factor = NonNegativeFloat | tuple[NonNegativeFloat, ...]
Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
Budget = Literal["smoke", "cpu", "full"]
Range = tuple[NonNegativeFloat, NonNegativeFloat]


class RewardWeights(Section):
    """By the names of `tasks.rewards.REWARDS`, over the task's own. Zero removes a term."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)


class SimConfig(Section):
    control_dt: PositiveFloat = 0.02  # s between the policy's actions
    substeps: PositiveInt = 4  # physics steps in a control step
    solver_iterations: PositiveInt = 6  # of Newton's method; the C engine runs to convergence
    # For MJX. auto is sparse on a TPU, and from 60 degrees of freedom.
    jacobian: Literal["auto", "dense", "sparse"] = "auto"
    fixed_base: bool = False  # hang the robot in the air
    stiction: bool = False  # a joint that friction holds stays still; in MuJoCo it creeps


class UnmodelledConfig(Section):
    """Effects that calibration and randomisation have no parameter for."""

    lag: NonNegativeFloat = 0.0  # s, the time constant of a filter on the motors' targets
    dead_band: NonNegativeFloat = 0.0  # rad of error that give no torque
    stall_torque: PositiveFloat = 1.0  # factor on the maker's torque limit, at rest
    no_load_speed: PositiveFloat = 1e6  # rad/s at which a driving torque's limit reaches zero
    swing_mass: NonNegativeFloat = 0.0  # kg that hang under a free base
    swing_length: Annotated[float, Field(ge=0.01)] = 0.15  # m


class MotorsConfig(Section):
    """Torque-speed curves: a limit is flat up to `knee_speed`, and zero at `top_speed`."""

    driving: Factor  # N m
    braking: Factor  # N m
    knee_speed: Factor  # rad/s
    top_speed: Factor  # rad/s


class DomainConfig(Section):
    """A world, relative to the maker's figures and the commanded gains."""

    kp: Factor = 1.0  # factor on the position gains
    kd: Factor = 1.0  # factor on the damping gains
    armature: Factor = 1.0  # factor on the rotors' inertia
    damping: Factor = 1.0  # factor on the joints' viscous friction
    joint_friction: Factor = 1.0  # factor on their dry friction
    added_armature: Factor = 0.0  # kg m^2, for a model that has none to multiply
    added_damping: Factor = 0.0  # N m s / rad
    added_joint_friction: Factor = 0.0  # N m
    motors: MotorsConfig | None = None
    motor_torque: PositiveFloat = 1.0  # factor on the curves' torques
    motor_speed: PositiveFloat = 1.0  # factor on their speeds
    speed_limit: Factor | None = None  # rad/s, to which a servo's full voltage drives its joint
    backlash: Factor | None = None  # rad, the width of the band of errors that move nothing
    load_friction: Factor | None = None  # more dry friction, as a share of the motor's torque
    mass: PositiveFloat = 1.0  # factor on every link's mass and inertia
    payload: NonNegativeFloat = 0.0  # kg on the load body
    payload_pos: Vector = (0.0, 0.0, 0.0)  # m, in that body's frame
    friction: PositiveFloat = 0.8  # between feet and ground
    delay: Annotated[float, Field(ge=0, le=MAX_DELAY)] = 0.0  # s from command to motor
    noise: NonNegativeFloat = 0.0  # factor on `sim.channels.SENSOR_NOISE`
    wrench: NonNegativeFloat = 1.0  # factor on the hidden wrench, in this domain alone
    unmodelled: UnmodelledConfig | None = None


class RandomizationConfig(Section):
    """Ranges around a domain. Those without a unit are factors."""

    kp: Range = (0.7, 1.3)
    kd: Range = (0.7, 1.4)
    armature: Range = (0.5, 2.0)
    damping: Range = (0.5, 2.0)
    joint_friction: Range = (0.5, 2.5)
    mass: tuple[PositiveFloat, PositiveFloat] = (0.9, 1.1)
    friction: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.5)
    payload: Range = (0.0, 0.3)  # added, as a share of the robot's mass
    payload_pos: tuple[float, float] = (-0.1, 0.1)  # m, added along each axis
    delay: Range = (0.0, 0.01)  # s, added

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for name, (low, high) in self:
            if low > high:
                raise ValueError(f"{name} must run from its low end to its high end")
        return self


@traced("scale", "redraw")
class HiddenConfig(Section):
    """What acts in both domains and no sensor shows."""

    force: Deviations = (0.0, 0.0, 0.0)  # N on the load body, world frame, normal
    torque: Deviations = (0.0, 0.0, 0.0)  # N m
    redraw: Share = 0.5  # chance of a new wrench at each control step
    scale: NonNegativeFloat = 1.0  # factor on the wrench
    terrain: NonNegativeFloat = 0.0  # m from the lowest to the highest ground
    # Read from the target's data what the source is not told. By default that is whatever is zero
    # here, for a walker's logs. With `true`, a simulated target alone has these values.
    read: Literal["with_logs"] | bool = "with_logs"

    @property
    def has_wrench(self) -> bool:
        return is_on(self.scale) and any(self.force + self.torque)

    @property
    def wrench_correlation(self) -> float:
        """From one step to the next."""
        return 1 - self.redraw if self.has_wrench else 0.0


class LocomotionConfig(Section):
    kind: Literal["locomotion"] = "locomotion"
    command_limits: Deviations = (1.0, 0.5, 1.0)  # forward and sideways m/s, yaw rad/s
    command_redraw: Share = 0.005  # chance of a new command at each control step
    height: PositiveFloat = 0.3  # m, the rewarded height of the base
    fall_height: NonNegativeFloat = 0.15  # m, of the base, below which it has fallen
    fall_tilt: Annotated[float, Field(gt=0, le=180)] = 53.0  # degrees
    rewards: RewardWeights = RewardWeights()  # what is scored
    shaping: RewardWeights = RewardWeights()  # added in training, and never scored
    gait_period: PositiveFloat = 0.4  # s, of the gait that `pretrain` teaches
    gait_offsets: tuple[Share, ...] = (0.0, 0.5, 0.5, 0.0)  # each foot's place in the cycle
    foot_lift: NonNegativeFloat = 0.05  # m
    gait_weight: NonNegativeFloat = 0.5  # of the reward for lifting each foot in its turn
    precision_weight: NonNegativeFloat = 0.5  # of the rewards that are sharp at zero error
    # For keeping to `tasks.gait`'s pattern, which `pretrain` then imitates at first.
    guide_weight: NonNegativeFloat = 0.0


class ReachingConfig(Section):
    kind: Literal["reaching"] = "reaching"
    centre: Vector = (0.35, 0.0, 0.3)  # m, of the box that the target moves in
    reach: Deviations = (0.1, 0.2, 0.12)  # m, its half sizes
    max_frequency: PositiveFloat = 0.4  # Hz
    rewards: RewardWeights = RewardWeights()  # what is scored
    shaping: RewardWeights = RewardWeights()  # added in training, and never scored


@traced("push_speed", "push_chance", "sensor_noise")
class EventsConfig(Section):
    """What befalls a policy while it trains, beside the hidden variables."""

    push_speed: NonNegativeFloat = 0.0  # m/s, the largest kick along each horizontal axis
    push_chance: Share = 0.005  # at each control step
    sensor_noise: NonNegativeFloat = 0.0  # the least factor on `sim.channels.SENSOR_NOISE`


class PolicyConfig(Section):
    """The networks that `pretrain` makes."""

    actor: Sizes = (128, 128)  # widths of the hidden layers
    critic: Sizes = (128, 128)  # widths of the hidden layers
    initial_std: PositiveFloat = 0.6  # of the exploration noise


@traced("learning_rate", "final_rate", "discount", "gae_lambda", "clip", "entropy")
class PpoConfig(Section):
    steps: Annotated[int, Field(gt=0, le=10**12)] = 3_000_000  # fine-tuning may end sooner
    envs: PositiveInt = 256  # environments, stepped together
    unroll: PositiveInt = 16  # control steps in a rollout
    minibatches: PositiveInt = 4  # in an epoch
    epochs: PositiveInt = 3  # over each batch of rollouts
    episode_steps: PositiveInt = 500  # control steps until a reset
    learning_rate: PositiveFloat = 5e-4
    final_rate: Share = 0.1  # the share of the learning rate that is left at the end
    discount: Share = 0.97
    gae_lambda: Share = 0.9
    clip: PositiveFloat = 0.2  # of the actions' probability ratio
    entropy: NonNegativeFloat = 2e-3  # weight of the entropy bonus

    @model_validator(mode="after")
    def _minibatches_divide(self) -> Self:
        if self.envs % self.minibatches:
            raise ValueError(
                f"envs ({self.envs}) must be a multiple of minibatches ({self.minibatches})"
            )
        return self


class ImportedConfig(Section):
    action_std: PositiveFloat = 0.25  # exploration, for a policy whose files give none


class RobustConfig(Section):
    """Fine-tuning, which keeps what a policy knew, and its trials. See docs/method.md."""

    critic_warmup: Share = 0.05  # share of the steps during which only the critic learns
    target_kl: PositiveFloat = 0.012  # between one iteration's policy and the next
    stay_close: NonNegativeFloat = 0.3  # on the squared distance from the original's actions
    fall_penalty: NonNegativeFloat = 120.0  # beside the return that a fall forfeits
    shaping: RewardWeights = RewardWeights()  # over the task's own terms for fine-tuning
    push_speed: NonNegativeFloat = 1.5  # m/s, the least for `events.push_speed`
    sensor_noise: NonNegativeFloat = 2.0  # factor on `sim.channels.SENSOR_NOISE`
    wide_share: Share = 0.15  # of the episodes, at least; the rest are near the identified robot
    # Of the ground, in the wide episodes.
    friction: tuple[PositiveFloat, PositiveFloat] = (0.15, 1.2)
    payload: Range = (0.0, 0.4)  # as a share of the robot's own mass
    extra_delay: NonNegativeFloat = 0.02  # s, at most
    relief: PositiveFloat = 0.05  # m, of the bumps
    slope: Annotated[float, Field(ge=0, le=30)] = 10.0  # degrees, at most
    trial_runs: Annotated[int, Field(ge=16)] = 512  # the least, of a verdict


class CalibrationConfig(Section):
    transitions: PositiveInt = 1536  # fitted on, spread evenly over the training data
    iterations: PositiveInt = 10  # at most, of each stage
    over_stretches: bool = False  # fit short rollouts, even where single steps could be fitted
    fixed: tuple[str, ...] = ()  # keys of `source` that are known, such as "payload"


class DataConfig(Section):
    minutes: PositiveFloat = 10.0  # recorded in a simulated target, held-out recordings included
    recording_steps: Annotated[int, Field(ge=20)] = 250  # control steps in each simulated recording
    action_noise: NonNegativeFloat = 0.3  # deviation of the noise on the recording policy's actions
    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.1  # share of the data
    proprioceptive: bool = False  # record only what a robot's own sensors give
    logs: tuple[str, ...] = ()  # files or folders that take the simulated target's place
    # Those that made some of the logs. In a simulated target, each records as many minutes again.
    more_policies: tuple[str, ...] = ()
    mapping: str | None = None  # how to read them; see docs/logs.md


@traced("learning_rate", "weight_decay", "max_correction")
class FitConfig(Section):
    """How the translator and every learned baseline are trained."""

    steps: Annotated[int, Field(gt=0, le=10**9)] = 2500  # gradient steps
    batch: PositiveInt = 128  # target transitions a step
    width: PositiveInt = 128  # of the networks' hidden layers
    learning_rate: PositiveFloat = 4e-3
    weight_decay: NonNegativeFloat = 0.3
    steps_per_iteration: PositiveInt = 50  # between renewals of source transitions
    collect: PositiveInt = 1024  # source transitions renewed in each iteration
    max_correction: PositiveFloat = 4.0  # in deviations of a channel's one-step change


@traced(
    "kl",
    "blind",
    "classifier",
    "adversarial",
    "cycle",
    "identity",
    "energy",
    "wrench",
    "steadiness",
)
class TranslatorConfig(Section):
    """Our form. `translation.model.PAPER_FORM` holds the settings that give the paper's."""

    latent: PositiveInt = 24  # units of the code
    gan_width: PositiveInt = 64  # of the generators, discriminators and other small networks
    film: bool = True  # else the code is one more input of the decoder
    codes: bool = True  # else there is no VAE, and the observation's change itself is translated
    replay: bool = True  # else the source's transitions come from the policy that made the data
    conditional: bool = True  # generators and discriminators see the observation and the action
    anchored: bool = True  # the output is the simulator's step plus a difference of decodings
    residual: bool = True  # beside the codes, a network adds what does not depend on them
    kl: NonNegativeFloat = 3e-3  # weight of this loss
    blind: NonNegativeFloat = 0.05  # weight of this loss
    classifier: NonNegativeFloat = 0.05  # weight of this loss
    adversarial: NonNegativeFloat = 0.5  # weight of this loss
    cycle: NonNegativeFloat = 1.0  # weight of this loss
    identity: NonNegativeFloat = 0.0  # weight of this loss
    energy: NonNegativeFloat = 2.0  # weight of this loss
    wrench: NonNegativeFloat = 0.2  # weight of this loss
    steadiness: NonNegativeFloat = 3.0  # weight of this loss

    @property
    def has_residual(self) -> bool:
        return self.residual and self.replay

    @model_validator(mode="after")
    def _energy_needs_replay(self) -> Self:
        if self.energy and not self.replay:
            raise ValueError(
                "the energy loss compares steps from one state, so without replay set energy = 0"
            )
        return self


class ScoreConfig(Section):
    envs: PositiveInt = 256  # environments, in a score and in a batch of trials
    steps: Annotated[int, Field(ge=30)] = 400  # control steps


class VerdictConfig(Section):
    lead: Share = 0.25  # by which a more complex simulator must be nearer to the data, to be used


class EvaluationConfig(Section):
    """The parts of `wt-jax evaluate` beyond the one-step errors."""

    rollouts: bool = True  # errors over 50 steps
    probes: bool = True  # what a translator's code holds
    probe_steps: PositiveInt = 2000  # gradient steps of each probe
    umap: bool = True  # a picture of the codes


class Config(Section):
    format: Literal[2] = 2
    name: str  # by default the file's
    budget: Budget  # by default cpu on a CPU, and full on an accelerator
    backend: str  # a name in `sim.engines.table.ENGINES`
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0  # also chooses the held-out data
    policy: str | None = None  # a path, or a shipped policy's name
    robot: RobotConfig
    sim: SimConfig = SimConfig()
    task: Annotated[LocomotionConfig | ReachingConfig, Field(discriminator="kind")] | None = None
    source: DomainConfig = DomainConfig()
    target: DomainConfig | None = None
    hidden: HiddenConfig = HiddenConfig()
    events: EventsConfig = EventsConfig()
    data: DataConfig = DataConfig()
    fit: FitConfig = FitConfig()
    translator: TranslatorConfig = TranslatorConfig()
    networks: PolicyConfig = PolicyConfig()
    pretrain: PpoConfig = PpoConfig()
    ppo: PpoConfig = PpoConfig()
    imported: ImportedConfig = ImportedConfig()
    robust: RobustConfig = RobustConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    randomization: RandomizationConfig = RandomizationConfig()
    verdict: VerdictConfig = VerdictConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    score: ScoreConfig = ScoreConfig()

    @property
    def fall_tilt(self) -> float:
        """Degrees, beyond which a logged robot has fallen."""
        return getattr(self.task, "fall_tilt", LocomotionConfig().fall_tilt)

    @model_validator(mode="after")
    def _domains_fit_the_robot(self) -> Self:
        for name, domain in (("source", self.source), ("target", self.target)):
            if domain is None:
                continue
            if (
                domain.unmodelled
                and domain.unmodelled.swing_mass
                and not isinstance(self.task, LocomotionConfig)
            ):
                raise ValueError(f"{name}.unmodelled.swing_mass needs a walking robot to hang from")
            keys = ("kp", "kd", *JOINT_LOSSES, *ADDED_LOSSES, *SERVO_EFFECTS)
            by_joint = {key: getattr(domain, key) for key in keys}
            by_joint |= {f"motors.{key}": value for key, value in domain.motors or ()}
            for key, value in by_joint.items():
                if isinstance(value, tuple) and len(value) != len(self.robot.joints):
                    raise ValueError(
                        f"{name}.{key} needs one value, "
                        f"or one for each of {len(self.robot.joints)} joints"
                    )
        return self

    @model_validator(mode="after")
    def _task_fits_the_robot(self) -> Self:
        if isinstance(self.task, LocomotionConfig):
            if self.sim.fixed_base:
                raise ValueError("a robot cannot walk with sim.fixed_base = true")
            if len(self.task.gait_offsets) != len(self.robot.feet):
                raise ValueError(
                    "task.gait_offsets needs one value "
                    f"for each of the {len(self.robot.feet)} robot.feet"
                )
        if isinstance(self.task, ReachingConfig) and self.robot.tip is None:
            raise ValueError("a reaching task needs robot.tip, the name of the end-effector site")
        return self
