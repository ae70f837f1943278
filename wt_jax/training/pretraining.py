"""A policy by plain PPO in the source."""

import dataclasses
from pathlib import Path

from wt_jax.policy.agent import Agent
from wt_jax.policy.controller import default_spec
from wt_jax.policy.store import Policy
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.trainer import Ppo
from wt_jax.tasks.locomotion import Locomotion
from wt_jax.tasks.world import World
from wt_jax.training.driver import drive
from wt_jax.training.loop import Tuning, make_loop


def untrained(world: World) -> Policy:
    spec = default_spec(world.robot, world.config)
    networks = world.config.networks
    critic_inputs = world.env(spec, world.source).critic_inputs
    agent = Agent(spec, critic_inputs, networks.critic, networks.initial_std)
    return Policy(agent, agent.init(world.key("weights")))


def train_in_source(world: World, policy: Policy, from_scratch: bool, workdir: Path) -> Policy:
    agent = policy.agent
    env = dataclasses.replace(world.env(agent.spec, world.source), events=world.config.events)
    guidance = None
    if from_scratch and isinstance(env.task, Locomotion) and env.task.config.guide_weight:
        guidance = Guidance(agent, world.robot, env.task.guide)
    ppo = Ppo(agent, world.config.pretrain, from_scratch, guidance=guidance)
    loop = make_loop(world.key("pretrain"), None, Tuning(ppo, env, policy.weights))
    state = drive(world, loop, workdir, "pretrain").state
    assert state.ppo
    return Policy(agent, state.ppo.learner.weights)
