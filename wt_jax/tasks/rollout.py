"""Running a policy in an environment, inside a compiled program or from the host."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from wt_jax.compiling import is_traced, program
from wt_jax.policy.agent import Act
from wt_jax.progress import progress
from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState, Timestep, actor_input
from wt_jax.types import Array, Command, Corrector, Key, Model, State

SETTLING_STEPS = 10  # after a reset, which are no data
# (environment, the state before a step, what the step did) -> what to keep of it
Keep = Callable[[Env, EnvState, Timestep], Any]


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
    title: str = "simulating",
    busy: bool = True,
) -> Any:
    """Runs `count` environments from a reset, and stacks what is kept as [steps, count].

    From the host, each step goes through the physics' shared program and a few small ones, so no
    simulator, policy or seed compiles the physics again. `busy` is as in `compiling.jit`.
    """
    if is_traced((env, act, key)):
        return _scanned(env, act, key, count, steps, keep)
    keep = keep if isinstance(keep, Partial) else Partial(keep)
    env, act, keep = jax.device_put((env, act, keep))
    host_env = env.in_model(env.model._replace(domain=jax.device_get(env.model.domain)))
    bare = env.in_model(_without_weights(env.model))
    state, keys = program(_begin, busy, (2, 3))(bare, key, count, steps)
    kept = []
    for pair in progress(title, np.asarray(keys)):
        action, command, policy_state = program(_decide, busy)(bare, act, state, pair[0])
        physics, diverged = host_env.simulate(state, command)
        acted = state._replace(policy_state=policy_state)
        after, step = program(_conclude, busy)(bare, acted, action, physics, diverged, pair[1])
        kept.append(program(_apply, busy)(keep, bare, state, step))
        state = after
    return jax.tree.map(lambda *parts: np.stack(parts), *kept)


def _scanned(env: Env, act: Act, key: Key, count: int, steps: int, keep: Keep) -> Any:
    def advance(state: EnvState, keys: Array) -> tuple[EnvState, Any]:
        action, _, policy_state = _decide(env, act, state, keys[0])
        acted = state._replace(policy_state=policy_state)
        after, step = env.step(acted, action, jax.random.wrap_key_data(keys[1]))
        return after, keep(env, state, step)

    return jax.lax.scan(advance, *_begin(env, key, count, steps))[1]


def _without_weights(model: Model) -> Model:
    """All that resets need of a corrector is the size of its memory."""
    size = model.corrector.memory_size if model.corrector else 0
    return Model(model.domain, Corrector(_unused, size) if size else None)


def _unused(memory: Array, step: Any) -> tuple[Array, Array]:
    raise AssertionError("Only `Env.simulate` applies a corrector.")


def _begin(env: Env, key: Key, count: int, steps: int) -> tuple[EnvState, Array]:
    """The first state, and as plain data each step's two keys: for the action and the rest."""
    reset_key, key = jax.random.split(key)
    keys = jax.vmap(jax.random.split)(jax.random.split(key, steps))
    return env.reset(reset_key, count), jax.random.key_data(keys)


def _decide(env: Env, act: Act, state: EnvState, key: Array) -> tuple[Array, Command, Array]:
    action, policy_state = act(
        state.policy_state, actor_input(state), jax.random.wrap_key_data(key)
    )
    return action, env.motor_command(action), policy_state


def _conclude(
    env: Env, state: EnvState, action: Array, physics: State, diverged: Array, key: Array
) -> tuple[EnvState, Timestep]:
    return env.conclude(state, action, physics, diverged, jax.random.wrap_key_data(key))


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
