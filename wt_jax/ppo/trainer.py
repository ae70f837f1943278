"""One PPO iteration: roll the policy out, then learn from the rollout."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct

from wt_jax.config.schema import PpoConfig
from wt_jax.devices import spread
from wt_jax.ppo.agent import Agent, Weights
from wt_jax.ppo.experience import roll_out
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.loss import Outputs, Sample, ppo_loss
from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState, Inputs
from wt_jax.types import Array, Key, Metrics, Params, take

OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class PolicyState(NamedTuple):
    weights: Weights
    optimizer: optax.OptState


class PpoState(NamedTuple):
    learner: PolicyState
    original: Weights  # what training started from
    envs: EnvState
    iteration: Array


@struct.dataclass
class Ppo:
    agent: Agent
    config: PpoConfig
    # Only from scratch do the statistics of the actor's inputs move.
    from_scratch: bool = struct.field(pytree_node=False, default=False)
    # Iterations during which the actor stays as it is.
    critic_warmup: int = struct.field(pytree_node=False, default=0)
    # The weight of the squared distance from the original's actions.
    stay_close: float = struct.field(pytree_node=False, default=0.0)
    guidance: Guidance | None = struct.field(pytree_node=False, default=None)

    @property
    def iterations(self) -> int:
        return -(-self.config.steps // (self.config.envs * self.config.unroll))

    def init(self, env: Env, weights: Weights, key: Key) -> PpoState:
        reset_key, age_key = jax.random.split(key)
        envs = env.reset(reset_key, self.config.envs)
        if self.guidance:
            weights = weights._replace(params=self.guidance.legs_only(weights.params))
        # Staggered ages, or all the environments would time out together.
        age = jax.random.randint(age_key, envs.age.shape, 0, self.config.episode_steps)
        learner = PolicyState(weights, OPTIMIZER.init(weights.params))
        return PpoState(learner, weights, envs._replace(age=age), jnp.int32(0))

    def step(self, env: Env, state: PpoState, key: Key) -> tuple[PpoState, Metrics]:
        rollout_key, learn_key = jax.random.split(key)
        env = dataclasses.replace(env, episode_steps=self.config.episode_steps)
        envs, samples, metrics = roll_out(
            self.agent, state.learner.weights, env, state.envs, rollout_key, self.config
        )
        if self.stay_close:
            original = self.agent.distribution(state.original, samples.inputs.actor)[0]
            samples = samples._replace(original_action=original)
        learner, losses = self._learn(state, samples, env.inputs(envs), learn_key)
        weights = self.agent.observe(learner.weights, samples.inputs, self.from_scratch)
        learner = learner._replace(weights=weights)
        return PpoState(learner, state.original, envs, state.iteration + 1), metrics | losses

    def _learn(
        self, state: PpoState, samples: Sample, final: Inputs, key: Key
    ) -> tuple[PolicyState, Metrics]:
        config = self.config
        progress = state.iteration / max(self.iterations, 1)
        rate = config.learning_rate * (1 - (1 - config.final_rate) * progress)
        actor_rate = rate * (state.iteration >= self.critic_warmup)

        def update(learner: PolicyState, rows: Array) -> tuple[PolicyState, Metrics]:
            batch, after = spread(take((samples, final), rows))
            weights = learner.weights
            differentiate = jax.grad(self._loss, has_aux=True)
            gradient, metrics = differentiate(weights.params, weights, batch, after, progress, key)
            if self.guidance:
                gradient = self.guidance.legs_only(gradient)
            change, optimizer = OPTIMIZER.update(gradient, learner.optimizer)
            change = change.replace(
                policy=optax.tree.scale(-actor_rate, change.policy),
                value=optax.tree.scale(-rate, change.value),
            )
            params = optax.apply_updates(weights.params, change)
            return PolicyState(weights._replace(params=params), optimizer), metrics

        shuffle = jax.vmap(lambda key: jax.random.permutation(key, config.envs))
        orders = shuffle(jax.random.split(key, config.epochs))
        minibatches = orders.reshape(config.epochs * config.minibatches, -1)
        learner, metrics = jax.lax.scan(update, state.learner, minibatches)
        return learner, jax.tree.map(jnp.mean, metrics)

    def _loss(
        self,
        params: Params,
        weights: Weights,
        batch: Sample,
        final: Inputs,
        progress: Array,
        key: Key,
    ) -> tuple[Array, Metrics]:
        weights = weights._replace(params=params)
        mean, std = self.agent.distribution(weights, batch.inputs.actor)
        outputs = Outputs((mean, std), self.agent.value(weights, batch.inputs))
        final_value = self.agent.value(weights, final)
        total, metrics = ppo_loss(outputs, final_value, batch, key, self.config)
        if self.stay_close:
            total += self.stay_close * jnp.square(mean - batch.original_action).mean()
        if self.guidance:
            total += self.guidance.loss(batch.inputs.actor, mean, progress)
        return total, metrics
