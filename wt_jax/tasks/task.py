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
    finished: Array = None  # whether the task is over, if it has an end
    action_lag: Array = None  # [actions] by how much each joint is behind, in units of its action
    stepping: Array = None  # the share of a walker's feet's travel that is clear of the ground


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

    @property
    def whole_run(self) -> Array:
        """[steps, ...] the goals from the task's start to its end. None if it has no end."""

    def start(self, key: Key, goal: Array) -> Array:
        """Observations [N, D] to start from."""

    def spot(self, goal: Array, anywhere: Array) -> Array:
        """[N, 3] x, y and heading to start at."""

    def draw_goal(self, key: Key, count: int) -> Array:
        """What the robot is asked to do, in the task's own terms."""

    def next_goal(self, key: Key, goal: Array) -> Array: ...

    def command(self, goal: Array, time: Array) -> Array:
        """[N, C] what the goal asks for now: a velocity, a position or a pose."""

    def logged_goal(self, state: State, goal: Array, time: Array) -> Array:
        """[N, 3] as `Transitions.goal` has it."""

    def achieved(self, state: State) -> Array:
        """[N, C] what the robot does, in the terms of `command`."""

    def terms(self, state: State, goal: Array, time: Array) -> Metrics:
        """The actor's inputs that come from the task, by the name of their term."""

    def privileged(self, state: State, goal: Array, time: Array) -> Array:
        """What the critic sees beside the full observation."""

    def assess(self, move: Move) -> Outcome:
        """The step's reward and tracking errors, and whether it ended in a fall."""

    def script(self, commands: Array) -> Array:
        """The goals under which `logged_goal` gives these `commands` [N, steps, 3]."""

    def trial_script(self, spec: PolicySpec, plans: list[TrialPlan]) -> Array:
        """[N, 1, ...] a goal for the run of each plan, or None to draw them."""

    def coverage(self, goals: Array, achieved: Array) -> list[Check]:
        """Whether recordings in which the robot did this, step by step, can teach the task."""

    def ghost(self, goal: Array) -> Array:
        """[N, nq] a pose to show beside the robot's, or None."""

    def for_pretraining(self) -> "Task":
        """With every kind of command that a user will give."""

    def for_fine_tuning(
        self, spec: PolicySpec, logged: Transitions, shaping: RewardWeights
    ) -> "Task":
        """With rewards that keep the style that the policy shows in `logged`."""

    def closeness(self, spec: PolicySpec) -> Array:
        """[actions] how firmly fine-tuning holds each to the original's."""
