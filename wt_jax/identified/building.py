"""From a calibration's factors, in the model's order, to named values in SI units."""

from typing import Any

import numpy as np

from wt_jax.calibration.estimates import UNITS, Estimate
from wt_jax.calibration.fit import Calibration, JointFit
from wt_jax.calibration.parameters import nominal
from wt_jax.config.schema import JOINT_LOSSES, SERVO_EFFECTS
from wt_jax.identified.record import FittedValue, IdentifiedRobot, Joint, Load, TorqueCurve
from wt_jax.sim.randomization import FACTORS, NEAR
from wt_jax.tasks.world import World
from wt_jax.types import Command, take

GAIN_UNITS = {"kp": "N m/rad", "kd": "N m s/rad"}


def identified_robot(world: World, calibration: Calibration, logged: Command) -> IdentifiedRobot:
    centre = calibration.centre or world.config.source
    knows_gains = centre.kp == world.config.source.kp
    *ideal, whole = (
        _Builder(world, fit, logged, knows_gains).robot()
        for fit in calibration.by_joint or [JointFit(calibration.domain, [])]
    )
    return whole.model_copy(update={"with_ideal_motors": next(iter(ideal), None)})


class _Builder:
    def __init__(self, world: World, fit: JointFit, logged: Command, knows_gains: bool) -> None:
        self._world = world
        self._fitted = fit.domain
        self._domain = world.domain(fit.domain)
        self._estimates = {one.name.removeprefix("added_"): one for one in fit.estimates}
        self._gains = {key: np.median(getattr(logged, key), 0) for key in GAIN_UNITS}
        self._knows_gains = knows_gains

    def robot(self) -> IdentifiedRobot:
        robot = self._world.robot
        friction = self._value("friction", self._fitted.friction, "")
        return IdentifiedRobot(
            name=self._world.config.name,
            control_dt=robot.control_dt,
            physics_dt=robot.control_dt / robot.substeps,
            delay=self._value("delay", self._fitted.delay, "s"),
            joints={name: self._joint(name, i) for i, name in enumerate(robot.layout.joints)},
            load=self._load() if robot.model.body_weldid[robot.load_body] else None,
            mass_factor=self._fitted.mass,
            ground_friction=friction if robot.layout.floating else None,
            stiction=self._world.config.sim.stiction,
        )

    def _joint(self, name: str, index: int) -> Joint:
        robot = self._world.robot
        domain = self._domain
        values: dict[str, Any] = {}
        for key, unit in GAIN_UNITS.items():
            sent = float(self._gains[key][index])
            given = sent * getattr(domain, key)[index]
            values[key] = self._value(f"{key} {name}", given, unit, sent)
            values[f"commanded_{key}"] = sent if self._knows_gains else values[key].value
        for key, added in zip(JOINT_LOSSES, domain.added_losses[:, index], strict=True):
            total = nominal(robot, key)[index] * getattr(domain, key)[index] + added
            values[key.removeprefix("joint_")] = self._value(f"{key} {name}", total, UNITS[key])
        for key in SERVO_EFFECTS:
            if getattr(self._fitted, key) is not None:
                effect = getattr(domain.servo, key)[index]
                values[key] = self._value(f"{key} {name}", effect, UNITS.get(key, ""))
        curve = domain.motors and TorqueCurve(**take(domain.motors, index)._asdict())
        bias = self._world.bias
        return Joint(
            **values,
            torque_limit=float(robot.model.actuator_forcerange[index, 1]) or None,
            torque_curve=curve,
            encoder_offset=bias and float(bias.encoder_offset[index]),
        )

    def _load(self) -> Load:
        robot = self._world.robot
        body = robot.model.body(robot.load_body)
        x, y, z = (
            self._value(f"payload_pos {axis}", place, "m")
            for axis, place in zip("xyz", self._fitted.payload_pos, strict=True)
        )
        return Load(
            body=body.name,
            mass=self._value("payload", self._fitted.payload, "kg"),
            position=(x, y, z),
            body_mass=float(body.mass[0]),
            body_centre=tuple(body.ipos),
        )

    def _value(self, name: str, value: float, unit: str, scale: float = 1.0) -> FittedValue:
        """What was not fitted has no width, and counts as not determined."""
        value = round(float(value), 7)
        estimate = self._estimates.get(name, Estimate(name, 0.0, 0.0, 0.0, False))
        key = name.split()[0]
        bounds = np.array([[estimate.low, estimate.high], estimate.to_randomize])
        # Rounded, so that an interval that reaches zero holds it.
        ends, drawn = (value + scale * estimate.scale * (bounds - estimate.value)).round(7)
        daily = np.array(getattr(NEAR, key, (0.0, 0.0)))
        if key == "payload":
            daily *= self._world.robot.model.body_mass.sum()
        spread = [*drawn, *(value * daily if key in FACTORS else value + daily)]
        least = -np.inf if key == "payload_pos" else 0.0
        return FittedValue(
            value=value,
            unit=unit,
            interval=(max(ends[0], least), ends[1] if np.isfinite(ends[1]) else None),
            range=(max(min(spread), least), max(spread)),
            determined=estimate.determined,
        )
