"""What all robots of one make share: the maker's figures, the motors and the shapes."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

from stand_in.errors import StandInError

Vector = tuple[float, float, float]
Span = tuple[float, float]


class MotorKind(NamedTuple):
    """A motor and its gearbox, seen from the joint. Each unit draws its own values from a span."""

    driving: float  # N m, the most along the motion
    braking: float  # N m, the most against it
    top_speed: float  # rad/s, where no driving torque is left
    fading: float  # the last share of the top speed, over which the torque falls to zero
    rotor: Span  # kg m²
    friction: Span  # N m
    damping: Span  # N m s/rad
    gear_stiffness: float  # N m/rad; limited by the link's inertia, as the step is explicit
    gear_damping: float  # N m s/rad


class Solid(NamedTuple):
    """A collision shape."""

    link: str
    geometry: str  # a URDF element
    pos: Vector = (0, 0, 0)


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    name: str
    motors: dict[str, MotorKind]  # by a part of the joint's name; the first match counts
    solids: tuple[Solid, ...]  # beside the sheet's foot spheres
    feet: dict[str, str]  # each foot's link, by its name in the logs
    imu_at: Vector  # m, in the base's frame
    has_foot_sensors: bool
    foot_stiffness: float  # N/m at each point of contact
    foot_damping: float  # N s/m
    knee: str  # a part of the knee joints' names
    load_link: str
    load_inertia: Vector  # kg m²
    usual_load: tuple[float, ...]  # unit 0's kg, and x, y and z in the link's frame
    least_load: tuple[float, ...]
    most_load: tuple[float, ...]
    start_height: float  # m
    fallen_height: float  # m

    @functools.cached_property
    def sheet(self) -> dict[str, Any]:
        path = Path(__file__).parent / "sheets" / f"{self.name}.json"
        return json.loads(path.read_text(encoding="utf-8"))

    @property
    def joints(self) -> list[str]:
        return self.sheet["sdk_joint_order"]

    @property
    def joint_motors(self) -> list[MotorKind]:
        return [
            next(motor for part, motor in self.motors.items() if part in joint)
            for joint in self.joints
        ]


def _go2_motor(torque: float, top_speed: float) -> MotorKind:
    return MotorKind(
        driving=torque,
        braking=torque,
        top_speed=top_speed,
        fading=0.55,
        rotor=(0.011, 0.014),
        friction=(0.15, 0.5),
        damping=(0.03, 0.15),
        gear_stiffness=1500.0,
        gear_damping=1.0,
    )


class Rating(NamedTuple):
    """One of the G1's motors, as unitree_rl_lab's actuator settings give it."""

    full_torque_speed: float
    top_speed: float
    driving: float
    braking: float
    friction: float
    damping: float
    armature: float


N7520_14 = Rating(22.63, 35.52, 71, 83.3, 1.6, 0.16, 0.01018)
N7520_22 = Rating(14.5, 22.7, 111, 131, 2.4, 0.24, 0.0251)
N5020 = Rating(30.86, 40.13, 24.8, 31.9, 0.6, 0.06, 0.00361)
W4010 = Rating(15.3, 24.76, 4.8, 8.6, 0.6, 0.06, 0.00425)


def _g1_motor(rating: Rating, stiffness: float, damping: float, count: int = 1) -> MotorKind:
    """`count` is 2 where two motors drive a joint through a linkage."""

    def around(value: float, spread: float) -> Span:
        return count * value * (1 - spread), count * value * (1 + spread)

    return MotorKind(
        driving=count * rating.driving,
        braking=count * rating.braking,
        top_speed=rating.top_speed,
        fading=1 - rating.full_torque_speed / rating.top_speed,
        rotor=around(rating.armature, 0.1),
        friction=around(rating.friction, 0.3),
        damping=around(rating.damping, 0.3),
        gear_stiffness=stiffness,
        gear_damping=damping,
    )


GO2_LEGS = ("FR", "FL", "RR", "RL")
GO2 = Design(
    name="go2",
    motors={
        "hip": _go2_motor(23.7, 30.1),
        "thigh": _go2_motor(23.7, 30.1),
        "calf": _go2_motor(45.43, 15.7),
    },
    solids=(
        Solid("base_link", 'box size="0.55 0.19 0.114"'),
        *(Solid(f"{leg}_thigh", 'sphere radius="0.025"', (0, 0, -0.213)) for leg in GO2_LEGS),
    ),
    feet={leg: f"{leg}_calf" for leg in GO2_LEGS},
    imu_at=(-0.02557, 0, 0.04232),
    has_foot_sensors=True,
    foot_stiffness=3e4,
    foot_damping=300,
    knee="calf",
    load_link="root",
    load_inertia=(0.011, 0.018, 0.023),
    usual_load=(4.5, 0.07, 0.03, 0.10),
    least_load=(3, -0.1, -0.04, 0.07),
    most_load=(6, 0.1, 0.04, 0.14),
    start_height=0.35,
    fallen_height=0.12,
)

G1_SIDES = ("left", "right")
G1 = Design(
    name="g1",
    motors={
        "hip_pitch": _g1_motor(N7520_14, 4000, 2.0),
        "hip_roll": _g1_motor(N7520_22, 4000, 2.0),
        "hip_yaw": _g1_motor(N7520_14, 2000, 1.0),
        "knee": _g1_motor(N7520_22, 4000, 2.0),
        "ankle_pitch": _g1_motor(N5020, 1500, 0.6, count=2),
        "ankle_roll": _g1_motor(N5020, 400, 0.15, count=2),
        "waist_yaw": _g1_motor(N7520_14, 2000, 1.0),
        "waist": _g1_motor(N5020, 2000, 1.0, count=2),
        "shoulder": _g1_motor(N5020, 500, 0.3),
        "elbow": _g1_motor(N5020, 500, 0.3),
        "wrist_roll": _g1_motor(N5020, 200, 0.1),
        "wrist": _g1_motor(W4010, 200, 0.1),
    },
    solids=(
        Solid("pelvis", 'sphere radius="0.09"', (0, 0, -0.08)),
        Solid("torso_link", 'box size="0.15 0.22 0.3"', (0, 0, 0.17)),
        *(Solid(f"{side}_knee_link", 'sphere radius="0.05"') for side in G1_SIDES),
    ),
    feet={side: f"{side}_ankle_roll_link" for side in G1_SIDES},
    imu_at=(0.04525, 0, -0.08339),
    has_foot_sensors=False,
    foot_stiffness=5e4,
    foot_damping=500,
    knee="knee",
    load_link="torso_link",
    load_inertia=(0.03, 0.02, 0.015),
    usual_load=(3.0, -0.11, 0.01, 0.2),
    least_load=(2, -0.13, -0.02, 0.15),
    most_load=(4, -0.09, 0.02, 0.25),
    start_height=0.79,
    fallen_height=0.35,
)


def design_with(joints: int) -> Design:
    for design in (GO2, G1):
        if len(design.joints) == joints:
            return design
    raise StandInError(
        f"The bundle drives {joints} joints. Give one for a Go2 (12 joints) or a G1 (29)."
    )
