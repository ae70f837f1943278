"""One PPO iteration: roll the policy out, then learn from the rollout."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct

from wt_jax.config.schema import PpoConfig
from wt_jax.devices import copied, spread
from wt_jax.policy.agent import Agent, Weights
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
    robust: Any = None  # a `ppo.robust.RobustState`


class Rates(NamedTuple):
    actor: Array
    critic: Array


# (weights, minibatch, its mean actions, key) -> a term to add to PPO's loss
Penalty = Callable[[Weights, Sample, Array, Key], Array]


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
        envs, samples, metrics = self.experience(env, state, rollout_key)
        progress = state.iteration / max(self.iterations, 1)
        rate = self.config.learning_rate * (1 - (1 - self.config.final_rate) * progress)
        rates = Rates(actor=rate * (state.iteration >= self.critic_warmup), critic=rate)

        def penalty(weights: Weights, batch: Sample, mean: Array, key: Key) -> Array:
            total: Array = 0.0
            if self.stay_close:
                total += self.stay_close * jnp.square(mean - batch.original_action).mean()
            if self.guidance:
                total += self.guidance.loss(batch.inputs.actor, mean, progress)
            return total

        learner, losses = self.learn(state, samples, env.inputs(envs), rates, penalty, learn_key)
        return PpoState(learner, state.original, envs, state.iteration + 1), metrics | losses

    def experience(self, env: Env, state: PpoState, key: Key) -> tuple[EnvState, Sample, Metrics]:
        env = dataclasses.replace(env, episode_steps=self.config.episode_steps)
        weights = state.learner.weights
        envs, samples, metrics = roll_out(self.agent, weights, env, state.envs, key, self.config)
        if self.stay_close:
            original = self.agent.distribution(state.original, samples.inputs.actor)[0]
            samples = samples._replace(original_action=original)
        return envs, samples, metrics

    def learn(
        self,
        state: PpoState,
        samples: Sample,
        final: Inputs,
        rates: Rates,
        penalty: Penalty,
        key: Key,
    ) -> tuple[PolicyState, Metrics]:
        """Epochs of minibatches. `final` follows each environment's last sample."""
        config = self.config
        # With a copy of the rollout each, devices take their shares of a minibatch in silence.
        everything = copied((samples, final))

        def loss(params: Params, batch: Sample, after: Inputs, key: Key) -> tuple[Array, Metrics]:
            weights = state.learner.weights._replace(params=params)
            mean, std = self.agent.distribution(weights, batch.inputs.actor)
            outputs = Outputs((mean, std), self.agent.value(weights, batch.inputs))
            total, metrics = ppo_loss(outputs, self.agent.value(weights, after), batch, key, config)
            return total + penalty(weights, batch, mean, key), metrics

        def update(
            learner: PolicyState, minibatch: tuple[Array, Key]
        ) -> tuple[PolicyState, Metrics]:
            rows, key = minibatch
            params = learner.weights.params
            batch, after = spread(take(everything, spread(rows)))
            gradient, metrics = jax.grad(loss, has_aux=True)(params, batch, after, key)
            if self.guidance:
                gradient = self.guidance.legs_only(gradient)
            change, optimizer = OPTIMIZER.update(gradient, learner.optimizer)
            change = change.replace(
                policy=optax.tree.scale(-rates.actor, change.policy),
                value=optax.tree.scale(-rates.critic, change.value),
            )
            weights = learner.weights._replace(params=optax.apply_updates(params, change))
            return PolicyState(weights, optimizer), metrics

        shuffle = jax.vmap(lambda key: jax.random.permutation(key, config.envs))
        orders = shuffle(jax.random.split(key, config.epochs))
        rows = copied(orders.reshape(config.epochs * config.minibatches, -1))
        keys = jax.random.split(jax.random.fold_in(key, config.epochs), len(rows))
        learner, metrics = jax.lax.scan(update, state.learner, (rows, keys))
        weights = self.agent.observe(learner.weights, samples.inputs, self.from_scratch)
        return learner._replace(weights=weights), jax.tree.map(jnp.mean, metrics)
