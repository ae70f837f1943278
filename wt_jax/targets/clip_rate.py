"""The rate at which a robot played its clip, where no file gives one."""

import dataclasses

import numpy as np

from wt_jax.data.splits import windows
from wt_jax.policy.clips import clip_frames, clip_seconds
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.types import Clip, Transitions

USUAL_RATES = (24.0, 25.0, 30.0, 40.0, 50.0, 60.0, 90.0, 100.0, 120.0)
SECONDS = 3.0  # of a window
WINDOWS = 48
BEST = 0.25  # the share of the windows that counts, since the others may be of another policy
ALIKE = 0.6  # the least correlation of logs with their own clip


def needs_rate(policy: Policy) -> bool:
    clip = policy.agent.spec.clip
    return bool(clip and not clip.rate_from)


def with_logged_rate(robot: Robot, policy: Policy, logged: Transitions) -> Policy:
    """The usual rate at which the clip is most like the logs. The guess stays if none is."""
    clip = policy.agent.spec.clip
    assert clip
    rates = sorted({*USUAL_RATES, clip.rate})
    clips = [dataclasses.replace(clip, rate=rate, rate_from="the logs") for rate in rates]
    likeness = [_likeness(robot, own, logged) for own in clips]
    if max(likeness) < ALIKE:
        return policy
    spec = dataclasses.replace(policy.agent.spec, clip=clips[np.argmax(likeness)])
    return policy._replace(agent=dataclasses.replace(policy.agent, spec=spec))


def describe_clip(clip: Clip) -> str:
    name = clip.file_name or "inside the network"
    guess = "a guess from its name, or else the maker's usual one; params.fps of its term sets it"
    source = f"from {clip.rate_from}" if clip.rate_from else guess
    return (
        f"The clip {name} lasts {clip_seconds(clip):.1f} s at {clip.rate:g} Hz, which is {source}."
    )


def _likeness(robot: Robot, clip: Clip, logged: Transitions) -> float:
    """The correlation of windows of the joints' angles with their nearest part of the clip."""
    q = clip_frames(clip, robot.layout, robot.control_dt).q
    length = min(round(SECONDS / robot.control_dt), len(q))
    rows = windows(logged, length, WINDOWS).T
    if not len(rows):
        return 0.0
    parts = (
        logged.obs[rows][..., robot.layout.groups["q"]],
        q[np.arange(len(q) - length + 1)[:, None] + np.arange(length)],
    )
    centred = [(part - part.mean(1, keepdims=True)).reshape(len(part), -1) for part in parts]
    ours, theirs = (x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-6) for x in centred)
    return float(np.quantile((ours @ theirs.T).max(-1), 1 - BEST))
