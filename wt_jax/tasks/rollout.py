"""Running a policy in an environment, inside a compiled program or from the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from wt_jax import devices
from wt_jax.compiling import is_traced, program
from wt_jax.policy.agent import Act
from wt_jax.progress import progress
from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState, Timestep, actor_input
from wt_jax.types import Array, Command, Corrector, Key, Model, State

SETTLING_STEPS = 10  # after a reset, which are no data
# (environment, the state before a step, what the step did) -> what to keep of it
Keep = Callable[[Env, EnvState, Timestep], Any]


class Turn(NamedTuple):
    """A state, and what the policy made of it."""

    state: EnvState
    action: Array
    command: Command
    policy_state: Array


def usable(states: EnvState, steps: Timestep) -> Array:
    return (states.age >= SETTLING_STEPS) & ~steps.diverged & ~steps.outcome.fallen


def everything(env: Env, state: EnvState, step: Timestep) -> tuple[EnvState, Timestep]:
    return state, step


def play(
    env: Env,
    act: Act,
    key: Key,
    count: int,
    steps: int,
    keep: Keep = everything,
    title: str = "",
    optimize: bool = True,
) -> Any:
    """Runs `count` environments from a reset, and stacks what is kept as [steps, count].

    On an accelerator that is one call. On a CPU each step goes through the physics' shared program
    and one small one, so no simulator compiles the physics again. With a `title` it shows
    its progress. `optimize` is as in `compiling.jit`.
    """
    keep = keep if isinstance(keep, Partial) else Partial(keep)
    if is_traced((env, act, key)):
        return _scanned(env, act, key, count, steps, keep)
    if not devices.on_cpu():
        return jax.device_get(program(_scanned, static=(3, 4))(env, act, key, count, steps, keep))
    env, act, keep = jax.device_put((env, act, keep))
    host_env = env.in_model(env.model._replace(domain=jax.device_get(env.model.domain)))
    bare = env.in_model(_without_weights(env.model))
    turn, keys = program(_begin, optimize, (3, 4))(bare, act, key, count, steps)
    kept = []
    for key_data in progress(title, np.asarray(keys), disable=not title):
        physics, diverged = host_env.simulate(turn.state, turn.command)
        turn, found = program(_go_on, optimize)(bare, act, keep, turn, physics, diverged, key_data)
        kept.append(found)
    return jax.tree.map(lambda *parts: np.stack(parts), *kept)


def _scanned(env: Env, act: Act, key: Key, count: int, steps: int, keep: Keep) -> Any:
    def advance(turn: Turn, key_data: Array) -> tuple[Turn, Any]:
        return _go_on(env, act, keep, turn, *env.simulate(turn.state, turn.command), key_data)

    return jax.lax.scan(advance, *_begin(env, act, key, count, steps))[1]


def _without_weights(model: Model) -> Model:
    """All that resets need of a corrector is the size of its memory."""
    size = model.corrector.memory_size if model.corrector else 0
    return Model(model.domain, Corrector(_unused, size) if size else None)


def _unused(memory: Array, step: Any) -> tuple[Array, Array]:
    raise AssertionError("Only `Env.simulate` applies a corrector.")


def _begin(env: Env, act: Act, key: Key, count: int, steps: int) -> tuple[Turn, Array]:
    """The first turn, and as plain data each step's two keys: its own, and the next action's."""
    reset_key, key = jax.random.split(key)
    action_keys, step_keys = jax.vmap(jax.random.split, out_axes=1)(jax.random.split(key, steps))
    turn = _decide(env, act, env.reset(reset_key, count), action_keys[0])
    return turn, jax.random.key_data(jnp.stack([step_keys, jnp.roll(action_keys, -1)], 1))


def _decide(env: Env, act: Act, state: EnvState, key: Key) -> Turn:
    action, policy_state = act(state.policy_state, actor_input(state), key)
    return Turn(state, action, env.motor_command(action), policy_state)


def _go_on(
    env: Env, act: Act, keep: Keep, turn: Turn, physics: State, diverged: Array, key_data: Array
) -> tuple[Turn, Any]:
    """All that happens between one step of the physics and the next."""
    step_key, action_key = jax.random.wrap_key_data(key_data)
    acted = turn.state._replace(policy_state=turn.policy_state)
    after, step = env.conclude(acted, turn.action, physics, diverged, step_key)
    return _decide(env, act, after, action_key), keep(env, turn.state, step)
