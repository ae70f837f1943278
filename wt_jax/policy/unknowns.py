"""What a window of a log leaves unknown of a policy's inputs, and where to look for it.

A guess is a row of four numbers for each window. Arrays over steps are [G, W, T, ...].
"""

import numpy as np

from wt_jax.policy.clips import clip_frames, clip_terms
from wt_jax.types import Array, Layout, Metrics, PolicySpec

PHASES = 8  # starting points of the search for the gait's phase
FIRST_COMMAND = (0.2, 0.01, 0.01)  # not zero, at which some controllers stop the gait's clock
PLACES = 4  # in a clip, that look most like a window
APART = 5  # steps between two of those, at least


class GaitUnknowns:
    """The gait's phase, in cycles, and the velocity command where none was logged."""

    largest_step = np.array([0.5 / PHASES, 0.5, 0.5, 0.5])

    def __init__(self, spec: PolicySpec, layout: Layout, obs: Array, goal: Array) -> None:
        self._spec = spec
        self._goal = goal
        self._period = next((term.period for term in spec.terms if term.period), 0.0)
        self.free = np.flatnonzero([self._period, *[np.isnan(goal).any()] * 3])

    def first_guesses(self) -> Array:
        phases = np.arange(PHASES) / PHASES if self._period else [0.0]
        return np.array([[(phase, *FIRST_COMMAND)] * len(self._goal) for phase in phases])

    def inputs(self, guesses: Array) -> tuple[Array, Metrics]:
        """The controller's time and the task's terms, with a row for each step."""
        spec = self._spec
        time = np.arange(self._goal.shape[1]) * spec.control_dt + guesses[..., :1] * self._period
        logged = self._goal
        if spec.command_ranges:
            logged = logged.clip(*np.transpose(spec.command_ranges))
        goal = np.where(np.isnan(logged), guesses[..., None, 1:], logged)
        return time.ravel(), {"velocity_commands": goal.reshape(-1, 3)}

    def goal(self, guess: Array) -> Array:
        return guess[:, 1:]


class ClipUnknowns:
    """The clip's time, in steps, and the heading in its frame, both at a window's last step."""

    largest_step = np.array([1.5, 0.5, 0.0, 0.0])

    def __init__(self, spec: PolicySpec, layout: Layout, obs: Array, goal: Array) -> None:
        assert spec.clip
        self._spec = spec
        self._layout = layout
        self._frames = clip_frames(spec.clip, layout, spec.control_dt)
        self._q = obs[..., layout.groups["q"]]
        self._goal = goal
        self._back = np.arange(obs.shape[1]) + 1 - obs.shape[1]
        gyro, gravity = (obs[..., layout.groups[name]] for name in ("gyro", "gravity"))
        turned = np.cumsum(-(gyro * gravity).sum(-1), 1) * spec.control_dt
        self._turned = turned - turned[:, -1:]
        self.free = np.flatnonzero([np.isnan(goal).any()] * 2)

    def first_guesses(self) -> Array:
        """Where the clip's joints are nearest to the robot's."""
        if not len(self.free):
            return np.zeros((1, len(self._q), 4))
        places = (np.arange(len(self._frames.q))[:, None] + self._back).clip(0)
        clip = self._frames.q[places].reshape(len(places), -1)
        distances = np.square(clip).sum(-1) - 2 * self._q.reshape(len(self._q), -1) @ clip.T
        guesses = np.zeros((PLACES, len(self._q), 4))
        for guess in guesses:
            nearest = distances.argmin(-1)
            guess[:, :2] = np.column_stack([nearest, self._frames.heading[nearest]])
            distances[np.abs(np.arange(len(places)) - nearest[:, None]) < APART] = np.inf
        return guesses

    def inputs(self, guesses: Array) -> tuple[Array, Metrics]:
        dt = self._spec.control_dt
        is_logged = np.isfinite(self._goal[..., 0])
        steps = np.where(is_logged, self._goal[..., 0] / dt, guesses[..., :1] + self._back)
        logged = np.arctan2(self._goal[..., 2], self._goal[..., 1])
        heading = np.where(is_logged, logged, guesses[..., 1:2] + self._turned)
        frames = self._frames.at(steps.ravel(), np)
        return steps.ravel() * dt, clip_terms(self._spec, self._layout, frames, heading.ravel())

    def goal(self, guess: Array) -> Array:
        time = guess[:, 0] * self._spec.control_dt
        return np.column_stack([time, np.cos(guess[:, 1]), np.sin(guess[:, 1])])
