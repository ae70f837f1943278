"""A policy by plain PPO in the source."""

import dataclasses
from pathlib import Path

import jax

from wt_jax.policy.agent import Agent
from wt_jax.policy.store import Policy
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.trainer import Ppo
from wt_jax.tasks.world import World
from wt_jax.training.driver import drive
from wt_jax.training.loop import Loop, Tuning


def untrained(world: World) -> Policy:
    spec = world.new_spec()
    networks = world.config.networks
    critic_inputs = world.env(spec, world.source).critic_inputs
    agent = Agent(spec, critic_inputs, networks.critic, networks.initial_std)
    return Policy(agent, agent.init(world.key("weights")))


def train_in_source(world: World, policy: Policy, from_scratch: bool, workdir: Path) -> Policy:
    agent = policy.agent
    env = world.env(agent.spec, world.source)
    env = dataclasses.replace(
        env,
        task=env.task.for_pretraining(),
        controller=dataclasses.replace(env.controller, either_phase_rule=True),
        events=world.config.events,
    )
    guide = env.task.guide if from_scratch else None
    ppo = Ppo(
        agent, world.config.pretrain, from_scratch, guide and Guidance(agent, world.robot, guide)
    )
    tuning = Tuning(ppo, env, policy.weights)
    key = world.key("pretrain")
    loop = Loop(jax.random.key_data(key), (tuning,))
    state = drive(world, loop, [tuning.init(key)], 0, workdir / "checkpoints" / "pretrain").state
    assert state.ppo
    return Policy(agent, state.ppo.learner.weights)
