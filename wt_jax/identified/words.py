"""What was identified in a sentence, and what to record for the rest."""

import re
from collections.abc import Iterator

import numpy as np

from wt_jax.identified.record import FittedValue, IdentifiedRobot, Load

LEAST_DELAY = 0.002  # s
LEAST_LOAD = 0.02  # share of its body's mass
LEAST_SHIFT = 0.02  # m
LEAST_WEAKNESS = 0.05  # share of a gain
FRICTION_FACTOR = 1.5
LEGS = {"FL": "left front", "FR": "right front", "RL": "left rear", "RR": "right rear"}
DIRECTIONS = (("forward", "back"), ("to the left", "to the right"))
HEAVY_OR_WEAK = "the robot carries a load or has weak motors (weigh the load to tell which)"
MOTIONS = {
    "delay": "sudden steps of the targets",
    "kp": "holding a weighed load in several poses",
    "kd": "the same motion under two different kd",
    "armature": "fast sweeps, up to several hertz",
    "damping": "steady motion at several speeds, under two different kd",
    "friction": "slow motion, back and forth",
    "speed_limit": "large steps of the targets",
    "backlash": "small reversals",
    "load_friction": "slow motion, back and forth, with and without a load",
    "payload": "weighing the load, or poses in which it has a long lever",
    "payload_pos": "tilting the body that carries it, about every axis",
    "ground_friction": "hard starts and turns, until the feet slip",
}


def sentence(robot: IdentifiedRobot, source: IdentifiedRobot) -> str:
    """Only what differs from `source` beyond its interval is said."""
    is_walker = bool(robot.ground_friction)
    load = list(_load(robot.load, is_walker)) if robot.load else []
    is_confounded = bool(robot.load and load and is_walker and _may_be_weakness(robot.load))
    *most, last = [
        *_delay(robot),
        *([HEAVY_OR_WEAK] if is_confounded else load),
        *_motors(robot, source, tell_usual=not is_confounded),
        *_friction(robot, source),
    ] or ["no parameter differs clearly from the model"]
    text = f"{', '.join(most)}{',' * (len(most) > 1)} and {last}" if most else last
    return f"{text[0].upper()}{text[1:]}."


def advice(robot: IdentifiedRobot) -> dict[str, str]:
    """By what is not determined, at half of the joints or more: the motion that would show it."""
    values: dict[str, list] = {"delay": [robot.delay], "ground_friction": [robot.ground_friction]}
    values |= {
        key: [getattr(joint, key, None) for joint in robot.joints.values()]
        for key in MOTIONS.keys() - values.keys()
    }
    if load := robot.load:
        values["payload"] = [load.mass]
        values["payload_pos"] = list(load.position) if load.mass.differs_from(0) else []
    open_ = {
        key: [not one.determined for one in own if one and _is_fitted(one)]
        for key, own in values.items()
    }
    return {
        key: text for key, text in MOTIONS.items() if 2 * sum(open_[key]) >= len(open_[key]) > 0
    }


def _delay(robot: IdentifiedRobot) -> Iterator[str]:
    if robot.delay.value >= LEAST_DELAY and robot.delay.differs_from(0):
        yield f"commands arrive {1000 * robot.delay.value:.0f} ms late"


def _load(load: Load, is_walker: bool) -> Iterator[str]:
    if load.mass.value < LEAST_LOAD * load.body_mass or not load.mass.differs_from(0):
        return
    places = [
        f", {100 * abs(place.value):.0f} cm {words[place.value < 0]}"
        for place, words in zip(load.position, DIRECTIONS, strict=False)
        if is_walker and abs(place.value) >= LEAST_SHIFT and place.differs_from(0)
    ]
    yield f"the robot carries {load.mass.value:.2g} kg more than its model{''.join(places)}"


def _may_be_weakness(load: Load) -> bool:
    """A walker's mass trades against its motors' strength, and only its moment places a load."""
    unplaced = [place for place in load.position[:2] if _is_fitted(place) and not place.determined]
    return _is_fitted(load.mass) and bool(unplaced)


def _is_fitted(value: FittedValue) -> bool:
    return value.interval[0] != value.interval[1]


def _motors(robot: IdentifiedRobot, source: IdentifiedRobot, tell_usual: bool) -> Iterator[str]:
    expected = {name: joint.kp.value for name, joint in source.joints.items() if joint.kp.value}
    if not expected:
        return
    gains = {name: robot.joints[name].kp for name in expected}
    shares = {name: gains[name].value / kp for name, kp in expected.items()}
    usual = float(np.median(list(shares.values())))
    differ = np.mean([gains[name].differs_from(kp) for name, kp in expected.items()]) > 0.5
    if differ and not 0.5 < usual < 2:
        theirs = np.median(list(expected.values()))
        yield f"the motors' kp is about {usual * theirs:.3g} N m/rad and not {theirs:.3g}"
        return
    if tell_usual and differ and abs(usual - 1) >= LEAST_WEAKNESS:
        yield f"the motors are {abs(usual - 1):.0%} {'weak' if usual < 1 else 'strong'}"
    name = min(shares, key=shares.__getitem__)
    stands_out = gains[name].differs_from(usual * expected[name])
    if stands_out and shares[name] < min(usual, 1) - LEAST_WEAKNESS:
        yield f"the {_in_words(name)} is {1 - shares[name]:.0%} weak"


def _friction(robot: IdentifiedRobot, source: IdentifiedRobot) -> Iterator[str]:
    pairs = [
        (robot.joints[name].friction, one.friction.value) for name, one in source.joints.items()
    ]
    ours, theirs = np.mean([(found.value, expected) for found, expected in pairs], 0)
    differ = np.mean([found.differs_from(expected) for found, expected in pairs]) > 0.5
    if differ and max(ours, theirs) > FRICTION_FACTOR * min(ours, theirs):
        yield f"the joints' friction is {ours:.2g} N m and not {theirs:.2g}"
    if (ground := robot.ground_friction) and ground.determined:
        yield f"the floor's friction is {ground.value:.2g}"


def _in_words(joint: str) -> str:
    words = re.split(r"[_ ]", joint.removesuffix("_joint"))
    return " ".join(LEGS.get(word, word) for word in words)
