"""The original policy, urged on: under a faster command wherever the robot stalls.

On a robot that it was not trained for, a policy often stands still under a slow command, and white
noise seldom finds a first step. The original knows that step, and takes it under a faster command.
"""

import jax.numpy as jnp
import numpy as np

from wt_jax.policy.observations import history_parts
from wt_jax.tasks.gait import is_moving
from wt_jax.tasks.rewards import AS_SPEEDS
from wt_jax.types import Array, PolicySpec, Term, f32

RAISE = 0.5  # m/s
STALLED = 1 / 3  # the share of the command's speed


def urged(spec: PolicySpec, actor_input: Array, asked: Array, achieved: Array) -> Array:
    """`actor_input` under the raised command. An input without a velocity command stays."""
    if not _command_slopes(spec).any():
        return actor_input
    raised = RAISE * asked / (_speed(asked)[..., None] + 1e-6)
    stalled = is_stalled(spec, asked, achieved)[..., None]
    return actor_input + (raised * stalled) @ _command_slopes(spec)


def is_stalled(spec: PolicySpec, asked: Array, achieved: Array) -> Array:
    """Whether a robot that is told to walk all but stands still."""
    if not _command_slopes(spec).any():
        return jnp.zeros(asked.shape[:-1], bool)
    return is_moving(asked)[..., 0] & (_speed(achieved) < STALLED * _speed(asked))


def _speed(velocity: Array) -> Array:
    return jnp.linalg.norm(velocity * AS_SPEEDS, axis=-1)


def _command_slopes(spec: PolicySpec) -> Array:
    """[3, inputs] how the actor's input changes with the command, in its whole history."""

    def slopes(term: Term) -> Array:
        is_command = term.name == "velocity_commands"
        return np.diag(term.scale) if is_command else np.zeros((3, len(term.scale)))

    parts = history_parts(spec)
    frames = [np.hstack([slopes(term) for term in part]) for part in parts]
    return f32(
        np.hstack([np.tile(x, part[0].history) for x, part in zip(frames, parts, strict=True)])
    )
