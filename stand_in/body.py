"""The links and the ground in Bullet. A process holds one body at a time."""

import dataclasses
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pybullet as pb

from stand_in.units import Unit
from stand_in.urdf import ORIGIN, describe, matrix

DT = 0.001  # s
GRAVITY = 9.81  # m/s²
BUMP_CELLS = 384
BUMP_WIDTH = 0.12  # m


@dataclasses.dataclass(frozen=True)
class Conditions:
    """How a run differs from the unit's usual day."""

    loaded: bool = True
    friction: float | None = None  # in place of the unit's floor
    bumps: float = 0.0  # m from the lowest ground to the highest
    slope: float = 0.0  # degrees, rising along x
    latency: float = 0.0  # s beyond the unit's delay
    tugs: bool = False


class TrueBase(NamedTuple):
    position: np.ndarray  # in the floor's frame
    quat: tuple[float, ...]
    rotation: np.ndarray
    lin_vel: np.ndarray  # in the base's frame
    ang_vel: np.ndarray


class Body:
    def __init__(self, unit: Unit, conditions: Conditions) -> None:
        design = unit.design
        if not pb.isConnected():
            pb.connect(pb.DIRECT)
        pb.resetSimulation()
        pb.setGravity(0, 0, -GRAVITY)
        pb.setPhysicsEngineParameter(fixedTimeStep=DT, numSolverIterations=20)
        self.uphill = pb.getQuaternionFromEuler([0, -np.radians(conditions.slope), 0])
        self.start_height = design.start_height + conditions.bumps / 2
        ground = pb.createMultiBody(0, _ground(conditions.bumps), baseOrientation=self.uphill)
        pb.changeDynamics(ground, -1, lateralFriction=conditions.friction or unit.floor)

        self.id = _load(describe(unit, conditions.loaded))
        infos = [pb.getJointInfo(self.id, index) for index in range(pb.getNumJoints(self.id))]
        joint_index = {info[1].decode(): info[0] for info in infos}
        link_index = {info[12].decode(): info[0] for info in infos}
        self.joints = [joint_index[name] for name in design.joints]
        self.feet = [link_index[name] for name in design.feet.values()]

        # Damping is set in a call of its own, as it makes Bullet ignore the link's index.
        pb.changeDynamics(self.id, -1, linearDamping=0, angularDamping=0)
        for link in link_index.values():
            pb.changeDynamics(self.id, link, lateralFriction=1)  # It multiplies the floor's.
        for foot in self.feet:
            pb.changeDynamics(
                self.id,
                foot,
                contactStiffness=design.foot_stiffness,
                contactDamping=design.foot_damping,
            )
        no_brakes = [0] * len(self.joints)
        pb.setJointMotorControlArray(self.id, self.joints, pb.VELOCITY_CONTROL, forces=no_brakes)

    def place(self, xy: np.ndarray, heading: float, angles: np.ndarray) -> None:
        """At rest, just above the ground."""
        turn = pb.getQuaternionFromEuler([0, 0, heading])
        pose = pb.multiplyTransforms(ORIGIN, self.uphill, [*xy, self.start_height], turn)
        pb.resetBasePositionAndOrientation(self.id, *pose)
        pb.resetBaseVelocity(self.id, ORIGIN, ORIGIN)
        for joint, angle in zip(self.joints, angles, strict=True):
            pb.resetJointState(self.id, joint, angle, 0)

    def base(self) -> TrueBase:
        position, quat = pb.getBasePositionAndOrientation(self.id)
        linear, angular = pb.getBaseVelocity(self.id)
        rotation = matrix(quat)
        return TrueBase(
            position @ matrix(self.uphill), quat, rotation, linear @ rotation, angular @ rotation
        )

    def world_velocity(self, at: tuple[float, ...]) -> np.ndarray:
        """Of the point `at` of the base, along the world's axes."""
        linear, angular = pb.getBaseVelocity(self.id)
        arm = matrix(pb.getBasePositionAndOrientation(self.id)[1]) @ at
        return linear + np.cross(angular, arm)

    def joint_states(self) -> np.ndarray:
        """[2, J] angles and speeds, on the links' side of the gearboxes."""
        return np.array([state[:2] for state in pb.getJointStates(self.id, self.joints)]).T

    def contact_forces(self) -> tuple[np.ndarray, float]:
        """The normal force on each foot, and on all other links together."""
        feet = np.zeros(len(self.feet))
        others = 0.0
        for contact in pb.getContactPoints(self.id):
            link = contact[3]
            force = contact[9]
            if link in self.feet:
                feet[self.feet.index(link)] += force
            else:
                others += force
        return feet, others

    def push(self, force: np.ndarray, at: tuple[float, ...] = ORIGIN) -> None:
        """For the next step, in the base's frame."""
        pb.applyExternalForce(self.id, -1, force, at, pb.LINK_FRAME)

    def advance(self, torque: np.ndarray) -> None:
        pb.setJointMotorControlArray(
            self.id, self.joints, pb.TORQUE_CONTROL, forces=torque.tolist()
        )
        pb.stepSimulation()


def _ground(bumps: float) -> int:
    if not bumps:
        return pb.createCollisionShape(pb.GEOM_PLANE)
    return pb.createCollisionShape(
        pb.GEOM_HEIGHTFIELD,
        meshScale=[BUMP_WIDTH, BUMP_WIDTH, 1],
        numHeightfieldRows=BUMP_CELLS,
        numHeightfieldColumns=BUMP_CELLS,
        heightfieldData=np.random.default_rng(1).uniform(0, bumps, BUMP_CELLS**2).tolist(),
    )


def _load(urdf: str) -> int:
    flags = pb.URDF_USE_INERTIA_FROM_FILE | pb.URDF_IGNORE_VISUAL_SHAPES
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "robot.urdf"
        path.write_text(urdf, encoding="utf-8")
        return pb.loadURDF(str(path), flags=flags)
