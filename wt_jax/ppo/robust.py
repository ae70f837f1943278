"""PPO for a policy that is already good, and must not be made worse on the way.

The critic learns how much better or worse than usual a state is, so a new one starts at the right
level, and it is fitted before the actor moves. The actor's rate follows its KL divergence.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from wt_jax.config.schema import RobustConfig
from wt_jax.devices import spread
from wt_jax.policy.agent import Weights
from wt_jax.ppo.experience import REWARD_SCALE
from wt_jax.ppo.loss import Sample
from wt_jax.ppo.trainer import Ppo, PpoState, Rates
from wt_jax.sim.mixture import AXES, BINS
from wt_jax.tasks.env import Env
from wt_jax.types import Array, Key, Metrics, Params, take

SNAPSHOTS = (0.4, 0.7)  # shares of training after which the actor is kept for the trials
RATE_FACTOR = 1.3
LOGGED_BATCH = 128
WIDENING = 0.5  # the share of training over which a curriculum reaches its full width
MEMORY = 0.95  # of each bin's reward, from one iteration to the next
LEANING = 1.0  # how much likelier a bin is, in e-folds, for each deviation that it does worse


class RobustState(NamedTuple):
    actor_rate: Array  # a factor on PPO's learning rate
    usual_reward: Array  # the original's mean, which is subtracted
    bin_rewards: Array  # [len(AXES), BINS] recent means in the wide domains
    snapshots: Params  # the actor's, stacked


class LoggedStates(NamedTuple):
    inputs: Array  # [count, the actor's inputs]
    actions: Array  # the original's there


@struct.dataclass
class RobustPpo:
    ppo: Ppo
    config: RobustConfig = struct.field(pytree_node=False)
    logged: LoggedStates
    closeness: Array  # [actions] factors on the distance from the original's

    @property
    def iterations(self) -> int:
        return self.ppo.iterations

    def init(self, env: Env, weights: Weights, key: Key) -> PpoState:
        snapshots = jax.tree.map(lambda x: jnp.stack([x] * len(SNAPSHOTS)), weights.params.policy)
        rate = jnp.float32(self.config.actor_rate)
        own = RobustState(rate, jnp.float32(0), jnp.zeros((len(AXES), BINS)), snapshots)
        return self.ppo.init(self._mixed(env, own, 0.0), weights, key)._replace(robust=own)

    def step(self, env: Env, state: PpoState, key: Key) -> tuple[PpoState, Metrics]:
        config = self.config
        own: RobustState = state.robust
        rollout_key, learn_key = jax.random.split(key)
        progress = state.iteration / self.iterations
        warming = progress < config.critic_warmup
        env = self._mixed(env, own, progress)
        envs, samples, metrics = self.ppo.experience(env, state, rollout_key)

        reward = samples.training_reward.mean()
        settling = warming / (state.iteration + 1)  # a running mean, until the actor moves
        usual = own.usual_reward + settling * (reward - own.usual_reward)
        shift = usual + config.fall_penalty * samples.fallen
        samples = samples._replace(reward=samples.reward - REWARD_SCALE * shift)

        decay = 1 - (1 - self.ppo.config.final_rate) * progress
        base = self.ppo.config.learning_rate
        rates = Rates(base * own.actor_rate * ~warming, base * config.critic_rate * decay)
        final = env.inputs(envs)
        learner, losses = self.ppo.learn(state, samples, final, rates, self._distance, learn_key)

        wanted = config.target_kl * decay
        change = 1.0 * (losses["kl"] < wanted / 1.3) - (losses["kl"] > 1.3 * wanted)
        rate = own.actor_rate * RATE_FACTOR ** (change * ~warming)
        own = RobustState(
            actor_rate=jnp.clip(rate, config.actor_rate / 100, config.actor_rate * 10),
            usual_reward=usual,
            bin_rewards=_bin_rewards(own.bin_rewards, samples, shift),
            snapshots=_snapshots(own.snapshots, learner.weights, progress),
        )
        metrics |= losses | {"training_reward": reward, "actor_rate": rates.actor}
        return PpoState(learner, state.original, envs, state.iteration + 1, own), metrics

    def _mixed(self, env: Env, own: RobustState, progress: Array) -> Env:
        assert env.mixture
        mixture = env.mixture
        if self.config.draws == "curriculum":
            mixture = dataclasses.replace(mixture, width=jnp.minimum(progress / WIDENING, 1.0))
        if self.config.draws == "worst_first":
            shortfall = own.bin_rewards.mean(1, keepdims=True) - own.bin_rewards
            odds = jnp.exp(LEANING * shortfall / (shortfall.std() + 1e-6) / 2)
            mixture = dataclasses.replace(mixture, odds=odds)
        return dataclasses.replace(env, mixture=mixture)

    def _distance(self, weights: Weights, batch: Sample, mean: Array, key: Key) -> Array:
        """From the original's actions, in the simulator and at the logged states."""
        config = self.config
        total = config.stay_close * (self.closeness * (mean - batch.original_action) ** 2).mean()
        if config.stay_close_on_logs:
            rows = spread(jax.random.randint(key, (LOGGED_BATCH,), 0, len(self.logged.inputs)))
            logged = take(self.logged, rows)
            miss = self.ppo.agent.distribution(weights, logged.inputs)[0] - logged.actions
            total += config.stay_close_on_logs * (self.closeness * miss**2).mean()
        return total


def kept_weights(state: PpoState) -> list[Weights]:
    """The snapshots, and last the final weights."""
    final = state.learner.weights
    actors = (
        [take(state.robust.snapshots, i) for i in range(len(SNAPSHOTS))] if state.robust else []
    )
    return [*(final._replace(params=final.params.replace(policy=actor)) for actor in actors), final]


def _bin_rewards(recent: Array, samples: Sample, shift: Array) -> Array:
    member = samples.bins[..., None] == np.arange(BINS)
    surplus = (samples.training_reward - shift)[..., None, None]
    counts = member.sum((0, 1))
    means = (member * surplus).sum((0, 1)) / jnp.maximum(counts, 1)
    return jnp.where(counts > 0, MEMORY * recent + (1 - MEMORY) * means, recent)


def _snapshots(snapshots: Params, weights: Weights, progress: Array) -> Params:
    """Each follows the actor until its time has come."""
    follows = progress < np.array(SNAPSHOTS)

    def updated(kept: Array, now: Array) -> Array:
        return jnp.where(follows.reshape(-1, *[1] * now.ndim), now, kept)

    return jax.tree.map(updated, snapshots, weights.params.policy)
