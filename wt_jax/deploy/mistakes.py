"""The usual mistakes in a policy's description, each as the spec that would be right."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from wt_jax.policy.observations import with_other_phase_rule
from wt_jax.sim.robot import Robot
from wt_jax.types import PolicySpec

Variant = tuple[str, PolicySpec]  # its text completes "It walks …"
Scales = dict[str, tuple[float, ...]]  # by term
LEGGED_GYM: Scales = {
    "base_lin_vel": (2.0,),
    "base_ang_vel": (0.25,),
    "velocity_commands": (2.0, 2.0, 0.25),
    "joint_vel_rel": (0.05,),
}
SETS_OF_SCALES: dict[str, Scales] = {
    "legged_gym's": LEGGED_GYM,
    "unitree_rl_lab's": {"base_ang_vel": (0.2,), "joint_vel_rel": (0.05,)},
}
ACTION_SCALES = (0.25, 0.5, 1.0)
CLIP_RATES = (30.0, 50.0, 60.0)
BY_JOINT = ("kp", "kd", "default_pose", "action_scale", "action_offset", "target_clip")


def usual_mistakes(spec: PolicySpec, robot: Robot) -> list[Variant]:
    """Each differs from `spec` and from those before it."""
    variants = [*_joint_orders(spec, robot), *_histories(spec), *_scales(spec)]
    if any(term.name == "gait_phase" for term in spec.terms):
        variants.append(("with the other rule for gait_phase at rest", with_other_phase_rule(spec)))
    if spec.clip and not spec.clip.rate_from:
        for rate in CLIP_RATES:
            played = dataclasses.replace(spec, clip=dataclasses.replace(spec.clip, rate=rate))
            variants.append((f"with its clip at {rate:g} Hz (params.fps)", played))
    texts = {spec: ""}
    for text, variant in variants:
        texts.setdefault(variant, text)
    return [(text, variant) for variant, text in texts.items() if text]


def _joint_orders(spec: PolicySpec, robot: Robot) -> Iterator[Variant]:
    orders = {
        "the SDK's order": robot.sdk_joints,
        "the model's order, limb by limb": robot.layout.joints,
        "Isaac Lab's order, by depth in the tree": sorted(
            robot.layout.joints, key=lambda name: _depth(robot, name)
        ),
    }
    for title, order in orders.items():
        joints = tuple(name for name in order if name in spec.joints)
        text = f"with its joints in {title} ({', '.join(joints[:4])}…)"
        yield text, _reordered(spec, joints, BY_JOINT)
        # A deploy.yaml has its gains by motor, and its other lists in the policy's order.
        yield f"{text} and its pose as listed", _reordered(spec, joints, ("kp", "kd"))
        yield f"{text} and its pose and gains as listed", _reordered(spec, joints, ())


def _reordered(spec: PolicySpec, joints: tuple[str, ...], moving: tuple[str, ...]) -> PolicySpec:
    """The lists `moving` follow their joints, and the others stay as they are."""
    places = [spec.joints.index(name) for name in joints]
    lists = {key: getattr(spec, key) for key in moving}
    moved: dict[str, Any] = {
        key: tuple(values[at] for at in places) for key, values in lists.items() if values
    }
    return dataclasses.replace(spec, joints=joints, **moved)


def _depth(robot: Robot, joint: str) -> int:
    model = robot.model
    body = model.joint(joint).bodyid[0]
    depth = 0
    while body:
        depth += model.body_jntnum[body]
        body = model.body_parentid[body]
    return depth


def _histories(spec: PolicySpec) -> Iterator[Variant]:
    if all(term.history == 1 for term in spec.terms):
        return
    has_whole_frames = len({(x.group, x.history) for x in spec.terms}) == len(spec.input_sizes)
    for by_frame in (False, True)[: 1 + has_whole_frames]:
        for newest_first in (False, True):
            text = (
                f"with its history by {'frame' if by_frame else 'term'}, "
                f"{'newest' if newest_first else 'oldest'} first "
                + f"(use_gym_history: {by_frame}, newest_first: {newest_first})".lower()
            )
            changed = dataclasses.replace(
                spec, history_by_frame=by_frame, newest_first=newest_first
            )
            yield text, changed


def _scales(spec: PolicySpec) -> Iterator[Variant]:
    present = [name for name in LEGGED_GYM if any(term.name == name for term in spec.terms)]
    for name in present:
        for scale in (LEGGED_GYM[name], (1.0,)):
            yield f"with {_described(name, scale)}", _scaled(spec, {name: scale})
    ones: Scales = dict.fromkeys(present, (1.0,))
    yield "with no term scaled", _scaled(spec, ones)
    for title, scales in SETS_OF_SCALES.items():
        listed = ", ".join(_described(name, scales.get(name, (1.0,))) for name in present)
        yield f"with {title} scales ({listed})", _scaled(spec, ones | scales)
    for factor in ACTION_SCALES:
        scaled = dataclasses.replace(spec, action_scale=(factor,) * len(spec.joints))
        yield f"with an action scale of {factor:g}", scaled
    yield (
        "with its default pose as the actions' offset",
        dataclasses.replace(spec, action_offset=spec.default_pose),
    )


def _described(name: str, scale: tuple[float, ...]) -> str:
    return f"{name} scaled by {', '.join(f'{value:g}' for value in scale)}"


def _scaled(spec: PolicySpec, scales: Scales) -> PolicySpec:
    terms = []
    for term in spec.terms:
        scale = scales.get(term.name, term.scale)
        terms.append(dataclasses.replace(term, scale=scale * (len(term.scale) // len(scale))))
    return dataclasses.replace(spec, terms=tuple(terms))
