"""What `wt-jax export --to=json` writes. docs/identification.md explains each key."""

from typing import Literal

from pydantic import BaseModel

FORMAT = 1


class FittedValue(BaseModel):
    value: float
    unit: str
    interval: tuple[float, float | None]  # 95%. Without an upper end, it is a lower bound.
    range: tuple[float, float]  # to randomise over: the interval, and a robot's daily change
    determined: bool

    def differs_from(self, other: float) -> bool:
        low, high = self.interval
        return other < low or (high is not None and other > high)


class TorqueCurve(BaseModel):
    """As `config.schema.MotorsConfig`, with the fitted factors."""

    driving: float
    braking: float
    knee_speed: float
    top_speed: float


class Joint(BaseModel):
    commanded_kp: float  # what the controller sends, and must go on sending
    commanded_kd: float
    kp: FittedValue  # what the motor gives
    kd: FittedValue
    armature: FittedValue
    damping: FittedValue
    friction: FittedValue
    speed_limit: FittedValue | None = None
    backlash: FittedValue | None = None
    load_friction: FittedValue | None = None
    torque_limit: float | None = None  # N m, the model's own
    torque_curve: TorqueCurve | None = None
    encoder_offset: float | None = None  # rad, the reading less the angle


class Load(BaseModel):
    """What one body carries beyond its model."""

    body: str
    mass: FittedValue
    position: tuple[FittedValue, FittedValue, FittedValue]  # in the body's frame
    body_mass: float  # kg, without the load, like the next
    body_centre: tuple[float, float, float]


class IdentifiedRobot(BaseModel):
    format: Literal[1] = 1
    name: str
    control_dt: float
    physics_dt: float
    delay: FittedValue
    joints: dict[str, Joint]
    load: Load | None = None
    mass_factor: float = 1.0  # on every link
    ground_friction: FittedValue | None = None
    stiction: bool = False
    # The best fit for a simulator that has no speed limit, backlash or load friction.
    with_ideal_motors: "IdentifiedRobot | None" = None
