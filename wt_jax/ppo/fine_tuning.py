"""PPO for a policy that is already good, and must not be made worse on the way.

The critic learns how much better or worse than usual a state is, so a new one starts at the right
level, and it is fitted before the actor moves. The actor's rate follows its KL divergence.
"""

import dataclasses
import functools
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
from wt_jax.tasks.env import Env
from wt_jax.types import Array, Key, Metrics, Params, take

SNAPSHOTS = (0.4, 0.7)  # shares of training after which the actor is kept for the trials
CRITIC_RATE = 2.0  # factor on `ppo.learning_rate`, like the next
ACTOR_RATE = 0.16  # at first; then it follows `robust.target_kl`
RATE_FACTOR = 1.3
LOGGED_BATCH = 128
LOGGED_WEIGHT = 0.5  # of the distance from the original at the logged states
WIDENING = 0.5  # the share of training over which the domains reach their full width


class FineTuningState(NamedTuple):
    original: Weights
    actor_rate: Array
    usual_reward: Array  # the original's mean, which is subtracted
    snapshots: Params  # the actor's, stacked


class LoggedStates(NamedTuple):
    inputs: Array  # [count, the actor's inputs]
    policy_state: Array  # the original's there, like the next
    actions: Array


@struct.dataclass
class FineTuning:
    ppo: Ppo
    config: RobustConfig = struct.field(pytree_node=False)
    logged: LoggedStates
    closeness: Array  # [actions] factors on the distance from the original's

    @property
    def iterations(self) -> int:
        return self.ppo.iterations

    def init(self, env: Env, weights: Weights, key: Key) -> PpoState:
        snapshots = jax.tree.map(lambda x: jnp.stack([x] * len(SNAPSHOTS)), weights.params.policy)
        own = FineTuningState(weights, jnp.float32(ACTOR_RATE), jnp.float32(0), snapshots)
        return self.ppo.init(_widened(env, 0.0), weights, key)._replace(fine_tuning=own)

    def step(self, env: Env, state: PpoState, key: Key) -> tuple[PpoState, Metrics]:
        config = self.config
        own: FineTuningState = state.fine_tuning
        rollout_key, learn_key = jax.random.split(key)
        progress = state.iteration / self.iterations
        warming = progress < config.critic_warmup
        envs, samples, metrics = self.ppo.experience(_widened(env, progress), state, rollout_key)

        reward = samples.training_reward.mean()
        settling = warming / (state.iteration + 1)  # a running mean, until the actor moves
        usual = own.usual_reward + settling * (reward - own.usual_reward)
        shift = usual + config.fall_penalty * samples.fallen
        samples = samples._replace(
            reward=samples.reward - REWARD_SCALE * shift,
            original_action=self._mean(own.original, samples.inputs.state, samples.inputs.actor),
        )

        decay = self.ppo.decay(progress)
        base = self.ppo.config.learning_rate
        rates = Rates(base * own.actor_rate * ~warming, base * CRITIC_RATE * decay)
        final = env.inputs(envs)
        learner, losses = self.ppo.learn(state, samples, final, rates, self._distance, learn_key)

        wanted = config.target_kl * decay
        change = 1.0 * (losses["kl"] < wanted / 1.3) - (losses["kl"] > 1.3 * wanted)
        rate = own.actor_rate * RATE_FACTOR ** (change * ~warming)
        follow = functools.partial(_following, progress < np.array(SNAPSHOTS))
        own = own._replace(
            actor_rate=jnp.clip(rate, ACTOR_RATE / 100, ACTOR_RATE * 10),
            usual_reward=usual,
            snapshots=jax.tree.map(follow, own.snapshots, learner.weights.params.policy),
        )
        metrics |= losses | {"training_reward": reward, "actor_rate": rates.actor}
        return PpoState(learner, envs, state.iteration + 1, own), metrics

    def _mean(self, weights: Weights, policy_state: Array, actor_input: Array) -> Array:
        return self.ppo.agent.step(weights, policy_state, actor_input)[0][0]

    def _distance(self, weights: Weights, batch: Sample, mean: Array, key: Key) -> Array:
        """From the original's actions, in the simulator and at the logged states."""
        rows = spread(jax.random.randint(key, (LOGGED_BATCH,), 0, len(self.logged.inputs)))
        logged = take(self.logged, rows)
        miss = self._mean(weights, logged.policy_state, logged.inputs) - logged.actions
        simulated = (self.closeness * jnp.square(mean - batch.original_action)).mean()
        on_logs = (self.closeness * jnp.square(miss)).mean()
        return self.config.stay_close * (simulated + LOGGED_WEIGHT * on_logs)


def kept_weights(state: PpoState) -> list[Weights]:
    """The snapshots, and last the final weights."""
    final = state.learner.weights
    actors = [take(state.fine_tuning.snapshots, i) for i in range(len(SNAPSHOTS))]
    return [*(final._replace(params=final.params.replace(policy=actor)) for actor in actors), final]


def _widened(env: Env, progress: Array) -> Env:
    assert env.randomizer
    randomizer = dataclasses.replace(env.randomizer, width=jnp.minimum(progress / WIDENING, 1.0))
    return dataclasses.replace(env, randomizer=randomizer)


def _following(follows: Array, kept: Array, now: Array) -> Array:
    """Each snapshot follows the actor until its time has come."""
    return jnp.where(follows.reshape(-1, *[1] * now.ndim), now, kept)
