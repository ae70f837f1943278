"""An environment, translated or plain, behind brax's interface."""

import contextlib
import io

import jax
import jax.numpy as jnp

from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState
from wt_jax.types import Array, Key, take

# brax imports MJX, which prints when Warp is absent.
with contextlib.redirect_stdout(io.StringIO()):
    from brax.envs import base


class BraxEnv(base.Env):
    """One environment, for brax's wrappers to batch and reset. Its reward is that of training.

    The observation holds the actor's input as `state` and the critic's as `privileged_state`.
    """

    def __init__(self, env: Env, backend: str) -> None:
        self._env = env
        self._backend = backend

    def reset(self, rng: Key) -> base.State:
        rng, key = jax.random.split(rng)
        zero = jnp.zeros(())
        inner = self._env.reset(key, 1)
        return base.State(
            take(inner, 0), self._observe(inner), zero, zero, {"scored_reward": zero}, {"rng": rng}
        )

    def step(self, state: base.State, action: Array) -> base.State:
        rng, key = jax.random.split(state.info["rng"])
        step = self._env.step(take(state.pipeline_state, None), action[None], key)[1]
        outcome = take(step.outcome, 0)
        return state.replace(
            pipeline_state=take(step.last, 0),
            obs=self._observe(step.last),
            reward=outcome.reward + outcome.shaping,
            done=(outcome.fallen | step.diverged[0]).astype(jnp.float32),
            metrics=state.metrics | {"scored_reward": outcome.reward},
            info=state.info | {"rng": rng},
        )

    @property
    def observation_size(self) -> dict[str, tuple[int]]:
        return {
            "state": (self._env.controller.spec.input_size,),
            "privileged_state": (self._env.critic_inputs,),
        }

    @property
    def action_size(self) -> int:
        return len(self._env.controller.spec.joints)

    @property
    def backend(self) -> str:
        return self._backend

    def _observe(self, inner: EnvState) -> dict[str, Array]:
        inputs = self._env.inputs(inner)
        return {"state": inputs.actor[0], "privileged_state": inputs.critic[0]}
