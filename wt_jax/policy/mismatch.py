"""Whether a policy made a set of logs: its joint targets are computed again and compared."""

from typing import NamedTuple

import numpy as np

from wt_jax.policy.controller import history_lengths, joint_settings, warm_up_steps
from wt_jax.policy.network import Network
from wt_jax.policy.observations import TermInputs, term_frames
from wt_jax.policy.store import Policy
from wt_jax.policy.unknowns import ClipUnknowns, GaitUnknowns
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, PolicySpec, Transitions

WINDOWS = 12
STEPS = 6  # compared in each window: few enough that a command holds and no clock drifts
ITERATIONS = 3  # of Gauss-Newton on each window's unknowns
PROBE = 1e-2  # for their finite differences
AGES = (0.0, 0.25, 0.5, 1.0)  # steps by which a logged state may be newer than the policy's input
LEAST_MOTION = 0.05  # rad, so that a standing robot's noise is not taken for a difference
LIMIT = 0.25  # the share of the motion above which the policy is another


class ActionMismatch(NamedTuple):
    """Means over the better three quarters of some short windows of the logs."""

    error: float  # rad: the RMS difference between the policy's joint targets and the logged ones
    share: float  # that, over how much the logged targets vary


class Decisions(NamedTuple):
    """W windows of `window_length` steps: what the policy read, and the targets that it sent."""

    obs: Array  # [W, T, D]
    goal: Array  # [W, T, 3]; as `Transitions.goal`, and NaN where it was not logged
    target: Array  # [W, T, J] in the model's order


class Replayed(NamedTuple):
    mismatch: ActionMismatch
    goal: Array  # [W, 3] the one that fits each window's last step, where none was given
    errors: Array  # [W] rad, the RMS in each window


def window_length(spec: PolicySpec) -> int:
    return STEPS + max(history_lengths(spec)) + warm_up_steps(spec)


def action_mismatch(
    robot: Robot, policy: Policy, transitions: Transitions
) -> ActionMismatch | None:
    """None if the logs cannot tell: they are an arm's, lack an input, or are too short."""
    actor = policy.agent.to_actor(policy.weights)
    rows = _window_rows(transitions, window_length(actor.spec) + 1)
    obs = np.asarray(transitions.obs)[rows]
    goal = np.asarray(transitions.goal)[rows[:, 1:]]
    # Where a command arrives within a step, the last substep has it.
    target = np.asarray(transitions.command.target)[rows[:, 1:], -1]
    aged = (obs[:, 1:] - age * np.diff(obs, axis=1) for age in AGES)
    replays = (replay(robot, actor, Decisions(seen, goal, target)) for seen in aged)
    return min((each.mismatch for each in replays if each), default=None)


def replay(robot: Robot, actor: Actor, logged: Decisions) -> Replayed | None:
    """Fits what the logs leave unknown in each window."""
    spec = actor.spec
    scale = spec.action_scale
    # Where a scale is zero, the targets hide an action that the other joints may depend on.
    if not robot.layout.floating or (any(scale) and not all(scale)) or not len(logged.obs):
        return None
    if any(term.scan for term in spec.terms):  # no log holds the scan
        return None
    windows = _Windows(robot, actor, logged)
    guesses = windows.unknowns.first_guesses()
    errors = windows.errors(guesses)
    if not np.isfinite(errors).all():
        return None
    unknowns, errors = _best(guesses, errors)
    for _ in range(ITERATIONS if len(windows.unknowns.free) else 0):
        unknowns, errors = _refined(windows, unknowns, errors)
    per_window = np.sqrt(np.square(errors).mean(-1))
    error = float(np.sort(per_window)[: 1 + 3 * (len(per_window) - 1) // 4].mean())
    mismatch = ActionMismatch(error, error / motion_of(windows.targets))
    return Replayed(mismatch, windows.unknowns.goal(unknowns), per_window)


def motion_of(targets: Array) -> float:
    """How much the targets [..., joints] vary, in rad."""
    variances = targets.reshape(-1, targets.shape[-1]).var(0)
    return max(float(np.sqrt(variances.mean())), LEAST_MOTION)


def _window_rows(transitions: Transitions, length: int) -> Array:
    """[W, length] the rows of unbroken windows, spread evenly over the logs."""
    recording = np.asarray(transitions.recording)
    step = np.asarray(transitions.step)
    first = np.arange(0, len(step) - length + 1, length)
    last = first + length - 1
    whole = first[(recording[first] == recording[last]) & (step[last] - step[first] == length - 1)]
    chosen = np.linspace(0, len(whole) - 1, min(WINDOWS, len(whole))).round().astype(int)
    return whole[chosen, None] + np.arange(length)


def _refined(windows: "_Windows", unknowns: Array, errors: Array) -> tuple[Array, Array]:
    """One Gauss-Newton step in the free unknowns, for each window that gains by it."""
    largest = windows.unknowns.largest_step
    axes = np.eye(len(largest))[windows.unknowns.free]
    slopes = (windows.errors(unknowns + PROBE * axes[:, None]) - errors) / PROBE
    inverse = np.linalg.pinv(np.moveaxis(slopes, 0, -1), rcond=1e-3)
    step = np.einsum("wun,wn->wu", inverse, errors) @ axes
    moved = unknowns - step.clip(-largest, largest)
    return _best(np.stack([unknowns, moved]), np.stack([errors, windows.errors(moved[None])[0]]))


def _best(guesses: Array, errors: Array) -> tuple[Array, Array]:
    """Of guesses [G, W, 4] and their errors [G, W, N], each window's best."""
    best = np.square(errors).sum(-1).argmin(0), np.arange(guesses.shape[1])
    return guesses[best], errors[best]


class _Windows:
    def __init__(self, robot: Robot, actor: Actor, logged: Decisions) -> None:
        spec = actor.spec
        self._spec = spec
        self._layout = robot.layout
        self._pose = joint_settings(robot, spec).pose
        self._network = Network.of(actor)
        self._obs = logged.obs[:, 1:]
        kind = ClipUnknowns if spec.clip else GaitUnknowns
        self.unknowns = kind(spec, robot.layout, self._obs, logged.goal[:, 1:])
        self.targets = logged.target[..., [robot.layout.joints.index(name) for name in spec.joints]]
        scale = spec.action_scale if any(spec.action_scale) else 1.0
        self._last_action = (self.targets[:, :-1] - spec.action_offset) / scale

    def errors(self, guesses: Array) -> Array:
        """[G, W, STEPS × A] for guesses [G, W, 4]."""
        spec = self._spec
        length = self._obs.shape[1]
        shape = (*guesses.shape[:2], length)

        def rows(values: Array) -> Array:
            return np.broadcast_to(values, (*shape, values.shape[-1])).reshape(-1, values.shape[-1])

        time, terms = self.unknowns.inputs(guesses)
        read = (rows(self._obs), rows(self._last_action), time)
        frames = term_frames(TermInputs(spec, self._layout, self._pose, *read, terms, np))
        steps = STEPS + warm_up_steps(spec)
        history = [
            frame.reshape(*shape, -1)[..., length - steps - back : length - back, :]
            for frame, count in zip(frames, history_lengths(spec), strict=True)
            for back in range(count)[:: 1 if spec.newest_first else -1]
        ]
        action = self._network.run(np.concatenate(history, -1))[..., -STEPS:, :]
        target = spec.action_offset + spec.action_scale * action
        if spec.target_clip:
            target = np.clip(target, *np.transpose(spec.target_clip))
        return (target - self.targets[:, -STEPS:]).reshape(*shape[:2], -1)
