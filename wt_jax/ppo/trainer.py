"""One PPO iteration: roll the policy out, then learn from the rollout."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from wt_jax.config.schema import PpoConfig
from wt_jax.devices import spread
from wt_jax.ppo.agent import Agent, Sample, Weights
from wt_jax.ppo.guidance import Guidance
from wt_jax.tasks.env import Env, EnvState, Inputs
from wt_jax.types import Array, Key, Metrics, take

REWARD_SCALE = 0.1  # keeps values near the scale of a fresh network's output


class Learner(NamedTuple):
    weights: Weights
    optimizer: optax.OptState


class PpoState(NamedTuple):
    learner: Learner
    original: Weights  # what training started from
    envs: EnvState
    iteration: Array


@dataclasses.dataclass(frozen=True)
class Ppo:
    agent: Agent
    config: PpoConfig
    from_scratch: bool = False  # only then do the statistics of the actor's inputs move
    critic_warmup: int = 0  # iterations during which the actor stays as it is
    stay_close: float = 0.0  # weight of the squared distance from the original's actions
    guidance: Guidance | None = None

    @property
    def iterations(self) -> int:
        return -(-self.config.steps // (self.config.envs * self.config.unroll))

    def init(self, env: Env, weights: Weights, key: Key) -> PpoState:
        reset_key, age_key = jax.random.split(key)
        envs = env.reset(reset_key, self.config.envs)
        if self.guidance:
            weights = weights._replace(params=self.guidance.legs_only(weights.params))
        # Staggered ages, or all the environments would time out together.
        envs = envs._replace(
            age=jax.random.randint(age_key, envs.age.shape, 0, self.config.episode_steps)
        )
        return PpoState(
            Learner(weights, self._optimizer().init(weights.params)), weights, envs, jnp.int32(0)
        )

    def step(self, env: Env, state: PpoState, key: Key) -> tuple[PpoState, Metrics]:
        rollout_key, learn_key = jax.random.split(key)
        env = dataclasses.replace(env, episode_steps=self.config.episode_steps)
        envs, samples, metrics = self._rollout(env, state.learner.weights, state.envs, rollout_key)
        learner, losses = self._learn(state, samples, env.inputs(envs), learn_key)
        learner = learner._replace(
            weights=self.agent.observe(learner.weights, samples.inputs, self.from_scratch)
        )
        return PpoState(learner, state.original, envs, state.iteration + 1), metrics | losses

    def _rollout(
        self, env: Env, weights: Weights, envs: EnvState, key: Key
    ) -> tuple[EnvState, Sample, Metrics]:
        def advance(envs: EnvState, key: Key) -> tuple[EnvState, tuple[Sample, Metrics]]:
            action_key, step_key = jax.random.split(key)
            inputs = env.inputs(envs)
            distribution = self.agent.distribution(weights, inputs.actor)
            action, log_prob = self.agent.sample(distribution, action_key)
            envs, step = env.step(envs, action, step_key)
            outcome = step.outcome
            # A time-out is no failure: the value of the state that it cut short stands in for the rest.
            rest = (
                step.timed_out
                * self.config.discount
                * self.agent.value(weights, env.inputs(step.last))
            )
            reward = REWARD_SCALE * (outcome.reward + outcome.shaping) + rest
            ended = outcome.fallen | step.timed_out | step.diverged
            metrics = {
                "reward": outcome.reward,
                "falls_per_1000": 1000.0 * outcome.fallen,
                **outcome.squared_errors,
            }
            metrics = {name: value.mean() for name, value in metrics.items()} | {
                "diverged": step.diverged.sum()
            }
            return envs, (
                Sample(inputs, action, log_prob, distribution, reward, ended, step.diverged),
                metrics,
            )

        envs, stacked = jax.lax.scan(advance, envs, jax.random.split(key, self.config.unroll))
        samples, series = stacked
        metrics = {
            name: jnp.sqrt(x.mean()) if name.endswith("rmse") else x.mean()
            for name, x in series.items()
        }
        metrics["diverged"] = series["diverged"].sum().astype(jnp.float32)
        return envs, jax.tree.map(lambda x: x.swapaxes(0, 1), samples), metrics

    def _learn(
        self, state: PpoState, samples: Sample, final: Inputs, key: Key
    ) -> tuple[Learner, Metrics]:
        config = self.config
        progress = state.iteration / max(self.iterations, 1)
        rate = config.learning_rate * (1 - (1 - config.final_rate) * progress)
        actor_rate = rate * (state.iteration >= self.critic_warmup)

        def update(learner: Learner, rows: Array) -> tuple[Learner, Metrics]:
            batch, after = spread(take((samples, final), rows))

            def loss(params: optax.Params) -> tuple[Array, Metrics]:
                weights = learner.weights._replace(params=params)
                total, metrics = self.agent.loss(weights, batch, after, key, config)
                seen = batch.inputs.actor
                mean = self.agent.distribution(weights, seen)[0]
                if self.stay_close:
                    total += (
                        self.stay_close
                        * jnp.square(mean - self.agent.distribution(state.original, seen)[0]).mean()
                    )
                if self.guidance:
                    total += self.guidance.loss(seen, mean, progress)
                return total, metrics

            gradient, metrics = jax.grad(loss, has_aux=True)(learner.weights.params)
            gradient = self.guidance.legs_only(gradient) if self.guidance else gradient
            change, optimizer = self._optimizer().update(gradient, learner.optimizer)
            change = change.replace(
                policy=jax.tree.map(lambda x: -actor_rate * x, change.policy),
                value=jax.tree.map(lambda x: -rate * x, change.value),
            )
            weights = learner.weights._replace(
                params=optax.apply_updates(learner.weights.params, change)
            )
            kept = {
                "loss": "total_loss",
                "value_loss": "v_loss",
                "kl": "kl_mean",
                "action_std": "policy_dist_mean_std",
            }
            return Learner(weights, optimizer), {
                name: metrics[theirs] for name, theirs in kept.items()
            }

        orders = jax.vmap(lambda key: jax.random.permutation(key, config.envs))(
            jax.random.split(key, config.epochs)
        )
        learner, metrics = jax.lax.scan(
            update, state.learner, orders.reshape(config.epochs * config.minibatches, -1)
        )
        return learner, jax.tree.map(jnp.mean, metrics)

    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())
