"""What the environment asks of a task. Every array has a leading batch axis."""

from typing import NamedTuple, Protocol

from wt_jax.types import Array, Command, Key, Metrics, State


class Move(NamedTuple):
    """One finished control step."""

    before: State
    after: State
    action: Array  # in the model's joint order
    last_action: Array
    goal: Array
    time: Array  # s since the reset, at the end of the step
    command: Command
    stride: Array = None  # [feet] s that a stride took, for a foot that has just ended one; else 0


class Outcome(NamedTuple):
    reward: Array  # what is scored
    shaping: Array  # added in training only
    fallen: Array
    squared_errors: Metrics  # by the name of the RMSE that they make
    terms: Metrics  # of `reward` and `shaping`, each times its weight


class Task(Protocol):
    """A pytree, so that a compiled program can take it as an argument."""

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

    def assess(self, move: Move) -> Outcome: ...
