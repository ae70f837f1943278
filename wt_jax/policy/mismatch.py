"""Whether a policy made a set of logs: its joint targets are computed again and compared."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.optimize import least_squares

from wt_jax.policy.controller import history_lengths, joint_settings
from wt_jax.policy.network import Network
from wt_jax.policy.observations import TermInputs, term_frames
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, Transitions, take

WINDOWS = 12
STEPS = 25  # compared in each window: few enough that a command holds and no clock drifts
PHASES = 8  # starting points of the search for the phase
EVALUATIONS = 12  # of each window's fit
PRECISION = {"ftol": 1e-2, "gtol": 1e-2}  # far finer than `LIMIT`
BOUNDS = (1.0, 2.0, 5.0, 5.0, 5.0)  # on the size of each unknown of a window
LEAST_MOTION = 0.05  # rad, so that a standing robot's noise is not taken for a difference
LIMIT = 0.25  # the share of the motion above which the policy is another


class ActionMismatch(NamedTuple):
    """Medians over short windows of the logs."""

    error: float  # rad: the RMS difference between the policy's joint targets and the logged ones
    share: float  # that, over how much the logged targets vary

    @property
    def warning(self) -> str | None:
        if self.share <= LIMIT:
            return None
        return (
            "This policy did not make these logs: given the logged states, its joint targets "
            f"differ from the logged ones by {self.error:.3f} rad, {self.share:.0%} of their "
            "motion. Check --policy, and that the robot ran it with the same description."
        )


def action_mismatch(
    robot: Robot, policy: Policy, transitions: Transitions
) -> ActionMismatch | None:
    """None if the logs cannot tell: they are an arm's, lack an input, or are too short."""
    actor = policy.agent.to_actor(policy.weights)
    scale = actor.spec.action_scale
    # Where a scale is zero, the targets hide an action that the other joints may depend on.
    if not robot.layout.floating or (any(scale) and not all(scale)):
        return None
    actor = Actor(actor.spec, *jax.tree.map(np.float64, actor[1:]))
    length = STEPS + max(history_lengths(actor.spec))
    starts = _window_starts(transitions, length)
    windows = [
        _Window(robot, actor, take(transitions, slice(start, start + length))) for start in starts
    ]
    found = [window.fit() for window in windows if window.is_complete()]
    return ActionMismatch(*np.median(found, 0).tolist()) if found else None


def _window_starts(transitions: Transitions, length: int) -> Array:
    """The first rows of unbroken windows, spread evenly over the logs."""
    recording = np.asarray(transitions.recording)
    step = np.asarray(transitions.step)
    first = np.arange(0, len(step) - length + 1, STEPS)
    last = first + length - 1
    whole = first[(recording[first] == recording[last]) & (step[last] - step[first] == length - 1)]
    count = min(WINDOWS, len(whole))
    return whole[np.linspace(0, len(whole) - 1, count).round().astype(int)]


class _Window:
    """Consecutive steps, and what logs leave unknown about them.

    The unknowns are the age of the state that the policy saw, in steps; the phase, in cycles; and
    the velocity command, if none was logged.
    """

    def __init__(self, robot: Robot, actor: Actor, rows: Transitions) -> None:
        spec = actor.spec
        order = [robot.layout.joints.index(name) for name in spec.joints]
        self._spec = spec
        self._layout = robot.layout
        self._pose = joint_settings(robot, spec).pose
        self._network = Network.of(actor)
        self._obs = np.asarray(rows.obs, float)
        self._goal = np.asarray(rows.goal)[1:]
        # Where a command arrives within a step, the last substep has it.
        targets = np.asarray(rows.command.target)[:, -1, order]
        scale = spec.action_scale if any(spec.action_scale) else 1.0
        self._last_action = (targets[:-1] - spec.action_offset) / scale
        self._logged = targets[-STEPS:]
        self._period = next((term.period for term in spec.terms if term.period), 0.0)

    def is_complete(self) -> bool:
        return bool(np.isfinite(self._errors(np.zeros(5))).all())

    def fit(self) -> tuple[float, float]:
        phases = np.arange(PHASES) / PHASES if self._period else [0.0]
        command = [0.2, 0.01, 0.01] if np.isnan(self._goal).any() else []
        guesses = [np.array([0.01, phase, *command]) for phase in phases]
        guess = min(guesses, key=lambda guess: np.square(self._errors(guess)).sum())
        bounds = np.array(BOUNDS[: len(guess)])
        errors = least_squares(
            self._errors, guess, bounds=(-bounds, bounds), max_nfev=EVALUATIONS, **PRECISION
        ).fun
        error = np.sqrt(np.square(errors).mean())
        motion = np.sqrt(self._logged.var(0).mean())
        return error, error / max(motion, LEAST_MOTION)

    def _errors(self, unknowns: Array) -> Array:
        spec = self._spec
        age, phase, *command = unknowns
        obs = self._obs[1:] - age * np.diff(self._obs, axis=0)
        time = np.arange(len(obs)) * spec.control_dt + phase * self._period
        goal = np.where(np.isnan(self._goal), command or 0.0, self._goal)
        if spec.command_ranges:
            goal = np.clip(goal, *np.transpose(spec.command_ranges))
        task_terms = {"velocity_commands": goal}
        inputs = TermInputs(
            spec, self._layout, self._pose, obs, self._last_action, time, task_terms, np
        )
        history = [
            frame[len(frame) - STEPS - back : len(frame) - back]
            for frame, length in zip(term_frames(inputs), history_lengths(spec), strict=True)
            for back in reversed(range(length))
        ]
        target = spec.action_offset + spec.action_scale * self._network.run(np.hstack(history))
        if spec.target_clip:
            target = np.clip(target, *np.transpose(spec.target_clip))
        return (target - self._logged).ravel()
