"""One PPO iteration: roll the policy out, then learn from the rollout."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct

from wt_jax.config.schema import PpoConfig
from wt_jax.devices import copied, spread
from wt_jax.policy.agent import Agent, Inputs, Weights
from wt_jax.ppo.experience import roll_out
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.loss import Sample, ppo_loss
from wt_jax.tasks.env import Env
from wt_jax.tasks.state import EnvState
from wt_jax.types import Array, Key, Metrics, Params, take

TWINS = 4  # environments that differ in their exploration alone
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class PolicyState(NamedTuple):
    weights: Weights
    optimizer: optax.OptState


class PpoState(NamedTuple):
    learner: PolicyState
    envs: EnvState
    iteration: Array
    fine_tuning: Any = None  # a `ppo.fine_tuning.FineTuningState`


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
    guidance: Guidance | None = struct.field(pytree_node=False, default=None)

    @property
    def iterations(self) -> int:
        return -(-self.config.steps // (self.config.envs * self.config.unroll))

    @property
    def twins(self) -> int:
        """From scratch, a policy gains more by seeing more states."""
        batch = self.config.envs // self.config.minibatches
        return 1 if self.from_scratch else math.gcd(TWINS, batch)

    def init(self, env: Env, weights: Weights, key: Key) -> PpoState:
        reset_key, age_key = jax.random.split(key)
        envs = env.reset(reset_key, self.config.envs)
        if self.guidance:
            weights = weights._replace(params=self.guidance.legs_only(weights.params))
        # Staggered ages, or all the environments would time out together.
        age = jax.random.randint(age_key, envs.age.shape, 0, self.config.episode_steps)
        learner = PolicyState(weights, OPTIMIZER.init(weights.params))
        return PpoState(learner, envs._replace(age=age), jnp.int32(0))

    def step(self, env: Env, state: PpoState, key: Key) -> tuple[PpoState, Metrics]:
        rollout_key, learn_key = jax.random.split(key)
        envs, samples, metrics = self.experience(
            env, state, jnp.ones(self.config.envs), rollout_key
        )
        progress = state.iteration / self.iterations
        rate = self.config.learning_rate * self.decay(progress)

        def imitation(weights: Weights, batch: Sample, mean: Array, key: Key) -> Array:
            return self.guidance.loss(batch.inputs.actor, mean, progress) if self.guidance else 0.0

        final = env.inputs(envs)
        learner, losses = self.learn(state, samples, final, Rates(rate, rate), imitation, learn_key)
        return PpoState(learner, envs, state.iteration + 1), metrics | losses

    def decay(self, progress: Array) -> Array:
        return 1 - (1 - self.config.final_rate) * progress

    def experience(
        self, env: Env, state: PpoState, noise: Array, key: Key
    ) -> tuple[EnvState, Sample, Metrics]:
        weights = state.learner.weights
        return roll_out(self.agent, weights, env, state.envs, noise, key, self.config, self.twins)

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
        everything = copied((samples._replace(terms={}), final))

        def loss(params: Params, batch: Sample, after: Inputs, key: Key) -> tuple[Array, Metrics]:
            weights = state.learner.weights._replace(params=params)
            distribution = self.agent.step(weights, batch.inputs.state, batch.inputs.actor)[0]
            value = self.agent.value(weights, batch.inputs)
            final_value = self.agent.value(weights, after)
            total, metrics = ppo_loss(distribution, value, final_value, batch, config, self.twins)
            return total + penalty(weights, batch, distribution[0], key), metrics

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

        groups = jnp.arange(config.envs).reshape(-1, self.twins)
        shuffle = jax.vmap(lambda key: jax.random.permutation(key, groups))
        orders = shuffle(jax.random.split(key, config.epochs))
        rows = copied(orders.reshape(config.epochs * config.minibatches, -1))
        keys = jax.random.split(jax.random.fold_in(key, config.epochs), len(rows))
        learner, metrics = jax.lax.scan(update, state.learner, (rows, keys))
        weights = self.agent.observe(learner.weights, samples.inputs, self.from_scratch)
        return learner._replace(weights=weights), jax.tree.map(jnp.mean, metrics)
