"""PPO for a policy that is already good, and must not be made worse on the way.

The critic learns how much better or worse than usual a state is, so a new one starts at the right
level, and it is fitted before the actor moves. The actor's rate follows its KL divergence.
Between rounds, the host tries the policy and sets the `Standing`.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct

from wt_jax.config.schema import RobustConfig
from wt_jax.devices import spread
from wt_jax.policy.agent import Weights
from wt_jax.ppo.experience import REWARD_SCALE
from wt_jax.ppo.joint_lag import squared_lag
from wt_jax.ppo.loss import Sample
from wt_jax.ppo.trainer import TWINS, Ppo, PpoState, Rates
from wt_jax.ppo.urging import is_stalled, urged
from wt_jax.tasks.env import Env
from wt_jax.tasks.standards import FALLS
from wt_jax.types import Array, Key, Metrics, Params, take

DISTANCE = "distance"  # names the multiplier on `robust.stay_close`
JERK_WEIGHT = 0.05  # in the loss, on the mean action's jerk over the original's
START_WEIGHT = 6.0  # in the loss, on the distance from the urged original where a robot stalls
LAG_WEIGHT = 5.0  # an action settles as far from the original's as this times its joint's lag
STEPPING = 0.15  # the share of the feet's travel in the air, below which a robot takes no steps
RARE = 0.05  # the share of stalled steps below which they count for less
CRITIC_RATE = 2.0  # factor on `ppo.learning_rate`, like the next
ACTOR_RATE = 0.16  # at first; then it follows `robust.target_kl`
RATE_FACTOR = 1.3
LOGGED_BATCH = 128
LOGGED_WEIGHT = 0.5  # of the distance from the original at the logged states
MOST_WIDE = 0.8  # the share of the episodes
MOST_PUSHES = 4.0  # factor on their chance
LEAST_NOISE = 0.3  # the share of the policy's, in an environment that explores
AVERAGING = 0.04  # the newest actor's share of the average
VIOLENT = 0.15  # the share of the steps
WAYS = (1.0, 0.85, 0.7, 0.5)  # candidates, as shares of the way from the original's weights


class Standing(NamedTuple):
    """What the reviews have found so far."""

    multipliers: dict[str, Array]  # on the penalty that holds each loss down
    best_actor: Params
    least_cost: Array
    stale_rounds: Array  # since that one


class FineTuningState(NamedTuple):
    original: Weights
    actor_rate: Array
    usual_reward: Array  # the original's mean, which is subtracted
    average_actor: Params  # over the last iterations, whose noise cancels in it
    standing: Standing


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
        multipliers = dict.fromkeys((*env.task.standards.penalties, DISTANCE), jnp.float32(1))
        actor = weights.params.policy
        standing = Standing(multipliers, actor, jnp.float32(jnp.inf), jnp.int32(0))
        own = FineTuningState(weights, jnp.float32(ACTOR_RATE), jnp.float32(0), actor, standing)
        return self.ppo.init(env, weights, key)._replace(fine_tuning=own)

    def step(self, env: Env, state: PpoState, key: Key) -> tuple[PpoState, Metrics]:
        config = self.config
        own: FineTuningState = state.fine_tuning
        rollout_key, learn_key = jax.random.split(key)
        progress = state.iteration / self.iterations
        warming = progress < config.critic_warmup
        noise = _exploration(self.ppo.config.envs)
        practice = _with_hazards(env, own.standing.multipliers.get(FALLS, 1.0))
        envs, samples, metrics = self.ppo.experience(practice, state, noise, rollout_key)

        reward = samples.training_reward.mean()
        settling = warming / (state.iteration + 1)  # a running mean, until the actor moves
        usual = own.usual_reward + settling * (reward - own.usual_reward)
        added = self._penalties(env, samples, own.standing.multipliers, usual) - usual
        inputs = urged(self.ppo.agent.spec, samples.inputs.actor, samples.asked, samples.achieved)
        samples = samples._replace(
            reward=samples.reward + REWARD_SCALE * added,
            original_action=self._mean(own.original, samples.inputs.state, inputs),
        )

        decay = self.ppo.decay(progress)
        base = self.ppo.config.learning_rate
        rates = Rates(base * own.actor_rate * ~warming, base * CRITIC_RATE * decay)
        final = env.inputs(envs)
        restraint = functools.partial(self._restraint, own.standing.multipliers)
        learner, losses = self.ppo.learn(state, samples, final, rates, restraint, learn_key)

        wanted = config.target_kl * decay
        change = 1.0 * (losses["kl"] < wanted / 1.3) - (losses["kl"] > 1.3 * wanted)
        rate = own.actor_rate * RATE_FACTOR ** (change * ~warming)
        rate = jnp.clip(rate, ACTOR_RATE / 100, ACTOR_RATE * 10)
        actor = learner.weights.params.policy
        average = optax.incremental_update(actor, own.average_actor, AVERAGING)
        own = own._replace(actor_rate=rate, usual_reward=usual, average_actor=average)
        metrics |= losses | {"training_reward": reward, "actor_rate": rates.actor}
        metrics |= {f"multiplier/{name}": x for name, x in own.standing.multipliers.items()}
        return PpoState(learner, envs, state.iteration + 1, own), metrics

    def _penalties(
        self, env: Env, samples: Sample, multipliers: dict[str, Array], usual: Array
    ) -> Array:
        """For a fall, and what the multipliers add to the task's own.

        That addition has no mean, or a fall would be a way out of it. It spares the most violent
        steps, which recover from a push.
        """
        forfeited = usual / (1 - self.ppo.config.discount)  # or a fall would beat a long recovery
        falls = -(forfeited + self.config.fall_penalty) * samples.fallen
        terms = {
            name: jnp.maximum(x, jnp.quantile(x, VIOLENT)) for name, x in samples.terms.items()
        }
        terms[FALLS] = falls
        added = jnp.zeros_like(falls)
        for name, term in env.task.standards.penalties.items():
            added += (multipliers[name] - 1) * terms.get(term, 0.0)
        return falls + added - added.mean()

    def _mean(self, weights: Weights, policy_state: Array, actor_input: Array) -> Array:
        return self.ppo.agent.step(weights, policy_state, actor_input)[0][0]

    def _restraint(
        self, multipliers: dict[str, Array], weights: Weights, batch: Sample, mean: Array, key: Key
    ) -> Array:
        """What is added to PPO's loss. In a reward, exploration would drown the mean's jerk."""
        pull = multipliers[DISTANCE]
        distance = pull * self._distance(weights, batch, mean, key)
        # A pull above 1 is to bring the policy back, so the lag must not pull harder too.
        lag = jnp.minimum(pull, 1) * LAG_WEIGHT * (self.closeness * squared_lag(batch, mean)).mean()
        jerk = JERK_WEIGHT * _jerk(mean, batch) / _jerk(batch.original_action, batch)
        start = START_WEIGHT * self._stalled_distance(batch, mean)
        return self.config.stay_close * (distance + lag) + multipliers["jerk"] * jerk + start

    def _stalled_distance(self, batch: Sample, mean: Array) -> Array:
        """From the urged original's actions, where the robot stands still under a command.

        One that steps on the spot is left to PPO, since there the reward has a slope.
        """
        if batch.stepping is None:
            return 0.0
        is_planted = batch.stepping.mean(1, keepdims=True) < STEPPING
        stalled = is_planted & is_stalled(self.ppo.agent.spec, batch.asked, batch.achieved)
        distance = jnp.square(mean - batch.original_action).mean(-1)
        return (stalled * distance).mean() / jnp.maximum(stalled.mean(), RARE)

    def _distance(self, weights: Weights, batch: Sample, mean: Array, key: Key) -> Array:
        """From the original's actions, in the simulator and at the logged states."""
        rows = spread(jax.random.randint(key, (LOGGED_BATCH,), 0, len(self.logged.inputs)))
        logged = take(self.logged, rows)
        miss = self._mean(weights, logged.policy_state, logged.inputs) - logged.actions
        simulated = (self.closeness * jnp.square(mean - batch.original_action)).mean()
        on_logs = (self.closeness * jnp.square(miss)).mean()
        return simulated + LOGGED_WEIGHT * on_logs


