"""What the environment asks of a task. Every array has a leading batch axis."""

from typing import NamedTuple, Protocol

from wt_jax.config.schema import RewardWeights
from wt_jax.tasks.gait import Gait
from wt_jax.tasks.standards import Standards, TrialPlan
from wt_jax.types import Array, Check, Command, Key, Metrics, PolicySpec, State, Transitions


class Move(NamedTuple):
    """One finished control step."""

    before: State
    after: State
    action: Array  # in the model's joint order
    last_action: Array
    goal: Array
    time: Array  # s since the reset, at the end of the step
    command: Command


class Outcome(NamedTuple):
    reward: Array  # what is scored
    shaping: Array  # added in training only
    fallen: Array
    squared_errors: Metrics  # by the name of the RMSE that they make
    terms: Metrics  # of `reward` and `shaping`, each times its weight


class Task(Protocol):
    """A pytree, so that a compiled program can take it as an argument."""

    @property
    def standards(self) -> Standards: ...

    @property
    def first_command(self) -> tuple[float, ...]:
        """What a policy is asked in a short trial of its files."""

    @property
    def guide(self) -> Gait | None:
        """A pattern for a new policy to imitate."""

    def start(self, key: Key, count: int) -> Array:
        """Observations [count, D] to start from."""

    def draw_goal(self, key: Key, count: int) -> Array:
        """What the robot is asked to do, in the task's own terms."""

    def next_goal(self, key: Key, goal: Array) -> Array: ...

    def command(self, goal: Array, time: Array) -> Array:
        """[N, 3] the goal as a log would show it: a velocity or a position."""

    def achieved(self, state: State) -> Array:
        """[N, 3] what the robot does, in the terms of `command`."""

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        """The actor's inputs that come from the task, by the name of their term."""

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        """What the critic sees beside the full observation."""

    def assess(self, move: Move) -> Outcome:
        """The step's reward and tracking errors, and whether it ended in a fall."""

    def script(self, commands: Array) -> Array:
        """The goals under which `command` gives these logged `commands` [N, steps, 3]."""

    def trial_script(self, spec: PolicySpec, plans: list[TrialPlan]) -> Array:
        """[N, 1, ...] a goal for the run of each plan, or None to draw them."""

    def coverage(self, achieved: Array) -> list[Check]:
        """Whether recordings in which the robot did this, step by step, can teach the task."""

    def for_pretraining(self) -> "Task":
        """With every kind of command that a user will give."""

    def for_fine_tuning(
        self, spec: PolicySpec, logged: Transitions, shaping: RewardWeights
    ) -> "Task":
        """With rewards that keep the style that the policy shows in `logged`."""

    def closeness(self, spec: PolicySpec) -> Array:
        """[actions] how firmly fine-tuning holds each to the original's."""
