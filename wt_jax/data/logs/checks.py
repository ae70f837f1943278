"""What the data say against the way that they were read."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.commands import expected_gain
from wt_jax.data.logs.mapping import short
from wt_jax.data.logs.states import DOWN, SampledStates
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, PolicySpec

_SAMPLE = 5000  # steps that a check looks at
_ENOUGH = 10
_JITTER = 0.3  # rad/s that noise in the orientation alone can show over one control step


def contradictions(
    states: SampledStates, command: Command, usable: Array, robot: Robot
) -> Iterator[str]:
    """Judges the steps marked `usable`."""
    steps = np.flatnonzero(usable)
    steps = steps[:: 1 + len(steps) // _SAMPLE]
    if len(steps) < _ENOUGH:
        return
    part = {name: states.obs[:, group].astype(float) for name, group in robot.layout.groups.items()}
    q = part["q"][steps + 1]
    yield from _joint_range(q, robot)
    yield from _joint_order(q, command.target[steps].mean(1), robot)
    moved = (q - part["q"][steps]) / robot.control_dt
    yield from _joint_speed(moved, (part["dq"][steps] + part["dq"][steps + 1]) / 2)
    if states.turn is not None:
        gyro = (part["gyro"][steps] + part["gyro"][steps + 1]) / 2
        yield from _orientation(states.turn[steps], states.turn[steps + 1], gyro, robot.control_dt)
    elif robot.layout.floating and np.median(part["gravity"][steps, 2]) > 0.5:
        yield "gravity points up; it should be (0, 0, -1) when upright, unlike an accelerometer"


def other_gains(command: Command, robot: Robot, spec: PolicySpec | None) -> Iterator[str]:
    for key in ("kp", "kd"):
        used = getattr(command, key)
        expected = expected_gain(key, robot, spec)
        if (differs := ~np.isclose(used, expected, rtol=0.01)).any():
            owner = "policy" if spec else "config"
            theirs = _span(expected[differs.any(0)])
            yield f"{key} is {_span(used[differs])} where the {owner} has {theirs}"


def _span(values: Array) -> str:
    low = values.min()
    high = values.max()
    return f"{low:.4g} to {high:.4g}" if high > low else f"{low:.4g}"


def _joint_range(q: Array, robot: Robot) -> Iterator[str]:
    outside = ((q < robot.limits[:, 0] - 0.2) | (q > robot.limits[:, 1] + 0.2)).mean(0) > 0.25
    if outside.any():
        names = ", ".join(short(joint) for joint in np.array(robot.layout.joints)[outside][:4])
        yield (
            f"{outside.sum()} joints lie outside their range ({names}); "
            "check the joint order, signs and units"
        )


def _joint_order(q: Array, target: Array, robot: Robot) -> Iterator[str]:
    """Each joint should be nearest its own target: in its motion, or else in its place."""
    for angles, wanted, margin in ((q - q.mean(0), target - target.mean(0), 0.4), (q, target, 0.1)):
        cost = (angles**2).mean(0)[:, None] + (wanted**2).mean(0) - 2 * angles.T @ wanted / len(q)
        joints, best = linear_sum_assignment(cost)
        wrong = joints[best != joints]
        if cost[wrong, best[wrong]].sum() + 1e-4 * len(wrong) < margin * cost[wrong, wrong].sum():
            names = [short(joint) for joint in robot.layout.joints]
            pairs = ", ".join(
                f"{names[i]} follows the target of {names[best[i]]}" for i in wrong[:3]
            )
            yield f"the joint order of states and commands seems to differ: {pairs}"
            return


def _joint_speed(moved: Array, dq: Array) -> Iterator[str]:
    if np.isfinite(dq).all() and _rms(moved) > 0.1 and _rms(moved - dq) > 0.9 * _rms(moved):
        yield "dq is not the rate of change of q; check its joint order and unit, and time's unit"


def _orientation(before: Rotation, after: Rotation, gyro: Array, dt: float) -> Iterator[str]:
    """Tries the other order of the quaternion, and the other frame of the gyro."""

    def misfit(shift: int) -> tuple[float, float, float]:
        start, end = (
            Rotation.from_quat(np.roll(turn.as_quat(), shift, -1)) for turn in (before, after)
        )
        rate = (start.inv() * end).as_rotvec() / dt
        tilt = np.arccos(np.clip(start.apply(DOWN, inverse=True) @ DOWN, -1, 1))
        return _rms(rate - gyro), _rms(start.apply(rate) - gyro), float(np.median(tilt))

    error, world_error, tilt = misfit(0)
    for order, (other_error, _, other_tilt) in (("x y z w", misfit(1)), ("w x y z", misfit(-1))):
        fits_gyro = other_error + 0.02 < 0.5 * error
        rights_robot = tilt > 1 and not error < other_error
        if other_tilt < 0.5 and (fits_gyro or rights_robot):
            yield (
                f"the quaternion order seems to be {order}; "
                "check the columns' names, or the mapping's 'quaternion'"
            )
            return
    if world_error + 0.02 < 0.5 * error:
        yield 'the gyro seems to be in the world\'s frame; set gyro_frame = "world" in a mapping'
    elif error > _JITTER and error > 0.9 * _rms(gyro):
        yield "the gyro does not match the changes of orientation; check its unit and axes"


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