def averaged_weights(state: PpoState) -> Weights:
    return _with_actor(state, state.fine_tuning.average_actor)


def kept_weights(state: PpoState) -> list[Weights]:
    """Points on the way to the actor that was reviewed best, and then the last one."""
    original, _, _, last, standing = state.fine_tuning
    best = standing.best_actor if jnp.isfinite(standing.least_cost) else last
    actors = [optax.incremental_update(best, original.params.policy, way) for way in WAYS]
    return [_with_actor(state, actor) for actor in (*actors, last)]


def _exploration(envs: int) -> Array:
    """Each one's share of the policy's noise, which shakes sticking joints free.

    The deployed policy has none. So every second set of twins goes on from one that has none.
    """
    explores = jnp.arange(envs) % (2 * TWINS) > 0
    return jnp.geomspace(LEAST_NOISE, 1.0, envs) * explores


def _jerk(actions: Array, batch: Sample) -> Array:
    """The mean over rollouts of the RMS step of `actions` [environment, time, joints]."""
    steps = jnp.diff(actions, axis=1) * ~batch.ended[:, :-1, None]
    return jnp.sqrt(jnp.square(steps).mean((1, 2)) + 1e-6).mean()


def _with_actor(state: PpoState, actor: Params) -> Weights:
    weights = state.learner.weights
    return weights._replace(params=weights.params.replace(policy=actor))


def _with_hazards(env: Env, multiplier: Array) -> Env:
    """A policy that falls too often is shown more of where it falls."""
    assert env.randomizer
    usual = env.randomizer.wide_share
    share = jnp.clip(usual * multiplier, usual, jnp.maximum(usual, MOST_WIDE))
    chance = env.events.push_chance * jnp.minimum(multiplier, MOST_PUSHES)
    return dataclasses.replace(
        env,
        randomizer=dataclasses.replace(env.randomizer, wide_share=share),
        events=env.events.model_copy(update={"push_chance": chance}),
    )
